import type { Admin } from '../admin/admin.js';
import { createAdmin } from '../admin/redacted.js';
import { readStatus, type Status } from '../admin/status.js';
import { Monitor } from '../alerts/monitor.js';
import type { MonitorSettings } from '../alerts/options.js';
import { Consumer } from '../consume/consumer.js';
import { Filter } from '../consume/filter.js';
import { batchInvoker, handlerInvoker } from '../consume/invokers.js';
import type { BatchHandler, Handler } from '../consume/message.js';
import {
  readBatchSettings,
  readSettings,
  type Settings,
  type SubscribeBatchOptions,
  type SubscribeOptions,
} from '../consume/options.js';
import type { SubscriptionSetup } from '../consume/preparer.js';
import { type CloseOptions, closeTimeout, type Subscription } from '../consume/subscription.js';
import { MIDDLEWARE, type Middleware, MiddlewareStack } from '../core/middleware.js';
import { processMiddleware } from '../core/process-middleware.js';
import { type TopicRef, toTopic } from '../core/topic.js';
import { traceHandler, tracePublish, tracePublishMany, tracing } from '../core/tracing.js';
import type { CancelOptions, PublishItem, PublishOptions, WaitOptions } from '../publish/draft.js';
import type { Receipt } from '../publish/pending.js';
import { Publisher } from '../publish/publisher.js';
import { replicate } from '../publish/replicate.js';
import type { ScheduleOptions } from '../schedule/options.js';
import { Scheduler } from '../schedule/scheduler.js';
import type { Schedule } from '../schedule/stored.js';
import { CATALOG, type Catalog } from '../storage/catalog.js';
import { NotFoundError, OptionError } from '../util/errors.js';
import { callback, keyName, text } from '../util/options.js';
import { Deadline } from '../util/timers.js';
import { broadcast, type Listener, listen } from './broadcast.js';
import { BusEmitter, emitFailure } from './events.js';
import { type Health, healthOf } from './health.js';
import { type RequestOptions, Requests } from './requests.js';

/** A connection to Redis, through which to publish, subscribe and look after topics. Made by `connect`. */
export class Bus extends BusEmitter implements AsyncDisposable {
  /** Figures, dead letters and the operator's commands. */
  readonly admin: Admin;

  readonly #catalog: Catalog;
  readonly #middleware: MiddlewareStack;
  readonly #publisher: Publisher;
  readonly #requests: Requests;
  readonly #scheduler: Scheduler;
  readonly #consumer: Consumer;
  readonly #monitor: Monitor | undefined;
  readonly #deadline = new Deadline();
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(catalog: Catalog, monitoring: MonitorSettings | undefined) {
    super();
    this.#catalog = catalog;
    this.#middleware = new MiddlewareStack(catalog.redis.logger);
    this.#publisher = new Publisher(catalog, this.#middleware);
    this.#requests = new Requests(catalog, this.#publisher);
    this.#scheduler = new Scheduler(catalog, this.#middleware);
    this.#consumer = new Consumer(catalog, {
      // On a tick of its own, a listener that throws cannot leave a worker halfway through a step.
      breaker: (event) => process.nextTick(() => this.emit('breaker', event)),
      failure: (describe, onError) => {
        if (this.listenerCount('failure') > 0) emitFailure(this, describe(), onError);
      },
      subscribed: (topic) => this.#scheduler.serve(topic),
      replicate: (partition, runId, replicas) => replicate(catalog, partition, runId, replicas),
    });
    this.#monitor =
      monitoring &&
      new Monitor(catalog, monitoring, {
        hasSubscriptions: () => this.#consumer.subscriptions.size > 0,
        hasListeners: () => this.listenerCount('alert') > 0,
        emit: (event) => process.nextTick(() => this.emit('alert', event)),
      });
    this.admin = createAdmin(catalog, this.#publisher);
    Object.defineProperty(this, CATALOG, { value: catalog });
    Object.defineProperty(this, MIDDLEWARE, { value: this.#middleware });
    processMiddleware.opened(this.#middleware);
  }

  /**
   * Adds middleware for all that this bus publishes, schedules and handles from now on, and for the process's outbox.
   * Publish middleware runs in the order in which it was added, and handle middleware in the reverse order.
   */
  use(middleware: Middleware): this {
    this.#middleware.add(middleware, 'use');
    return this;
  }

  /** Resolves once the message is as durable as the bus was asked to make it. Calls with one key keep their order. */
  publish<Input, Output>(
    topic: TopicRef<Input, Output>,
    data: NoInfer<Input>,
    options?: PublishOptions,
  ): Promise<Receipt>;
  publish(topic: TopicRef, data: unknown, options?: PublishOptions, extra?: unknown): Promise<Receipt> {
    try {
      // With a job's name in front, as in BullMQ's `add`, the data would be taken for the options.
      if (extra !== undefined) throw new OptionError('publish takes (topic, data, options). A message has no name.');
      const described = toTopic(topic);
      if (!tracing.tracer) return this.#publisher.publish(described, data, options);
      return tracePublish('publish', described, data, options, (traced) =>
        this.#publisher.publish(described, data, traced),
      );
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Publishes each message in turn. If any fails, the error's `confirmed` and `failed` say what became of each. */
  async publishMany<Input, Output>(
    topic: TopicRef<Input, Output>,
    messages: readonly PublishItem<NoInfer<Input>>[],
    options?: WaitOptions,
  ): Promise<Receipt[]> {
    const described = toTopic(topic);
    return tracePublishMany('publish', described, messages, (withTrace) =>
      this.#publisher.publishMany(described, messages, options, withTrace),
    );
  }

  /** Publishes a message, and resolves with what one group's handler returns for it. Other groups get it as usual. */
  request<Input, Output, Returned = unknown, Result = Returned>(
    topic: TopicRef<Input, Output, Returned, Result>,
    group: string,
    data: NoInfer<Input>,
    options?: RequestOptions,
  ): Promise<Result> {
    try {
      const described = toTopic(topic);
      return tracePublish('publish', described, data, options, (traced) =>
        this.#requests.request(described, group, data, traced),
      ) as Promise<Result>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** How a request, or a message that was published with `track`, stands in a group. Any process may ask. */
  async status<Input, Output, Returned = unknown, Result = Returned, Checkpoint = unknown>(
    topic: TopicRef<Input, Output, Returned, Result>,
    group: string,
    id: string,
  ): Promise<Status<Result, Checkpoint>> {
    const described = toTopic(topic);
    keyName(group, 'The name of a group');
    text(256)(id, 'The id of a message');
    try {
      const groups = await (await this.#catalog.find(described.name)).group(group);
      return (await readStatus(described, groups, id)) as Status<Result, Checkpoint>;
    } catch (error) {
      // A declared group is not misspelled. It is created with the first message.
      if (error instanceof NotFoundError && described.groups.includes(group)) return { state: 'unknown' };
      throw error;
    }
  }

  /**
   * Cancels the delayed message that waits under a `timer`, and resolves to whether that was in time. It takes the
   * publish's `key` and `tenant`, if it had them.
   */
  async cancel(topic: TopicRef, timer: string, options?: CancelOptions): Promise<boolean> {
    return this.#publisher.cancel(toTopic(topic), timer, options);
  }

  /**
   * Publishes a message at each tick, once however many processes declare it. It fires while one of them runs or, with
   * `keep`, until `unschedule`. Resolves with the schedule as Redis then has it.
   */
  async schedule<Input, Output>(
    topic: TopicRef<Input, Output>,
    name: string,
    options: ScheduleOptions<NoInfer<Input>>,
  ): Promise<Schedule> {
    return this.#scheduler.schedule(toTopic(topic), name, options);
  }

  /** Deletes a schedule for every process, and returns whether there was one. */
  async unschedule<Input, Output>(topic: TopicRef<Input, Output>, name: string): Promise<boolean> {
    return this.#scheduler.unschedule(toTopic(topic), name);
  }

  /** Starts a worker. Each group gets every message; the workers of one group share them. */
  async subscribe<Input, Output, Returned = unknown, Checkpoint = unknown>(
    topic: TopicRef<Input, Output, Returned, unknown>,
    group: string,
    handler: Handler<NoInfer<Output>, NoInfer<Returned>, Checkpoint>,
    options?: SubscribeOptions<NoInfer<Output>>,
  ): Promise<Subscription> {
    const setup = this.#setUp(topic, group, readSettings(options));
    const invoke = handlerInvoker(setup, traceHandler(group, callback<Handler>()(handler, 'The handler')));
    this.#monitor?.start();
    return this.#consumer.subscribe(setup, invoke);
  }

  /**
   * Starts a worker whose handler takes several messages at once, no two with one key unless `ordered` is off.
   * `message.fail(error)` fails one. If the handler throws, the batch is run again in halves until the error belongs
   * to one message.
   */
  async subscribeBatch<Input, Output, Returned = unknown, Checkpoint = unknown>(
    topic: TopicRef<Input, Output, Returned, unknown>,
    group: string,
    handler: BatchHandler<NoInfer<Output>, NoInfer<Returned>, Checkpoint>,
    options?: SubscribeBatchOptions<NoInfer<Output>>,
  ): Promise<Subscription> {
    const setup = this.#setUp(topic, group, readBatchSettings(options));
    const invoke = batchInvoker(setup, traceHandler(group, callback<BatchHandler>()(handler, 'The handler')));
    this.#monitor?.start();
    return this.#consumer.subscribe(setup, invoke);
  }

  /** Tells whoever is listening right now, at most once. Nothing is stored. */
  broadcast(channel: string, data: unknown): Promise<void> {
    return broadcast(this.#catalog.redis, this.#catalog.prefix, channel, data);
  }

  /** Hears broadcasts. It subscribes again after a reconnect, but what was sent meanwhile is gone. */
  listen<Data = unknown>(channel: string, handler: (data: Data) => unknown): Promise<Listener> {
    return listen(this.#catalog.redis, this.#catalog.prefix, channel, handler);
  }

  /** Whether every subscription can fetch and settle, and what else keeps failing. It makes no call to Redis. */
  health(): Health {
    const ofBus = [...this.#consumer.warnings, ...(this.#monitor?.warnings ?? [])].map((warning) => ({ warning }));
    const warnings = [...ofBus, ...this.#scheduler.warnings];
    return healthOf([...this.#consumer.subscriptions], warnings, this.#closing !== undefined);
  }

  /** @internal Closes every subscription and refuses new ones, while publishes go on. */
  closeWorkers(options?: CloseOptions): Promise<void> {
    return this.#consumer.close(closeTimeout(options));
  }

  /** Closes every subscription, waits for unconfirmed publishes, and disconnects, all by the deadline. */
  async close(options?: CloseOptions): Promise<void> {
    const timeout = closeTimeout(options);
    // A second call can only hurry the first.
    this.#deadline.within(timeout);
    const workers = this.#consumer.close(timeout);
    this.#closing ??= this.#close(workers, timeout);
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #setUp(topic: TopicRef, group: string, settings: Settings): SubscriptionSetup {
    if (typeof group === 'function') {
      throw new OptionError(
        "The name of a group comes before the handler, as in subscribe('orders', 'billing', handler)",
      );
    }
    const middleware = this.#middleware;
    const filter = settings.filter && new Filter(settings.filter, middleware);
    return { topic: toTopic(topic), group, settings, middleware, filter };
  }

  async #close(workers: Promise<void>, timeout: number): Promise<void> {
    // Workers go first, since a handler that is finishing may still publish.
    await Promise.all([workers, this.#monitor?.close(timeout)]);
    this.#requests.close();
    await Promise.all([this.#publisher.close(this.#deadline), this.#scheduler.close(this.#deadline)]);
    this.#deadline.cancel();
    this.#catalog.redis.close();
    processMiddleware.closed(this.#middleware);
  }
}
