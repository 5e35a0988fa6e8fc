import { readFileSync } from 'node:fs';
import pg from 'pg';
import { describe, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { inbox, migrate, outbox } from '../../src/postgres/index.js';
import { toQuery } from '../../src/storage/sql-client.js';
import { startPgBouncer, startRedis, until } from '../support/index.js';
import { joinUp, openPool, range, usePostgres } from './setup.js';

const { server } = usePostgres();
const orders = topic('orders', { groups: ['billing'], partitions: 2, dedupWindow: 100 });
const TEXT = "naïve \\ 'quoted' ✓";
const BYTES = Uint8Array.of(0, 39, 92, 255);

/** Migrates, publishes, uses timers, relays, recovers, requeues, erases and prunes, each through its own role's pool. */
async function runEverything({ owner, publisher, relayer, reader, operator }, handle, context) {
  const { expect } = context;
  expect(await migrate(owner)).toEqual({ from: 0, to: 2 });
  await handle.afterMigrating();
  const redis = await startRedis({ persistence: 'none' });
  context.onTestFinished(() => redis.stop());
  const { bus, relay } = await joinUp({ pool: relayer }, redis, context);
  const untilState = (id, state) =>
    until(async () => (await outbox.status(reader, orders, id))?.state === state, `${id} to be ${state}`, {
      interval: 100,
    });

  const tx = await publisher.connect();
  try {
    await tx.query('BEGIN READ WRITE; SET LOCAL idle_in_transaction_session_timeout = 0');
    await outbox.publish(tx, orders, TEXT, { id: 'text', key: TEXT, headers: { note: TEXT } });
    await outbox.publish(tx, orders, BYTES, { id: 'bytes', key: TEXT, expires: '1h' });
    await outbox.publish(tx, orders, 'replaced', { id: 'replaced', timer: 'a', delay: '1h' });
    await outbox.publish(tx, orders, 'timer', { id: 'timer', key: TEXT, timer: 'a', delay: 50, maxDelay: '1h' });
    await outbox.publish(tx, orders, 'cancelled', { id: 'cancelled', timer: 'b', delay: '1h' });
    expect(await outbox.cancel(tx, orders, 'b')).toBe(true);
    await outbox.publishMany(tx, orders, [
      { data: 'replaced', id: 'replaced too', timer: 'c', delay: '1h' },
      { data: 'secret', id: 'secret', key: 'secret', timer: 'c', delay: 1, maxDelay: '1h', expires: '1h' },
    ]);
    await tx.query('COMMIT');
  } finally {
    tx.release(true);
  }
  expect((await outbox.stats(reader)).orders.oldestAgeMs).toBeGreaterThan(0);

  const relays = await Promise.all(range(2).map(() => relay({ keepDelivered: 100, keepInbox: 100 })));
  await untilState('timer', 'processing');
  await redis.client.flushall();
  const seen = [];
  const record = ({ data, headers }) => {
    if (data === 'secret') throw new DeadLetter(TEXT);
    seen.push([data instanceof Uint8Array ? Uint8Array.from(data) : data, headers.note]);
  };
  await bus.subscribe(orders, 'billing', handle.wrap(record));
  await until(async () => (await outbox.status(reader, orders, 'secret')).groups.billing === 'dead', 'the letter');
  for (const id of ['text', 'bytes', 'timer', 'replaced', 'replaced too', 'cancelled']) await untilState(id, undefined);
  expect(seen).toEqual([
    [TEXT, TEXT],
    [BYTES, undefined],
    ['timer', undefined],
  ]);

  expect(await outbox.requeue(operator, orders)).toBe(0);
  expect(await bus.admin.erase(orders, { key: 'secret' }, { confirm: true, database: operator })).toBe(1);
  expect(await outbox.stats(reader)).toEqual({ orders: { pending: 0, processing: 0, setAside: 0, oldestAgeMs: 0 } });
  await handle.beforeClosing?.(bus);
  const failures = relays.flatMap(({ logs }) => logs).filter(({ message }) => message.includes('failing'));
  expect(failures).toEqual([]);
  await Promise.all(relays.map((running) => running.close()));
}

const HOSTILE = {
  default_transaction_isolation: 'serializable',
  default_transaction_read_only: 'on',
  synchronous_commit: 'off',
  DateStyle: 'SQL, DMY',
  IntervalStyle: 'sql_standard',
  TimeZone: 'Pacific/Chatham',
  bytea_output: 'escape',
  extra_float_digits: '-15',
  standard_conforming_strings: 'off',
  array_nulls: 'off',
  client_encoding: 'LATIN1',
  statement_timeout: '7s',
  lock_timeout: '1ms',
  idle_in_transaction_session_timeout: '2s',
  jit: 'on',
  plan_cache_mode: 'force_generic_plan',
  enable_indexscan: 'off',
  enable_bitmapscan: 'off',
  enable_nestloop: 'off',
};

/** Hides the built-in operators, the functions with plain arguments and three types behind ones that fail. */
const SHADOWS = `
  CREATE SCHEMA shadow;
  DO $$ DECLARE found record; BEGIN
    FOR found IN
      SELECT proname, oidvectortypes(proargtypes) AS arguments, prorettype::regtype AS result, oprname, oprleft, oprright
      FROM pg_proc LEFT JOIN pg_operator ON oprcode = pg_proc.oid AND oprkind = 'b'
      WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT EXISTS (
        SELECT FROM pg_type WHERE oid = ANY (proargtypes::oid[] || prorettype) AND typtype = 'p'
      )
    LOOP
      EXECUTE format('CREATE OR REPLACE FUNCTION shadow.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L',
        found.proname, found.arguments, found.result, format('BEGIN RAISE %L; END', 'shadowed ' || found.proname));
      CONTINUE WHEN found.oprname IS NULL;
      EXECUTE format('CREATE OPERATOR shadow.%s (FUNCTION = shadow.%I, LEFTARG = %s, RIGHTARG = %s)',
        found.oprname, found.proname, found.oprleft::regtype, found.oprright::regtype);
    END LOOP;
  END $$;
  CREATE TABLE shadow.text (); CREATE TABLE shadow.json (); CREATE TABLE shadow.float8 ()`;

/** Fails a write that would not be durable, and a relay's write that is at the mercy of a timeout or the planner. */
const WATCH = `
  CREATE FUNCTION public.watch() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE setting record; BEGIN
    FOR setting IN SELECT * FROM pg_catalog.json_each_text(TG_ARGV[0]::pg_catalog.json) LOOP
      IF pg_catalog.current_setting(setting.key) OPERATOR(pg_catalog.=) setting.value THEN RAISE '%', setting; END IF;
    END LOOP;
    RETURN NULL;
  END $$;
  CREATE CONSTRAINT TRIGGER watch AFTER INSERT OR UPDATE OR DELETE ON ackline.outbox INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION public.watch('{"synchronous_commit": "off"}');
  CREATE TRIGGER isolation AFTER UPDATE ON ackline.checkpoints
    EXECUTE FUNCTION public.watch('{"transaction_isolation": "serializable"}');
  CREATE TRIGGER watch AFTER UPDATE ON ackline.checkpoints EXECUTE FUNCTION public.watch('${JSON.stringify(
    Object.fromEntries(Object.entries(HOSTILE).filter(([name]) => /timeout|jit|plan|enable/.test(name))),
  )}')`;

describe.concurrent('Ackline works', () => {
  test.for(['directly', 'behind PgBouncer'])('on a database with hostile defaults, %s', async (route, context) => {
    const name = `hostile_${route.length}`;
    const collation = "TEMPLATE template0 LOCALE 'C.UTF-8'";
    await openPool(server().url, context).query(`CREATE DATABASE ${name} ${collation}`);
    const url = new URL(name, server().url).href;
    const setup = new pg.Client(url);
    await setup.connect();
    context.onTestFinished(() => setup.end());
    await setup.query(SHADOWS);
    await setup.query(`ALTER DATABASE ${name} SET search_path = shadow, pg_catalog`);
    const [{ server_version_num: version }] = (await setup.query('SHOW server_version_num')).rows;
    for (const [key, value] of Object.entries(HOSTILE)) {
      // PostgreSQL 19 has no other kind of string.
      if (key === 'standard_conforming_strings' && version >= 190_000) continue;
      await setup.query(`ALTER DATABASE ${name} SET ${key} = '${value}'`);
    }

    const bouncer = route === 'directly' ? undefined : await startPgBouncer(server());
    context.onTestFinished(() => bouncer?.stop());
    // An application may parse any type in a way of its own.
    const types = { getTypeParser: (oid) => (text) => (oid === pg.types.builtins.TEXT ? text : { text }) };
    const pool = openPool(bouncer?.urlFor(url) ?? url, context, { types });
    const pools = { owner: pool, publisher: pool, relayer: pool, reader: pool, operator: pool };
    // The inbox runs in the application's transactions, which on this database must ask to write.
    const transaction = async (work) => {
      const tx = await pool.connect();
      await tx.query('BEGIN READ WRITE');
      try {
        await work(tx);
        await tx.query('COMMIT');
      } finally {
        tx.release(true);
      }
    };
    const transactions = { transaction, query: (tx) => toQuery(tx, 'tx'), pool };
    const wrap = (handler) => inbox(transactions, handler);
    await runEverything(pools, { afterMigrating: () => setup.query(WATCH), wrap }, context);
  });

  test('with the grants that the manual lists, in a schema that was made for it', async (context) => {
    const url = await server().createDatabase();
    const manual = readFileSync('docs/postgres.md', 'utf8');
    const [schema, grants] = [...manual.split('## Roles')[1].matchAll(/```sql\n(.*?)```/gs)].map(([, sql]) => sql);
    const superuser = openPool(url, context);
    const roles = ['owner', 'publisher', 'relay', 'reader', 'operator', 'worker'].map((role) => `ackline_${role}`);
    for (const role of roles) await superuser.query(`CREATE ROLE ${role} LOGIN`);
    await superuser.query(schema);
    const [owner, publisher, relayer, reader, operator, worker] = roles.map((username) =>
      openPool(Object.assign(new URL(url), { username }).href, context),
    );

    const handle = {
      afterMigrating: () => owner.query(grants),
      wrap: (handler) => inbox(worker, handler),
      async beforeClosing(bus) {
        await bus.admin.deleteTopic(orders);
        const left = 'SELECT FROM ackline.inbox UNION ALL SELECT FROM ackline.topics';
        await until(async () => (await superuser.query(left)).rows.length === 0, 'the topic to be forgotten');
      },
    };
    await runEverything({ owner, publisher, relayer, reader, operator }, handle, context);
  });
});
