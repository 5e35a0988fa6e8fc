import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { HANDLED } from '../core/outcome.js';
import { hidesAny } from '../core/redact.js';
import type { Group } from '../storage/group.js';
import type { Parent, Partition } from '../storage/partition.js';
import { ClosedError } from '../util/errors.js';
import type { Logger } from '../util/logger.js';
import { Condition, Deadline } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import type { OnDeadInvoker } from './dead-message.js';
import type { Delivery, Save, Settlement } from './delivery.js';
import { Diagnostics } from './diagnostics.js';
import { Executor } from './executor.js';
import type { FailedRun } from './failure-event.js';
import { FailureReporter } from './failure-reporter.js';
import { Fetcher } from './fetcher.js';
import type { Filter } from './filter.js';
import { OnDeadRunner } from './on-dead.js';
import type { Settings } from './options.js';
import { PartitionConsumer, type PartitionHost } from './partition-consumer.js';
import type { Demand, Fetched } from './protocol.js';
import { withoutHidden } from './redaction.js';
import type { Invoker, Run } from './run.js';
import type { Membership } from './session.js';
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
export interface Invokers {
  filter: Filter | undefined;
  handle: Invoker;
  onDead: OnDeadInvoker | undefined;
}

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
 * Joins the parts of one subscription, and starts and closes them. Messages come from the partitions' consumers and go
 * to the executor, and outcomes go the other way.
 */
export class Worker {
  readonly #topic: Parent;
  readonly #logger: Logger;
  readonly #failures: FailureReporter;
  readonly #where: { topic: string; group: string };
  readonly #consumers: PartitionConsumer[];
  readonly #executor: Executor;
  readonly #throttle: Throttle;
  readonly #suspects: SuspectLimit;
  readonly #fetcher: Fetcher;
  readonly #diagnostics: Diagnostics;
  readonly #onDead: OnDeadRunner | undefined;
  readonly #progress = new Condition();
  readonly #handlersDeadline = new Deadline();
  readonly #deadline = new Deadline();
  #closing: Promise<void> | undefined;
  #isStepDue = false;
  #isStarted = false;
  #isStopped = false;

  /** `groups` is the group on each partition. */
  constructor(groups: Group[], invokers: Invokers, settings: Settings, watchers: Watchers, listener: WorkerListener) {
    const { partition, name } = groups[0] as Group;
    this.#topic = partition.topic;
    this.#logger = partition.topic.redis.logger;
    this.#where = { topic: partition.topic.name, group: name };
    this.#failures = new FailureReporter(this.#logger, this.#where, listener.failed);
    this.#suspects = new SuspectLimit(groups.length, () => this.#stepSoon());
    this.#throttle = new Throttle({
      running: () => this.#executor.running,
      breakerChanged: listener.breaker,
      released: () => {
        for (const consumer of this.#consumers) consumer.wake();
      },
    });
    this.#executor = new Executor(invokers.handle, invokers.filter, settings, {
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
    this.#fetcher = new Fetcher(settings, this.#consumers, this.#executor, this.#throttle, this.#suspects);
    this.#diagnostics = new Diagnostics(this.#executor.slots, this.#consumers);
    const onDeadHost = { ...listener, changed: (): void => this.#progress.check() };
    this.#onDead =
      invokers.onDead && new OnDeadRunner(groups, membership.worker, invokers.onDead, settings, onDeadHost);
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
    this.#fetcher.stop();
    this.#onDead?.stop();
    this.#executor.advance();
    const isEmpty = (): boolean => this.#executor.isEmpty && this.#onDead?.isEmpty !== false;
    await this.#handlersDeadline.allow(this.#progress.until(isEmpty));
    const { running } = this.#executor;
    if (running > 0) {
      const advice = 'Their messages will run again. To wait for them, give close a longer timeout';
      this.#logger.warn({ ...this.#where, running }, `Closed while handlers were still running. ${advice}`);
    }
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
    this.#fetcher.close();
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
        const { isFull } = this.#fetcher;
        const isHeldBack = this.#isStopped || this.#throttle.opened !== undefined || this.#throttle.burst === 0;
        return { suspects: this.#suspects.running || undefined, ...this.#diagnostics.read(isFull, isHeldBack) };
      },
      broken: (partition) => {
        this.#fetcher.noteBreak(partition);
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

  #receive(partition: number, demand: Demand, reply: Fetched): void {
    if (reply.crashed > 0) this.#logger.error({ ...this.#where, reason: 'crashed' }, 'A message became a dead letter');
    this.#fetcher.noteReply(partition, demand, reply);
    this.#executor.add(reply.deliveries, reply.bytes);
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
      this.#fetcher.noteEnded(settlement);
      if (outcome !== HANDLED && !consumer.isLost(delivery)) this.#failures.report(settlement);
    }
    this.#stepSoon();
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
    this.#fetcher.advance();
    this.#progress.check();
  }
}
