import type { VNode } from 'preact';
import type { LetterView } from '../../views.js';
import { apiUrl, post, type Wire } from '../api.js';
import { useLive } from '../live.js';
import { ActionButton, Confirmation } from '../parts/action.js';
import { Subject } from '../parts/basics.js';
import { DataInput } from '../parts/fields.js';
import type { Params } from '../route.js';
import { nounOf } from './confirmation.js';

interface CorrectButtonProps {
  topic: string | undefined;
  group: string | undefined;
  letter: Wire<LetterView>;
}

/** Redrives one letter with data that its user has edited. */
export function CorrectButton({ topic, group, letter: { handle, kind, message } }: CorrectButtonProps): VNode {
  const { noteChange } = useLive();
  const { id, format, data, isRedacted } = message;
  const isEditable = format === 'JSON' && data.text.length === data.length;
  const correct = (fields: Params): Promise<unknown> =>
    post(apiUrl(`letters/${encodeURIComponent(handle)}/correct`, { topic, group }), fields).finally(noteChange);
  const dialog = (): VNode => (
    <Confirmation
      title={`Correct and redrive this ${nounOf(kind)}`}
      subject={<Subject of={{ topic, group, message: id }} />}
      confirm="Redrive corrected"
      onConfirm={correct}
    >
      <p>
        It runs again with this data, under its own id and in this group only. The old data is not kept.{' '}
        {isRedacted && 'A field that still says [redacted] keeps its value. '}
        {!isEditable && 'Its data is too long or is not JSON, so type all of the new data.'}
      </p>
      <DataInput value={isEditable ? data.text : ''} />
    </Confirmation>
  );
  return <ActionButton label="Correct" dialog={dialog} />;
}
