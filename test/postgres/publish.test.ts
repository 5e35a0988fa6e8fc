import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { drizzle as drizzleOnPostgresJs } from 'drizzle-orm/postgres-js';
import knex from 'knex';
import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely';
import postgres from 'postgres';
import { DataSource } from 'typeorm';
import { describe, test } from 'vitest';
import { z } from 'zod';
import { topic } from '../../src/index.js';
import {
  fromDrizzle,
  fromKnex,
  fromKysely,
  fromPostgresJs,
  fromTypeOrm,
  inbox,
  migrate,
  migrationSql,
  outbox,
  startRelay,
} from '../../src/postgres/index.js';
import { openBus } from '../support/bus.js';
import { startChild, startRedis } from '../support/index.js';
import { openPool, range, transaction, usePostgres } from './setup.js';

const { database, server, system } = usePostgres();

function openPostgresJs(url, context) {
  const client = postgres(url);
  context.onTestFinished(() => client.end());
  return client;
}

async function openTypeOrm(url, context) {
  const source = await new DataSource({ type: 'postgres', url }).initialize();
  context.onTestFinished(() => source.destroy());
  return source;
}

/** Each runs `work` in a transaction of its library. */
const libraries = {
  pg: ({ pool }, work) => transaction(pool, work),
  'a wrapper of pg': ({ pool }, work) =>
    transaction(pool, (tx) => work({ query: (text, values) => tx.query(text, values) })),
  'a function': ({ pool }, work) =>
    transaction(pool, (tx) => work(async (text, values) => (await tx.query(text, values)).rows)),
  'postgres.js': ({ url }, work, context) => openPostgresJs(url, context).begin((tx) => work(fromPostgresJs(tx))),
  Kysely: ({ pool }, work) =>
    new Kysely({ dialect: new PostgresDialect({ pool }), plugins: [new CamelCasePlugin()] })
      .transaction()
      .execute((tx) => work(fromKysely(tx))),
  'Drizzle on pg': ({ pool }, work) => drizzle(pool).transaction((tx) => work(fromDrizzle(tx, sql))),
  'Drizzle on postgres.js': ({ url }, work, context) =>
    drizzleOnPostgresJs(openPostgresJs(url, context)).transaction((tx) => work(fromDrizzle(tx, sql))),
  TypeORM: async ({ url }, work, context) =>
    (await openTypeOrm(url, context)).transaction((manager) => work(fromTypeOrm(manager))),
  Knex: ({ url }, work, context) => {
    const client = knex({ client: 'pg', connection: url });
    context.onTestFinished(() => client.destroy());
    return client.transaction((tx) => work(fromKnex(tx)));
  },
};

describe.concurrent('outbox.publish', () => {
  test.for(Object.keys(libraries))('writes one row or many, and rolls back, with %s', async (name, context) => {
    const db = await database(context);
    const run = (work) => libraries[name](db, work, context);
    const orders = topic('orders', { groups: ['billing'] });
    const data = { text: "it's $1 or ? \\ \0" };

    await run(async (tx) => {
      const options = { id: 'o1', key: '?', headers: { a: '$2' } };
      context.expect(await outbox.publish(tx, orders, data, options)).toEqual({ id: 'o1', duplicate: false });
      context.expect(await outbox.publish(tx, orders, 2, options)).toEqual({ id: 'o1', duplicate: true });
      await outbox.publish(tx, 'other', new Uint8Array([0, 255]), { id: 'o1', delay: '1h' });
      context.expect(await outbox.status(tx, orders, 'o1')).toEqual({ state: 'pending', groups: {} });
      context.expect(await outbox.stats(tx)).toMatchObject({ orders: { pending: 1, setAside: 0 } });
      context.expect(await outbox.requeue(tx, orders)).toBe(0);
    });
    const doomed = run((tx) => outbox.publish(tx, orders, 3).then(() => Promise.reject(new Error('changed my mind'))));
    await context.expect(doomed).rejects.toThrow('changed my mind');

    context.expect(await db.rows('SELECT * FROM ackline.outbox ORDER BY seq')).toMatchObject([
      { key: '?', data: JSON.stringify(data), headers: { a: '$2' }, declaration: { groups: ['billing'] } },
      { topic: 'other', bytes: Buffer.from([0, 255]), state: 'scheduled' },
    ]);

    const items = ['a', 'b', 'a'].map((id) => ({ id, data: "it's $1 or ? \\" }));
    const receipts = await run((tx) => outbox.publishMany(tx, 'many', items));
    context.expect(receipts.map(({ duplicate }) => duplicate)).toEqual([false, false, true]);
    const written = await db.rows("SELECT id, data::json FROM ackline.outbox WHERE topic = 'many' ORDER BY turn");
    context.expect(written).toEqual(items.slice(0, 2));
  });

  test('refuses what bus.publish refuses, and leaves the transaction usable', async (context) => {
    const { db, bus } = await system(context);
    const orders = topic('orders', { schema: z.object({ cents: z.number() }), maxMessageBytes: 100 });
    const bad = [
      [orders, { cents: 'five' }],
      [orders, { cents: 1, note: 'x'.repeat(100) }],
      ['orders', { cents: Number.NaN }],
      ['orders', 1, { delay: 1, at: new Date() }],
      ['orders', 1, { kye: 'a' }],
      ['orders', 1, { signal: AbortSignal.abort() }],
      ['no {such} name', 1],
    ];
    await transaction(db.pool, async (tx) => {
      for (const args of bad) {
        const { name, code } = await bus.publish(...args).catch((error) => error);
        await context.expect(outbox.publish(tx, ...args)).rejects.toMatchObject({ name, code });
      }
      await context.expect(outbox.publish(tx, 'orders', 1, { key: '\0' })).rejects.toThrow('U+0000');
      await outbox.publish(tx, orders, { cents: 1 });
    });
    await db.untilStates({ pending: 1 });
    await context.expect(outbox.publish(db.pool, 'orders', 1)).rejects.toThrow('A pool would write outside it');
    await context
      .expect(outbox.publish(openPostgresJs(db.url, context), 'orders', 1))
      .rejects.toThrow('fromPostgresJs');
  });

  test("refuses a handle whose query is not pg's before it writes", async (context) => {
    const db = await database(context);
    const source = await openTypeOrm(db.url, context);
    const refusal = { code: 'INVALID_OPTION', message: context.expect.stringContaining('fromTypeOrm') };
    await source.transaction(async (manager) => {
      for (const handle of [manager, manager.queryRunner, source]) {
        await context.expect(outbox.publish(handle, 'orders', 1)).rejects.toMatchObject(refusal);
        await context.expect(outbox.requeue(handle, 'orders')).rejects.toMatchObject(refusal);
        await context.expect(migrate(handle)).rejects.toThrow('a pg.Pool');
        context.expect(() => inbox(handle, () => {})).toThrow('a pg.Pool');
      }
    });
    context.expect(await db.rows('SELECT FROM ackline.outbox')).toEqual([]);
  });

  test('keeps call order under a slow schema, and times out behind an open twin', async (context) => {
    const db = await database(context);
    const slowFirst = z.number().refine((n) => new Promise((resolve) => setTimeout(resolve, 50 - 10 * n, true)));
    const orders = topic('orders', { schema: slowFirst });
    await transaction(db.pool, (tx) => Promise.all(range(5).map((n) => outbox.publish(tx, orders, n))));
    context
      .expect(await db.rows('SELECT array_agg(data::int ORDER BY turn) FROM ackline.outbox'))
      .toEqual([{ array_agg: range(5) }]);

    const waiting = await db.pool.connect();
    await waiting.query('BEGIN');
    await transaction(db.pool, async (tx) => {
      await outbox.publish(tx, 'orders', 1, { id: 'twin' });
      const twin = outbox.publish(waiting, 'orders', 2, { id: 'twin', timeout: 50 });
      await context.expect(twin).rejects.toMatchObject({ code: 'TIMEOUT' });
    }).finally(() => waiting.release(true));
  });
});

describe.concurrent('migrate', () => {
  const cli = async (...args) => {
    const child = startChild('dist/esm/cli.js', { args, env: { DATABASE_URL: '' } });
    return { ...(await child.exited), stdout: child.stdout, stderr: child.stderr };
  };

  test('runs once when several processes start together', async (context) => {
    const url = await server().createDatabase();
    const results = await Promise.all(range(6).map(() => migrate(openPool(url, context))));
    context.expect(results.map(({ from }) => from).sort()).toEqual([0, 2, 2, 2, 2, 2]);
    context
      .expect(await cli('migrate', '--database', url, '--json'))
      .toMatchObject({ code: 0, stdout: '{"from":2,"to":2}\n' });
  });

  test('prints SQL that does the same', async (context) => {
    const pool = openPool(await server().createDatabase(), context);
    await pool.query((await cli('migrate', '--sql')).stdout);
    context.expect(await migrate(pool)).toEqual({ from: 2, to: 2 });
    context.expect(migrationSql({ from: 2 })).toBe('');
    context
      .expect(await cli('migrate'))
      .toMatchObject({ code: 1, stderr: context.expect.stringContaining('DATABASE_URL') });
  });

  test('is named as the fix when tables are missing, and newer tables are refused', async (context) => {
    await using redis = await startRedis({ persistence: 'none' });
    const bus = await openBus({ url: redis.url }, context);
    const pool = openPool(await server().createDatabase(), context);
    await context.expect(startRelay(bus, pool)).rejects.toThrow('ackline migrate');
    await context.expect(transaction(pool, (tx) => outbox.publish(tx, 'orders', 1))).rejects.toThrow('ackline migrate');

    await migrate(pool);
    await pool.query('INSERT INTO ackline.migrations VALUES (99)');
    await context.expect(startRelay(bus, pool)).rejects.toMatchObject({ code: 'FORMAT' });
    await context.expect(migrate(pool)).rejects.toMatchObject({ code: 'FORMAT' });
  });
});
