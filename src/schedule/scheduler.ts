import type { MiddlewareStack } from '../core/middleware.js';
import type { Topic } from '../core/topic.js';
import { checkSchema } from '../publish/draft.js';
import { interceptWithin } from '../publish/intercept.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { ClosedError, NotFoundError } from '../util/errors.js';
import { KeyedMutex } from '../util/single-flight.js';
import type { Deadline } from '../util/timers.js';
import { removeDurably } from './controls.js';
import { Declaration, Identity } from './declaration.js';
import { untilDone } from './durable.js';
import { locate } from './locate.js';
import { type Prepare, readDeclaration, scheduleName } from './options.js';
import { type Schedule, type StoredSchedule, toSchedule } from './stored.js';
import { Ticker } from './ticker.js';

interface Watch {
  ticker: Ticker;
  subscriptions: number;
  /** The bus has declared a schedule on this partition, so it goes on firing them until it closes. */
  hasDeclared: boolean;
}

/** Everything that one bus does for schedules. It has a ticker for each partition that it declares on or subscribes to. */
export class Scheduler {
  readonly #catalog: Catalog;
  readonly #middleware: MiddlewareStack;
  readonly #identity = new Identity();
  readonly #watches = new Map<Partition, Watch>();
  /** The last call about each schedule that is still under way. */
  readonly #calls = new KeyedMutex<string>();
  readonly #stopping = new Set<Promise<void>>();
  #isClosed = false;

  constructor(catalog: Catalog, middleware: MiddlewareStack) {
    this.#catalog = catalog;
    this.#middleware = middleware;
  }

  /** Trouble that a restart would not cure. */
  get warnings(): { topic: string; warning: string }[] {
    return [...this.#watches].flatMap(([{ topic }, { ticker }]) =>
      ticker.warnings.map((warning) => ({ topic: topic.name, warning })),
    );
  }

  schedule(topic: Topic, name: string, options: unknown): Promise<Schedule> {
    this.#requireOpen();
    const prepare: Prepare = async (draft, timeout) => {
      const middleware = this.#middleware;
      if (middleware.publish.length === 0) {
        await checkSchema(topic, draft);
        return draft;
      }
      const outcome = (): Promise<undefined> => declaring.then(() => undefined);
      return interceptWithin(timeout, this.#catalog.redis.closed, topic, draft, {
        middleware,
        source: 'schedule',
        outcome,
      });
    };
    // The options are read at once, since the caller may change its data before the call's turn comes.
    const reading = readDeclaration(topic, scheduleName(name), options, prepare);
    reading.catch(() => {});
    const declaring = this.#inTurn(topic, name, async () => {
      const [definition, timeout] = await reading;
      const stored = await this.#catalog.open(topic);
      const declaration = new Declaration(this.#catalog, this.#identity, stored, definition);
      let schedule: StoredSchedule | undefined;
      // If an `unschedule` overtakes the declaration, the declaration counts as the later call.
      while (!schedule) schedule = await untilDone(declaration.partition, timeout, () => declaration.store());

      this.#forget(stored, name);
      if (!this.#isClosed) {
        const watch = this.#watch(stored, declaration.partition);
        watch.hasDeclared = true;
        // A kept schedule lives in Redis alone, so that a process can make any number of them.
        if (!definition.keep) watch.ticker.declarations.set(name, declaration);
        watch.ticker.expect(declaration.dueAt);
      }
      return toSchedule(topic.name, schedule);
    });
    return declaring;
  }

  unschedule(topic: Topic, name: string): Promise<boolean> {
    this.#requireOpen();
    return this.#inTurn(topic, scheduleName(name), async () => {
      const stored = await this.#catalog.find(topic.name).catch((error) => {
        if (!(error instanceof NotFoundError)) throw error;
      });
      if (!stored) return false;
      const found = await locate(stored, name);
      await Promise.all(found.map((copy) => removeDurably(this.#catalog, copy)));
      this.#forget(stored, name);
      return found.length > 0;
    });
  }

  /** Fires a topic's kept schedules, until the function that it returns is called. */
  serve(topic: StoredTopic): () => void {
    const served = new Map(topic.partitions.map((partition) => [partition, this.#watch(topic, partition)]));
    for (const watch of served.values()) watch.subscriptions++;
    return () => {
      for (const [partition, watch] of served) {
        if (--watch.subscriptions === 0 && !watch.hasDeclared) this.#stop(partition);
      }
      served.clear();
    };
  }

  /** Waits for the calls that are under way, and stops firing. */
  async close(deadline: Deadline): Promise<void> {
    this.#isClosed = true;
    await deadline.allow(this.#calls.idle());
    for (const partition of this.#watches.keys()) this.#stop(partition);
    await deadline.allow(Promise.all(this.#stopping));
  }

  #requireOpen(): void {
    if (this.#isClosed) throw new ClosedError('The bus is closed');
  }

  /** Calls about one schedule take effect in the order in which they were made. */
  #inTurn<T>(topic: Topic, name: string, work: () => Promise<T>): Promise<T> {
    return this.#calls.run(`${topic.name} ${name}`, work);
  }

  #forget({ partitions }: StoredTopic, name: string): void {
    for (const partition of partitions) this.#watches.get(partition)?.ticker.declarations.delete(name);
  }

  #watch(topic: StoredTopic, partition: Partition): Watch {
    const watch = this.#watches.get(partition) ?? {
      ticker: new Ticker(this.#catalog, this.#identity, topic, partition, () => this.#stop(partition)),
      subscriptions: 0,
      hasDeclared: false,
    };
    this.#watches.set(partition, watch);
    return watch;
  }

  #stop(partition: Partition): void {
    const stopping = this.#watches.get(partition)?.ticker.stop();
    if (!stopping) return;
    this.#watches.delete(partition);
    this.#stopping.add(stopping);
    stopping.then(() => this.#stopping.delete(stopping));
  }
}
