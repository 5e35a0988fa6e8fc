import { MINUTE } from '../util/units.js';
import type { Delivery } from './delivery.js';
import type { Signals } from './protocol.js';

/** A tenant is not alone for this long after another partition had a message, as in queue/tenants/turns.lua. */
const SHARED_FOR = 10 * MINUTE;

/** Keeps the tenants whose last run timed out to half of a worker's slots, since their next runs may well hang too. */
export class SlowLimit {
  readonly #most: number;
  #inHand = 0;
  /** Only one call asks for such messages at a time, since what it gets decides what the next may get. */
  #pendingCall: number | undefined;
  #lastPartition: number | undefined;
  #sharedAt = -Infinity;

  constructor(concurrency: number) {
    this.#most = Math.max(Math.floor(concurrency / 2), 1);
  }

  /** How many of the `want` messages of a call may be theirs, if any. `slow` is what the partition last said of them. */
  room(partition: number, slow: Signals['slow'], want: number): number | undefined {
    if (!slow || this.#pendingCall !== undefined) return undefined;
    const isShared =
      (this.#lastPartition ?? partition) !== partition || performance.now() - this.#sharedAt < SHARED_FOR;
    if (slow === 'alone' && !isShared) return want;
    return this.#inHand < this.#most ? this.#most - this.#inHand : undefined;
  }

  noteAsked(partition: number): void {
    this.#pendingCall = partition;
  }

  /** The call that asked a partition for such messages has been answered, or has failed. */
  noteAnswered(partition: number): void {
    if (this.#pendingCall === partition) this.#pendingCall = undefined;
  }

  noteReceived(partition: number, deliveries: Delivery[]): void {
    if (deliveries.length === 0) return;
    if ((this.#lastPartition ?? partition) !== partition) this.#sharedAt = performance.now();
    this.#lastPartition = partition;
    for (const { turn } of deliveries) if (turn?.isSlow) this.#inHand++;
  }

  noteEnded({ turn }: Delivery): void {
    if (turn?.isSlow) this.#inHand--;
  }
}
