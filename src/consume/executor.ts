import { FILTERED, RETURNED } from '../core/outcome.js';
import { Queue } from '../util/queue.js';
import { Alarm } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import type { Delivery, Settlement } from './delivery.js';
import type { Filter } from './filter.js';
import type { Settings } from './options.js';
import { Prefetch } from './prefetch.js';
import { byTenant, type Ending, type Invoker, Run, type RunHost } from './run.js';
import { Slots } from './slots.js';

/** What the executor asks of its worker, and tells it. */
export interface ExecutorHost extends RunHost {
  /** Whether a fetched message may still start. One that may not is handed back. */
  admits(delivery: Delivery, now: number): boolean;
  /** How many runs there may be at once. */
  concurrency(): number;
  /** How many of `count` messages may start now. `startable` is how many could, in all the free slots. */
  takePermits(count: number, startable: number): number;
  /** A message has taken a permit, and did not need it. */
  refundPermit(delivery: Delivery): void;
  /** The outcomes of one run, or that of one message that is handed back. */
  settled(settlements: Settlement[]): void;
}

/** A fetched message that has not started after this long is handed back, so that another worker can take it. */
const LONGEST_WAIT = SECOND;

/** Whether it must not share a batch with other tenants' messages, since it may well make that batch fail. */
const isKeptApart = ({ turn }: Delivery): boolean => Boolean(turn && (turn.isFailing || turn.isSlow || turn.batchSize));

/** Holds fetched messages, and starts each when a slot is free, or else hands it back. */
export class Executor {
  readonly #settings: Settings;
  readonly #host: ExecutorHost;
  readonly #filter: Filter | undefined;
  readonly #slots: Slots;
  readonly #prefetch = new Prefetch();
  readonly #alarm = new Alarm(() => this.advance());
  readonly #waiting = new Queue<Delivery>();
  /**
   * Runs that go first, and are not joined with other messages: each suspect, the parts of a batch that threw,
   * and the batches of tenants that are failing.
   */
  readonly #ahead: Delivery[][] = [];

  constructor(invoke: Invoker, filter: Filter | undefined, settings: Settings, host: ExecutorHost) {
    this.#settings = settings;
    this.#host = host;
    this.#filter = filter;
    this.#slots = new Slots(invoke, settings.timeout, (run, ending) => this.#conclude(run, ending));
  }

  get slots(): Slots {
    return this.#slots;
  }

  get running(): number {
    return this.#slots.used;
  }

  get isEmpty(): boolean {
    return this.#slots.used === 0 && this.#waiting.length === 0 && this.#ahead.length === 0;
  }

  get freeSlots(): number {
    return this.#host.concurrency() - this.#slots.used;
  }

  /** How many messages are fetched and not started. */
  get waiting(): number {
    return this.#ahead.reduce((sum, group) => sum + group.length, this.#waiting.length);
  }

  /** How many messages are worth holding beyond those that can start. */
  get prefetch(): number {
    return this.#prefetch.size();
  }

  /** Every message that is running or waiting to. */
  deliveries(): Delivery[] {
    return [...[...this.#slots].flatMap((run) => run.deliveries), ...this.#ahead.flat(), ...this.#waiting];
  }

  add(deliveries: Delivery[], bytes: number): void {
    this.#prefetch.noteFetched(deliveries.length, bytes);
    const { size } = this.#settings;
    const apart: Delivery[] = [];
    for (const delivery of deliveries) {
      if (this.#filter?.refusesOnArrival(delivery)) this.#host.settled([{ delivery, outcome: FILTERED }]);
      else if (delivery.isSuspect) this.#ahead.push([delivery]);
      else if (size > 1 && isKeptApart(delivery)) apart.push(delivery);
      else this.#waiting.push(delivery);
    }
    for (const batch of byTenant(apart)) {
      const most = Math.min(size, ...batch.map(({ turn }) => turn?.batchSize ?? size));
      while (batch.length > 0) this.#ahead.push(batch.splice(0, most));
    }
    this.advance();
  }

  /** Starts what can start, and hands back what may not. */
  advance(): void {
    while (this.#ahead.length > 0 ? this.#startAhead() : this.#startNext());
  }

  /** Aborts the signals of the runs that have one of these messages. */
  abort(deliveries: Set<Delivery>, reason: Error): void {
    for (const run of this.#slots) if (run.deliveries.some((delivery) => deliveries.has(delivery))) run.abort(reason);
  }

  cutShort(reason: Error): void {
    this.#slots.cutShort(reason);
    this.#alarm.clear();
  }

  /** This and `#startNext` return whether they started or handed back a message, and so are worth calling again. */
  #startAhead(): boolean {
    const now = performance.now();
    const group = (this.#ahead.shift() as Delivery[]).filter((delivery) => this.#keeps(delivery, now));
    const [first] = group;
    if (!first) return true;
    const count = this.#permitted(group.length, this.waiting + group.length);
    if (count < group.length) this.#ahead.unshift(group.slice(count));
    if (count > 0) this.#start(group.slice(0, count), now);
    else if (first.isSuspect) this.#alarm.set(first.receivedAt + LONGEST_WAIT);
    return count > 0;
  }

  #startNext(): boolean {
    const first = this.#waiting.first;
    if (!first) return false;
    const { size, wait } = this.#settings;
    const now = performance.now();
    const staleAt = first.receivedAt + wait + LONGEST_WAIT;
    if (now >= staleAt) this.#prefetch.reset();
    if (now >= staleAt || !this.#host.admits(first, now)) {
      this.#handBack(this.#waiting.shift() as Delivery);
      return true;
    }

    const available = Math.min(size, this.#waiting.length);
    const isFilling = available < size && !first.probe && now < first.receivedAt + wait;
    const count = isFilling ? 0 : this.#permitted(available, this.#waiting.length);
    if (count === 0) {
      this.#alarm.set(isFilling ? first.receivedAt + wait : staleAt);
      return false;
    }

    const deliveries = [this.#waiting.shift() as Delivery];
    while (deliveries.length < count && this.#host.admits(this.#waiting.first as Delivery, now)) {
      deliveries.push(this.#waiting.shift() as Delivery);
    }
    this.#start(deliveries, now);
    return true;
  }

  #permitted(count: number, waiting: number): number {
    const { freeSlots } = this;
    return freeSlots > 0 ? this.#host.takePermits(count, Math.min(freeSlots * this.#settings.size, waiting)) : 0;
  }

  #keeps(delivery: Delivery, now: number): boolean {
    // The halves of a split batch may wait for any time. Handing them back would restart the search for the bad message.
    const isStale = delivery.isSuspect && now >= delivery.receivedAt + LONGEST_WAIT;
    const isKept = !isStale && this.#host.admits(delivery, now);
    if (!isKept) this.#handBack(delivery);
    return isKept;
  }

  #handBack(delivery: Delivery): void {
    this.#host.settled([{ delivery, outcome: RETURNED }]);
  }

  #start(deliveries: Delivery[], now: number): void {
    this.#prefetch.setBusy(true);
    this.#slots.start(new Run(deliveries, now, this.#host));
  }

  #conclude(run: Run, ending: Ending): void {
    const { settlements, again } = run.end(ending, this.#settings.policy);
    if (again.length > 0) this.#ahead.unshift(...again);
    this.#prefetch.noteFinished(run.deliveries.length);
    if (this.#filter) {
      for (const { delivery, outcome } of settlements) if (outcome === FILTERED) this.#host.refundPermit(delivery);
    }
    if (settlements.length > 0) this.#host.settled(settlements);
    this.advance();
    if (this.#slots.used === 0) this.#prefetch.setBusy(false);
  }
}
