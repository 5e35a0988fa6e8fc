import { rulesOutFailover, unreplicated } from '../redis/durability.js';
import { laggingServers } from '../redis/lagging-replicas.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { TOUCH } from '../storage/touch.js';
import { ConnectionError } from '../util/errors.js';
import { findRoute } from './route.js';

/**
 * Resolves once all that a server has written, by any socket, has reached so many replicas. It waits on the socket of
 * publishes, since a `WAIT` on the workers' own would hold up their heartbeats. `runId` names the server.
 */
export async function replicate(
  catalog: Catalog,
  partition: Partition,
  runId: string,
  replicas: number,
): Promise<void> {
  const { connection } = await findRoute(partition, rulesOutFailover(catalog.durability) ? 'replica' : { replicas });
  if (connection.runId !== runId) throw new ConnectionError('Redis has failed over');
  const usesWait = !laggingServers.has(runId);
  const [, isReplicated] = await Promise.all([partition.call(connection, TOUCH, {}), connection.replicated(replicas)]);
  if (isReplicated) return;
  // More calls of `WAIT` may be queued behind the one that failed, and each would hold up publishes for a second.
  if (usesWait) catalog.redis.dropConnection(connection);
  throw unreplicated(replicas);
}
