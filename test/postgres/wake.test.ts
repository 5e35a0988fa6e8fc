import { describe, test } from 'vitest';
import { topic } from '../../src/index.js';
import { outbox } from '../../src/postgres/index.js';
import { Database } from '../../src/postgres/pool.js';
import { startPgBouncer, startPostgres, startRedis, until } from '../support/index.js';
import { LISTENERS, overhear, untilListeners } from './overhear.js';
import { byKey, joinUp, openDatabase, openPool, range, transaction, usePostgres } from './setup.js';

const { system, database, server } = usePostgres();
const orders = topic('orders', { groups: ['billing'] });

/** After `blind()`, each poll gets the answer of an earlier one that found nothing. Only a wake-up then finds a row. */
function blindPool(url: string, context, max = 2) {
  const sent: string[] = [];
  let isBlinding = false;
  let frozen: unknown;
  const pool = openPool(url, context, { max }).on('connect', (client) => {
    const query = client.query.bind(client);
    client.query = async (text, values) => {
      sent.push(text);
      if (!text.includes('waiting AS')) return query(text, values);
      const results = frozen ?? (await query(text, values));
      if (isBlinding && results.at(-2).rows[0]?.json.includes('"turns" : {}')) frozen ??= results;
      return frozen ?? results;
    };
  });
  const blind = () => {
    isBlinding = true;
    return until(() => frozen, 'a poll that finds nothing');
  };
  return { pool, sent, blind };
}

/** Relays that know the topic, listen, and no longer poll. */
async function startBlind({ db, bus, relay }, context, { count = 1, max = 2 } = {}) {
  const seen: number[] = [];
  await bus.subscribe(orders, 'billing', ({ data }) => void (data >= 0 && seen.push(data)));
  const pools = range(count).map(() => blindPool(db.url, context, max));
  await db.publish(orders, -1);
  const relays = [];
  for (const { pool, sent, blind } of pools) {
    relays.push(await relay({}, pool));
    await db.untilStates({ delivered: 1 });
    await until(() => sent.some((text) => text.includes('redis_listing')), 'the relay to know the topic');
    await blind();
  }
  await untilListeners(db, count);
  const deliver = async (n: number) => {
    await db.publish(orders, n, { key: `k${n % 5}` });
    await until(() => seen.includes(n), `row ${n}`);
  };
  return { seen, relays, deliver, sent: pools[0].sent };
}

describe.concurrent('a commit wakes', () => {
  test.for([1, 2])('a relay whose pool has %i connections', async (max, context) => {
    const { seen, deliver } = await startBlind(await system(context), context, { max });
    for (const n of range(5)) await deliver(n);
    context.expect(seen).toEqual(range(5));
  });

  test('each of several relays, which send a row once and in order, and the one that is left', async (context) => {
    const parts = await system(context);
    const { seen, relays } = await startBlind(parts, context, { count: 3 });
    for (const n of range(20)) await parts.db.publish(orders, n, { key: `k${n % 5}` });
    await parts.db.untilStates({ delivered: 21 });
    await Promise.all(relays.slice(0, 2).map((relay) => relay.close()));
    await untilListeners(parts.db, 1);
    // Just after racing the others, it may leave one hint to the poll, which is blind here. So more rows follow.
    let next = 20;
    const publishNext = () => parts.db.publish(orders, next, { key: `k${next++ % 5}` });
    await until(async () => seen.includes(20) || !(await publishNext()), 'row 20', { interval: 500 });
    context.expect(byKey(seen.filter((n) => n <= 20))).toEqual(byKey(range(21)));
  });

  test('a relay whose checkpoints another has moved meanwhile', async (context) => {
    const parts = await system(context);
    const { db, relay } = parts;
    const { seen, deliver } = await startBlind(parts, context);
    await deliver(0);
    const other = await relay({ listen: false });
    await db.rows('ALTER TABLE ackline.outbox DISABLE TRIGGER announce');
    await db.publishAll(orders, range(9, 1));
    await db.untilStates({ delivered: 11 });
    await other.close();
    await db.rows('ALTER TABLE ackline.outbox ENABLE TRIGGER announce');
    await deliver(10);
    context.expect(byKey(seen)).toEqual(byKey(range(11)));
  });

  test('a relay after PostgreSQL has restarted', async (context) => {
    await using postgres = await startPostgres();
    await using redis = await startRedis({ persistence: 'none' });
    const parts = await joinUp(await openDatabase(postgres.url, context), redis, context);
    const { seen, deliver, relays } = await startBlind(parts, context);
    await postgres.restart();
    await untilListeners(parts.db, 1);
    await deliver(0);
    context.expect(seen).toEqual([0]);
    await relays[0].close();
  });

  test('a relay that reads the row with its first query', async (context) => {
    const parts = await system(context);
    const { sent, deliver } = await startBlind(parts, context);
    // The checks that a relay makes by the clock may come between, so it is enough that this happens once.
    let n = 0;
    await until(async () => {
      await parts.db.untilStates({ delivered: n + 1 });
      sent.length = 0;
      await deliver(n++);
      return sent.find((text) => !text.includes('waiting AS')).includes('step_token = ANY');
    }, 'a row to be read at once');
  });
});

describe.concurrent('a transaction notifies', () => {
  test('once for each topic that has a row due, and only if it commits', async (context) => {
    const db = await database(context);
    const heard = await overhear(db, context);
    await transaction(db.pool, async (tx) => {
      await tx.query('SAVEPOINT attempt');
      await outbox.publish(tx, 'undone', 1);
      await outbox.publish(tx, 'orders', 1);
      await tx.query('ROLLBACK TO attempt');
      await outbox.publishMany(
        tx,
        'orders',
        range(100).map((data) => ({ data })),
      );
      await outbox.publish(tx, 'later', 1, { delay: '1h' });
      await outbox.publish(tx, 'invoices', 1);
      context.expect(await heard()).toEqual([]);
    });
    await db.publish('invoices', 2);
    context.expect(await heard()).toEqual(['orders', 'invoices', 'invoices']);
  });

  test('while another that has published stays open, but not while another commits', async (context) => {
    const db = await database(context);
    const heard = await overhear(db, context);
    await transaction(db.pool, async (tx) => {
      await outbox.publish(tx, 'slow', 1);
      await db.publish('beside', 1);
      // This does now what the commit would begin with.
      await tx.query('SET CONSTRAINTS ALL IMMEDIATE');
      await db.publish('quiet', 1);
    });
    context.expect(await heard()).toEqual(['beside', 'slow']);
  });

  const OBSTACLES = {
    'a lock may time out': "SET LOCAL lock_timeout = '1s'",
    'the queue is filling up': `
      ALTER FUNCTION pg_notification_queue_usage RENAME TO real_usage;
      CREATE FUNCTION pg_catalog.pg_notification_queue_usage() RETURNS float8 LANGUAGE sql AS 'SELECT 0.02'`,
    'it has no right to': `
      REVOKE EXECUTE ON FUNCTION pg_notify FROM PUBLIC;
      CREATE ROLE muted;
      GRANT USAGE ON SCHEMA ackline TO muted;
      GRANT ALL ON ackline.outbox, ackline.outbox_turns TO muted;
      SET LOCAL ROLE muted`,
  };
  test.for(Object.keys(OBSTACLES))('nobody, and commits, if %s', async (obstacle, context) => {
    const db = await database(context);
    const heard = await overhear(db, context);
    await transaction(db.pool, async (tx) => {
      // The obstacle comes first, since from PostgreSQL 18 on a deferred trigger has the role that wrote the row.
      await tx.query(OBSTACLES[obstacle]);
      await outbox.publish(tx, orders, 1);
    });
    await db.untilStates({ pending: 1 });
    context.expect(await heard()).toEqual([]);
  });

  test('nobody if no relay listens', async (context) => {
    const { db, relay } = await system(context);
    const heard = await overhear(db, context, { asks: false });
    await relay({ listen: false });
    for (const n of range(2)) {
      await db.publish(orders, n);
      await db.untilStates({ processing: n + 1 });
    }
    context.expect(await heard()).toEqual([]);
  });

  test('nobody if it could be prepared, and the poll finds its row', async (context) => {
    await using postgres = await startPostgres({ settings: { max_prepared_transactions: 2 } });
    await using redis = await startRedis({ persistence: 'none' });
    const { db, relay } = await joinUp(await openDatabase(postgres.url, context), redis, context);
    await using _relay = await relay();
    await untilListeners(db, 1);
    await transaction(db.pool, async (tx) => {
      await outbox.publish(tx, orders, 1);
      await tx.query("PREPARE TRANSACTION 'first'; BEGIN");
    });
    await db.rows("COMMIT PREPARED 'first'");
    await db.untilStates({ processing: 1 });
  });
});

describe.concurrent('a relay', () => {
  test('leaves nothing on the sessions of a pooler', async (context) => {
    const { db, relay } = await system(context);
    await using bouncer = await startPgBouncer(server(), { poolSize: 1 });
    const pool = openPool(bouncer.urlFor(db.url), context);
    await using running = await relay({}, pool);
    await until(() => running.logs.some(({ message }) => message.includes('behind a pooler')), 'the relay to notice');
    await db.publish(orders, 1);
    await db.untilStates({ processing: 1 });
    const left = "SELECT pg_listening_channels() UNION ALL SELECT name FROM pg_settings WHERE source = 'session'";
    context.expect((await pool.query(`${left} AND name LIKE '%timeout'`)).rows).toEqual([]);
    context.expect(await db.rows(LISTENERS)).toEqual([]);
  });

  test('leaves the last connections to the pool, and listens once there is one to spare', async (context) => {
    const { db, relay } = await system(context);
    await db.rows('CREATE ROLE limited LOGIN CONNECTION LIMIT 2 IN ROLE postgres');
    const pool = openPool(Object.assign(new URL(db.url), { username: 'limited' }).href, context, { max: 2 });
    const { logs, health } = await relay({}, pool);
    await until(() => logs.some(({ message }) => message.includes('cannot listen')), 'the refusal');
    await transaction(pool, () => transaction(pool, (tx) => outbox.publish(tx, orders, 1)));
    await db.untilStates({ processing: 1 });
    context.expect(health()).toEqual({ healthy: true });
    await db.rows('ALTER ROLE limited CONNECTION LIMIT 3');
    await untilListeners(db, 1);
  });

  test('reads any text as it was given, whatever the settings for strings', async (context) => {
    const { url } = await database(context);
    const db = new Database(openPool(url, context, { options: '-c backslash_quote=off' }));
    const texts = ["'; SELECT 1; --", '\\', "\\'", '$1 $& $2', 'naïve ✓ 😀', '"{a,b}"\n', '', 'NULL'];
    for (const text of texts) {
      const read = 'SELECT $1::text AS text, ($2::text[])[2] AS element, $3::text AS none';
      context.expect(await db.read(read, [text, ['', text], null])).toEqual([{ text, element: text, none: null }]);
    }
  });
});
