import type { VNode } from 'preact';
import type { MessagePreview, MessageState } from '../../../index.js';
import { counted } from '../../../util/units.js';
import type { Job, MessageAction } from '../../views.js';
import { apiUrl, post } from '../api.js';
import { number } from '../format.js';
import { KeyCaveat } from '../lists/selection.js';
import { useLive } from '../live.js';
import { ActionButton, Confirmation, TypeToConfirm } from '../parts/action.js';
import { Facts, Subject } from '../parts/basics.js';
import { useGet } from '../reading.js';
import type { Params } from '../route.js';
import { STATES } from './states.js';

const WORDING = {
  'retry-now': {
    verb: 'Retry',
    label: 'Retry now',
    consequence: 'Their next attempt is due at once. Each keeps the attempts that it has left.',
    nothing: 'None of these messages is retrying.',
  },
  skip: {
    verb: 'Skip',
    label: 'Skip',
    consequence:
      'They become dead letters, which can be redriven, and their keys move on. Any that is running is aborted.',
    nothing: 'There is no message left to skip.',
  },
};

interface MessageActionProps {
  action: MessageAction;
  /** The messages to act on. With none, the button is off. */
  selection: Params | undefined;
  /** More names for the dialog to show, such as the id of a message that is picked by its handle. */
  about?: Params;
  onStarted?(): void;
}

/** Shows what an action would take, and then takes no message but those. */
function MessageConfirmation({ action, selection = {}, about, onStarted }: MessageActionProps): VNode {
  const { topic, group, tenant, key } = selection;
  const state = action === 'retry-now' ? 'retrying' : selection.state;
  const preview = useGet<MessagePreview>(apiUrl('messages/preview', { ...selection, state }));
  const { follow } = useLive();

  const { count: limit = 0, states = {}, filter } = preview.value ?? {};
  const start = async (_: Params, id: string): Promise<void> => {
    follow(await post<Job>(apiUrl('messages/jobs', { topic, group }), { id, action, limit, filter }));
    onStarted?.();
  };
  const { verb, consequence, nothing } = WORDING[action];
  const byState = Object.entries(states).map(([name, amount]) => [STATES[name as MessageState][1], number(amount)]);
  return (
    <Confirmation
      title={`${verb} ${preview.value ? counted(limit, 'message') : ''}`}
      subject={<Subject of={{ topic, group, tenant, key, ...about }} />}
      preview={preview}
      confirm={limit > 0 ? `${verb} ${number(limit)}` : undefined}
      isDangerous={action === 'skip'}
      onConfirm={start}
    >
      <p>{limit > 0 ? consequence : nothing}</p>
      <KeyCaveat selection={selection} noun="messages" />
      {action === 'skip' && limit > 0 && <Facts facts={Object.fromEntries(byState)} />}
      {action === 'skip' && limit > 1 && <TypeToConfirm text={number(limit)} />}
    </Confirmation>
  );
}

export function MessageActionButton(props: MessageActionProps): VNode {
  const { action, selection } = props;
  // Otherwise a list of other states would lead to a retry of messages that it does not show.
  const isPointless = action === 'retry-now' && (selection?.state ?? 'retrying') !== 'retrying';
  return (
    <ActionButton
      label={WORDING[action].label}
      disabled={!selection || isPointless}
      dialog={() => <MessageConfirmation {...props} />}
    />
  );
}
