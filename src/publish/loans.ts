// Handlers' messages fall unevenly on partitions, so one could fill up for good while the topic has room. It therefore
// borrows from the room that the others keep for handlers. Amounts are shares of what one partition keeps.

import { trimPartition } from '../maintenance/trim.js';
import type { Parent, Partition } from '../storage/partition.js';
import { SingleFlight } from '../util/single-flight.js';
import { within } from '../util/timers.js';
import { SECOND } from '../util/units.js';

/** What partitions have to spare is asked again after this long, so a loan holds no longer. */
export const LOAN_LIFE = SECOND;
/** Room for the largest batch. */
const SMALLEST_LOAN = 0.625;

/** Lends out what the partitions of one topic had to spare when they were last asked. */
class Lender {
  readonly #topic: Parent;
  readonly #survey = new SingleFlight();
  /** By partition. One that has borrowed has less than nothing. */
  #spares: number[];
  #surveyedAt = -Infinity;

  constructor(topic: Parent) {
    this.#topic = topic;
    this.#spares = topic.partitions.map(() => 0);
  }

  /** Gives a partition that now has `spare` as much as it can of an amount. One that is slow to answer lends nothing. */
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

const lenders = new WeakMap<Parent, Lender>();

/** How far past its own room for handlers a partition may go, if that is too little for so many bytes. */
export async function findLoan(own: Partition, wanted: number): Promise<number> {
  const { topic } = own;
  if (topic.partitions.length === 1) return 0;
  const { obstacle, spareReserve, reserveBytes } = await trimPartition(own, wanted, 1);
  if (obstacle !== 'topic') return 0;
  const lender = lenders.get(topic) ?? new Lender(topic);
  lenders.set(topic, lender);
  return (
    Math.max(-spareReserve, 0) + (await lender.lend(own, spareReserve, Math.max(wanted / reserveBytes, SMALLEST_LOAN)))
  );
}
