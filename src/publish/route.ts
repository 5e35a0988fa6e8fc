import type { Topic } from '../core/topic.js';
import type { Connection } from '../redis/connection.js';
import type { Deployment } from '../redis/deployment.js';
import {
  type Durability,
  evictionRisk,
  inspectSafety,
  notDurable,
  rulesOutFailover,
  type ServerSafety,
  tooFewReplicas,
} from '../redis/durability.js';
import { replicaSetVersion } from '../redis/info.js';
import type { Catalog } from '../storage/catalog.js';
import { Keys } from '../storage/keys.js';
import type { Partition } from '../storage/partition.js';
import { ConnectionError, DurabilityError } from '../util/errors.js';
import { Holdup } from './holdup.js';

/** A connection to a server that meets the bus's durability level. */
export interface Route {
  connection: Connection;
  /** How many replicas each write waits for. */
  replicas: number;
  /** The server's settings can change, so the route is checked again after this time. */
  expires: number;
}

const ROUTE_LIFE = 2000;

interface Inspection {
  expires: number;
  safety: Promise<ServerSafety>;
}

const inspections = new WeakMap<Connection, Inspection>();

/**
 * In a planned failover Sentinel promotes one replica while the others still follow the old primary, whose writes they
 * would go on confirming. So a confirm waits for all that answer, and after any change among them it waits until a
 * failover has been ruled out.
 */
async function trustReplicas(redis: Deployment, connection: Connection, safety: ServerSafety): Promise<void> {
  const current = { count: safety.responsiveReplicas, version: replicaSetVersion(safety.info) };
  const trusted = connection.trustedReplicas;
  const isUnchanged = trusted?.version === current.version && trusted.count <= current.count;
  const risk = isUnchanged ? undefined : await redis.findFailoverRisk(safety.info);
  if (risk?.isCertain) {
    redis.dropConnection(connection);
    throw new ConnectionError(risk.reason);
  }
  if (risk) {
    throw new Holdup(new DurabilityError(`Publishing waits until a failover can be ruled out. ${risk.reason}.`));
  }
  connection.trustedReplicas = current;
}

async function examine(redis: Deployment, connection: Connection, durability: Durability): Promise<ServerSafety> {
  const safety = await inspectSafety(connection);
  if (safety.info.role === 'slave') {
    redis.dropConnection(connection);
    throw new ConnectionError('This Redis is a replica, and takes no writes');
  }
  if (redis.kind === 'sentinel' && rulesOutFailover(durability)) {
    await trustReplicas(redis, connection, safety);
  }
  return safety;
}

/** Topics that share a server share one inspection of it. */
function inspect(redis: Deployment, connection: Connection, durability: Durability): Inspection {
  const now = performance.now();
  const last = inspections.get(connection);
  if (last && now < last.expires - ROUTE_LIFE / 2) return last;
  const inspection = { expires: now + ROUTE_LIFE, safety: examine(redis, connection, durability) };
  inspections.set(connection, inspection);
  return inspection;
}

function replicasFor(durability: Durability, safety: ServerSafety, partition: Partition): number {
  const risk = evictionRisk(safety, durability);
  if (risk) throw risk;
  if (durability === 'unchecked') return 0;

  // Where a failover may have taken place, a replica that is missing is likely on its way back.
  const expected = Math.max(partition.replicas, partition.topic.redis.kind === 'sentinel' ? 1 : 0);
  const chosen = { auto: Math.max(expected, Math.min(safety.replicas, 1)), fsync: 0, replica: 1 };
  const needed = typeof durability === 'object' ? durability.replicas : chosen[durability];

  if (needed > safety.replicas) {
    const error = tooFewReplicas(needed, `Redis has ${safety.replicas} in sync`);
    throw expected > 0 || Number(safety.info.connected_slaves) >= needed ? new Holdup(error) : error;
  }
  if (needed === 0 && !safety.fsync) {
    const error = notDurable(safety, durability);
    throw durability === 'auto' && Number(safety.info.connected_slaves) > 0 ? new Holdup(error) : error;
  }
  if (needed === 0 && safety.fsyncStarting) {
    throw new Holdup(new DurabilityError('Redis is still writing its first append-only file. Try again shortly.'));
  }
  return needed;
}

/** Opens and inspects the socket that a topic's first publish is likely to need, so that `findRoute` need not wait. */
export async function prepareRoute({ redis, prefix, durability }: Catalog, { name, settings }: Topic): Promise<void> {
  try {
    const connection = await redis.connection('publish', new Keys(prefix, name, 0, settings.stream).of('meta'));
    await inspect(redis, connection, durability).safety;
  } catch {
    // `findRoute` meets the same trouble, and reports it.
  }
}

export async function findRoute(partition: Partition, durability: Durability): Promise<Route> {
  const connection = await partition.connection('publish');
  const { expires, safety } = inspect(partition.topic.redis, connection, durability);
  try {
    const replicas = replicasFor(durability, await safety, partition);
    // Remembered, so that after a failover a primary with no replica yet is waited for, not refused.
    if (replicas > 0) partition.replicas = replicas;
    return { connection, expires, replicas };
  } catch (error) {
    // The inspection is not kept, so that the next publish works as soon as someone has fixed the server.
    inspections.delete(connection);
    throw error;
  }
}
