import type { Bus } from '../bus/bus.js';
import { MIDDLEWARE, type Middleware, MiddlewareStack } from '../core/middleware.js';
import { processMiddleware } from '../core/process-middleware.js';
import { type TopicRef, toTopic } from '../core/topic.js';
import { tracePublish, tracePublishMany } from '../core/tracing.js';
import type { CancelOptions, PublishItem, PublishOptions, WaitOptions } from '../publish/draft.js';
import type { Receipt } from '../publish/pending.js';
import type { Queryable } from '../storage/sql-client.js';
import { bounded, defaultLogger } from '../util/logger.js';
import { cancel, publish, publishMany } from './publish.js';
import { type OutboxFigures, type OutboxStatus, requeue, stats, status } from './status.js';

/** Messages that are stored in PostgreSQL, for a relay to publish. None of these calls needs Redis. */
export interface Outbox {
  /**
   * Writes a message in your transaction, so that it is published if and only if that commits. It takes the options of
   * `bus.publish`. An `id` is a duplicate for as long as its row is kept.
   */
  publish<Input, Output>(
    tx: Queryable,
    topic: TopicRef<Input, Output>,
    data: NoInfer<Input>,
    options?: PublishOptions,
  ): Promise<Receipt>;
  /**
   * Writes many messages in a few statements, in the order given, and gives a receipt for each. If one of them is
   * refused, none is written.
   */
  publishMany<Input, Output>(
    tx: Queryable,
    topic: TopicRef<Input, Output>,
    messages: readonly PublishItem<NoInfer<Input>>[],
    options?: WaitOptions,
  ): Promise<Receipt[]>;
  /**
   * Cancels the row that waits under a `timer`, in your transaction. If it resolves to true and you commit, the message
   * is never delivered. It takes the publish's `tenant`, if that had one.
   */
  cancel(tx: Queryable, topic: TopicRef, timer: string, options?: CancelOptions): Promise<boolean>;
  /** Where a message is, or nothing if there is no such row. Outcomes arrive about a second after they happen. */
  status(db: Queryable, topic: TopicRef, id: string): Promise<OutboxStatus | undefined>;
  /** The depth and the oldest age, by topic. */
  stats(db: Queryable): Promise<Record<string, OutboxFigures>>;
  /** Makes a topic's rows that were set aside pending again, and says how many there were. */
  requeue(db: Queryable, topic: TopicRef): Promise<number>;
  /** The same outbox with the publish middleware of this bus, or with the middleware given, whatever else the process has. */
  using(source: Bus | Middleware | readonly Middleware[]): Outbox;
}

function stackOf(source: Parameters<Outbox['using']>[0]): MiddlewareStack {
  const ofBus = (source as { [MIDDLEWARE]?: MiddlewareStack } | undefined)?.[MIDDLEWARE];
  if (ofBus) return ofBus;
  const stack = new MiddlewareStack(bounded(defaultLogger));
  for (const middleware of [source].flat()) stack.add(middleware, 'outbox.using');
  return stack;
}

function outboxWith(middleware: () => MiddlewareStack | undefined): Outbox {
  return {
    async publish(tx, topic, data, options) {
      const target = { tx, topic: toTopic(topic), middleware: middleware() };
      return tracePublish('outbox', target.topic, data, options, (traced) => publish(target, data, traced));
    },
    async publishMany(tx, topic, messages, options) {
      const target = { tx, topic: toTopic(topic), middleware: middleware() };
      return tracePublishMany('outbox', target.topic, messages, (withTrace) =>
        publishMany(target, Array.isArray(messages) ? messages.map(withTrace) : messages, options),
      );
    },
    cancel,
    status,
    stats,
    requeue,
    using(source) {
      const stack = stackOf(source);
      return outboxWith(() => stack);
    },
  };
}

/** The outbox of whichever database a call is given. It applies the publish middleware of the process's bus. */
export const outbox: Outbox = outboxWith(() => processMiddleware.forOutbox());
