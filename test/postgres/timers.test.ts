import { describe, test } from 'vitest';
import { topic } from '../../src/index.js';
import { outbox } from '../../src/postgres/index.js';
import { collect } from '../support/bus.js';
import { TestClock, until } from '../support/index.js';
import { range, transaction, usePostgres } from './setup.js';

const { system, database } = usePostgres();
const LATER = { timer: 't', delay: '1h' };

const cancel = (db, timer, options?) => transaction(db.pool, (tx) => outbox.cancel(tx, 'jobs', timer, options));
const scheduled = async (db) =>
  (await db.rows("SELECT data FROM ackline.outbox WHERE state = 'scheduled' ORDER BY seq")).map(({ data }) =>
    JSON.parse(data),
  );
const makeDue = (db) => db.rows("UPDATE ackline.outbox SET due_at = now() WHERE state = 'scheduled'");

/** A transaction that stays open until it is ended. */
async function begin(db) {
  const tx = await db.pool.connect();
  await tx.query('BEGIN');
  return { tx, end: (how: string) => tx.query(how).finally(() => tx.release()) };
}

const untilBlocked = (db) =>
  until(async () => {
    const waits = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    return (await db.rows(waits)).length > 0;
  }, 'a statement to wait for a lock');

describe.concurrent('a timer in the outbox', () => {
  test('is replaced and cancelled in call order, within its tenant, and ids stay duplicates', async (context) => {
    const db = await database(context);
    await db.publish('jobs', 'acme', { ...LATER, tenant: 'acme' });
    const answers = await transaction(db.pool, (tx) =>
      Promise.all([
        outbox.cancel(tx, 'jobs', 't'),
        outbox.publish(tx, 'jobs', 'a', { ...LATER, id: 'a' }),
        outbox.cancel(tx, 'jobs', 't'),
        outbox.publish(tx, 'jobs', 'b', { ...LATER, id: 'b' }),
        outbox.publish(tx, 'jobs', 'c', { ...LATER, id: 'c' }),
        outbox.publish(tx, 'jobs', 'b', { ...LATER, id: 'b' }),
      ]),
    );
    const [added, duplicate] = [{ duplicate: false }, { duplicate: true }];
    context.expect(answers).toMatchObject([false, added, true, added, added, duplicate]);
    context.expect(await scheduled(db)).toEqual(['acme', 'c']);
    context.expect(await outbox.status(db.pool, 'jobs', 'b')).toEqual({ state: 'cancelled', groups: {} });
    context.expect(await cancel(db, 't', { tenant: 'acme', key: 'k' })).toBe(true);
    await context.expect(cancel(db, '\0')).rejects.toThrow('U+0000');
    await context.expect(outbox.cancel(db.pool, 'jobs', 't')).rejects.toThrow('A pool would write outside it');
  });

  test('heeds maxDelay, and once due keeps its message and frees its name', async (context) => {
    const db = await database(context);
    for (const delay of ['1h', '90m', '3h']) await db.publish('jobs', delay, { timer: 't', delay, maxDelay: '2h' });
    const span = 'SELECT max(due_at) - min(timer_since) = $1 AS exact FROM ackline.outbox';
    context.expect(await db.rows(span, ['2 hours'])).toEqual([{ exact: true }]);

    await makeDue(db);
    context.expect(await cancel(db, 't')).toBe(false);
    await db.publish('jobs', 'next', LATER);
    context.expect(await scheduled(db)).toEqual(['3h', 'next']);
    context.expect(await cancel(db, 't')).toBe(true);
    context.expect(await scheduled(db)).toEqual(['3h']);
  });

  test.for([
    ['first publishes', false, (db) => db.publish('jobs', 'second', LATER), ['second']],
    ['replacements', true, (db) => db.publish('jobs', 'second', LATER), ['second']],
    ['a replacement and one that is due at once', true, (db) => db.publish('jobs', 0, { timer: 't', delay: 0 }), []],
    ['a replacement and a cancel', true, (db) => cancel(db, 't'), []],
  ] as const)('of overlapping %s, the later counts', async ([, exists, second, left], context) => {
    const db = await database(context);
    if (exists) await db.publish('jobs', 'old', LATER);
    const { tx, end } = await begin(db);
    await outbox.publish(tx, 'jobs', 'first', LATER);
    const later = second(db);
    await untilBlocked(db);
    await end('COMMIT');
    context.expect(await later).toBeTruthy();
    context.expect(await scheduled(db)).toEqual(left);
  });

  test('under REPEATABLE READ, a timer that another transaction has set since is a serialization error', async (context) => {
    const db = await database(context);
    const { tx, end } = await begin(db);
    await tx.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    await db.publish('jobs', 'first', LATER);
    const error = await outbox.publish(tx, 'jobs', 'second', LATER).catch((thrown) => thrown);
    await end('ROLLBACK');
    context.expect(error).toMatchObject({ code: '40001' });
  });

  test.for([
    ['COMMIT', ['other', 'follower']],
    ['ROLLBACK', ['other', 'timer', 'follower']],
  ] as const)('a cancel that is open at the due time holds only its key, until %s', async ([how, order], context) => {
    const { db, bus, relay } = await system(context);
    const got = [];
    await bus.subscribe('jobs', 'main', ({ data }) => got.push(data));
    const { tx, end } = await begin(db);
    const at = new Date('2999-01-01');
    await transaction(db.pool, async (own) => {
      await outbox.publish(own, 'jobs', 'timer', { at, key: 'k', timer: 't' });
      await outbox.publish(own, 'jobs', 'follower', { at, key: 'k' });
      await outbox.publish(own, 'jobs', 'other', { at, key: 'k', tenant: 'other' });
    });
    // The relay sees the rows as due, while for this transaction the timer is still ahead.
    await makeDue(db);
    await tx.query("UPDATE ackline.outbox SET due_at = $1 WHERE timer = 't'", [at]);
    context.expect(await outbox.cancel(tx, 'jobs', 't')).toBe(true);
    await relay();
    await until(() => got.length > 0, 'the other key');
    context.expect(await scheduled(db)).toEqual(['timer', 'follower']);
    await end(how);
    await until(() => got.includes('follower'), 'the follower');
    context.expect(got).toEqual(order);
  });

  test('a cancel that races the relay is true exactly when the message never comes, even after a loss', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await relay({ poll: 1 });
    const late = [];
    for (const n of range(60)) {
      await db.publish('jobs', n, { timer: `t${n}`, delay: n % 6 });
      if (!(await cancel(db, `t${n}`))) late.push(n);
    }
    await db.publish('jobs', 60, LATER);
    await cancel(db, 't');
    await db.untilStates({ processing: late.length, cancelled: 61 - late.length });
    await redis.client.flushall();
    await bus.subscribe('jobs', 'main', db.record);
    await db.untilStates({ delivered: late.length, cancelled: 61 - late.length });
    context.expect((await db.effects('main')).toSorted((a, b) => a - b)).toEqual(late);
  });

  test("a cancelled row is pruned, but not within its topic's dedupWindow", async (context) => {
    const { db, relay } = await system(context);
    for (const jobs of [topic('kept'), topic('jobs', { dedupWindow: 1 })]) {
      for (const n of range(2)) await db.publish(jobs, n, LATER);
    }
    await relay({ keepDelivered: 100 });
    await db.untilStates({ scheduled: 2, cancelled: 1 });
    context
      .expect(await db.rows("SELECT topic FROM ackline.outbox WHERE state = 'cancelled'"))
      .toEqual([{ topic: 'kept' }]);
  });
});

test.for([-600_000, 600_000])("a row expires from its due time, with Redis's clock %i ms off", async (off, context) => {
  await using clock = new TestClock(off);
  const { db, bus, relay } = await system(context, { env: clock.env });
  await db.publish('jobs', 1, { expires: '1m' });
  await db.publish('jobs', 2, { id: 'stale', expires: 1 });
  await db.publish('jobs', 3, { delay: '1h', expires: '1m' });
  const span = 'SELECT start_by - due_at = $1 AS exact FROM ackline.outbox WHERE due_at IS NOT NULL';
  context.expect(await db.rows(span, ['1 minute'])).toEqual([{ exact: true }]);
  await relay();
  await bus.subscribe('jobs', 'main', db.record);
  await db.untilStates({ delivered: 2, scheduled: 1 });
  context.expect(await db.effects('main')).toEqual([1]);
  context.expect(await outbox.status(db.pool, 'jobs', 'stale')).toMatchObject({ groups: { main: 'discarded' } });
  const discards = await collect(bus.admin.discarded('jobs', 'main'));
  context.expect(discards).toMatchObject([{ id: 'stale', reason: 'expired' }]);
});

test('an expired row that was redriven runs, even if Redis loses it first', async (context) => {
  const { db, bus, redis, relay } = await system(context);
  await relay();
  const worker = await bus.subscribe('jobs', 'main', db.record);
  await db.publish('jobs', 1, { at: new Date(1000), expires: '1m' });
  await db.untilStates({ delivered: 1 });
  await worker.close();
  await bus.admin.redrive('jobs', 'main', {}, { kind: 'discarded' });
  await db.untilStates({ processing: 1 });

  await redis.client.flushall();
  await bus.subscribe('jobs', 'main', db.record);
  await db.untilStates({ delivered: 1 });
  context.expect(await db.effects('main')).toEqual([1]);
});
