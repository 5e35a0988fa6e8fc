import type { Reserve } from '../maintenance/trim.js';
import { makeRoom, shortOfRoom } from '../publish/backpressure.js';
import { Holdup } from '../publish/holdup.js';
import { findRoute } from '../publish/route.js';
import type { Argument } from '../redis/connection.js';
import { tooFewReplicas } from '../redis/durability.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { scheduleKeys } from '../storage/schedule-keys.js';
import type { Script } from '../storage/script.js';

/** What any script that is wrapped by durable.lua may answer. */
export type Durably<Result> = Result | { status: 'weak'; replicas: number };

const isWeak = (result: object): result is Durably<never> => 'status' in result && result.status === 'weak';

/** Makes one write as durable as a publish on this bus. It throws a `Holdup` if it should be tried again. */
export async function writeDurably<Result extends object>(
  { durability, redis }: Catalog,
  partition: Partition,
  script: Script<Durably<Result>>,
  request: object,
  args?: readonly Argument[],
): Promise<Result> {
  const { connection, replicas } = await findRoute(partition, durability);
  const level = { replicas: durability === 'unchecked' ? undefined : replicas, auto: durability === 'auto' };
  const { result } = await partition.call(connection, script, { ...request, ...level }, scheduleKeys(partition), args);
  if (isWeak(result)) {
    partition.replicas = result.replicas;
    throw new Holdup(tooFewReplicas(result.replicas, `Redis has ${replicas} in sync`));
  }
  if (replicas > 0 && !(await connection.replicated(replicas))) {
    redis.dropConnection(connection);
    throw new Holdup(tooFewReplicas(replicas, 'the write has not reached that many'));
  }
  return result;
}

/** For a write that found no room: frees what may be freed, and gives the `Holdup` to throw. */
export async function holdupForRoom(
  catalog: Catalog,
  partition: Partition,
  bytes: number,
  reserve?: Reserve,
): Promise<Holdup> {
  return new Holdup((await makeRoom(catalog, partition, bytes, reserve)) ?? shortOfRoom(partition));
}

/** Repeats `work` through outages and holdups. After the timeout it throws the cause of the last holdup. */
export async function untilDone<T>(partition: Partition, timeout: number, work: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + timeout;
  for (let attempt = 1; ; attempt++) {
    try {
      return await partition.withRetry(work);
    } catch (error) {
      if (!(error instanceof Holdup)) throw error;
      if (performance.now() >= deadline) throw error.cause;
      await partition.topic.redis.backOff(attempt);
    }
  }
}
