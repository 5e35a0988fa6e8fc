import assert from 'node:assert/strict';
import type pg from 'pg';
import { connect, RetryLater } from '../../dist/esm/index.js';
import { outbox } from '../../dist/esm/postgres.js';
import { type Child, startChild, until } from '../../test/support/index.js';
import { transaction } from '../../test/support/transaction.js';
import { type Servers, withServers } from '../outbox-servers.js';
import { PATIENCE, randomPause, repeat, untilStats } from './support.js';
import type { Row } from './table.js';

const ROUNDS = 4;

async function startRelayProcess({ redis, databaseUrl }: Servers): Promise<Child> {
  const relay = startChild(new URL('../trials/relay.mjs', import.meta.url), { args: [redis.url, databaseUrl] });
  await relay.message();
  return relay;
}

const commit = (pool: pg.Pool, id: string): Promise<unknown> =>
  transaction(pool, (tx: pg.PoolClient) => outbox.publish(tx, 'orders', 1, { id }));

async function untilState(pool: pg.Pool, id: string, state: string): Promise<void> {
  const hasState = async (): Promise<boolean> => (await outbox.status(pool, 'orders', id))?.state === state;
  await until(hasState, `the row ${id} to be ${state}`, PATIENCE);
}

async function timeLosses(servers: Servers): Promise<number[]> {
  const { pool, redis } = servers;
  await using bus = await connect({ url: redis.url });
  await using _relay = await startRelayProcess(servers);
  const seen = new Set<string>();
  const handledAt = new Map<string, number>();
  // A row's first run leaves it undelivered for an hour, so only republishing can cause its second.
  await bus.subscribe('orders', 'main', ({ id }) => {
    if (seen.has(id)) return void handledAt.set(id, performance.now());
    seen.add(id);
    throw new RetryLater('1h');
  });

  return await repeat(ROUNDS, async (round) => {
    const id = `m${round}`;
    await commit(pool, id);
    await untilStats(bus, 'orders', ({ retrying }) => retrying === 1);
    await untilState(pool, id, 'processing');
    await randomPause();

    assert.ok(!handledAt.has(id), 'The row is undelivered when Redis loses it');
    const lostAt = performance.now();
    await redis.client.flushall();
    const at = await until(() => handledAt.get(id), 'the row to be handled again', PATIENCE);
    await untilState(pool, id, 'delivered');
    return at - lostAt;
  });
}

/** The relay that is killed has relayed every row since the last kill, and is between batches. */
async function timeRelayKills(servers: Servers): Promise<number[]> {
  const { pool, redis } = servers;
  await using bus = await connect({ url: redis.url });
  const runs: { id: string; at: number }[] = [];
  await bus.subscribe('orders', 'main', ({ id }) => void runs.push({ id, at: performance.now() }));
  const deliver = async (id: string): Promise<number> => {
    await commit(pool, id);
    return (await until(() => runs.find((run) => run.id === id), `the row ${id} to be handled`, PATIENCE)).at;
  };

  let victim = await startRelayProcess(servers);
  await deliver('first');
  const times = await repeat(ROUNDS, async (round) => {
    const survivor = await startRelayProcess(servers);
    await randomPause();
    const killedAt = performance.now();
    assert.equal((await victim.kill()).signal, 'SIGKILL');
    victim = survivor;
    return (await deliver(`m${round}`)) - killedAt;
  });
  await untilState(pool, `m${ROUNDS - 1}`, 'delivered');
  assert.equal(runs.length, ROUNDS + 1, 'No row is handled twice');
  return times;
}

export async function outboxLoss(): Promise<Row[]> {
  return [{ label: 'handled again', values: await withServers(timeLosses), unit: 'ms', limit: 5000 }];
}

export async function relayTakeover(): Promise<Row[]> {
  return [{ label: 'next row', values: await withServers(timeRelayKills), unit: 'ms', limit: 5000 }];
}
