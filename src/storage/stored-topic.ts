import type { Deployment } from '../redis/deployment.js';
import { NotFoundError } from '../util/errors.js';
import { refuse } from '../util/options.js';
import { MINUTE } from '../util/units.js';
import { Group } from './group.js';
import { partitionOfKey } from './keys.js';
import lifecycleLua from './lifecycle.lua';
import { type Parent, Partition } from './partition.js';
import { partitionOfId } from './producer-id.js';
import type { Listing, Registry } from './registry.js';
import { ON_SCHEDULES, scheduleKeys } from './schedule-keys.js';
import { Script } from './script.js';
import { BEFORE_ALL, lastIdBefore } from './stream-id.js';

const DELETE_PARTITION = new Script<unknown>(ON_SCHEDULES, lifecycleLua, 'delete_partition');

/** A topic as it is in Redis. */
export class StoredTopic implements Parent {
  readonly redis: Deployment;
  readonly prefix: string;
  readonly name: string;
  readonly partitions: readonly Partition[];
  listing: Listing;
  /** Once true, it stays so. A topic that is created again under the same name gets a new object. */
  isDeleted = false;
  readonly #registry: Registry;
  readonly #onDeleted: (topic: StoredTopic) => void;

  constructor(
    redis: Deployment,
    prefix: string,
    registry: Registry,
    name: string,
    listing: Listing,
    onDeleted: (topic: StoredTopic) => void,
  ) {
    this.#onDeleted = onDeleted;
    this.redis = redis;
    this.prefix = prefix;
    this.#registry = registry;
    this.name = name;
    this.listing = listing;
    this.partitions = Array.from(
      { length: listing.settings.partitions ?? 1 },
      (_, index) => new Partition(this, index),
    );
  }

  /** The index of the partition that a message belongs in, or nothing if it may go anywhere. */
  partitionFor({ tenant, key }: { tenant?: string; key?: string }, id?: string): number | undefined {
    const count = this.partitions.length;
    if (count === 1) return 0;
    // All of a tenant's messages share a partition, so that one script decides its limits.
    if (tenant) return partitionOfKey(tenant, count);
    if (key) return partitionOfKey(key, count);
    return id ? partitionOfId(id, count) : undefined;
  }

  async restore(): Promise<void> {
    const listing = this.isDeleted
      ? undefined
      : await this.#registry.restore(this.name, this.listing, () => this.#isAlive());
    if (!listing) {
      this.#noteDeleted();
      throw new NotFoundError(`Topic "${this.name}" was deleted`);
    }
    this.listing = listing;
  }

  /** Finds out whether another process has deleted it. */
  async checkForDeletion(): Promise<void> {
    if (await this.#registry.isDeleted(this.name, this.listing, () => this.#isAlive())) this.#noteDeleted();
  }

  /** Creates the group where it is absent, and returns it on each partition. `from` may be a time. */
  createGroup(name: string, from: 'start' | 'now' | number): Promise<Group[]> {
    const start = typeof from === 'number' ? lastIdBefore(from) : from === 'start' ? BEFORE_ALL : from;
    return Promise.all(
      this.partitions.map(async (partition) => {
        const group = new Group(partition, name);
        const isCounted = await partition.withRetry(async () => {
          if (typeof from === 'number' && !partition.groups.includes(name)) await requirePast(from, partition);
          return partition.createGroup(name, start);
        });
        if (!isCounted) await group.countUnread();
        return group;
      }),
    );
  }

  /** An existing group, on each partition that has it. */
  async group(name: string): Promise<Group[]> {
    const names = await Promise.all(this.partitions.map((partition) => partition.readGroups()));
    const having = this.partitions.filter((_, index) => names[index]?.includes(name));
    if (having.length > 0) return having.map((partition) => new Group(partition, name));
    const known = [...new Set(names.flat())].sort().join(', ') || 'none';
    throw new NotFoundError(`Topic "${this.name}" has no group "${name}". Its groups: ${known}`);
  }

  /** Deletes everything but an adopted stream, from which only Ackline's groups go. */
  async delete(): Promise<void> {
    for (const partition of this.partitions) {
      for (const name of await partition.readGroups()) await new Group(partition, name).delete();
    }
    await this.redis.withRetry(async () => this.#registry.delete(this.name, this.listing, await this.#hasOutbox()));
    this.#noteDeleted();
    const request = { born: undefined, keepStream: this.listing.settings.stream !== undefined };
    await Promise.all(
      this.partitions.map((partition) => partition.run(DELETE_PARTITION, request, scheduleKeys(partition))),
    );
  }

  #noteDeleted(): void {
    this.isDeleted = true;
    this.#onDeleted(this);
  }

  /** In a Cluster the list can be lost while the topic is not. */
  async #isAlive(): Promise<boolean> {
    const first = this.partitions[0] as Partition;
    return Number(await (await first.connection()).send('hget', first.keys.of('meta'), 'born')) === first.born;
  }

  /** Such a topic keeps the mark of its deletion for good, since a relay would restore it if it found no mark. */
  async #hasOutbox(): Promise<boolean> {
    const found = this.partitions.map(async (partition) =>
      (await partition.connection()).send('exists', partition.keys.of('receipts')),
    );
    return (await Promise.all(found)).includes(1);
  }
}

/** A minute allows for a client that means now, and whose clock is ahead of the server's. */
async function requirePast(time: number, partition: Partition): Promise<void> {
  const { clock } = await partition.connection();
  if (time > clock.read() + MINUTE) refuse('from', "a Date that has passed, by the server's clock", new Date(time));
}
