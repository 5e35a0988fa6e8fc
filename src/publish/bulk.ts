import { setImmediate as nextTurn } from 'node:timers/promises';
import { AcklineError, copyError } from '../util/errors.js';
import { isRecord } from '../util/options.js';
import { Queue } from '../util/queue.js';
import { Alarm } from '../util/timers.js';
import { MB } from '../util/units.js';
import { oneOfManyFailures, type Pending, type Receipt } from './pending.js';

type Result = Receipt | AcklineError;

/** How much is read in one turn of the event loop. The next slice is read while about one is still unconfirmed. */
const SLICE = 1000;
const SLICE_BYTES = 4 * MB;
/** A message in middleware holds many objects. Few are kept at a time, so that Node's quick collections free them. */
const CHECKED_SLICE = 250;
const MOST_UNCONFIRMED_BYTES = 16 * MB;
/** While nothing is confirmed, the call checks this often whether it holds up other messages. */
const LOOK_EVERY = 50;
const RESULTS_A_TURN = 10_000;

/** Where the messages of a call go. */
export interface Outlet {
  /** Checks an item and queues it. Throws if it is malformed. */
  send(item: unknown, settle: (result: Result) => void): Pending;
  /** Whether messages that could be written are waiting behind some that cannot. */
  isInTheWay(): boolean;
  /** No more will be sent. */
  end(): void;
}

/**
 * One call of `publishMany`. Its items are read a slice at a time, as Redis confirms earlier ones, so that a long list
 * neither blocks the event loop nor is held in memory a second time.
 */
export class Bulk {
  readonly #items: readonly unknown[];
  readonly #results: Result[];
  /** The messages from the oldest one that is not settled. */
  readonly #sent = new Queue<Pending>();
  #read = 0;
  #slice = SLICE;
  #unsettled = 0;
  #unsettledBytes = 0;
  #hasFailures = false;
  /** Why the items that were never read have failed. */
  #cause: AcklineError | undefined;
  #wake: () => void = () => {};
  readonly #alarm = new Alarm(() => this.#wake());

  constructor(items: readonly unknown[]) {
    // The caller may reuse its array at once.
    this.#items = items.slice();
    this.#results = new Array(items.length);
  }

  /** Reads the first slice before it returns. */
  async run(outlet: Outlet): Promise<Receipt[]> {
    try {
      this.#readSlice(outlet);
      while (this.#hasUnread()) {
        await this.#waitForRoom(outlet);
        if (this.#hasUnread()) this.#readSlice(outlet);
      }
    } finally {
      this.#alarm.clear();
      outlet.end();
    }
    while (this.#unsettled > 0) await this.#change();
    if (this.#hasFailures || this.#read < this.#items.length) throw await this.#partialFailure();
    return this.#results as Receipt[];
  }

  /** Fails the items that have not been read. */
  stop(cause: AcklineError): void {
    this.#cause ??= cause;
    this.#wake();
  }

  /** Fails every message that is not settled. */
  fail(cause: AcklineError): void {
    this.stop(cause);
    for (const message of this.#sent) message.fail(cause);
  }

  #hasUnread(): boolean {
    return this.#read < this.#items.length && !this.#cause;
  }

  #hasRoom(): boolean {
    return this.#unsettled <= this.#slice && this.#unsettledBytes <= MOST_UNCONFIRMED_BYTES;
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  async #waitForRoom(outlet: Outlet): Promise<void> {
    while (this.#hasUnread() && !this.#hasRoom() && !outlet.isInTheWay()) {
      this.#alarm.set(performance.now() + LOOK_EVERY);
      await this.#change();
    }
    await nextTurn();
  }

  #readSlice(outlet: Outlet): void {
    while (this.#sent.first?.isSettled) this.#sent.shift();
    const end = Math.min(this.#read + this.#slice, this.#items.length);
    const mostBytes = this.#unsettledBytes + SLICE_BYTES;
    while (this.#read < end && this.#unsettledBytes < mostBytes) this.#send(outlet, this.#read++);
  }

  #send(outlet: Outlet, index: number): void {
    let bytes = 0;
    const settle = (result: Result): void => {
      this.#results[index] = result;
      this.#hasFailures ||= result instanceof Error;
      this.#unsettled--;
      this.#unsettledBytes -= bytes;
      if (this.#hasUnread() ? this.#hasRoom() : this.#unsettled === 0) this.#wake();
    };
    this.#unsettled++;
    try {
      const message = outlet.send(this.#items[index], settle);
      message.isOneOfMany = index >= SLICE;
      if (message.isBeingChecked) this.#slice = CHECKED_SLICE;
      bytes = message.outgoing.bytes;
      this.#unsettledBytes += bytes;
      this.#sent.push(message);
    } catch (error) {
      if (!(error instanceof AcklineError)) throw error;
      settle(Object.assign(error, { mayHaveBeenWritten: false }));
    }
  }

  #failureOfUnread(item: unknown): AcklineError {
    const id = isRecord(item) && typeof item.id === 'string' ? item.id : undefined;
    return oneOfManyFailures(this.#cause as AcklineError, id);
  }

  /** An error of the first failure's class, which lists what became of every message. */
  async #partialFailure(): Promise<AcklineError> {
    const confirmed: NonNullable<AcklineError['confirmed']> = [];
    const failed: NonNullable<AcklineError['failed']> = [];
    const { length } = this.#items;
    for (let index = 0; index < length; index++) {
      const result = this.#results[index] ?? this.#failureOfUnread(this.#items[index]);
      if (result instanceof Error) failed.push({ index, error: result });
      else confirmed.push({ index, id: result.id, duplicate: result.duplicate });
      if ((index + 1) % RESULTS_A_TURN === 0) await nextTurn();
    }
    const { index, error } = failed[0] as (typeof failed)[0];
    const summary = `${confirmed.length} of ${length} messages were confirmed. Message ${index} failed: `;
    return Object.assign(copyError(error, summary + error.message), { confirmed, failed });
  }
}
