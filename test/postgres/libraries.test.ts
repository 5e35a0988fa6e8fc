import type { Socket } from 'node:net';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { describe, test, vi } from 'vitest';
import { RUN_TIMEOUT } from '../../src/consume/message.js';
import { meaningOf } from '../../src/core/outcome.js';
import { DeadLetter, TimeoutError, Unavailable } from '../../src/index.js';
import * as ackline from '../../src/postgres/index.js';
import { Database } from '../../src/postgres/pool.js';
import { latch } from '../middleware/support.js';
import { startProxy, until } from '../support/index.js';
import { libraries } from './fixtures/libraries.mjs';
import { messageOf, names, useLibraries } from './library-setup.js';
import { overhear } from './overhear.js';
import { openPool, range, transaction } from './setup.js';

const { inbox, outbox } = ackline;
const { postgres, open, openWithBus } = useLibraries();
const once = { retry: { attempts: 1 } };
const ignore = () => {};

// These tests mostly wait, as for a statement to be cancelled.
vi.setConfig({ maxConcurrency: 8 });

describe.concurrent('the inbox and the outbox', () => {
  test.for(names)(
    '%s commits the inbox, the work and the outbox together and announces that, or none of them',
    async (name, context) => {
      const { db, database, adapt, write, run, root } = await open(name, context);
      const heard = await overhear(db, context);
      const handle = (after) =>
        inbox(database, async ({ data }, tx) => {
          await write(tx, data);
          await outbox.publish(adapt(tx), 'invoices', data, { id: 'i1' });
          await after(tx);
        })(messageOf(1));
      const failures = [
        [() => Promise.reject(new DeadLetter('its own words')), /^its own words$/, 'dead'],
        [(tx) => run(tx, 'SELECT 1 / 0'), /by zero|Failed query/, 'retry'],
        [(tx) => run(tx, 'SELECT 1 / 0').catch(() => {}), /returned after an SQL error/, 'retry'],
        [(tx) => run(tx, 'ROLLBACK'), /ended the transaction itself/, 'retry'],
        [(tx) => run(tx, 'COMMIT'), /ended the transaction itself|Failed query/, 'retry'],
        [(tx) => run(tx, 'SELECT pg_terminate_backend(pg_backend_pid())'), /is unavailable|terminating/, 'unavailable'],
        [(tx) => run(tx, 'SELECT pg_terminate_backend(pg_backend_pid())').catch(() => {}), /./, 'unavailable'],
        [(tx) => run(tx, 'SET TRANSACTION READ ONLY').then(() => write(tx, 2)), /is unavailable/, 'unavailable'],
      ];
      for (const [misbehave, words, meaning] of failures) {
        const error = await handle(misbehave).catch((thrown) => thrown);
        context
          .expect([error?.message, meaningOf(error, undefined)], String(misbehave))
          .toEqual([context.expect.stringMatching(words), meaning]);
      }
      await context
        .expect(outbox.publish(adapt(root), 'invoices', 1))
        .rejects.toMatchObject({ code: 'INVALID_OPTION' });
      context.expect(await db.effects('billing')).toEqual([]);
      context.expect(await outbox.stats(adapt(root))).toEqual({});

      await handle(async (tx) => {
        await outbox.publish(adapt(tx), 'invoices', 2, { timer: 't', delay: '1h' });
        const cancel = () => outbox.cancel(adapt(tx), 'invoices', 't');
        context.expect([await cancel(), await cancel()]).toEqual([true, false]);
        const many = ['i1', 'i2'].map((id) => ({ id, data: 3, delay: '1h' }));
        const receipts = await outbox.publishMany(adapt(tx), 'invoices', many);
        context.expect(receipts.map(({ duplicate }) => duplicate)).toEqual([true, false]);
        // Calls keep their order by this function.
        context.expect(adapt(tx)).toBe(adapt(tx));
      });
      context.expect(await db.effects('billing')).toEqual([1]);
      context.expect(await heard()).toEqual(['invoices']);
      context.expect(await outbox.status(adapt(root), 'invoices', 'i1')).toEqual({ state: 'pending', groups: {} });
      context.expect(await outbox.stats(adapt(root))).toMatchObject({ invoices: { pending: 1 } });
      context.expect(await outbox.requeue(adapt(root), 'invoices')).toBe(0);
    },
  );

  test.for(names)('%s runs one of several copies, at the isolation level that it is given', async (name, context) => {
    const { db, database, write, run, activity } = await open(name, context);
    const levels = [];
    const record = async ({ data }, tx) => {
      levels.push(...(await run(tx, "SELECT current_setting('transaction_isolation') AS level")));
      await write(tx, data);
      await until(async () => (await activity("wait_event = 'transactionid'")).length === 2, 'the copies to wait');
    };
    for (const [n, options] of [undefined, { isolation: 'serializable' }].entries()) {
      const handler = inbox(database, record, options);
      await Promise.all(range(3).map(() => handler(messageOf(n))));
      await handler(messageOf(n));
    }
    context.expect(levels).toEqual([{ level: 'read committed' }, { level: 'serializable' }]);
    context.expect(await db.effects('billing')).toEqual([0, 1]);
  });

  test.for(names)(
    '%s rolls back a run that times out, cancels its statement, and lets it write no more',
    async (name, context) => {
      const { db, bus, topic, database, write, run, activity, letters, untilGroup, untilRolledBack } =
        await openWithBus(name, context);
      const sleep = (tx) =>
        // With this setting the server does not notice a closed connection, as PostgreSQL 13 never does.
        run(
          tx,
          "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'client_connection_check_interval'",
        ).then(() => run(tx, 'SELECT 1 FROM pg_sleep(600)'));
      const writeUntilRefused = async (tx) => {
        for (;;) await write(tx, 0);
      };
      const handles = [];
      for (const [n, work] of [sleep, writeUntilRefused, () => new Promise(() => {})].entries()) {
        const message = messageOf(n);
        const running = inbox(database, async (_, tx) => {
          await write(tx, n);
          handles.push(tx);
          await work(tx);
        })(message);
        await until(() => handles[n], 'the handler');
        if (work === sleep) await until(async () => (await activity("wait_event = 'PgSleep'")).length, 'the statement');
        message.abort();
        await context.expect(running).rejects.toThrow('cut short');
        await untilRolledBack();
        await context.expect(write(handles[n], n)).rejects.toThrow();
      }

      const slow = inbox(database, (_, tx) => write(tx, 3).then(() => sleep(tx)));
      await bus.subscribe(topic, 'billing', slow, { ...once, timeout: 500 });
      await bus.publish(topic, 3);
      await untilGroup(({ dead }) => dead === 1);
      context.expect(await letters()).toEqual([context.expect.stringContaining('did not finish')]);
      await untilRolledBack();
      context.expect(await db.rows('SELECT 1 FROM effects UNION ALL SELECT 1 FROM ackline.inbox')).toEqual([]);
    },
  );

  test.for(names)(
    '%s frees the message of a worker that falls silent, and saves nothing of it',
    async (name, context) => {
      const { db, database, write } = await open(name, context);
      const [written, thawed] = [latch(), latch()];
      // Its signal never aborts, as that of a frozen worker would not.
      const frozen = inbox(database, async (_, tx) => {
        await write(tx, 1);
        written.open();
        await thawed.opened;
        await write(tx, 2);
      })({ ...messageOf(1), [RUN_TIMEOUT]: 1 }).catch((error) => error);
      await Promise.race([written.opened, frozen]);
      await db.record({ ...messageOf(1), data: 3, signal: AbortSignal.timeout(30_000) }).finally(thawed.open);
      context.expect(await frozen).toBeInstanceOf(Unavailable);
      context.expect(await db.effects('billing')).toEqual([3]);
    },
  );

  test.for([
    ['0', '61s'],
    ['1h', '61s'],
    ['45s', '45s'],
  ])('an idle limit of %s becomes %s, for the transaction alone', async ([given, during], context) => {
    const { url } = await postgres.database(context);
    const pool = openPool(url, context, { max: 1, options: `-c idle_in_transaction_session_timeout=${given}` });
    const limits = [];
    const note = async (db) =>
      limits.push(
        (await db.query("SELECT current_setting('idle_in_transaction_session_timeout') AS value")).rows[0].value,
      );
    await inbox(pool, (_, tx) => note(tx))({ ...messageOf(1), [RUN_TIMEOUT]: 60_000 });
    await note(pool);
    context.expect(limits).toEqual([during, given]);
  });

  test('frees the message of a worker that stops reading the rows of a statement', async (context) => {
    const db = await postgres.database(context);
    const sent = latch();
    let socket: Socket;
    const frozen = inbox(db.pool, (_, tx) => {
      socket = tx.connection.stream.pause();
      sent.open();
      return tx.query("SELECT repeat('x', 100000) FROM generate_series(1, 10000)");
    })({ ...messageOf(1), [RUN_TIMEOUT]: 1 }).catch((error) => error);
    await Promise.race([sent.opened, frozen]);
    await db.record({ ...messageOf(1), signal: AbortSignal.timeout(30_000) }).finally(() => socket?.destroy());
    context.expect(await frozen).toBeInstanceOf(Unavailable);
    context.expect(await db.effects('billing')).toEqual([1]);
  });

  test('a run that times out waiting for a copy of its message says so', async (context) => {
    const { db, activity } = await open('pg', context);
    const [controller, reason] = [new AbortController(), new TimeoutError('The handler did not finish')];
    await inbox(db.pool, async () => {
      const copy = db.record({ ...messageOf(1), signal: controller.signal });
      await until(async () => (await activity("wait_event = 'transactionid'")).length, 'the copy to wait');
      controller.abort(reason);
      await context.expect(copy).rejects.toBe(reason);
    })(messageOf(1));
    context.expect(reason.cause.message).toContain("another run's transaction");
  });

  test.for(names.flatMap((name) => [[name], [name, 3]]))(
    '%s drains when handlers also use the pool (size %s) outside',
    async ([name, size], context) => {
      const { db, bus, topic, database, root, write, untilGroup } = await openWithBus(name, context, size);
      const handler = inbox(database, ({ data }, tx) => write(root, -1).then(() => write(tx, data)));
      await Promise.all(range(12).map((n) => bus.publish(topic, n)));
      await bus.subscribe(topic, 'billing', handler, once);
      await untilGroup(({ handled }) => handled === 12);
      context.expect(await db.effects('billing')).toHaveLength(24);
    },
  );

  test.for(names)('%s refuses steps inside it, and serves onDead', async (name, context) => {
    const { db, bus, topic, database, write, letters } = await openWithBus(name, context);
    const handler = inbox(database, ({ step }, tx) => step('charge', () => write(tx, 0)));
    const onDead = inbox(database, (_, tx, failure) => write(tx, failure.attempts.length));
    await bus.subscribe(topic, 'billing', handler, { ...once, onDead });
    await bus.publish(topic, 1);
    await until(async () => (await db.effects('billing')).length > 0, 'onDead');
    context.expect(await db.effects('billing')).toEqual([1]);
    context.expect(await letters()).toEqual([context.expect.stringContaining('inbox')]);
  });

  test.for(names)(
    '%s takes a lost or refused connection for an outage, outside the inbox too',
    async (name, context) => {
      const { db, database, root, run, write, activity } = await open(name, context);
      // With Kysely a lost connection ends the process, until a run of the inbox has made the pool listen for that.
      await inbox(database, () => {})(messageOf(0));
      const failing = run(root, 'SELECT 1 FROM pg_sleep(600)').catch((error) => error);
      const { pid } = await until(async () => (await activity("wait_event = 'PgSleep'"))[0], 'the statement');
      await db.rows('SELECT pg_terminate_backend($1)', [pid]);
      context.expect(meaningOf(await failing, undefined)).toBe('unavailable');

      const proxy = await startProxy(postgres.server());
      context.onTestFinished(() => proxy.stop());
      const far = await libraries[name](Object.assign(new URL(db.url), { port: proxy.port }).href, ackline);
      context.onTestFinished(far.close);
      await inbox(far.database, () => {})(messageOf(0));
      const cut = run(far.root, 'SELECT 1 FROM pg_sleep(600)').catch((error) => error);
      await until(async () => (await activity(`wait_event = 'PgSleep' AND pid <> ${pid}`))[0], 'the statement');
      await proxy.stop();
      context.expect(meaningOf(await cut, undefined)).toBe('unavailable');
      context.expect(meaningOf(await write(far.root, 1).catch((error) => error), undefined)).toBe('unavailable');
      await context.expect(inbox(far.database, () => {})(messageOf(1))).rejects.toBeInstanceOf(Unavailable);

      const quoting = run(
        root,
        "SELECT 'Connection terminated unexpectedly'::int -- Connection terminated unexpectedly",
      );
      context.expect(meaningOf(await quoting.catch((error) => error), undefined)).toBe('retry');
    },
  );

  test.for(names)('%s gets its connection back when that breaks at BEGIN', async (name, context) => {
    const db = await postgres.database(context);
    const proxy = await startProxy(postgres.server());
    const library = await libraries[name](Object.assign(new URL(db.url), { port: proxy.port }).href, ackline, 1);
    context.onTestFinished(() => library.close().finally(() => proxy.stop()));
    const handler = inbox(library.database, ({ data }, tx) => library.insert(tx, { name: 'billing', n: data }));
    await handler(messageOf(1));
    proxy.cutBefore(/./s);
    await context.expect(handler(messageOf(2))).rejects.toBeInstanceOf(Unavailable);
    await handler({ ...messageOf(2), signal: AbortSignal.timeout(15_000) });
    context.expect(await db.effects('billing')).toEqual([1, 2]);
  });

  test('a run that times out waiting for the pool says so', async (context) => {
    const { bus, topic, database, letters, untilGroup } = await openWithBus('pg', context, 1);
    const hog = await database.connect();
    const relayed = new Database(database).transaction(50, async () => {}).catch((error) => error.message);
    await bus.subscribe(
      topic,
      'billing',
      inbox(database, () => {}),
      { ...once, timeout: 100 },
    );
    await bus.publish(topic, 1);
    await untilGroup(({ dead }) => dead === 1).finally(() => hog.release());
    const named = context.expect.stringContaining('The pool had no connection to give');
    context.expect([...(await letters()), await relayed]).toEqual([named, named]);
  });

  test("pg's timeout for a connection is an outage", async (context) => {
    const pool = openPool(postgres.server().url, context, { max: 1 });
    const hog = await pool.connect();
    pool.options.connectionTimeoutMillis = 1;
    const error = await pool.query('SELECT 1').catch((thrown) => thrown);
    hog.release();
    context
      .expect([error.message, meaningOf(error, undefined)])
      .toEqual(['timeout exceeded when trying to connect', 'unavailable']);
  });

  test("a handler that calls Knex's rollback is not acked", async (context) => {
    const { database } = await open('Knex', context);
    await context
      .expect(inbox(database, (_, tx) => tx.rollback())(messageOf(1)))
      .rejects.toThrow('ended the transaction');
  });

  test('the outbox refuses every kind of handle outside a transaction, and takes it inside one', async (context) => {
    const { db, root } = await open('TypeORM', context);
    const runner = root.dataSource.createQueryRunner();
    const client = await db.pool.connect();
    const handles = [
      ackline.fromTypeOrm(runner),
      client,
      { query: (text, values) => client.query(text, values) },
      async (text, values) => (await client.query(text, values)).rows,
      ackline.fromDrizzle(await drizzle(client).transaction(async (ended) => ended), sql),
    ];
    try {
      for (const handle of handles) {
        await context.expect(outbox.publish(handle, 'orders', 1)).rejects.toThrow('not in a transaction');
        await context.expect(outbox.cancel(handle, 'orders', 't')).rejects.toThrow('not in a transaction');
      }
      await db.untilStates({});
      await Promise.all([runner.startTransaction(), client.query('BEGIN')]);
      for (const handle of handles) await outbox.publish(handle, 'orders', 1);
      await Promise.all([runner.commitTransaction(), client.query('COMMIT')]);
      await db.untilStates({ pending: handles.length });
    } finally {
      client.release();
      await runner.release();
    }
  });

  test('an adapter refuses what is not its own, and the inbox an unknown isolation level', async (context) => {
    const { db, root } = await open('TypeORM', context);
    context.expect(() => ackline.typeOrmTransactions(root)).toThrow('a DataSource');
    context.expect(() => ackline.prismaTransactions(root)).toThrow('a PrismaClient');
    context.expect(() => ackline.drizzleTransactions(drizzle(new pg.Client()), sql)).toThrow('on a pg.Pool');
    context.expect(() => inbox(db.pool, () => {}, { isolation: 'serializable; COMMIT' })).toThrow('must be one of');
  });
});

describe.concurrent('a transaction that is rolled back', () => {
  test('publishes nothing when one of several parallel publishes is refused', async (context) => {
    const db = await postgres.database(context);
    let calls = [];
    const publishing = transaction(db.pool, (tx) => {
      calls = [1, 2, undefined].map((data) => outbox.publish(tx, 'orders', data));
      return Promise.all(calls);
    });
    await context.expect(publishing).rejects.toThrow();
    await Promise.allSettled(calls);
    context.expect(await db.rows('SELECT data FROM ackline.outbox')).toEqual([]);
  });

  test("leaves no row in its client's next transaction when middleware is slow", async (context) => {
    const db = await postgres.database(context);
    const { opened, open: release } = latch();
    const slow = outbox.using({ publish: (_, next) => opened.then(next) });
    let call: Promise<unknown>;
    await transaction(db.pool, async (tx) => {
      call = slow.publish(tx, 'orders', 1);
      // The call learns its transaction meanwhile. In one that had already failed, it would end there.
      await tx.query('SELECT 1');
      return Promise.all([call, tx.query('SELECT 1 / 0')]);
    }).catch(ignore);
    await transaction(db.pool, async () => {
      release();
      await call.catch(ignore);
    });
    context.expect(await db.rows('SELECT data FROM ackline.outbox')).toEqual([]);
  });

  test.for(names)('%s keeps no write of a parallel branch of a handler that threw', async (name, context) => {
    const { db, database, write } = await open(name, context);
    const { opened, open: fail } = latch();
    const writeLines = async (tx) => {
      for (const n of range(4)) {
        await write(tx, n);
        fail();
      }
    };
    let lines: Promise<void>;
    const handler = inbox(database, (_, tx) => {
      lines = writeLines(tx);
      return Promise.all([lines, opened.then(() => Promise.reject(new Error('declined')))]);
    });
    await context.expect(handler(messageOf(1))).rejects.toThrow('declined');
    await lines.catch(ignore);
    context.expect(await db.effects('billing')).toEqual([]);
  });

  test.for(names)('%s is not acked when a statement that was not awaited fails last', async (name, context) => {
    const { db, database, write, run } = await open(name, context);
    let stray: Promise<unknown>;
    const handler = inbox(database, async (_, tx) => {
      await write(tx, 1);
      stray = run(tx, 'SELECT 1 FROM pg_sleep(0.1)')
        .then(() => run(tx, 'SELECT 1 / 0'))
        .catch(ignore);
    });
    const isAcked = await handler(messageOf(1)).then(
      () => true,
      () => false,
    );
    await stray;
    context.expect(await db.effects('billing')).toEqual(isAcked ? [1] : []);
  });
});
