import { Alarm } from '../util/timers.js';
import type { Signals } from './protocol.js';

/** A worker's side of the rate limit. Each start needs a permit, and partition 0 gives them out for the whole group. */
export class Permits {
  readonly #alarm: Alarm;
  #burst: number | undefined;
  #inHand = 0;
  #wanted = 0;
  #nextAt = 0;

  /** `available` is called when Redis has permits again. */
  constructor(available: () => void) {
    this.#alarm = new Alarm(() => (this.#isExhausted ? this.#alarm.set(this.#nextAt) : available()));
  }

  /** The most messages that are worth having in hand under the rate limit, if there is one. */
  get burst(): number | undefined {
    return this.#burst && this.#isExhausted ? 0 : this.#burst;
  }

  /** How many are worth asking Redis for. */
  get wanted(): number {
    return this.#wanted > 0 && !this.#isExhausted ? this.#wanted : 0;
  }

  get #isExhausted(): boolean {
    return performance.now() < this.#nextAt;
  }

  /** How many of `count` messages may start now. `startable` is how many could, and so how many are asked for. */
  take(count: number, startable: number): number {
    if (!this.#burst) return count;
    const taken = Math.min(count, this.#inHand);
    this.#inHand -= taken;
    this.#wanted = taken === 0 ? startable : 0;
    return taken;
  }

  /**
   * Drops unused permits, since using them later could exceed the limit in that later period. It also forgets how many
   * were wanted, since those messages may have been handed back, and other workers could use the permits.
   */
  reset(granted = 0): void {
    this.#inHand = granted;
    this.#wanted = 0;
  }

  observe({ burst, permitsIn }: Signals): void {
    this.#burst = burst;
    this.#nextAt = permitsIn ? performance.now() + permitsIn : 0;
    if (permitsIn) this.#alarm.set(this.#nextAt);
  }

  close(): void {
    this.#alarm.clear();
  }
}
