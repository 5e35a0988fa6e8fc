import type { Connection } from '../redis/connection.js';
import type { Deployment } from '../redis/deployment.js';
import { isUnknownCommand } from '../redis/errors.js';
import { type Info, offsetOfReplicas, responsiveReplicas } from '../redis/info.js';
import type { Partition } from '../storage/partition.js';
import { TOUCH } from '../storage/touch.js';
import { ConnectionError, PermissionError } from '../util/errors.js';
import { SingleFlight } from '../util/single-flight.js';
import { SECOND } from '../util/units.js';
import { FailoverCheck } from './failover-check.js';

/** A server with no replica is asked again after this long, and not for every step. */
const COUNT_GAP = SECOND;
/** A replica that has left may be the new primary, and the old one takes this long to learn of it. */
const LONGEST_FAILOVER = { sentinel: 5 * SECOND, other: SECOND };
/** The bus's publishes queue behind each `WAIT`, so it is short. */
const WAIT_MS = 50;

const failedOver = (): ConnectionError => new ConnectionError('Redis has failed over');

/** Follows the replicas of one server, for all the partitions on it. */
class ReplicaWatch {
  readonly #connection: Connection;
  readonly #round = new SingleFlight<Info>();
  #needed = 0;
  #droppedAt: number | undefined;
  #countedAt = -Infinity;
  readonly #failoverCheck: FailoverCheck | undefined;

  constructor(connection: Connection, redis: Deployment) {
    this.#connection = connection;
    this.#failoverCheck = redis.kind === 'sentinel' ? new FailoverCheck(redis) : undefined;
  }

  /** Resolves once the replicas that answer have all that the server has written until now. */
  async caughtUp(partition: Partition): Promise<void> {
    if (this.#needed === 0 && performance.now() - this.#countedAt < COUNT_GAP) return;
    const before = this.#needed;
    const first = await this.#look();
    const needed = Math.max(before, this.#needed);
    // If a service hides the offsets, this is NaN and nothing is waited for.
    const target = Number(first.master_repl_offset);
    // A round may have begun before the write, so only the offsets that it ends with count as proof.
    for (let info = first; needed > 0 && offsetOfReplicas(info, needed) < target; ) {
      // Writing again shows whether this server is still the primary.
      if (this.#needed < needed) throw new ConnectionError('A replica has left before it had the write');
      info = await this.#round.run(() => this.#waitAndLook(partition));
      if (info.master_replid !== first.master_replid) throw failedOver();
    }
  }

  /** The `WAIT` makes replicas report at once. On the workers' own socket it would hold up their heartbeats. */
  async #waitAndLook(partition: Partition): Promise<Info> {
    const waiting = await partition.connection('publish');
    if (waiting.runId !== this.#connection.runId) throw failedOver();
    await Promise.all([partition.call(waiting, TOUCH, {}), waiting.send('wait', this.#needed, WAIT_MS)]);
    return this.#look();
  }

  async #look(): Promise<Info> {
    const hasSentinel = this.#failoverCheck !== undefined;
    const info = await this.#connection.info('replication', ...(hasSentinel ? ['server', 'stats'] : []));
    if (info.role === 'slave') throw failedOver();
    const [now, answering] = [performance.now(), responsiveReplicas(info)];
    await this.#failoverCheck?.ruleOut(info);
    this.#countedAt = now;
    if (answering < this.#needed) {
      this.#droppedAt ??= now;
      if (now - this.#droppedAt < LONGEST_FAILOVER[hasSentinel ? 'sentinel' : 'other']) return info;
    }
    this.#droppedAt = undefined;
    // Any replica may be the one that Sentinel promotes, so there all of them are waited for.
    this.#needed = hasSentinel ? answering : Math.min(answering, 1);
    return info;
  }
}

const watches = new WeakMap<Connection, ReplicaWatch>();

/**
 * For a topic that requires no replica, such as one that only the outbox feeds. It resolves once what the server with
 * this `runId` has written has reached a replica, or at once if the server has none that answers. If it rejects, the
 * caller writes again and calls again.
 */
export async function waitForAnyReplica(partition: Partition, runId: string): Promise<void> {
  const connection = await partition.connection();
  if (connection.runId !== runId) throw failedOver();
  const watch = watches.get(connection) ?? new ReplicaWatch(connection, partition.topic.redis);
  watches.set(connection, watch);
  await watch.caughtUp(partition).catch((error) => {
    // A server that blocks `WAIT` or `INFO` will never answer, and the topic's level does not depend on it.
    if (!(error instanceof PermissionError || isUnknownCommand(error))) throw error;
  });
}
