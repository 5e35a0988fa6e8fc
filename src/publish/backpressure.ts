import { evictableSize, readMemory } from '../maintenance/memory.js';
import { expireInGroups, type Reserve, trimPartition } from '../maintenance/trim.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { AcklineError, BackpressureError } from '../util/errors.js';
import { formatSize } from '../util/units.js';
import { describeLargestUse, type PartitionUsage } from './space-usage.js';

/** Expires and trims all that a partition can do without, and returns what is left. */
async function reclaim(partition: Partition, wanted: number, reserve?: Reserve): Promise<PartitionUsage> {
  const groups = await expireInGroups(partition);
  return { partition, groups, ...(await trimPartition(partition, wanted, reserve)) };
}

/** The history of any partition on the same server may be what fills it. */
async function reclaimNeighbours(catalog: Catalog, own: Partition, wanted: number): Promise<PartitionUsage[]> {
  const server = await own.connection();
  const usages: PartitionUsage[] = [];
  for (const name of await catalog.names()) {
    try {
      for (const partition of (await catalog.find(name)).partitions) {
        if (partition === own || (await partition.connection()) !== server) continue;
        usages.push(await reclaim(partition, wanted));
      }
    } catch (error) {
      // A topic that is gone, out of reach or not this user's must not fail another's publishes.
      if (!(error instanceof AcklineError)) throw error;
    }
  }
  return usages;
}

function topicFull(own: PartitionUsage): BackpressureError {
  const { topic, index } = own.partition;
  const name = `"${topic.name}"${(topic.listing.settings.partitions ?? 1) > 1 ? ` (partition ${index})` : ''}`;
  return new BackpressureError(
    `Topic ${name} is full, at ${formatSize(own.usedBytes)} of ${formatSize(own.maxBytes)}, of which the last tenth ` +
      `is reserved for handlers. ${describeLargestUse([own])}. Or raise maxBytes.`,
  );
}

const bytesOf = (usages: PartitionUsage[]): number => usages.reduce((sum, { usedBytes }) => sum + usedBytes, 0);

function whatFillsServer(usages: PartitionUsage[], usedMemory: number): string {
  if (bytesOf(usages) < usedMemory / 2) {
    return (
      `The topics under this prefix hold only ${formatSize(bytesOf(usages))}. The rest is keys that are not ` +
      "Ackline's, another prefix, or Redis's own buffers: delete keys, or move them to another server"
    );
  }
  const topics = new Map<string, PartitionUsage[]>();
  for (const usage of usages) {
    const { name } = usage.partition.topic;
    topics.set(name, [...(topics.get(name) ?? []), usage]);
  }
  const [name, largest] = [...topics].reduce((a, b) => (bytesOf(b[1]) > bytesOf(a[1]) ? b : a));
  return `Its largest topic is "${name}", at ${formatSize(bytesOf(largest))}. ${describeLargestUse(largest)}`;
}

function serverFull(own: PartitionUsage, neighbours: PartitionUsage[], wanted: number): BackpressureError {
  const { usedMemory, maxmemory } = own;
  const fill = `${formatSize(usedMemory)} of ${formatSize(maxmemory)}`;
  // What the server uses may include the buffer that the write itself came in.
  if (usedMemory - wanted < maxmemory / 2) {
    return new BackpressureError(
      `Redis uses ${fill}, and a write of ${formatSize(wanted)} would take it too near its maxmemory, since it holds ` +
        'a message several times over while it arrives. Publish smaller messages, or raise maxmemory.',
    );
  }
  const largest = whatFillsServer([own, ...neighbours], usedMemory);
  return new BackpressureError(`Redis is near its maxmemory, at ${fill}. ${largest}. Or raise maxmemory.`);
}

/** Why publishes are late when room is found each time, but only a little. */
export function shortOfRoom({ topic }: Partition): BackpressureError {
  return new BackpressureError(
    `Topic "${topic.name}" takes messages only as fast as room is freed. Speed up its slowest group, or raise ` +
      'maxBytes or maxmemory.',
  );
}

/** A server that is shared with a cache is always full, and makes room by evicting keys that have an expiry. */
async function fitsByEviction(
  own: PartitionUsage,
  neighbours: PartitionUsage[],
  wanted: number,
  reserve: Reserve,
): Promise<boolean> {
  const { partition } = own;
  const memory = await partition.withRetry(() => readMemory(partition));
  if (memory.expiring === 0) return false;
  const size = evictableSize(memory, bytesOf([own, ...neighbours]));
  return !(await trimPartition(partition, wanted, reserve, size)).obstacle;
}

/** Frees what may be freed. If `wanted` bytes still do not fit, returns the error that says why. */
export async function makeRoom(
  catalog: Catalog,
  partition: Partition,
  wanted: number,
  reserve?: Reserve,
): Promise<BackpressureError | undefined> {
  const { obstacle } = await trimPartition(partition, wanted, reserve);
  if (!obstacle) return undefined;

  const neighbours = obstacle === 'server' ? await reclaimNeighbours(catalog, partition, wanted) : [];
  const own = await reclaim(partition, wanted, reserve);
  if (!own.obstacle) return undefined;
  if (own.obstacle === 'topic') return topicFull(own);
  // Without its neighbours' sizes, their messages would be taken for a cache.
  const fits = obstacle === 'server' && (await fitsByEviction(own, neighbours, wanted, reserve));
  return fits ? undefined : serverFull(own, neighbours, wanted);
}
