// Handlers' messages fall unevenly on partitions, so one could use up its reserve for good while the topic has room. It
// therefore borrows from the reserves of the others. Amounts are in units of one partition's reserve.

import { trimPartition } from '../maintenance/trim.js';
import type { Parent, Partition } from '../storage/partition.js';
import { SingleFlight } from '../util/single-flight.js';
import { within } from '../util/timers.js';
import { SECOND } from '../util/units.js';

/** After this long a loan ends, and the partitions are asked again what they have to spare. */
export const LOAN_LIFE = SECOND;
/** Room for the largest batch. */
const SMALLEST_LOAN = 0.625;

/** Lends out what the partitions of one topic had to spare when they were last asked. */
class SharedReserve {
  readonly #topic: Parent;
  readonly #survey = new SingleFlight();
  /** What each partition has to spare. It is negative for one that has borrowed. */
  #spares: number[];
  #surveyedAt = -Infinity;

  constructor(topic: Parent) {
    this.#topic = topic;
    this.#spares = topic.partitions.map(() => 0);
  }

  /** Returns how much of `amount` a partition may borrow. `spare` is its own. One that is slow to answer lends nothing. */
  async lend({ index }: Partition, spare: number, amount: number): Promise<number> {
    if (performance.now() - this.#surveyedAt > LOAN_LIFE) this.#survey.run(() => this.#ask());
    if (this.#survey.running) await within(SECOND, this.#survey.running, () => {});
    // Another process may have borrowed for it since the survey.
    const own = Math.min(this.#spares[index] as number, spare);
    const total = this.#spares.with(index, own).reduce((sum, one) => sum + one);
    const lent = Math.max(Math.min(amount, total), 0);
    this.#spares[index] = own - lent;
    return lent;
  }

  async #ask(): Promise<void> {
    this.#spares = this.#spares.map((spare) => Math.min(spare, 0));
    const answers = this.#topic.partitions.map(async (partition) => {
      const { spareReserve } = await trimPartition(partition);
      this.#spares[partition.index] = spareReserve;
    });
    await Promise.allSettled(answers);
    this.#surveyedAt = performance.now();
  }
}

const reserves = new WeakMap<Parent, SharedReserve>();

/** How far past its own reserve a partition may go, if `wanted` bytes do not fit in that. */
export async function findLoan(own: Partition, wanted: number): Promise<number> {
  const { topic } = own;
  if (topic.partitions.length === 1) return 0;
  const { obstacle, spareReserve, reserveBytes } = await trimPartition(own, wanted, 1);
  if (obstacle !== 'topic') return 0;
  const shared = reserves.get(topic) ?? new SharedReserve(topic);
  reserves.set(topic, shared);
  return (
    Math.max(-spareReserve, 0) + (await shared.lend(own, spareReserve, Math.max(wanted / reserveBytes, SMALLEST_LOAN)))
  );
}
