import { PRIORITIES, PRIORITY_RATIO, type Priority } from '../core/priority.js';
import type { Settlement } from './delivery.js';

type Weights = Record<Priority, number>;

/** What the shares read of a worker's traffic with one partition. */
interface Source {
  /** Absent unless its tenants take turns. */
  readonly weights: Weights | undefined;
  readonly requested: number;
  /** Whether a call now would be likely to bring messages. */
  readonly hasSupply: boolean;
  readonly isSorting: boolean;
}

interface Account {
  readonly partition: number;
  readonly source: Source;
  /** The part of the worker's time that it should get, from 0 to 1. */
  share: number;
  /** The handler time of its runs that have ended, divided by its share. */
  used: number;
  /** How long its messages have lately taken. */
  cost: number;
  inHand: number;
  /** The times at which those were received, added up. */
  receivedAt: number;
}

const ONE_TENANT: Weights = { high: 0, normal: 1, low: 0 };
const FIRST_COST = 10;
/** Handlers that take no time at all still take turns. */
const SMALLEST_COST = 0.02;
/** How far one run moves the expected cost toward its own. */
const LEARNING_RATE = 0.2;

const hasTurns = (weights: Weights | undefined): weights is Weights =>
  weights !== undefined && weights.high + weights.normal + weights.low > 0;

/** Whether it is known to have messages waiting, so that other partitions must leave it its share of the slots. */
const isWaiting = ({ source, inHand }: Account): boolean =>
  source.hasSupply && (source.weights ? hasTurns(source.weights) : inHand > 0);

/** Messages that have not ended count for what they are expected to take, or have taken if that is more. */
const scoreOf = ({ source, share, used, cost, inHand, receivedAt }: Account, now: number): number =>
  used + (Math.max(inHand * cost, inHand * now - receivedAt) + source.requested * cost) / share;

/**
 * Shares a worker's time among partitions. Redis is fair to the tenants within each, but knows nothing of the others. So
 * each gets a share for the weights and priorities that wait there, and the one that has had least of it is asked next.
 */
export class PartitionShares {
  readonly #accounts: Account[];
  /** The `used` that a partition starts with when it has work again. */
  #level = 0;

  constructor(sources: readonly Source[]) {
    const start = { share: 1, used: 0, cost: FIRST_COST, inHand: 0, receivedAt: 0 };
    this.#accounts = sources.map((source, partition) => ({ partition, source, ...start }));
  }

  get isNeeded(): boolean {
    return this.#accounts.some(({ source }) => source.weights);
  }

  noteReceived(partition: number, count: number, receivedAt: number): void {
    const account = this.#accounts[partition] as Account;
    account.inHand += count;
    account.receivedAt += count * receivedAt;
  }

  noteEnded({ delivery, charge }: Settlement): void {
    const account = this.#accounts[delivery.partition] as Account;
    account.receivedAt = --account.inHand > 0 ? account.receivedAt - delivery.receivedAt : 0;
    if (!charge) return;
    const time = Math.max(charge.time, SMALLEST_COST);
    account.used += time / account.share;
    account.cost += (time - account.cost) * LEARNING_RATE;
  }

  /** Visits every partition, from the one that has had least of its share, and says whether it may fetch. */
  visit(call: (partition: number, mayAsk: boolean) => void): void {
    this.#update();
    const now = performance.now();
    const ranked = this.#accounts.map((account) => ({ account, score: scoreOf(account, now) }));
    let lowestWaiting = Infinity;
    for (const { account, score } of ranked.sort((a, b) => a.score - b.score)) {
      const { partition, source } = account;
      // A call that can only read ahead would keep the free slots from the others for nothing.
      call(partition, score <= lowestWaiting && (hasTurns(source.weights) || !source.isSorting));
      if (isWaiting(account)) lowestWaiting = Math.min(lowestWaiting, scoreOf(account, now));
    }
  }

  #update(): void {
    const weightsOf = ({ source }: Account): Weights => (hasTurns(source.weights) ? source.weights : ONE_TENANT);
    const waiting = this.#accounts.filter(isWaiting);
    const totals = { high: 0, normal: 0, low: 0 };
    for (const account of waiting) for (const priority of PRIORITIES) totals[priority] += weightsOf(account)[priority];
    if (waiting.length > 0) this.#level = Math.max(this.#level, Math.min(...waiting.map(({ used }) => used)));

    for (const account of this.#accounts) {
      const [weights, isCounted] = [weightsOf(account), isWaiting(account)];
      let [own, all] = [0, 0];
      for (const priority of PRIORITIES) {
        const total = totals[priority] + (isCounted ? 0 : weights[priority]);
        if (total > 0) own += (PRIORITY_RATIO[priority] * weights[priority]) / total;
        if (total > 0) all += PRIORITY_RATIO[priority];
      }
      // `used` is time divided by share, so its lead over the others is rescaled when the share changes.
      account.used = this.#level + (Math.max(account.used - this.#level, 0) * account.share) / (own / all);
      account.share = own / all;
    }
  }
}
