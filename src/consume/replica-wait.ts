import { type Connection, LONGEST_BLOCK } from '../redis/connection.js';
import { isUnknownCommand } from '../redis/errors.js';
import { replicasOf } from '../redis/info.js';
import type { Partition } from '../storage/partition.js';
import { ON_PARTITION, Script } from '../storage/script.js';
import { ConnectionError, PermissionError } from '../util/errors.js';
import { SECOND } from '../util/units.js';
import replicaWaitLua from './replica-wait.lua';

const TOUCH = new Script<unknown>(ON_PARTITION, replicaWaitLua, 'touch');

const COUNT_GAP = SECOND;
/** Sentinel promotes a replica before it tells clients, so one that has left may be the new primary for this long. */
const LONGEST_FAILOVER = 5 * SECOND;

/** How many replicas of one server to wait for. */
class ReplicaCount {
  readonly #connection: Connection;
  readonly #hasSentinel: boolean;
  #count: Promise<number> | undefined;
  #countedAt = -Infinity;
  #highest = { count: 0, at: -Infinity };

  constructor(connection: Connection, hasSentinel: boolean) {
    this.#connection = connection;
    this.#hasSentinel = hasSentinel;
  }

  read(): Promise<number> {
    const now = performance.now();
    if (!this.#count || now - this.#countedAt > COUNT_GAP) {
      this.#countedAt = now;
      this.#count = this.#ask(now);
    }
    return this.#count;
  }

  async #ask(now: number): Promise<number> {
    const count = replicasOf(await this.#connection.info('replication')).filter((one) => one.isResponsive).length;
    if (!this.#hasSentinel) return Math.min(count, 1);
    // Any replica may be the one that Sentinel promotes, so all of them are waited for.
    if (count >= this.#highest.count || now - this.#highest.at > LONGEST_FAILOVER) this.#highest = { count, at: now };
    return this.#highest.count;
  }
}

const counts = new WeakMap<Connection, ReplicaCount>();

async function isReplicated(partition: Partition, connection: Connection): Promise<boolean> {
  const count = counts.get(connection) ?? new ReplicaCount(connection, partition.topic.redis.kind === 'sentinel');
  counts.set(connection, count);
  const replicas = await count.read();
  if (replicas === 0) return true;

  // A `WAIT` on the workers' own socket would hold up their heartbeats.
  const waiting = await partition.connection('publish');
  if (waiting.runId !== connection.runId) return false;
  const [, reached] = await Promise.all([
    partition.call(waiting, TOUCH, {}),
    waiting.send('wait', replicas, LONGEST_BLOCK),
  ]);
  return Number(reached) >= replicas;
}

/**
 * For a topic that requires no replica, such as one that only the outbox feeds. It resolves once what the server with
 * this `runId` has written has reached a replica, or at once if the server has none that answers. If it rejects, the
 * caller writes again and calls again.
 */
export async function waitForAnyReplica(partition: Partition, runId: string): Promise<void> {
  const connection = await partition.connection();
  const isDone =
    connection.runId === runId &&
    (await isReplicated(partition, connection).catch((error) => {
      // A server that blocks `WAIT` or `INFO` will never answer, and the topic's level does not depend on it.
      if (error instanceof PermissionError || isUnknownCommand(error)) return true;
      throw error;
    }));
  if (!isDone) throw new ConnectionError('The write has not reached a replica');
}
