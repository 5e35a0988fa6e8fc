import type { Connection } from '../redis/connection.js';
import { rulesOutFailover, unreplicated } from '../redis/durability.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { MissingError } from '../storage/script.js';
import { TOUCH } from '../storage/touch.js';
import { ConnectionError, FormatError } from '../util/errors.js';
import { KeyedSingleFlight } from '../util/single-flight.js';
import { findRoute } from './route.js';

/** Publishes queue behind each `WAIT`, so a socket has only one of these at a time for each number of replicas. */
const waitsBySocket = new WeakMap<Connection, KeyedSingleFlight<number>>();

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
  const waits = waitsBySocket.get(connection) ?? new KeyedSingleFlight();
  waitsBySocket.set(connection, waits);
  // A wait that is under way may have begun before the caller's write, so only the next one is proof.
  await waits.running(replicas)?.catch(() => {});
  for (let shared = waits.running(replicas); shared; shared = waits.running(replicas)) {
    try {
      return await shared;
    } catch (error) {
      // That wait began with a write to another caller's topic, so its trouble may not be this caller's.
      if (!(error instanceof MissingError || error instanceof FormatError)) throw error;
    }
  }
  await waits.run(replicas, async () => {
    const [, isReplicated] = await Promise.all([
      partition.call(connection, TOUCH, {}),
      connection.replicated(replicas),
    ]);
    if (!isReplicated) throw unreplicated(replicas);
  });
}
