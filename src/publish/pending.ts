import { randomUUID } from 'node:crypto';
import type { CurrentRun } from '../core/current-run.js';
import type { Outgoing } from '../storage/envelope.js';
import { type AcklineError, BackpressureError, copyError } from '../util/errors.js';
import type { PublishBuffer } from './buffer.js';

/** What a confirmed publish returns. */
export interface Receipt {
  /** The message's id: yours, or one that Ackline made. */
  id: string;
  /** True if the id had been seen within `dedupWindow`, so that no message was added. */
  duplicate: boolean;
}

let spareIds: { prefix: string; used: number } | undefined;

/** Unique as a UUID is, in a tenth of the memory. */
function spareId(): string {
  spareIds ??= { prefix: `${randomUUID()}-`, used: 0 };
  return spareIds.prefix + spareIds.used++;
}

/**
 * The error of a message that was never sent. It inherits its text and its stack from the cause, since a million errors
 * with their own would take seconds to make.
 */
export function oneOfManyFailures(cause: AcklineError, id: string | undefined): AcklineError {
  const error = Object.create(cause);
  error.code = cause.code;
  error.id = id ?? spareId();
  error.mayHaveBeenWritten = false;
  return error;
}

/** One message or cancel, from the call until its confirm or its failure. */
export class Pending {
  outgoing: Outgoing;
  readonly givenId: string | undefined;
  readonly deadline: number;
  /** The id that it travels under. One that Ackline makes names its batch, and so is set with the batch. */
  id: string | undefined;
  /** It is in a batch that Redis has not certainly refused. */
  isSent = false;
  /** An asynchronous schema or middleware has yet to pass it. */
  isBeingChecked = false;
  /** It is a request whose group is still being looked up. */
  isIncomplete = false;
  isSettled = false;
  /** It is far down the list of a `publishMany`, so its error is made the cheap way; see `oneOfManyFailures`. */
  isOneOfMany = false;

  /** The run of the handler that published it, if one did. */
  readonly #run: CurrentRun | undefined;
  #hasWaitedForRoom = false;
  readonly #buffer: PublishBuffer;
  readonly #resolve: (receipt: Receipt) => void;
  readonly #reject: (error: AcklineError) => void;

  constructor(
    buffer: PublishBuffer,
    outgoing: Outgoing,
    id: string | undefined,
    deadline: number,
    run: CurrentRun | undefined,
    resolve: (receipt: Receipt) => void,
    reject: (error: AcklineError) => void,
  ) {
    this.outgoing = outgoing;
    this.givenId = id;
    this.id = id;
    this.deadline = deadline;
    this.#run = run;
    this.#buffer = buffer;
    this.#resolve = resolve;
    this.#reject = reject;
    buffer.add(outgoing, run);
  }

  /** It must not overtake an earlier message that has one of these: its key and its timer, each within its tenant. */
  get orderKeys(): string[] {
    const { key, timer, tenant, isCancel } = this.outgoing;
    const keys = timer ? [JSON.stringify({ tenant, timer })] : [];
    if (key && !isCancel) keys.push(JSON.stringify({ tenant, key }));
    return keys;
  }

  /** Whether the handler that published it is still running. */
  get isFromHandler(): boolean {
    return this.#run?.hasEnded === false;
  }

  /** Takes what middleware has made of the message. */
  replace(outgoing: Outgoing): void {
    if (this.isSettled) return;
    // In this order the buffer is never empty in between, which would let `close` go on.
    this.#buffer.add(outgoing, this.#run);
    this.#buffer.remove(this.outgoing, this.#run);
    this.outgoing = outgoing;
  }

  noteWaitingForRoom(topic: string): void {
    if (this.isSettled) return;
    this.#hasWaitedForRoom = true;
    this.#run?.noteWaitingForRoom(topic);
  }

  confirm(duplicate: boolean): void {
    if (this.#settle()) this.#resolve({ id: this.id as string, duplicate });
  }

  fail(cause: AcklineError): void {
    if (this.#settle(cause)) this.#reject(this.#failure(cause));
  }

  #failure(cause: AcklineError): AcklineError {
    if (this.isOneOfMany && !this.isSent) return oneOfManyFailures(cause, this.id);
    const id = this.outgoing.isCancel ? undefined : (this.id ?? randomUUID());
    const advice = id
      ? `\nThe message may have been written. To be sure, publish it again with id: ${JSON.stringify(id)}.`
      : '\nThe timer may have been cancelled. To be sure, cancel it again; if it was, that answers false.';
    const error = copyError(cause, this.isSent ? cause.message + advice : cause.message);
    return Object.assign(error, { id, mayHaveBeenWritten: this.isSent });
  }

  #settle(cause?: AcklineError): boolean {
    if (this.isSettled) return false;
    this.isSettled = true;
    this.#buffer.remove(this.outgoing, this.#run);
    // After a failure for lack of room the note stays, since it is why the run fails.
    if (this.#hasWaitedForRoom && !(cause instanceof BackpressureError)) this.#run?.noteWaitingForRoom(undefined);
    return true;
  }
}
