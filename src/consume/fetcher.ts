import type { Settlement } from './delivery.js';
import type { Executor } from './executor.js';
import { HeldBytes } from './held-bytes.js';
import type { Settings } from './options.js';
import type { PartitionConsumer } from './partition-consumer.js';
import { PartitionShares } from './partition-shares.js';
import type { Demand, Fetched } from './protocol.js';
import { SlowLimit } from './slow-limit.js';
import type { SuspectLimit } from './suspect-limit.js';
import type { Throttle } from './throttle.js';

/** Keeps one script call short. */
const MOST_PER_CALL = 500;
const NOTHING: Demand = { want: 0, need: 0 };

/** Decides when a worker calls which partition, and how many messages it asks for. The same calls carry its outcomes. */
export class Fetcher {
  readonly #settings: Settings;
  readonly #consumers: PartitionConsumer[];
  readonly #executor: Executor;
  readonly #throttle: Throttle;
  readonly #suspects: SuspectLimit;
  readonly #slow: SlowLimit;
  /** Absent if the topic has one partition. */
  readonly #shares: PartitionShares | undefined;
  readonly #heldBytes = new HeldBytes();
  /** The partition that is first in the next rotation. */
  #turn = 0;
  #isStopped = false;

  constructor(
    settings: Settings,
    consumers: PartitionConsumer[],
    executor: Executor,
    throttle: Throttle,
    suspects: SuspectLimit,
  ) {
    this.#settings = settings;
    this.#consumers = consumers;
    this.#executor = executor;
    this.#throttle = throttle;
    this.#suspects = suspects;
    this.#slow = new SlowLimit(settings.concurrency);
    this.#shares = consumers.length > 1 ? new PartitionShares(consumers) : undefined;
  }

  /** Whether the worker has no room for another message. */
  get isFull(): boolean {
    return this.#executor.freeSlots <= 0 || this.#heldBytes.isFull;
  }

  /** Makes every call that is worth making now. */
  advance(): void {
    if (this.#shares?.isNeeded && !this.#throttle.opened) {
      this.#shares.visit((partition, mayAsk) => this.#call(partition, mayAsk));
    } else {
      this.#callInRotation();
    }
    if (!this.#shares && this.#executor.isEmpty) this.#pipelineFetch();
  }

  noteReply(partition: number, demand: Demand, { deliveries, throttle }: Fetched): void {
    if (demand.suspects) this.#suspects.noteAnswered(partition, deliveries);
    if (demand.slowRoom) this.#slow.noteAnswered(partition);
    this.#slow.noteReceived(partition, deliveries);
    this.#shares?.noteReceived(partition, deliveries.length, deliveries[0]?.receivedAt ?? 0);
    if (deliveries[0]?.probe) this.#throttle.noteProbeSent(deliveries[0].probe);
    if (demand.throttle && throttle) this.#throttle.answered(demand.throttle, throttle);
    for (const { envelope } of deliveries) this.#heldBytes.add(envelope.fields.size);
  }

  /** The calls that were out to a partition will not be answered. */
  noteBreak(partition: number): void {
    this.#suspects.noteAnswered(partition, []);
    this.#slow.noteAnswered(partition);
    if (partition === 0) this.#throttle.noteBreak();
  }

  noteEnded(settlement: Settlement): void {
    const { delivery } = settlement;
    this.#heldBytes.add(-delivery.envelope.fields.size);
    if (delivery.isSuspect) this.#suspects.noteEnded(delivery);
    this.#slow.noteEnded(delivery);
    this.#shares?.noteEnded(settlement);
  }

  /** From now on, calls only carry outcomes. */
  stop(): void {
    this.#isStopped = true;
  }

  close(): void {
    this.#heldBytes.close();
  }

  #callInRotation(): void {
    const count = this.#consumers.length;
    const active = this.#consumers.filter(({ isActive }) => isActive).length || 1;
    for (let visited = 0, first = this.#turn; visited < count; visited++) {
      const partition = (first + visited) % count;
      if (partition > 0 && !this.#consumers[partition]?.isActive) continue;
      // The next free slot goes to the next partition.
      if (this.#call(partition, true, active)) this.#turn = (partition + 1) % count;
    }
  }

  /** Calls one partition, and returns whether it asked for messages. `active` is how many partitions share the room. */
  #call(partition: number, mayAsk: boolean, active = 1): boolean {
    const consumer = this.#consumers[partition] as PartitionConsumer;
    const canStart = !this.#isStopped && this.#executor.freeSlots > 0;
    let hasAsked = false;
    while (consumer.canCall) {
      const isAwaited = active > 1 && consumer.isAwaited;
      const demand = mayAsk && !isAwaited ? this.#demand(partition, active) : NOTHING;
      const hasThrottle = partition === 0;
      const isWorthIt = consumer.isWorthCalling(demand, !this.#isStopped) && !this.#lingers(consumer);
      if (!isWorthIt && !(hasThrottle && this.#throttle.isWorthCalling(canStart))) break;
      if (demand.suspects) this.#suspects.noteAsked(partition);
      if (demand.slowRoom) this.#slow.noteAsked(partition);
      consumer.settleAndFetch(
        hasThrottle ? Object.assign({ throttle: this.#throttle.takeRequest(canStart) }, demand) : demand,
      );
      hasAsked ||= demand.want > 0;
    }
    return hasAsked;
  }

  #lingers(consumer: PartitionConsumer): boolean {
    const { running, waiting, freeSlots, prefetch } = this.#executor;
    return running > 0 && !this.#isStopped && consumer.lingers(freeSlots <= 0 && waiting > 0.75 * prefetch);
  }

  /** A pipelined fetch holds up other calls, so none is sent if the throttle, a suspect or a slow tenant needs one. */
  #pipelineFetch(): void {
    const consumer = this.#consumers[0] as PartitionConsumer;
    const demand = this.#demand(0);
    const isPlain =
      !this.#throttle.opened && this.#throttle.burst === undefined && !consumer.hasSuspects && !consumer.slow;
    if (demand.want > 0 && isPlain) consumer.pipelineFetch(demand);
  }

  #demand(partition: number, active = 1): Demand {
    const consumer = this.#consumers[partition] as PartitionConsumer;
    const { concurrency, size } = this.#settings;
    const { opened, burst, suspectsOutage } = this.#throttle;
    const executor = this.#executor;
    if (this.#isStopped || burst === 0 || consumer.isBehind || this.#heldBytes.isFull) return NOTHING;

    const requested = this.#consumers.reduce((sum, other) => sum + other.requested, 0);
    const need = Math.min(executor.freeSlots * size, burst ?? Infinity) - executor.waiting;
    if (opened) {
      const { probes } = this.#throttle;
      if (!probes || need <= 0 || requested > 0) return NOTHING;
      const suspects = consumer.hasSuspects && probes.backlog ? this.#suspects.request(1) : undefined;
      return { want: 1, need: 1, opened, probes, suspects };
    }

    const prefetch = burst || suspectsOutage ? 0 : executor.prefetch;
    const room = concurrency * size + prefetch;
    // Each call asks for half of the room, so that Node can handle one reply while Redis runs the other call.
    const half = Math.max(need, Math.ceil(room / 2));
    // A partition that has few messages to give must not claim the room that the others could fill meanwhile.
    const ownNeed = Math.max(Math.ceil(need / active), 0);
    const share = active > 1 ? Math.max(ownNeed, consumer.estimate.likely ?? Math.ceil(room / active), 1) : room;
    const want = Math.min(need + prefetch - requested, half, share, MOST_PER_CALL);
    // If the calls in flight will fill the free slots, a small call is not worth its cost, so it waits for more room.
    const isTooSmall = active > 1 && requested >= Math.max(need, 1) && 2 * want < Math.min(half, share, MOST_PER_CALL);
    if (want <= 0 || isTooSmall) return NOTHING;
    // A suspect has a slot to itself. A worker that prefetches never has a free one, but soon will.
    const suspects = consumer.hasSuspects ? this.#suspects.request(Math.ceil(Math.max(need, 1) / size)) : undefined;
    const slowRoom = this.#slow.room(partition, consumer.slow, want);
    return {
      want,
      need: Math.min(ownNeed, want),
      suspects,
      slowRoom,
      singly: suspectsOutage || undefined,
      isTimed: this.#shares?.isNeeded || undefined,
    };
  }
}
