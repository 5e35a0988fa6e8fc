import { errorFields } from '../core/logged-error.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { BackgroundTasks } from '../util/background-tasks.js';
import { ClosedError } from '../util/errors.js';
import { keyName } from '../util/options.js';
import { onDeadInvoker } from './dead-message.js';
import { type FailureEvent, toFailureEvent } from './failure-event.js';
import type { SubscriptionSetup } from './preparer.js';
import { redactionOf } from './redaction.js';
import { waitForAnyReplica } from './replica-wait.js';
import type { Invoker } from './run.js';
import { type Subscription, WorkerSubscription } from './subscription.js';
import { Watchers } from './watcher.js';
import { Worker } from './worker.js';

/** A group's breaker has opened or closed. Each subscription of the group reports it. */
export interface BreakerEvent {
  topic: string;
  group: string;
  state: 'open' | 'closed';
}

/** What subscriptions tell their bus. */
export interface ConsumerListener {
  breaker(event: BreakerEvent): void;
  /** `describe` is called only if somebody listens. `onError` takes what a listener throws. */
  failure(describe: () => FailureEvent, onError: (thrown: unknown) => void): void;
  /** A subscription to this topic has started. The function that it returns is called when that is over. */
  subscribed(topic: StoredTopic): () => void;
  /** Resolves once what the server with this `runId` has written has reached so many replicas. */
  replicate(partition: Partition, runId: string, replicas: number): Promise<void>;
}

/** Every subscription of one bus. */
export class Consumer {
  readonly subscriptions = new Set<WorkerSubscription>();
  readonly #catalog: Catalog;
  readonly #listener: ConsumerListener;
  readonly #reads: BackgroundTasks;
  readonly #watchers: Watchers;
  #isClosed = false;

  constructor(catalog: Catalog, listener: ConsumerListener) {
    this.#catalog = catalog;
    this.#listener = listener;
    this.#reads = new BackgroundTasks(catalog.redis.logger);
    this.#watchers = new Watchers(this.#reads);
  }

  /** What keeps failing for all subscriptions at once. */
  get warnings(): string[] {
    return this.#reads.warnings;
  }

  async subscribe(setup: SubscriptionSetup, invoke: Invoker): Promise<Subscription> {
    const { topic, group, settings, filter } = setup;
    keyName(group, 'The name of a group');
    this.#requireOpen();
    const invokers = { filter, handle: invoke, onDead: settings.onDead && onDeadInvoker(setup, settings.onDead) };
    const stored = await this.#catalog.open(topic);
    const isUnforeseen = topic.groups.length > 0 && !stored.partitions[0]?.groups.includes(group);
    const groups = await stored.createGroup(group, settings.from);
    this.#requireOpen();

    const { logger } = this.#catalog.redis;
    const where = { topic: topic.name, group };
    if (isUnforeseen) {
      // A misspelt group would hold every message for ever once its name is corrected.
      logger.warn({ ...where, declared: topic.groups }, 'Created a group that the topic does not declare');
    }
    const worker = new Worker(groups, invokers, settings, this.#watchers, {
      replicate: (partition, runId, replicas) => this.#replicate(partition, runId, replicas),
      breaker: (open) => {
        if (open) logger.warn(where, 'A dependency seems to be down; the breaker is open');
        else logger.info(where, 'The breaker has closed');
        this.#listener.breaker({ ...where, state: open ? 'open' : 'closed' });
      },
      failed: (run) =>
        this.#listener.failure(
          () => toFailureEvent(topic.name, group, run),
          (thrown) => {
            const fields = errorFields(thrown, redactionOf([run.envelope], stored.listing.settings.redact));
            logger.error({ ...where, ...fields }, 'A failure listener threw');
          },
        ),
      ended: (cause) => {
        unsubscribed();
        if (subscription.end(cause)) logger.error({ ...where, error: cause.message }, 'A subscription has ended');
      },
    });
    const unsubscribed = this.#listener.subscribed(stored);
    const subscription = new WorkerSubscription(topic.name, group, worker, () => {
      this.subscriptions.delete(subscription);
      unsubscribed();
    });
    this.subscriptions.add(subscription);
    try {
      await worker.start();
      this.#requireOpen();
    } catch (error) {
      await subscription.close({ timeout: 0 });
      throw error;
    }
    return subscription;
  }

  async close(timeout: number): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.subscriptions].map((subscription) => subscription.close({ timeout })));
  }

  /** `replicas` is the topic's level, which only a direct publish sets. */
  async #replicate(partition: Partition, runId: string, replicas: number): Promise<void> {
    if (replicas > 0) return this.#listener.replicate(partition, runId, replicas);
    const { durability } = this.#catalog;
    if (durability !== 'fsync' && durability !== 'unchecked') await waitForAnyReplica(partition, runId);
  }

  #requireOpen(): void {
    if (this.#isClosed) throw new ClosedError('The bus is closed');
  }
}
