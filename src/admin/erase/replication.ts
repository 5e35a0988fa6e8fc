// Makes an erase as durable as a confirm, so that a failover cannot bring back what it has removed.

import { causesOf } from '../../core/failure.js';
import { replicate } from '../../publish/replicate.js';
import { isTransient } from '../../redis/errors.js';
import { replicasOf } from '../../redis/info.js';
import type { Catalog } from '../../storage/catalog.js';
import type { Partition } from '../../storage/partition.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { DurabilityError } from '../../util/errors.js';
import { SECOND } from '../../util/units.js';

const REPLICA_TIMEOUT = 10 * SECOND;

/** The `run_id` of each partition's server. It changes with a failover or a restart. */
export function serversOf({ redis, partitions }: StoredTopic): Promise<string[]> {
  return Promise.all(partitions.map((partition) => redis.withRetry(async () => (await partition.connection()).runId)));
}

/**
 * As many as the partition's last confirm waited for, or as a publish on this bus would if that is more. The second
 * matters for a topic that only an outbox feeds, since a relay waits for no replica.
 */
async function replicasNeeded({ durability, redis }: Catalog, partition: Partition): Promise<number> {
  // This level is how an operator says that the server now stands alone.
  if (durability === 'fsync') return 0;
  const connection = await partition.connection();
  const stored = Number(await connection.send('hget', partition.keys.of('meta'), 'replicas'));
  if (typeof durability === 'object') return Math.max(stored, durability.replicas);
  if (durability === 'unchecked') return stored;
  const wantsOne =
    durability === 'replica' || redis.kind === 'sentinel' || replicasOf(await connection.info()).length > 0;
  return Math.max(stored, wantsOne ? 1 : 0);
}

async function replicatePartition(catalog: Catalog, partition: Partition, server: string): Promise<boolean> {
  const { redis } = partition.topic;
  const deadline = performance.now() + REPLICA_TIMEOUT;
  for (let failures = 1; ; failures++) {
    const replicas = await redis.withRetry(() => replicasNeeded(catalog, partition));
    if ((await redis.withRetry(() => partition.connection())).runId !== server) return false;
    try {
      if (replicas > 0) await replicate(catalog, partition, server, replicas);
      return true;
    } catch (thrown) {
      // A replica may be on its way back, or a failover under way.
      const error = causesOf(thrown).find((cause) => cause instanceof DurabilityError || isTransient(cause));
      if (!error) throw thrown;
      if (performance.now() > deadline) {
        const problem = 'The primary has erased the messages, but a failover could bring them back, so erase again.';
        throw new DurabilityError(`${problem} ${error.message}`);
      }
    }
    await redis.backOff(failures);
  }
}

/** Waits for the replicas. Returns false if a partition has a new server, which may lack the erase. */
export async function replicateErase(catalog: Catalog, topic: StoredTopic, servers: string[]): Promise<boolean> {
  const results = await Promise.all(
    topic.partitions.map((partition) => replicatePartition(catalog, partition, servers[partition.index] as string)),
  );
  return results.every(Boolean);
}
