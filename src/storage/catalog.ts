import type { Topic, TopicSettings } from '../core/topic.js';
import type { Deployment } from '../redis/deployment.js';
import type { Durability } from '../redis/durability.js';
import { messageOf, NotFoundError, OptionError } from '../util/errors.js';
import { KeyedMutex, KeyedSingleFlight } from '../util/single-flight.js';
import { hashTagOf } from './keys.js';
import { type Listing, Registry } from './registry.js';
import { OutdatedError } from './script.js';
import { StoredTopic } from './stored-topic.js';
import { Upgrade } from './upgrade/upgrade.js';

/** Where a bus keeps its catalog. It is registered, since in CommonJS each entry point is a bundle of its own. */
export const CATALOG = Symbol.for('ackline.catalog');

export function catalogOf(bus: unknown): Catalog {
  const catalog = (bus as { [CATALOG]?: Catalog } | undefined)?.[CATALOG];
  if (!catalog) throw new OptionError('The first argument must be a bus, as `await connect()` gives');
  return catalog;
}

/** Until a bus knows this many topics, it does not check whether other processes have deleted any of them. */
const FEWEST_SWEPT = 32;

/** The topics that one bus has opened. */
export class Catalog {
  readonly redis: Deployment;
  readonly prefix: string;
  /** What the bus was asked to make of a confirm. */
  readonly durability: Durability;
  readonly #registry: Registry;
  readonly #known = new Map<string, StoredTopic>();
  /** The work under way on each name, so that one name never gets two objects. */
  readonly #mutex = new KeyedMutex<string>();
  readonly #loading = new KeyedSingleFlight<string, StoredTopic>();
  readonly #deletionListeners: ((topic: StoredTopic) => void)[] = [];
  /** How many known topics it takes for the next sweep. */
  #sweepAt = FEWEST_SWEPT;

  constructor(redis: Deployment, prefix: string, durability: Durability) {
    this.durability = durability;
    this.redis = redis;
    this.prefix = prefix;
    this.#registry = new Registry(redis, prefix);
  }

  /** Lets a part of the bus drop what it keeps for a topic, once that is found to be deleted. */
  onDeleted(listener: (topic: StoredTopic) => void): void {
    this.#deletionListeners.push(listener);
  }

  /** Every topic in Redis, and those that this bus knows and Redis may have lost. */
  async names(): Promise<string[]> {
    const listed = [...(await this.redis.withRetry(() => this.#registry.listings())).keys()];
    for (const topic of this.#known.values()) {
      if (listed.includes(topic.name) || !(await this.redis.withRetry(() => this.#stillExists(topic)))) continue;
      listed.push(topic.name);
    }
    return listed.sort();
  }

  /**
   * Creates the topic and its declared groups if they are absent, and stores the settings that it gives. It upgrades a
   * topic that an older release has stopped using.
   */
  async open({ name, settings, groups }: Topic): Promise<StoredTopic> {
    if (settings.stream) await this.#requireAdoptable(settings.stream);
    const topic = await this.#load(name, settings, true).catch(async (error) => {
      if (!(error instanceof OutdatedError)) throw error;
      await (await this.findUpgrade(name, settings))?.runUnlessInUse();
      return this.#load(name, settings, true);
    });
    for (const group of groups) await topic.createGroup(group, 'start');
    return topic;
  }

  /** A topic that exists, with nothing changed. */
  find(name: string): Promise<StoredTopic> {
    return this.#load(name, {}, false);
  }

  /** Finds a topic, after listing it again from a copy kept outside Redis if Redis has lost it. It upgrades as `open` does. */
  async restore(name: string, copy: Listing): Promise<StoredTopic> {
    await (await this.findUpgrade(name, copy.settings))?.runUnlessInUse();
    await this.redis.withRetry(() => this.#registry.restore(name, copy, async () => true));
    return this.find(name);
  }

  /** The upgrade that a topic needs, if any. */
  findUpgrade(name: string, declared: TopicSettings): Promise<Upgrade | undefined> {
    return Upgrade.find(this.redis, this.prefix, name, declared);
  }

  /** When an operator last deleted a topic of this name, or 0. If it had no outbox, that is forgotten in the end. */
  async deletionTime(name: string): Promise<number> {
    return (await this.redis.withRetry(() => this.#registry.entry(name)))?.deleted ?? 0;
  }

  /** A topic that was created up to this time may have been deleted without a `deletionTime` to show it. 0 if none was. */
  forgottenUpTo(): Promise<number> {
    return this.redis.withRetry(() => this.#registry.forgottenUpTo());
  }

  /** Asked before the topic is listed, since its stream can never change. */
  async #requireAdoptable(key: string): Promise<void> {
    hashTagOf(key);
    const type = await this.redis.withRetry(async () => (await this.redis.connection('work', key)).send('type', key));
    if (type !== 'stream' && type !== 'none') {
      throw new OptionError(`The key ${JSON.stringify(key)} holds a ${type}, not a stream`);
    }
  }

  /** Concurrent calls with the same arguments share one request to Redis. */
  #load(name: string, settings: TopicSettings, create: boolean): Promise<StoredTopic> {
    const attempt = (): Promise<StoredTopic> => this.#mutex.run(name, () => this.#attemptLoad(name, settings, create));
    return this.#loading.run(JSON.stringify([name, settings, create]), () => this.redis.withRetry(attempt));
  }

  async #attemptLoad(name: string, settings: TopicSettings, create: boolean): Promise<StoredTopic> {
    const cached = this.#known.get(name);
    const known = cached && (await this.#stillExists(cached)) ? cached : undefined;
    if (known && !create) return known;

    const listing = await this.#registry.register(name, settings, create);
    if (!listing) throw new NotFoundError(`There is no topic "${name}" under the prefix "${this.prefix}"`);
    const topic = known ?? new StoredTopic(this.redis, this.prefix, this.#registry, name, listing, this.#forget);
    topic.listing = listing;
    await Promise.all(topic.partitions.map((partition) => partition.open()));
    this.#known.set(name, topic);
    if (this.#known.size >= this.#sweepAt) this.#sweep();
    return topic;
  }

  readonly #forget = (topic: StoredTopic): void => {
    if (this.#known.get(topic.name) === topic) this.#known.delete(topic.name);
    for (const listener of this.#deletionListeners) listener(topic);
  };

  /** Forgets the topics that other processes have deleted. It runs each time that the known ones have doubled. */
  async #sweep(): Promise<void> {
    this.#sweepAt = Infinity;
    try {
      const listings = await this.#registry.listings();
      const doubtful = [...this.#known.values()].filter(
        ({ name, listing }) => listings.get(name)?.created !== listing.created,
      );
      await Promise.all(doubtful.map((topic) => topic.checkForDeletion()));
    } catch (error) {
      this.redis.logger.debug({ error: messageOf(error) }, 'Deleted topics could not be looked for');
    }
    this.#sweepAt = Math.max(2 * this.#known.size, FEWEST_SWEPT);
  }

  async #stillExists(topic: StoredTopic): Promise<boolean> {
    await topic.restore().catch((error) => {
      if (!(error instanceof NotFoundError)) throw error;
      this.#known.delete(topic.name);
    });
    return !topic.isDeleted;
  }
}
