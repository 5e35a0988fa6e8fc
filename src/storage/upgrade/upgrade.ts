import type { TopicSettings } from '../../core/topic.js';
import type { Deployment } from '../../redis/deployment.js';
import { FormatError } from '../../util/errors.js';
import { FORMAT, GROUP_KEYS, type Keys, monitorKey, PARTITION_KEYS, topicsKey } from '../keys.js';
import { Registry } from '../registry.js';
import { onKey, Script } from '../script.js';
import partitionLua from './partition.lua';
import sharedLua from './shared.lua';
import { signsOfLife } from './signs-of-life.js';

const OLD_FORMAT = 1;
/** The format of whatever is being upgraded. Both releases refuse it. */
const UPGRADING = 1.5;
const MOST_SIGNS_NAMED = 5;

const RAISE_LISTING = new Script<unknown>(onKey('topics'), sharedLua, 'raise_listing');
const CONVERT_MONITOR = new Script<unknown>(onKey('state'), sharedLua, 'convert_monitor');
const STEP = new Script<Progress>({ keys: [...PARTITION_KEYS, ...GROUP_KEYS, 'oldSuspects'] }, partitionLua, 'step');

interface Progress {
  done: boolean;
  /** The group whose keys the next step needs. */
  group?: string;
}

/** The upgrade of one topic from format 1. It may be run again after a crash, and by several processes at once. */
export class Upgrade {
  readonly name: string;
  readonly #redis: Deployment;
  readonly #prefix: string;
  readonly #registry: Registry;
  readonly #settings: TopicSettings;

  private constructor(redis: Deployment, prefix: string, name: string, settings: TopicSettings) {
    this.#redis = redis;
    this.#prefix = prefix;
    this.#registry = new Registry(redis, prefix);
    this.name = name;
    this.#settings = settings;
  }

  /** Nothing, if the topic needs none. `declared` says where its partitions are if Redis has lost its settings. */
  static async find(
    redis: Deployment,
    prefix: string,
    name: string,
    declared: TopicSettings,
  ): Promise<Upgrade | undefined> {
    const stored = await redis.withRetry(() => new Registry(redis, prefix).storedSettings(name));
    const upgrade = new Upgrade(redis, prefix, name, stored ?? declared);
    const formats = await upgrade.#formats();
    return formats.some((format) => format < FORMAT) ? upgrade : undefined;
  }

  /** The processes of the old release that the upgrade would stop. Once it has begun, they are shut out already. */
  async alive(): Promise<string[]> {
    if (await this.#hasBegun()) return [];
    const signs = await signsOfLife(this.#redis, this.#prefix, this.#partitions);
    // Another process may have upgraded the topic meanwhile, and what was seen may be its own workers.
    return (await this.#hasBegun()) ? [] : signs;
  }

  async runUnlessInUse(): Promise<void> {
    const alive = await this.alive();
    if (alive.length === 0) return this.run();
    const more = alive.length > MOST_SIGNS_NAMED ? `, and ${alive.length - MOST_SIGNS_NAMED} more` : '';
    throw new FormatError(
      `Topic "${this.name}" needs an upgrade to format ${FORMAT}, but an older Ackline still shows signs of life: ` +
        `${alive.slice(0, MOST_SIGNS_NAMED).join(', ')}${more}. Stop the old processes, then start this one again. ` +
        `If they do not use this topic, or to shut them out of it, run: npx ackline upgrade ${this.name}`,
    );
  }

  async run(): Promise<void> {
    this.#redis.logger.info({ topic: this.name }, `Upgrading a topic to format ${FORMAT}`);
    // The old release is shut out of every part before any is converted.
    await this.#raiseListing(UPGRADING);
    await Promise.all(this.#partitions.map((keys) => this.#step(keys)));

    for (const keys of this.#partitions) {
      for (let progress: Progress = { done: false }; !progress.done; )
        progress = await this.#step(keys, progress.group);
    }

    // The monitor serves every topic, so the old release keeps it for as long as it has any.
    const listings = await this.#redis.withRetry(() => this.#registry.listings());
    if ([...listings.values()].every(({ format }) => format !== OLD_FORMAT)) {
      await this.#call(CONVERT_MONITOR, [monitorKey(this.#prefix, 'state')], {});
    }
    await this.#raiseListing(FORMAT);
  }

  get #partitions(): Keys[] {
    return this.#registry.keysOf(this.name, this.#settings);
  }

  #formats(): Promise<number[]> {
    return this.#redis.withRetry(() => this.#registry.formats(this.name, this.#settings));
  }

  async #hasBegun(): Promise<boolean> {
    return (await this.#formats()).some((format) => format > OLD_FORMAT);
  }

  async #raiseListing(format: number): Promise<void> {
    await this.#call(RAISE_LISTING, [topicsKey(this.#prefix)], { name: this.name, format });
  }

  #step(keys: Keys, group?: string): Promise<Progress> {
    const all = [
      ...PARTITION_KEYS.map((name) => keys.of(name)),
      ...GROUP_KEYS.map((name) => keys.ofGroup(name, group ?? '')),
      `${keys.base}suspects:${group ?? ''}`,
    ];
    return this.#call(STEP, all, { group, upgrading: UPGRADING, isAdopted: this.#settings.stream !== undefined });
  }

  #call<Result>(script: Script<Result>, keys: string[], request: object): Promise<Result> {
    return this.#redis.withRetry(async () => {
      const connection = await this.#redis.connection('work', keys[0] as string);
      return (await script.call(connection, keys, { ...request, run: connection.runId })).result;
    });
  }
}
