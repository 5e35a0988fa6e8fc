import { Group, type GroupUsage } from '../storage/group.js';
import type { GroupList, Partition } from '../storage/partition.js';
import { ON_GROUP, ON_PARTITION, Script } from '../storage/script.js';
import { NotFoundError } from '../util/errors.js';
import expireLua from './expire.lua';
import { readMemory } from './memory.js';
import trimLua from './trim.lua';

/** What is too full to take more. */
export type Obstacle = 'topic' | 'server';

/**
 * The share that a write may use of the partition's reserve. Most writes may use none. Past 1, it borrows what the
 * topic's other partitions are not using.
 */
export type Reserve = number | undefined;

export interface GroupHolding extends GroupUsage {
  group: string;
}

export interface Usage {
  usedBytes: number;
  maxBytes: number;
  /** This and the next four are the parts of `usedBytes` that belong to no one group. */
  streamBytes: number;
  delayedBytes: number;
  idBytes: number;
  receiptBytes: number;
  scheduleBytes: number;
  /** This and `maxmemory` are the whole server's. */
  usedMemory: number;
  maxmemory: number;
  /** The partition's reserve, which only handlers' publishes may use. */
  reserveBytes: number;
  /** The share of that which is free. It is negative if the partition has borrowed. */
  spareReserve: number;
  /** What is still too full for the bytes that were wanted. */
  obstacle?: Obstacle;
  /** The group, Ackline's or not, that needs the oldest entry. */
  neededBy?: string;
}

type Step = Usage & { done: boolean; groups: GroupList; offloadBefore?: string };

const TRIM = new Script<Step | { needsMemory: true }>(ON_PARTITION, trimLua, 'step');
const EXPIRE = new Script<{ done: boolean; offloaded: number; usage: GroupUsage }>(ON_GROUP, expireLua, 'step');

/** Bounds one round, since under steady traffic there is always a little more to trim. */
const MOST_STEPS = 200;

/** Runs `work` on each of the partition's groups, passing over any that has just been deleted. */
async function forEachGroup<T>(partition: Partition, work: (group: Group) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (const name of partition.groups) {
    try {
      results.push(await work(new Group(partition, name)));
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
    }
  }
  return results;
}

async function takeStep(partition: Partition, request: object): Promise<Step> {
  const { result } = await partition.run(TRIM, request);
  if (!('needsMemory' in result)) return result;
  return takeStep(partition, { ...request, memory: await partition.withRetry(() => readMemory(partition)) });
}

/**
 * Trims history to its limits, and further if `wanted` bytes would not fit. With an `evictableSize`, the partition counts
 * that many bytes as free for each key that Redis may evict.
 */
export async function trimPartition(
  partition: Partition,
  wanted = 0,
  reserve?: Reserve,
  evictableSize?: number,
): Promise<Usage> {
  for (let step = 1; ; step++) {
    const { done, groups, offloadBefore, ...usage } = await takeStep(partition, { wanted, reserve, evictableSize });
    partition.noteGroups(groups);
    const moves = offloadBefore ? await forEachGroup(partition, (group) => group.run(EXPIRE, { offloadBefore })) : [];
    if ((done && moves.every(({ result }) => result.offloaded === 0)) || step === MOST_STEPS) return usage;
  }
}

/** Expires a group's old discards and idempotency keys. Returns the bytes that it still holds. */
export async function expireInGroup(group: Group): Promise<GroupUsage> {
  for (let step = 1; ; step++) {
    const { result } = await group.run(EXPIRE);
    if (result.done || step === MOST_STEPS) return result.usage;
  }
}

/** Does the same for every group, including those with no worker. */
export function expireInGroups(partition: Partition): Promise<GroupHolding[]> {
  return forEachGroup(partition, async (group) => ({ group: group.name, ...(await expireInGroup(group)) }));
}
