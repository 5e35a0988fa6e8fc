import type { Argument, Connection } from '../redis/connection.js';
import type { Deployment, Purpose } from '../redis/deployment.js';
import { isOutOfMemory } from '../redis/errors.js';
import { NotFoundError } from '../util/errors.js';
import { SingleFlight } from '../util/single-flight.js';
import { HOUR, SECOND } from '../util/units.js';
import { GROUP_KEYS, Keys, PARTITION_KEYS } from './keys.js';
import lifecycleLua from './lifecycle.lua';
import { type Limits, type Listing, limitsOf } from './registry.js';
import {
  AROUND_GROUP,
  fromLua,
  type LuaList,
  MissingError,
  ON_PARTITION,
  Query,
  type Reply,
  Script,
} from './script.js';
import { BEFORE_ALL } from './stream-id.js';

/** The `groups` hash, flat: each name is followed by a position, or by 'deleted'. */
export type GroupList = LuaList<string>;

const OPEN = new Query<{ born: number; replicas: number; groups: GroupList }>(
  ON_PARTITION,
  lifecycleLua,
  'open_partition',
);
const OPEN_GROUP = new Query<{ start: string; counted: boolean }>(AROUND_GROUP, lifecycleLua, 'open_group');
const LIST_GROUPS = new Query<{ groups: GroupList }>(ON_PARTITION, lifecycleLua, 'list_groups');
const NOTE_LOSS = new Script<unknown>(ON_PARTITION, lifecycleLua, 'note_loss');

/** The server's time is estimated from its last reply only for this long, since two clocks drift apart. */
const LONGEST_ESTIMATE = HOUR;
/** A slower reply may have waited for a blocked event loop, so the time in it is out of date. */
const SLOWEST_REPLY = 5 * SECOND;

/** What a partition needs to know of its topic. */
export interface Parent {
  readonly redis: Deployment;
  readonly prefix: string;
  readonly name: string;
  readonly listing: Listing;
  readonly partitions: readonly Partition[];
  /** Makes sure that the topic is listed. Throws if it was deleted. */
  restore(): Promise<void>;
}

/** One stream and all that belongs to it. It remembers enough to put itself back if Redis loses it. */
export class Partition {
  readonly topic: Parent;
  readonly index: number;
  readonly keys: Keys;
  /** How many replicas the last confirm waited for. */
  replicas = 0;
  /** Tells this partition from one of the same name that replaced it. */
  born: number | undefined;
  /** The size of the last write that a full server refused, until it has been taken into account. */
  refusedBytes: number | undefined;
  /** The server hides its `maxmemory`, and has lately shown where that is by refusing a write. */
  isLimitInferred = false;

  readonly #restoring = new SingleFlight();
  readonly #keyList: string[];
  /** Each group, with the id that it started after if that is known. */
  #groups = new Map<string, string>();
  /** The partition's steady time in its last reply, and when that came. */
  #time = 0;
  #heardAt = -Infinity;

  constructor(topic: Parent, index: number) {
    this.topic = topic;
    this.index = index;
    this.keys = new Keys(topic.prefix, topic.name, index, topic.listing.settings.stream);
    this.#keyList = PARTITION_KEYS.map((name) => this.keys.of(name));
  }

  get limits(): Limits {
    return limitsOf(this.topic.listing.settings);
  }

  /** The names of the groups that this process knows of. */
  get groups(): string[] {
    return [...this.#groups.keys()];
  }

  connection(purpose: Purpose = 'work'): Promise<Connection> {
    return this.topic.redis.connection(purpose, this.keys.of('meta'));
  }

  groupKeys(group: string): string[] {
    return GROUP_KEYS.map((name) => this.keys.ofGroup(name, group));
  }

  /** One call, on the given socket. `moreKeys` follow the partition's own. */
  async call<Result>(
    connection: Connection,
    script: Script<Result>,
    request: object,
    moreKeys: readonly string[] = [],
    args?: readonly Argument[],
  ): Promise<Reply<Result>> {
    const sentAt = performance.now();
    const elapsed = sentAt - this.#heardAt;
    // From the time that it expects, a script can tell a clock that has stepped from a partition that was quiet.
    const expected = elapsed < LONGEST_ESTIMATE ? this.#time + Math.floor(elapsed) : undefined;
    const keys = [...this.#keyList, ...moreKeys];
    const isLimitInferred = this.isLimitInferred || undefined;
    // The reserve then lies past the server's limit, where Redis would refuse a handler's publish; see capacity.lua.
    const form = isLimitInferred && (request as { reserve?: number }).reserve ? script.forFullServer : script;
    // Spreading requests of so many shapes would take several times as long.
    const whole = Object.assign({ born: this.born, expected, isLimitInferred }, request);
    try {
      const reply = await form.call(connection, keys, whole, args);
      const heardAt = performance.now();
      if (heardAt - sentAt < SLOWEST_REPLY) [this.#time, this.#heardAt] = [reply.now as number, heardAt];
      return reply;
    } catch (error) {
      if (isOutOfMemory(error)) this.refusedBytes = (request as { bytes?: number }).bytes ?? 0;
      throw error;
    }
  }

  /** A call that is repeated through an outage, and that restores the partition if it finds it lost. */
  run<Result>(script: Script<Result>, request: object = {}, moreKeys?: readonly string[]): Promise<Reply<Result>> {
    return this.withRetry(async () => this.call(await this.connection(), script, request, moreKeys));
  }

  withRetry<T>(work: () => Promise<T>): Promise<T> {
    return this.topic.redis.withRetry(() =>
      work().catch(async (error) => {
        if (!(error instanceof MissingError)) throw error;
        await this.restore();
        return work();
      }),
    );
  }

  /** Creates the partition if it is absent, and applies the topic's settings. */
  async open(): Promise<void> {
    const { revision, settings } = this.topic.listing;
    const known = this.born;
    const request = {
      index: this.index,
      revision,
      settings: JSON.stringify(settings),
      limits: this.limits,
      known,
      replicas: this.replicas,
    };
    const connection = await this.connection();
    const { result } = await OPEN.call(connection, this.#keyList, request);
    if (result.born !== known) this.#heardAt = -Infinity;

    for (const [group, start] of this.#groups) {
      // In a new partition every entry is new to the group, wherever it first started.
      const from = result.born === known ? start : BEFORE_ALL;
      await this.#openGroup(connection, { group, from, born: result.born }).catch((error) => {
        if (!(error instanceof NotFoundError)) throw error;
      });
    }
    this.born = result.born;
    this.replicas = result.replicas;
    this.noteGroups(result.groups);
  }

  /** Puts back the topic, the partition and its groups, where they are missing. */
  restore(): Promise<void> {
    return this.#restoring.run(() => this.topic.restore().then(() => this.open()));
  }

  /** Creates a group unless it exists. `from` is 'now' or the id to start after. Returns whether its backlog is known. */
  async createGroup(group: string, from: string): Promise<boolean> {
    return this.#openGroup(await this.connection(), { group, from, revive: true });
  }

  /** Learns of groups that others have made or deleted. One that is merely absent was lost, and is not forgotten. */
  noteGroups(list: GroupList): void {
    const flat = fromLua(list);
    for (let at = 0; at < flat.length; at += 2) {
      const group = flat[at] as string;
      if (flat[at + 1] === 'deleted') this.#groups.delete(group);
      else if (!this.#groups.has(group)) this.#groups.set(group, BEFORE_ALL);
    }
  }

  /** The names of the groups, as Redis has them now. */
  async readGroups(): Promise<string[]> {
    this.noteGroups((await this.run(LIST_GROUPS)).result.groups);
    return this.groups;
  }

  /** For a process that only publishes, and so would never hear which groups to restore after a loss. */
  async refreshGroups(): Promise<void> {
    const groups = await (await this.connection()).send('hgetall', this.keys.of('groups'));
    this.noteGroups(Object.entries(groups as Record<string, string>).flat());
  }

  async noteLoss(): Promise<void> {
    await this.run(NOTE_LOSS);
  }

  async #openGroup(
    connection: Connection,
    request: { group: string; from: string; revive?: boolean; born?: number },
  ): Promise<boolean> {
    const { result } = await this.call(connection, OPEN_GROUP, request, this.groupKeys(request.group));
    this.#groups.set(request.group, result.start);
    return result.counted;
  }
}
