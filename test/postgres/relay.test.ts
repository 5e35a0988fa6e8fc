import { describe, test } from 'vitest';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { outbox } from '../../src/postgres/index.js';
import { collect, drained } from '../support/bus.js';
import { until } from '../support/index.js';
import { byKey, joinUp, range, transaction, usePostgres } from './setup.js';

const { system, database } = usePostgres();

describe.concurrent('the relay', () => {
  test('delivers a row as it was written, and follows it from pending to delivered', async (context) => {
    const { db, bus, relay } = await system(context);
    const orders = topic('orders', { groups: ['billing', 'constructor'] });
    const data = { text: 'nul \0, half \ud800, é', z: 1, a: 2 };
    const headers = { odd: '\0 \ud800' };
    await db.publish(orders, data, { id: 'o1', key: 'c1', headers });
    await db.publish(orders, new Uint8Array([0, 255, 1]), { id: 'o2' });
    await db.untilStatus(orders, 'o1', { state: 'pending', groups: {} });

    await relay();
    await db.untilStatus(orders, 'o1', { state: 'processing', groups: { billing: 'waiting', constructor: 'waiting' } });
    const seen = [];
    await bus.subscribe('orders', 'billing', (message) => seen.push(message), { concurrency: 1 });
    await db.untilStatus(orders, 'o1', { state: 'processing', groups: { billing: 'handled', constructor: 'waiting' } });
    await bus.subscribe('orders', 'constructor', () => Promise.reject(new Discard('no use')));
    await db.untilStatus(orders, 'o1', {
      state: 'delivered',
      groups: { billing: 'handled', constructor: 'discarded' },
    });

    context.expect(seen).toMatchObject([{ id: 'o1', key: 'c1', headers }, { data: new Uint8Array([0, 255, 1]) }]);
    context.expect(JSON.stringify(seen[0].data)).toBe(JSON.stringify(data));
    context.expect(await outbox.status(db.pool, orders, 'never')).toBeUndefined();
  });

  test('publishes a row that commits after a later one, and never one that is rolled back', async (context) => {
    const { db, bus, relay } = await system(context);
    await bus.subscribe('orders', 'billing', db.record);
    await relay();
    await transaction(db.pool, async (slow) => {
      await outbox.publish(slow, 'orders', 1);
      const doomed = transaction(db.pool, (tx) => outbox.publish(tx, 'orders', 2).then(() => tx.query('nonsense')));
      await context.expect(doomed).rejects.toThrow('syntax error');
      await db.publish('orders', 3);
      await db.untilStates({ delivered: 1 });
    });
    await db.untilStates({ delivered: 2 });
    context.expect(await db.effects('billing')).toEqual([3, 1]);
  });

  test('three at once publish each row once, in key order, and leave nothing behind', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    const orders = topic('orders', { partitions: 3, groups: ['billing'] });
    const relays = await Promise.all(range(3).map(() => relay({ poll: 5 })));
    const seen = [];
    await bus.subscribe(orders, 'billing', ({ data }) => seen.push(data));
    for (const from of range(40)) await db.publishAll(orders, range(10, from * 10));

    await db.untilStates({ delivered: 400 });
    context.expect(byKey(seen)).toEqual(byKey(range(400)));
    context.expect(relays.flatMap(({ logs }) => logs.filter(({ level }) => level !== 'info'))).toEqual([]);
    const isBare = async (index) =>
      (await redis.client.xlen(`ackline:{orders:${index}}:receipts`)) === 1 &&
      !Number(await redis.client.hget(`ackline:{orders:${index}}:meta`, 'sideBytes'));
    for (const index of range(3)) await until(() => isBare(index), 'the checkpoint to be all that is left');
  });

  test('holds a delayed row in PostgreSQL, and it joins its key when due', async (context) => {
    const { db, bus, relay } = await system(context);
    await transaction(db.pool, (tx) =>
      outbox.publishMany(tx, 'orders', [
        { data: 1, id: 'later', key: 'k', delay: '1500ms' },
        { data: 2, key: 'k' },
        { data: 3, key: 'k', at: new Date(0) },
      ]),
    );
    await db.publish('orders', 4, { id: 'distant', at: new Date('2999-01-01') });
    const seen = [];
    await bus.subscribe('orders', 'billing', ({ data, publishedAt }) => seen.push([data, Date.now() - +publishedAt]));
    await relay();

    await db.untilStates({ delivered: 3, scheduled: 1 });
    context.expect(seen.map(([data]) => data)).toEqual([2, 3, 1]);
    context.expect(seen[2][1]).toBeGreaterThanOrEqual(1499);
    context.expect(await outbox.status(db.pool, 'orders', 'distant')).toEqual({ state: 'pending', groups: {} });
    context.expect((await outbox.stats(db.pool)).orders).toMatchObject({ pending: 0, oldestAgeMs: 0 });
  });

  test('puts a row behind the delayed rows of its key that fell due while no relay ran', async (context) => {
    const { db, bus, relay } = await system(context);
    // More than a relay releases at once.
    await transaction(db.pool, (tx) =>
      outbox.publishMany(
        tx,
        'orders',
        range(1100).map((data) => ({ data, key: 'k', delay: 200 })),
      ),
    );
    await until(async () => (await outbox.stats(db.pool)).orders?.pending === 1100, 'all to fall due');
    await db.publish('orders', 1100, { key: 'k' });
    await db.publish('orders', 1101, { key: 'k' });
    await db.publish('orders', 'other', { key: 'another' });
    await db.untilStates({ scheduled: 1102, pending: 1 });

    const seen = [];
    await bus.subscribe('orders', 'billing', ({ key, data }) => key === 'k' && seen.push(data));
    await relay();
    await db.untilStates({ delivered: 1103 });
    context.expect(seen).toEqual(range(1102));
  });

  test('puts a row behind the delayed messages in Redis that fell due while no worker ran', async (context) => {
    const { db, bus, connect, relay } = await system(context);
    const orders = topic('orders', { groups: ['billing'] });
    // A row has been relayed before, so that the next is offered at the relay's first step.
    await relay();
    await db.publish(orders, -1, { key: 'k' });
    await db.untilStates({ processing: 1 });
    // A publisher that lived would move them to the stream itself. The relay looks for them only once a second.
    const gone = await connect();
    await gone.publishMany(
      orders,
      range(900).map((data) => ({ data, key: 'k', delay: 100 })),
    );
    await gone.close();
    await until(async () => (await bus.admin.stats(orders)).delayed === 0, 'all to fall due');
    await db.publish(orders, 900, { key: 'k' });
    await db.untilStates({ processing: 2 });
    // The relay looks for its rows in the stream, so none may wait among the delayed messages.
    context.expect((await bus.admin.stats(orders)).entries).toBe(902);

    const seen = [];
    await bus.subscribe(orders, 'billing', ({ data }) => seen.push(data));
    await drained(bus, orders, 'billing');
    context.expect(seen).toEqual(range(902, -1));
  });

  test('sets aside a row that can never be published, reports it, and goes on', async (context) => {
    const { db, bus, relay } = await system(context);
    await bus.subscribe(topic('orders', { maxBytes: '64kb' }), 'billing', () => {});
    await db.publish('orders', 'x'.repeat(100_000), { id: 'large', key: 'k' });
    await db.publish(topic('orders', { stream: 'elsewhere' }), 1, { id: 'misshapen', key: 'k' });
    await db.publish('orders', 2, { key: 'k' });
    await db.rows("INSERT INTO ackline.outbox (topic, id, slot, data) VALUES ('no {such} name', 'by hand', 0, '1')");
    const { logs, health } = await relay();

    await db.untilStates({ delivered: 1, 'set aside': 3 });
    context.expect((await outbox.status(db.pool, 'orders', 'large')).error).toMatch(/never fit.*maxBytes/);
    context.expect((await outbox.status(db.pool, 'orders', 'misshapen')).error).toMatch(/no adopted stream/);
    context.expect(logs.filter(({ level }) => level === 'error')).toHaveLength(3);
    context.expect(health()).toEqual({ healthy: true });
    await until(async () => (await bus.admin.stats('orders')).outbox.setAside === 2, 'the report');

    await bus.publish(topic('orders', { maxBytes: '1mb' }), 0);
    context.expect(await outbox.requeue(db.pool, 'orders')).toBe(2);
    await db.untilStates({ delivered: 2, 'set aside': 2 });
  });

  test('leaves the backlog of a full topic in PostgreSQL, and serves other topics', async (context) => {
    const { db, bus, relay } = await system(context);
    const small = topic('small', { maxBytes: '16kb', groups: ['slow'] });
    await db.publishAll(small, range(600));
    await db.publish('other', 1, { id: 'free' });
    await bus.subscribe('other', 'quick', () => {});
    const { logs, health } = await relay();

    await db.untilStatus('other', 'free', { state: 'delivered', groups: { quick: 'handled' } });
    await until(() => logs.find(({ reason }) => reason?.includes('Group "slow" holds')), 'the relay to say why');
    const { pending, processing, oldestAgeMs } = (await outbox.stats(db.pool)).small;
    context.expect(pending).toBeGreaterThan(300);
    context.expect(pending + processing).toBe(600);
    context.expect(oldestAgeMs).toBeGreaterThan(0);
    context.expect(health()).toEqual({ healthy: true });

    const seen = [];
    await bus.subscribe(small, 'slow', ({ data }) => seen.push(data));
    await db.untilStates({ delivered: 601 });
    context.expect(byKey(seen)).toEqual(byKey(range(600)));
  });

  test('serves the other partitions while one keeps failing, and says so', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    const sharded = topic('orders', { partitions: 2 });
    await bus.subscribe(sharded, 'billing', () => {});
    await redis.client.set('ackline:{orders:0}:receipts', 'not a stream');
    await db.publishAll(sharded, range(3000));
    const running = await relay();
    const pending = () => db.rows("SELECT DISTINCT slot % 2 AS partition FROM ackline.outbox WHERE state = 'pending'");
    await until(async () => (await pending()).length === 1, 'one partition to be done');
    context.expect(await pending()).toEqual([{ partition: 0 }]);
    await until(() => running.health().error?.includes('WRONGTYPE'), 'the relay to report it');

    await redis.client.del('ackline:{orders:0}:receipts');
    await db.untilStates({ delivered: 3000 });
  });

  test('lets two databases feed one topic', async (context) => {
    const first = await system(context);
    const second = await joinUp(await database(context), first.redis, context);
    await first.bus.subscribe('orders', 'billing', ({ data }) => {
      if (data === 10) throw new DeadLetter('no');
    });
    await Promise.all([first.db.publishAll('orders', range(10)), second.db.publishAll('orders', range(10, 10))]);
    await Promise.all([first.relay(), second.relay()]);

    await first.db.untilStates({ delivered: 10 });
    await second.db.untilStates({ delivered: 9, processing: 1 });
    context.expect(await drained(first.bus, 'orders', 'billing')).toMatchObject({ handled: 19, dead: 1 });
    await until(async () => (await first.bus.admin.stats('orders')).outbox.processing === 1, 'the sum of the reports');
  });

  test('refuses a Redis that may evict, at the start and later', async (context) => {
    const { db, redis, relay } = await system(context);
    const { health } = await relay();
    await redis.client.config('SET', 'maxmemory-policy', 'allkeys-lru');
    await context.expect(relay()).rejects.toMatchObject({ code: 'DURABILITY' });
    await until(() => health().error?.includes('allkeys-lru'), 'the relay to notice');
    await db.publish('orders', 1);
    await redis.client.config('SET', 'maxmemory-policy', 'noeviction');
    await db.untilStates({ processing: 1 });
    context.expect(health()).toEqual({ healthy: true });
  });
});

describe.concurrent('a row is delivered without', () => {
  test('a group that started after it, but waits for one that can read it', async (context) => {
    const { db, bus, relay } = await system(context);
    await db.publish('orders', 1, { id: 'early' });
    await relay();
    await db.untilStatus('orders', 'early', { state: 'processing', groups: {} });

    await bus.publish(topic('orders', { groups: ['audit'] }), 0);
    await bus.subscribe('orders', 'late', () => {}, { from: 'now' });
    await bus.subscribe('orders', 'dated', () => {}, { from: new Date() });
    const skipped = { late: 'skipped', dated: 'skipped' };
    await db.untilStatus('orders', 'early', { state: 'processing', groups: { audit: 'waiting', ...skipped } });
    await bus.subscribe('orders', 'audit', () => {});
    await db.untilStatus('orders', 'early', { state: 'delivered', groups: { audit: 'handled', ...skipped } });
  });

  test('a group that came after its entry was trimmed', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    const orders = topic('orders', { history: { bytes: 0 } });
    let isBroken = true;
    await bus.subscribe(orders, 'billing', () => isBroken && Promise.reject(new DeadLetter('no')));
    await db.publish(orders, 1, { id: 'm1' });
    await relay();
    await db.untilStatus(orders, 'm1', { state: 'processing', groups: { billing: 'dead' } });
    await until(async () => (await redis.client.xlen('ackline:{orders:0}:log')) === 0, 'the entry to be trimmed');

    await bus.subscribe(orders, 'late', () => {});
    isBroken = false;
    await bus.admin.redrive(orders, 'billing');
    await db.untilStatus(orders, 'm1', { state: 'delivered', groups: { billing: 'handled', late: 'skipped' } });
  });

  test('a group that was deleted, or deleted and started again from now', async (context) => {
    const { db, bus, relay } = await system(context);
    const orders = topic('orders', { groups: ['gone', 'reborn'] });
    await db.publishAll(orders, range(2100));
    await bus.subscribe('orders', 'billing', () => {});
    const first = await relay();
    await db.untilStates({ processing: 2100 });
    await first.close();

    for (const group of ['gone', 'reborn']) await bus.admin.deleteGroup('orders', group);
    await bus.subscribe('orders', 'reborn', () => {}, { from: 'now' });
    await relay();
    await db.untilStates({ delivered: 2100 });
    context.expect(Object.keys((await bus.admin.stats('orders')).groups).sort()).toEqual(['billing', 'reborn']);
  });

  test('a group whose dead letter was purged', async (context) => {
    const { db, bus, relay } = await system(context);
    await bus.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('no')));
    await db.publish('orders', 1, { id: 'm1' });
    await relay();
    await db.untilStatus('orders', 'm1', { state: 'processing', groups: { billing: 'dead' } });
    await bus.admin.purge('orders', 'billing', {}, { confirm: true });
    await db.untilStatus('orders', 'm1', { state: 'delivered', groups: { billing: 'purged' } });
    context.expect(await collect(bus.admin.deadLetters('orders', 'billing'))).toEqual([]);
  });
});

test.concurrent('deleting a topic takes its rows and keys with it, and a new row makes it anew', async (context) => {
  const { db, bus, redis, relay } = await system(context);
  await db.publishAll(topic('orders', { groups: ['billing'] }), range(3));
  await relay();
  await db.untilStates({ processing: 3 });
  await bus.admin.deleteTopic('orders');
  await db.untilStates({});
  context.expect(await redis.client.keys('*orders*')).toEqual([]);

  await db.publish('orders', 1, { id: 'new' });
  await db.untilStatus('orders', 'new', { state: 'processing', groups: {} });
});

test.concurrent('a deleted topic stays deleted when the next row makes it anew with other settings', async (context) => {
  const { db, bus, relay } = await system(context);
  await relay();
  await db.publishAll(topic('orders', { groups: ['old'] }), [1]);
  await db.untilStates({ processing: 1 });

  await bus.admin.deleteTopic('orders');
  await db.publishAll(topic('orders', { partitions: 2, groups: ['new'] }), [2]);
  await db.untilStatus('orders', 'm2', { state: 'processing', groups: { new: 'waiting' } });
  context.expect(await outbox.status(db.pool, 'orders', 'm1')).toBeUndefined();
});
