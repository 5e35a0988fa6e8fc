import { describe, test } from 'vitest';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { outbox } from '../../src/postgres/index.js';
import { Database } from '../../src/postgres/pool.js';
import { readBookmark } from '../../src/postgres/sql/bookmark.js';
import { collect, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { openPool, range, transaction, usePostgres } from './setup.js';

const { system, database } = usePostgres();
const orders = topic('orders', { groups: ['billing'] });
const LOG = 'ackline:{orders:0}:log';

/** A pool that calls `around` with each statement, a function that runs it, and its client's own `query`. */
function watchedPool(db, context, around) {
  return openPool(db.url, context).on('connect', (client) => {
    const query = client.query.bind(client);
    client.query = (text, values) => around(text, () => query(text, values), query);
  });
}

async function begin(db, context, statement = 'BEGIN') {
  const tx = await db.pool.connect();
  context.onTestFinished(() => tx.release(true));
  await tx.query(statement);
  return tx;
}

describe.concurrent('the relay', () => {
  test('does not walk past old rows that an open transaction keeps from VACUUM', async (context) => {
    const { db, bus, relay } = await system(context);
    await begin(db, context, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()');
    await db.rows(`
      INSERT INTO ackline.outbox (topic, id, slot, data, due_at, state)
      SELECT 'orders', n, 0, '0', now() - interval '1 minute', (ARRAY['pending', 'scheduled'])[n % 2 + 1]
      FROM generate_series(1, 4000) AS n;
      UPDATE ackline.outbox SET due_at = due_at - interval '1 minute', state = state;
      UPDATE ackline.outbox SET state = 'delivered', expires_at = 'infinity'; ANALYZE ackline.outbox`);

    const entriesRead = `
      SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int AS count FROM pg_class WHERE relname LIKE 'outbox%'`;
    const reads = { poll: [], rows: [], release: [] };
    const marks = { poll: /waiting AS/, rows: /step_token = ANY/, release: /ackline\.due/ };
    const pool = watchedPool(db, context, async (text, run, query) => {
      const kind = Object.keys(marks).find((name) => marks[name].test(text));
      if (!kind) return run();
      // The counts are those of one transaction, and a read brings its own.
      if (text.endsWith('COMMIT')) {
        const results = await query(`${entriesRead}; ${text.replace(/COMMIT$/, entriesRead)}; COMMIT`);
        reads[kind].push(results.at(-2).rows[0].count - results[0].rows[0].count);
        return results.slice(0, -1);
      }
      const before = (await query(entriesRead)).rows[0].count;
      const result = await run();
      reads[kind].push((await query(entriesRead)).rows[0].count - before);
      return result;
    });
    await bus.subscribe(orders, 'billing', () => {});
    await relay({}, pool);
    await db.publish(orders, 1);
    await db.publish(orders, 2, { delay: 50 });
    await db.untilStates({ delivered: 4002 });
    for (const [kind, counts] of Object.entries(reads)) {
      context.expect(counts.toSorted((a, b) => a - b)[counts.length >> 1], kind).toBeLessThan(100);
    }
  });

  test('finds a row whose transaction commits late, and sends it before the next of its key', async (context) => {
    const { db, bus, relay } = await system(context);
    const seen = [];
    await bus.subscribe(orders, 'billing', ({ data }) => seen.push(data));
    const late = await begin(db, context);
    await late.query('SAVEPOINT inner_work');
    await outbox.publish(late, orders, 'late', { key: 'k' });
    await outbox.publish(late, orders, 'late timer', { key: 'other', delay: 1 });
    await late.query("UPDATE ackline.outbox SET due_at = due_at - interval '1 minute'");

    // It commits after the poll and just before the rows are read, which is the worst moment. No later poll helps.
    let committing: Promise<unknown>;
    let isArmed = false;
    const pool = watchedPool(db, context, async (text, run) => {
      if (isArmed && text.includes('step_token = ANY')) {
        committing ??= late.query('COMMIT').then(() => db.publish(orders, 'next', { key: 'k' }));
        await committing;
      }
      return run();
    });
    await relay({}, pool);
    await db.publish(orders, 'early');
    await db.untilStates({ delivered: 1 });
    isArmed = true;
    await db.publish(orders, 'trigger');
    await db.untilStates({ delivered: 5 });
    context.expect(seen.filter((data) => ['late', 'next'].includes(data))).toEqual(['late', 'next']);
  });

  test("sends a row's data to Redis once", async (context) => {
    const { db, redis, relay } = await system(context);
    const size = 900_000;
    await db.publish(orders, 'x'.repeat(size));
    await relay();
    await db.untilStates({ processing: 1 });
    const before = Number((await redis.info('stats')).total_net_input_bytes);
    await db.publish(orders, 'x'.repeat(size));
    await db.untilStates({ processing: 2 });
    const received = Number((await redis.info('stats')).total_net_input_bytes) - before;
    context.expect(Math.floor(received / size)).toBe(1);
  });

  test('finds a row that an older release has requeued', async (context) => {
    const { db, relay } = await system(context);
    await db.publishAll(orders, range(2));
    await db.rows("UPDATE ackline.outbox SET state = 'set aside' WHERE id = 'm0'");
    await relay();
    await db.untilStates({ processing: 1, 'set aside': 1 });
    await db.rows("UPDATE ackline.outbox SET state = 'pending' WHERE id = 'm0'");
    await db.untilStates({ processing: 2 });
    context.expect((await outbox.stats(db.pool)).orders.pending).toBe(0);
  });

  test('searches from the start after a crash, which may give a transaction id out again', async (context) => {
    const db = await database(context);
    const bookmark = await readBookmark(new Database(openPool(db.url, context)));
    await db.rows("INSERT INTO ackline.outbox (topic, id, slot, data, queued_by) VALUES ('orders', 'm1', 0, '1', '3')");
    const readTurns = async () => (await readBookmark(new Database(db.pool), bookmark)).turns;
    context.expect(await readTurns()).toEqual({});

    await db.rows('SELECT pg_terminate_backend($1)', [Number.parseInt(bookmark.session, 10)]);
    await until(async () => (await readTurns()).orders === '1', 'the row to be found');
  });

  test('sends the rows of its first topics before it has opened all the others', async (context) => {
    const { db, relay } = await system(context);
    await transaction(db.pool, (tx) => Promise.all(range(40).map((n) => outbox.publish(tx, `topic${n}`, n))));
    await db.rows(`
      CREATE TABLE opened (count int);
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.opened SELECT count(*) FROM ackline.topics; RETURN NULL; END';
      CREATE TRIGGER note AFTER UPDATE ON ackline.outbox FOR EACH ROW EXECUTE FUNCTION note()`);
    await relay();
    await db.untilStates({ processing: 40 });
    context.expect((await db.rows('SELECT min(count) FROM opened'))[0].min).toBeLessThan(10);
  });
});

describe.concurrent('a row ends delivered', () => {
  test('if it is requeued after every group has settled it', async (context) => {
    const { db, bus, relay } = await system(context);
    await bus.subscribe(topic('orders', { groups: ['billing', 'gone'] }), 'billing', () => {});
    await db.publish('orders', 1, { id: 'm1' });
    await relay();
    await db.untilStatus(orders, 'm1', { state: 'processing', groups: { billing: 'handled', gone: 'waiting' } });
    // A recovery does this to a row that no longer fits.
    await db.rows("UPDATE ackline.outbox SET state = 'set aside', error = 'too large'");
    await bus.admin.deleteGroup(orders, 'gone');
    const swept = 'SELECT FROM ackline.checkpoints WHERE jsonb_array_length(groups) = 1 AND swept IS NULL';
    await until(async () => (await db.rows(swept)).length === 1, 'the relay to hear of the deletion');

    context.expect(await outbox.requeue(db.pool, orders)).toBe(1);
    await db.untilStatus(orders, 'm1', { state: 'delivered', groups: { billing: 'handled' } });
  });

  test.for(['before', 'after'])('if its stream is deleted, and a group comes %s its redrive', async (when, context) => {
    const { db, bus, redis, relay } = await system(context);
    const discarding = await bus.subscribe(orders, 'billing', () => Promise.reject(new Discard('no')));
    await db.publish(orders, 1, { id: 'm1' });
    const { logs } = await relay();
    await db.untilStates({ delivered: 1 });
    await discarding.close();
    await redis.client.del(LOG);
    await until(() => logs.some(({ message }) => message.includes('lost writes')), 'the loss');
    await until(
      async () => (await db.rows('SELECT FROM ackline.checkpoints WHERE sent = last')).length,
      'the recovery',
    );

    const addGroup = async () => {
      await bus.subscribe(orders, 'late', () => {});
      await until(async () => (await outbox.status(db.pool, orders, 'm1')).groups.late, 'the new group');
    };
    if (when === 'before') await addGroup();
    context.expect(await bus.admin.redrive(orders, 'billing', {}, { kind: 'discarded' })).toBe(1);
    await db.untilStates({ processing: 1 });
    if (when === 'after') await addGroup();
    await bus.subscribe(orders, 'billing', () => {});
    await db.untilStatus(orders, 'm1', { state: 'delivered', groups: { billing: 'handled', late: 'skipped' } });
  });
});

describe.concurrent('a dead letter whose row was set aside', () => {
  test.for(['before', 'after'])('ends delivered if it is redriven %s the requeue', async (when, context) => {
    const { db, bus, redis, relay } = await system(context);
    let runs = 0;
    await bus.subscribe(orders, 'billing', () => (++runs === 1 ? Promise.reject(new DeadLetter('no')) : undefined));
    await db.publish(orders, 1, { id: 'm1' });
    await relay();
    await db.untilStatus(orders, 'm1', { state: 'processing', groups: { billing: 'dead' } });
    // A recovery does this to a row that no longer fits, after it has put the letter back.
    await db.rows("UPDATE ackline.outbox SET state = 'set aside', error = 'too large'");

    const redrive = async () => {
      await bus.admin.redrive(orders, 'billing');
      await untilStats(bus, orders, 'billing', ({ handled }) => handled === 1);
      const receiptBytes = () => redis.client.hget('ackline:{orders:0}:meta', 'receiptBytes');
      await until(async () => Number(await receiptBytes()) === 0, 'the relay to collect the receipts');
    };
    if (when === 'before') await redrive();
    context.expect(await outbox.requeue(db.pool, orders)).toBe(when === 'before' ? 0 : 1);
    if (when === 'after') {
      await until(async () => (await db.rows('SELECT FROM ackline.outbox WHERE position = 2')).length, 'the relay');
      await redrive();
    }

    const { state } = await outbox.status(db.pool, orders, 'm1');
    const letters = await collect(bus.admin.deadLetters(orders, 'billing'));
    context.expect({ state, runs, letters: letters.length }).toEqual({ state: 'delivered', runs: 2, letters: 0 });
  });
});
