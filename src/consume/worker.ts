import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { toLoggedError } from '../core/logged-error.js';
import { HANDLED } from '../core/outcome.js';
import { hidesAny } from '../core/redact.js';
import type { Group } from '../storage/group.js';
import type { Parent, Partition } from '../storage/partition.js';
import { ClosedError } from '../util/errors.js';
import type { Logger } from '../util/logger.js';
import { Condition, Deadline } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import type { DeadJob } from './dead-message.js';
import type { Delivery, Save, Settlement } from './delivery.js';
import { Diagnostics } from './diagnostics.js';
import { Executor } from './executor.js';
import type { FailedRun } from './failure-event.js';
import type { Filter } from './filter.js';
import { HeldBytes } from './held-bytes.js';
import { OnDeadRunner } from './on-dead.js';
import type { Settings } from './options.js';
import { PartitionConsumer, type PartitionHost } from './partition-consumer.js';
import { PartitionShares } from './partition-shares.js';
import { type Scrubbed, withoutHidden } from './redaction.js';
import type { Job, Run } from './run.js';
import type { Demand, Fetched, Membership } from './session.js';
import { SlowLimit } from './slow-limit.js';
import { SuspectLimit } from './suspect-limit.js';
import { Throttle } from './throttle.js';
import type { Watchers } from './watcher.js';

export interface WorkerListener {
  breaker(isOpen: boolean): void;
  failed(run: FailedRun): void;
  /** The worker cannot go on, and is to be closed. */
  ended(cause: Error): void;
  replicate(partition: Partition, runId: string, replicas: number): Promise<void>;
}

/** What a worker runs. */
export interface Jobs {
  filter: Filter | undefined;
  handle: Job;
  onDead: DeadJob | undefined;
}

/** Keeps one script call short. */
const MOST_PER_CALL = 500;
const NOTHING: Demand = { want: 0, need: 0 };

function membershipOf(settings: Settings): Membership {
  const { lease, concurrency, ordered, idempotency, rateLimit, breaker, perTenant } = settings;
  const about = { host: hostname(), pid: process.pid, concurrency };
  const worker = `${about.host.replace(/[^\w.-]/g, '').slice(0, 32)}-${about.pid}-${randomBytes(4).toString('hex')}`;
  const claims = idempotency && { window: idempotency.window, byId: !idempotency.key };
  const onDead = settings.onDead && true;
  return {
    worker,
    lease,
    about,
    options: JSON.stringify({ ordered, idempotency: claims, rateLimit, breaker, perTenant, onDead }),
  };
}

/**
 * One subscription's engine. Messages come from the partitions' consumers and go to the executor, and outcomes go the
 * other way. In between, it works out how much to ask of which partition.
 */
export class Worker {
  readonly #settings: Settings;
  readonly #topic: Parent;
  readonly #logger: Logger;
  readonly #failed: WorkerListener['failed'];
  readonly #where: { topic: string; group: string };
  readonly #consumers: PartitionConsumer[];
  readonly #executor: Executor;
  readonly #throttle: Throttle;
  readonly #suspects: SuspectLimit;
  readonly #slow: SlowLimit;
  /** Absent if the topic has one partition. */
  readonly #shares: PartitionShares | undefined;
  readonly #diagnostics: Diagnostics;
  readonly #onDead: OnDeadRunner | undefined;
  readonly #heldBytes = new HeldBytes();
  readonly #progress = new Condition();
  readonly #handlersDeadline = new Deadline();
  readonly #deadline = new Deadline();
  #closing: Promise<void> | undefined;
  #turn = 0;
  #isStepDue = false;
  #isStarted = false;
  #isStopped = false;

  /** `groups` is the group on each partition. */
  constructor(groups: Group[], jobs: Jobs, settings: Settings, watchers: Watchers, listener: WorkerListener) {
    const { partition, name } = groups[0] as Group;
    this.#settings = settings;
    this.#topic = partition.topic;
    this.#logger = partition.topic.redis.logger;
    this.#failed = listener.failed;
    this.#where = { topic: partition.topic.name, group: name };
    this.#suspects = new SuspectLimit(groups.length, () => this.#stepSoon());
    this.#slow = new SlowLimit(settings.concurrency);
    this.#throttle = new Throttle({
      running: () => this.#executor.running,
      breakerChanged: listener.breaker,
      released: () => {
        for (const consumer of this.#consumers) consumer.wake();
      },
    });
    this.#executor = new Executor(jobs.handle, jobs.filter, settings, {
      admits: (delivery, now) => this.#admits(delivery, now),
      concurrency: () => this.#throttle.concurrency(settings.concurrency),
      takePermits: (count, startable) => this.#throttle.takePermits(count, startable),
      refundPermit: (delivery) => this.#throttle.refund(delivery),
      claim: (claim) => {
        this.#stepSoon();
        return this.#consumerOf(claim.delivery).claim(claim);
      },
      hasLease: (delivery) => this.#consumerOf(delivery).lease.isSure(performance.now()),
      save: (save) => this.#consumerOf(save.delivery).saver.add(save),
      starting: (delivery, run) => {
        this.#stepSoon();
        this.#consumerOf(delivery).noteStart(delivery, run);
      },
      hiddenPaths: () => this.#topic.listing.settings.redact,
      settled: (settlements) => this.#settle(settlements),
    });
    const [membership, host] = [membershipOf(settings), this.#partitionHost(groups, listener)];
    this.#consumers = groups.map((group) => new PartitionConsumer(group, membership, watchers, host));
    this.#shares = groups.length > 1 ? new PartitionShares(this.#consumers) : undefined;
    this.#diagnostics = new Diagnostics(this.#executor.slots, this.#consumers);
    const onDeadHost = { ...listener, changed: (): void => this.#progress.check() };
    this.#onDead = jobs.onDead && new OnDeadRunner(groups, membership.worker, jobs.onDead, settings, onDeadHost);
  }

  async start(): Promise<void> {
    await Promise.all(this.#consumers.map((consumer) => consumer.lease.start()));
    this.#isStarted = true;
    this.#stepSoon();
  }

  /** What keeps the worker from fetching and settling, if anything does. */
  trouble(): string | undefined {
    if (this.#closing) return 'The subscription is closed';
    // Partitions share a socket. If one's fetch keeps breaking it, that is the cause of the others' trouble too.
    const cause = this.#consumers.find(({ fetchSizeTrouble }) => fetchSizeTrouble);
    return (cause ?? this.#consumers.find(({ trouble }) => trouble))?.trouble;
  }

  warnings(): string[] {
    const warnings = this.#consumers.flatMap(({ maintenance }) => maintenance.warnings);
    return this.#closing ? [] : [...warnings, ...(this.#onDead?.warnings ?? [])];
  }

  /** Lets running handlers finish, hands back the rest, and ends by the earliest deadline given, whatever Redis does. */
  close(timeout: number): Promise<void> {
    // The last part of the time is kept for telling Redis.
    this.#handlersDeadline.within(timeout - Math.min(timeout / 4, SECOND));
    this.#deadline.within(timeout);
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const isSettled = (): boolean =>
      this.#consumers.every((consumer) => consumer.isSettled) && this.#onDead?.isSettled !== false;
    this.#isStopped = true;
    this.#onDead?.stop();
    this.#executor.advance();
    const isEmpty = (): boolean => this.#executor.isEmpty && this.#onDead?.isEmpty !== false;
    await this.#handlersDeadline.allow(this.#progress.until(isEmpty));
    const reason = new ClosedError('The subscription was closed before the handler had finished');
    this.#executor.cutShort(reason);
    this.#onDead?.cutShort(reason);
    await this.#deadline.allow(this.#progress.until(isSettled));
    if (!isSettled())
      this.#logger.warn(this.#where, 'Closed before Redis had every outcome; those messages will run again');

    this.#deadline.within(SECOND);
    await this.#deadline.allow(Promise.allSettled(this.#consumers.map((consumer) => consumer.lease.leave())));
    for (const consumer of this.#consumers) consumer.close();
    this.#throttle.close();
    this.#suspects.leave();
    this.#heldBytes.close();
    this.#handlersDeadline.cancel();
    this.#deadline.cancel();
  }

  #partitionHost(groups: Group[], { ended, replicate }: WorkerListener): PartitionHost {
    return {
      received: (partition, demand, reply) => this.#receive(partition, demand, reply),
      observed: (partition, signals, sentAt) => {
        this.#suspects.observe(partition, signals);
        this.#onDead?.observe(partition, signals.onDeadIn);
        if (partition === 0) this.#throttle.observe(signals, sentAt);
      },
      status: (partition) => {
        if (partition === 0) this.#throttle.noteHeartbeat();
        this.#onDead?.noteHeartbeat(partition);
        const isFull = this.#executor.freeSlots <= 0 || this.#heldBytes.isFull;
        const isHeldBack = this.#isStopped || this.#throttle.opened !== undefined || this.#throttle.burst === 0;
        return { suspects: this.#suspects.running || undefined, ...this.#diagnostics.read(isFull, isHeldBack) };
      },
      broken: (partition) => {
        this.#suspects.noteAnswered(partition, []);
        this.#slow.noteAnswered(partition);
        if (partition === 0) this.#throttle.noteBreak();
        this.#stepSoon();
      },
      inHand: () => this.#executor.deliveries(),
      lost: (deliveries, reason) => this.#executor.abort(deliveries, reason),
      replicate: (partition, runId, replicas) => replicate((groups[partition] as Group).partition, runId, replicas),
      saved: (saves) => this.#confirm(saves),
      changed: () => this.#stepSoon(),
      ended,
    };
  }

  #consumerOf({ partition }: Delivery): PartitionConsumer {
    return this.#consumers[partition] as PartitionConsumer;
  }

  #receive(partition: number, demand: Demand, { deliveries, bytes, throttle, crashed }: Fetched): void {
    if (crashed > 0) this.#logger.error({ ...this.#where, reason: 'crashed' }, 'A message became a dead letter');
    if (demand.suspects) this.#suspects.noteAnswered(partition, deliveries);
    if (demand.slowRoom) this.#slow.noteAnswered(partition);
    this.#slow.noteReceived(partition, deliveries);
    this.#shares?.noteReceived(partition, deliveries.length, deliveries[0]?.receivedAt ?? 0);
    if (deliveries[0]?.probe) this.#throttle.noteProbeSent(deliveries[0].probe);
    if (demand.throttle && throttle) this.#throttle.answered(demand.throttle, throttle);
    for (const { envelope } of deliveries) this.#heldBytes.add(envelope.fields.size);
    this.#executor.add(deliveries, bytes);
    this.#throttle.resetPermits();
    this.#stepSoon();
  }

  #confirm(saves: Save[]): void {
    const now = performance.now();
    for (const save of saves) {
      const run = save.run as Run;
      this.#executor.slots.noteProgress(run, now);
      if (save.isNew && save.delivery.isSuspect) this.#suspects.noteEnded(save.delivery);
      run.confirm(save);
    }
  }

  #admits(delivery: Delivery, now: number): boolean {
    const isHeldBack = this.#isStopped || (this.#throttle.opened !== undefined && !delivery.probe);
    if (this.#throttle.suspectsOutage && !delivery.cameSingly && !delivery.probe && !delivery.isSuspect) return false;
    return !isHeldBack && this.#consumerOf(delivery).admits(delivery, now);
  }

  #settle(settlements: Settlement[]): void {
    this.#throttle.noteRun(settlements);
    const { redact } = this.#topic.listing.settings;
    for (const settlement of hidesAny(redact) ? withoutHidden(settlements, redact) : settlements) {
      const { delivery, outcome } = settlement;
      const consumer = this.#consumerOf(delivery);
      consumer.settle(settlement);
      this.#heldBytes.add(-delivery.envelope.fields.size);
      if (delivery.isSuspect) this.#suspects.noteEnded(delivery);
      this.#slow.noteEnded(delivery);
      this.#shares?.noteEnded(settlement);
      if (outcome !== HANDLED && !consumer.isLost(delivery)) this.#report(settlement);
    }
    this.#stepSoon();
  }

  #report({ delivery: { envelope, attempt }, outcome, err }: Scrubbed): void {
    if (!('failure' in outcome)) return;
    const { name, message } = outcome.failure;
    const { topic, group } = this.#where;
    const fields: Record<string, unknown> = { topic, group, id: envelope.id, attempt, error: `${name}: ${message}` };
    if ('thrown' in outcome) {
      const { thrown } = outcome;
      fields.err = err ?? toLoggedError(thrown);
      const run: FailedRun = { thrown, envelope, attempt, source: 'handler', outcome: outcome.kind };
      if (outcome.kind === 'retry') run.delayMs = outcome.delay;
      else run.reason = outcome.reason;
      this.#failed(run);
    }
    if (outcome.kind === 'retry') fields.delay = outcome.delay;
    else fields.reason = outcome.reason;
    if (outcome.kind === 'retry') this.#logger.debug(fields, 'A message will be retried');
    else if (outcome.kind === 'discarded') this.#logger.warn(fields, 'A message was discarded');
    else this.#logger.error(fields, 'A message became a dead letter');
  }

  /** On the next tick, so that all the handlers that finish together share a call. */
  #stepSoon(): void {
    if (this.#isStepDue) return;
    this.#isStepDue = true;
    process.nextTick(() => {
      this.#isStepDue = false;
      this.#step();
    });
  }

  #step(): void {
    if (!this.#isStarted) return;
    this.#throttle.resetPermits();
    this.#executor.advance();
    if (this.#shares?.isNeeded && !this.#throttle.opened)
      this.#shares.visit((partition, mayAsk) => this.#call(partition, mayAsk));
    else this.#callInRotation();
    if (!this.#shares && this.#executor.isEmpty) this.#pipelineFetch();
    this.#progress.check();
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

  /** Makes the calls to a partition, one of so many `active`, that are worth making. Returns whether any asked for messages. */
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

  /** A pipelined fetch holds up every other call, so it is not for when the throttle, suspects or slow tenants may need one. */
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
    // Each call takes half, so that the two in flight take turns.
    const half = Math.max(need, Math.ceil(room / 2));
    // A partition that has few messages to give must not claim the room that the others could fill meanwhile.
    const ownNeed = Math.max(Math.ceil(need / active), 0);
    const share = active > 1 ? Math.max(ownNeed, consumer.estimate.likely ?? Math.ceil(room / active), 1) : room;
    const want = Math.min(need + prefetch - requested, half, share, MOST_PER_CALL);
    // With slots about to be filled anyway, it waits until there is room for a call that is worth its cost.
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
