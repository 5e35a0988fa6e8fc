import type { VNode } from 'preact';
import { counted } from '../../../util/units.js';
import type { Job, LetterAction } from '../../views.js';
import { apiUrl, post } from '../api.js';
import { number } from '../format.js';
import { KeyCaveat } from '../lists/selection.js';
import { useLive } from '../live.js';
import { ActionButton, Confirmation, TypeToConfirm } from '../parts/action.js';
import { GroupName } from '../parts/basics.js';
import { type Field, filledIn, Input } from '../parts/fields.js';
import { useGet } from '../reading.js';
import type { Params } from '../route.js';
import { Causes, type Tally } from './causes.js';

export const nounOf = (kind: string | undefined): string => (kind === 'discarded' ? 'discard' : 'dead letter');

const WORDING: Record<LetterAction, [verb: string, consequence: string]> = {
  redrive: ['Redrive', 'They keep their ids and get fresh attempts, in this group only. You can cancel midway.'],
  review: ['Review', 'They stay, marked as reviewed, and no longer raise alerts.'],
  purge: ['Purge', 'They are deleted for good. Export them first if you may need them.'],
};

const STEPS: Field = {
  name: 'steps',
  label: 'Finished steps and checkpoints',
  choices: {
    '': 'Keep them, unless onDead has undone them',
    keep: 'Keep them in any case',
    drop: 'Drop them, and start from the beginning',
  },
};

function Question({ action, amount }: { action: LetterAction; amount: number }): VNode {
  if (action === 'redrive') {
    return (
      <label>
        Messages per second (empty for no limit)
        <input name="rate" type="number" min={1} max={1_000_000} defaultValue="100" />
      </label>
    );
  }
  if (action === 'review') {
    return (
      <label>
        Note (empty keeps any earlier note)
        <input name="note" maxLength={500} />
      </label>
    );
  }
  return <TypeToConfirm text={number(amount)} />;
}

interface LetterActionProps {
  action: LetterAction;
  /** The letters to act on. With none, the button is off. */
  selection: Params | undefined;
  look?: string;
  onStarted?(action: LetterAction): void;
}

/** Shows what an action would take, and then takes no letter but those. */
function LetterConfirmation({ action, selection = {}, onStarted }: LetterActionProps): VNode {
  // A review of many leaves earlier notes as they are.
  const reviewed = selection.reviewed ?? (action === 'review' && !selection.handles ? 'no' : undefined);
  const picked = { ...selection, reviewed };
  const preview = useGet<Tally & { snapshot: string }>(apiUrl('preview', picked));
  const { follow, topics } = useLive();
  const stats = topics.find(({ topic }) => topic === selection.topic)?.groups[selection.group ?? ''];
  const hasSavedWork = stats !== undefined && stats.usage.steps > 0;

  const { count: limit = 0, snapshot } = preview.value ?? {};
  const start = async ({ rate, steps, note }: Params, id: string): Promise<void> => {
    const answers = { rate: Number(rate) || undefined, ...filledIn({ steps, note }), confirm: true };
    follow(await post<Job>(apiUrl('jobs', picked), { id, action, limit, snapshot, ...answers }));
    onStarted?.(action);
  };
  const [verb, consequence] = WORDING[action];
  const noun = nounOf(selection.kind);
  return (
    <Confirmation
      title={`${verb} ${preview.value ? counted(limit, noun) : ''}`}
      subject={<GroupName topic={selection.topic} group={selection.group} />}
      preview={preview}
      confirm={limit > 0 ? `${verb} ${number(limit)}` : undefined}
      isDangerous={action === 'purge'}
      onConfirm={start}
    >
      <p>{limit > 0 ? consequence : `There is no ${noun} left to ${action}.`}</p>
      <KeyCaveat selection={selection} noun={`${noun}s`} />
      {preview.value && limit > 0 && (
        <>
          <Causes tally={preview.value} />
          <Question action={action} amount={limit} />
          {action === 'redrive' && hasSavedWork && <Input field={STEPS} />}
        </>
      )}
    </Confirmation>
  );
}

export function LetterActionButton(props: LetterActionProps): VNode {
  const { action, selection, look } = props;
  return (
    <ActionButton
      label={WORDING[action][0]}
      look={look}
      disabled={!selection}
      dialog={() => <LetterConfirmation {...props} />}
    />
  );
}
