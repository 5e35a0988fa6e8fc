import { inspect } from 'node:util';
import pg from 'pg';
import { afterAll, beforeAll } from 'vitest';
import { inbox, migrate, outbox, startRelay } from '../../src/postgres/index.js';
import { openBus } from '../support/bus.js';
import { startPostgres, startRedis, until } from '../support/index.js';
import { transaction } from '../support/transaction.js';

export { transaction };

export const range = (length: number, from = 0) => Array.from({ length }, (_, index) => from + index);

export function openPool(connectionString: string, context, options = {}) {
  const pool = new pg.Pool({ connectionString, max: 6, ...options }).on('error', () => {});
  context.onTestFinished(() => pool.end());
  return pool;
}

async function createTables(url: string) {
  const pool = new pg.Pool({ connectionString: url }).on('error', () => {});
  await migrate(pool);
  await pool.query('CREATE TABLE effects (serial serial, name text, id text, key text, n int)');
  await pool.end();
}

/** Migrates a database, gives it a table of effects, and returns the calls that most tests make of it. */
export async function openDatabase(url: string, context) {
  await createTables(url);
  return callsOn(url, context);
}

function callsOn(url: string, context) {
  const pool = openPool(url, context);
  const rows = async (text, values?) => (await pool.query(text, values)).rows;

  return {
    url,
    pool,
    rows,
    publish: (topic, data, options?) => transaction(pool, (tx) => outbox.publish(tx, topic, data, options)),
    /** Each number is the data of a message with the id `m<number>`, on one of five keys. */
    publishAll: (topic, numbers: number[]) =>
      transaction(pool, (tx) =>
        outbox.publishMany(
          tx,
          topic,
          numbers.map((n) => ({ data: n, id: `m${n}`, key: `k${n % 5}` })),
        ),
      ),
    /** A handler that records each message once. */
    record: inbox(pool, ({ group, id, key, data }, tx) =>
      tx.query('INSERT INTO effects (name, id, key, n) VALUES ($1, $2, $3, $4)', [group, id, key, data]),
    ),
    effects: async (group) =>
      (await rows('SELECT n FROM effects WHERE name = $1 ORDER BY serial', [group])).map(({ n }) => n),
    /** Waits until the outbox has exactly so many rows in each state. */
    async untilStates(expected: Record<string, number>) {
      let states: string;
      const read = async () => {
        const counts = await rows('SELECT state, count(*)::int FROM ackline.outbox GROUP BY 1');
        states = inspect(Object.fromEntries(counts.map(({ state, count }) => [state, count])), { sorted: true });
        return states === inspect(expected, { sorted: true });
      };
      await until(read, () => `the states ${inspect(expected)}, not ${states}`, { interval: 100 });
    },
    async untilStatus(topic, id, expected) {
      let status: string;
      const read = async () => {
        status = inspect(await outbox.status(pool, topic, id), { sorted: true });
        return status === inspect(expected, { sorted: true });
      };
      await until(read, () => `the status ${inspect(expected)}, not ${status}`, { interval: 100 });
    },
  };
}

/** One PostgreSQL for the file. Each test gets a database of its own, and a Redis that keeps nothing. */
export function usePostgres() {
  let postgres: Awaited<ReturnType<typeof startPostgres>>;
  let admin: pg.Pool;
  let template: string;
  let copies = 0;
  beforeAll(async () => {
    postgres = await startPostgres();
    admin = new pg.Pool({ connectionString: postgres.url, max: 1 }).on('error', () => {});
    const url = await postgres.createDatabase();
    await createTables(url);
    template = new URL(url).pathname.slice(1);
  });
  afterAll(() => admin.end().finally(() => postgres.stop()));

  /** Copying a migrated database takes less than half the work of migrating a new one. */
  const database = async (context) => {
    const name = `copy_${++copies}`;
    await admin.query(`CREATE DATABASE ${name} TEMPLATE ${template}`);
    const db = callsOn(new URL(name, postgres.url).href, context);
    await db.rows('UPDATE ackline.identity SET id = left(gen_random_uuid()::text, 8)');
    return db;
  };
  const system = async (context, redisOptions = {}) => {
    const redis = await startRedis({ persistence: 'none', ...redisOptions });
    context.onTestFinished(() => redis.stop());
    return joinUp(await database(context), redis, context);
  };
  return { server: () => postgres, database, system };
}

export async function joinUp(db, redis, context) {
  const connect = () => openBus({ url: redis.url, durability: 'unchecked' }, context);
  /** A relay that knows nothing but what the two stores tell it, as a new process would. It polls less, to save CPU. */
  const relay = async (options?, pool = db.pool) => {
    const bus = await connect();
    return Object.assign(await startRelay(bus, pool, { poll: 100, ...options }), { logs: bus.logs });
  };
  return { db, redis, connect, relay, bus: await connect() };
}

/** The numbers of each of the five keys, in the order given. */
export const byKey = (numbers: number[]) => range(5).map((key) => numbers.filter((n) => n % 5 === key));
