import type { Reserve } from '../maintenance/trim.js';
import { Queue } from '../util/queue.js';
import type { Pending } from './pending.js';
import { Waitlist } from './waitlist.js';

/**
 * The messages that a producer has yet to put in a batch. They leave in call order until the partition is full. From
 * then on only the messages of handlers are ready, each behind the earlier ones with its key or its timer, and the
 * others wait. A cancel needs no room, so it waits only behind a message with its timer. For every key and timer, the
 * messages that are ready were published before those that wait.
 */
export class SendQueue {
  readonly ready = new Queue<Pending>();
  /** What handlers' messages may borrow from the topic's other partitions; see `findLoan`. */
  loan = 0;
  #waitlist: Waitlist | undefined;

  get isHoldingBack(): boolean {
    return this.#waitlist !== undefined;
  }

  add(message: Pending): void {
    if (!this.#waitlist) {
      this.ready.push(message);
    } else if (message.outgoing.isCancel && !this.#waitlist.has(message.orderKeys)) {
      this.ready.push(message);
    } else if (message.isFromHandler) {
      for (const earlier of this.#waitlist.take(message.orderKeys)) this.ready.push(earlier);
      this.ready.push(message);
    } else {
      this.#waitlist.add(message);
    }
  }

  /** The messages that are held back, and not settled. */
  waiting(): Pending[] {
    return this.#waitlist?.unsettled() ?? [];
  }

  /** Starts to hold messages back. Called again, it also holds back those whose handler has ended since. */
  holdBack(): void {
    const messages = this.takeAll();
    this.#waitlist ??= new Waitlist();
    for (const message of messages) this.add(message);

    // Messages that are taken along have less room than a handler's own, so their keys go last and hold up no other.
    this.#postpone((message) => !message.isFromHandler);
    this.#postpone((message) => !message.outgoing.isCancel);
  }

  /** Lets the ready messages that are smaller than `bytes` go first. Returns whether one of them now does. */
  preferSmallerThan(bytes: number): boolean {
    if (!this.#waitlist) return false;
    this.#postpone((message) => !message.isFromHandler || message.outgoing.bytes >= bytes);
    return (this.ready.first?.outgoing.bytes ?? bytes) < bytes;
  }

  release(): void {
    for (const message of this.waiting()) this.ready.push(message);
    this.#waitlist = undefined;
  }

  /** Removes every message, and returns those that are not settled. */
  takeAll(): Pending[] {
    const ready = this.ready.extract(() => true).filter((message) => !message.isSettled);
    return ready.concat(this.#waitlist?.takeAll() ?? []);
  }

  /**
   * How much of the reserve these ready messages may use. Those that are only taken along with a handler's get half.
   * Otherwise an outside producer could fill all of it, and nothing would ever drain.
   */
  reserveFor(messages: readonly Pending[]): Reserve {
    if (!this.#waitlist) return undefined;
    return messages.every((message) => message.isFromHandler) ? 1 + this.loan : 0.5;
  }

  /** Moves the ready messages that match to the back, together with the later ones that have their keys or timers. */
  #postpone(matches: (message: Pending) => boolean): void {
    const postponedKeys = new Set<string>();
    const postponed = this.ready.extract((message) => {
      const { orderKeys } = message;
      const isPostponed = orderKeys.some((key) => postponedKeys.has(key)) || matches(message);
      if (isPostponed) for (const key of orderKeys) postponedKeys.add(key);
      return isPostponed;
    });
    for (const message of postponed) this.ready.push(message);
  }
}
