import { type ComponentChildren, isValidElement, type VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type ApiError, post, randomId } from '../api.js';
import { useCommand } from '../command.js';
import { useLive } from '../live.js';
import type { Reading } from '../reading.js';
import type { Params } from '../route.js';
import { Form, Problem } from './basics.js';
import { useDialog } from './dialogs.js';
import { Awaited } from './freshness.js';

const ANSWER_LOST = 'No answer came, so it may or may not have been done.';
const SAFE_TO_REPEAT = 'Confirming again does not do it twice.';
const UNSAFE_TO_REPEAT = 'Look under Actions before you confirm again.';

interface ActionButtonProps {
  label: string;
  look?: string;
  disabled?: boolean;
  /** Makes the `Confirmation`. It is called once, on the click, so that what it is about cannot change while it is open. */
  dialog(): VNode;
}

/** A button that asks before it changes something. A viewer who may only read does not get it. */
export function ActionButton({ label, look, disabled, dialog }: ActionButtonProps): VNode | undefined {
  const { readOnly, isStale } = useLive();
  const { open } = useDialog();
  if (readOnly) return undefined;
  return (
    <button type="button" class={look} disabled={disabled || isStale} onClick={() => open(dialog())}>
      {label}…
    </button>
  );
}

export interface ConfirmationProps {
  title: string;
  /** What it is about, such as a group's name. */
  subject: ComponentChildren;
  /** What the action would take. The children are shown, and it can be confirmed, once that has arrived. */
  preview?: Reading<unknown>;
  children: ComponentChildren;
  /** The words on the button. With none, there is nothing to do. */
  confirm: string | undefined;
  isDangerous?: boolean;
  /** Confirming a second time would do it a second time. */
  mayHappenTwice?: boolean;
  /**
   * Gets the form's fields, and an id that stays the same if this dialog is confirmed again. The dialog closes when it
   * resolves, unless it resolves to something to show.
   */
  onConfirm(fields: Params, id: string): Promise<unknown>;
}

export function Confirmation(props: ConfirmationProps): VNode {
  const { title, subject, preview, children, confirm, isDangerous, mayHappenTwice, onConfirm } = props;
  const { onClose } = useDialog();
  const [outcome, setOutcome] = useState<VNode>();
  const { isStale } = useLive();
  const { run, busy, error } = useCommand();
  const [id] = useState(randomId);
  const isReady = !preview || preview.value !== undefined;
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>('input, textarea, [type=submit], [role=status] a')?.focus();
  }, [isReady, outcome]);

  const close = (): void => dialog.current?.close();
  const finish = (result: unknown): void => (isValidElement(result) ? setOutcome(result) : close());
  // The second click of a double click was meant for the button that opened this.
  const ignoreDoubleClick = (event: MouseEvent): void => void (event.detail > 1 && event.preventDefault());
  const doubt = `${ANSWER_LOST} ${mayHappenTwice ? UNSAFE_TO_REPEAT : SAFE_TO_REPEAT}`;
  // After an outage its error is out of date, but it is still unknown whether the action ran.
  const problem = (error as ApiError | undefined)?.isOutage && !isStale ? new Error(doubt) : error;
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="question">
      <Form onSubmit={(fields) => run(() => onConfirm(fields, id).then(finish))}>
        <header>
          <h2 id="question">{title}</h2>
          {subject}
        </header>
        {outcome ?? (isReady ? children : <Awaited {...preview} />)}
        <Problem error={problem} />
        <div class="buttons">
          <button type="button" onClick={close}>
            Close
          </button>
          {isReady && confirm && !outcome && (
            <button
              type="submit"
              class={isDangerous ? 'danger' : 'primary'}
              disabled={busy}
              onClick={ignoreDoubleClick}
            >
              {busy ? 'Waiting for an answer…' : confirm}
            </button>
          )}
        </div>
      </Form>
    </dialog>
  );
}

interface PostButtonProps extends Pick<ConfirmationProps, 'title' | 'subject' | 'isDangerous' | 'children'> {
  label: string;
  look?: string;
  /** Default: the label. */
  confirm?: string;
  url: string;
}

/** An action that needs no preview and no input. Its children say what will happen. */
export function PostButton({ label, look, confirm = label, url, children, ...wording }: PostButtonProps): VNode {
  const { noteChange } = useLive();
  // The page reloads after a refusal too, since that often means that it was out of date.
  const dialog = (): VNode => (
    <Confirmation {...wording} confirm={confirm} onConfirm={() => post(url).finally(noteChange)}>
      <p>{children}</p>
    </Confirmation>
  );
  return <ActionButton label={label} look={look} dialog={dialog} />;
}

/** A field that must be filled in with a word or a number before something is destroyed. */
export const TypeToConfirm = ({ text }: { text: string }): VNode => (
  <label>
    Type {text} to confirm
    <input
      inputMode={/\d/.test(text) ? 'numeric' : 'text'}
      autocapitalize="off"
      pattern={` *${text.replaceAll(',', ',?')} *`}
      required
    />
  </label>
);
