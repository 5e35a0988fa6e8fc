import { describe, test } from 'vitest';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { startRelay } from '../../src/postgres/index.js';
import { collect, drained, openBus, untilStats } from '../support/bus.js';
import { startProxy, startRedis, startReplicated, until } from '../support/index.js';
import { byKey, joinUp, openDatabase, range, usePostgres } from './setup.js';

const { system, database } = usePostgres();
const orders = topic('orders', { groups: ['billing', 'offline'] });
const LOG = 'ackline:{orders:0}:log';
const RECEIPTS = 'ackline:{orders:0}:receipts';

const losses = {
  FLUSHALL: (redis) => redis.client.flushall(),
  'a restart with no persistence': (redis) => redis.restartEmpty(),
  'a restart from an old snapshot': (redis) => redis.restart(),
  'the deletion of the stream': (redis) => redis.client.del(LOG),
  'a trim by another client': (redis) => redis.client.xtrim(LOG, 'MAXLEN', 0),
  'the deletion of the receipts': (redis) => redis.client.del(RECEIPTS),
};

describe.concurrent('recovery', () => {
  test.for(Object.keys(losses))('after %s, every group gets every row in key order', async (loss, context) => {
    const { db, bus, redis, relay } = await system(context);
    const { logs } = await relay();
    const runs = [];
    await bus.subscribe('orders', 'billing', ({ data }) => {
      runs.push(data);
      if (data === 25) throw new DeadLetter('a nul \0 in the error');
    });
    await db.publishAll(orders, range(20));
    await db.untilStatus(orders, 'm19', { state: 'processing', groups: { billing: 'handled', offline: 'waiting' } });
    await drained(bus, orders, 'billing');
    await redis.client.save();
    await db.publishAll(orders, range(20, 20));
    const settled = "SELECT FROM ackline.outbox WHERE outcomes ? 'billing'";
    await until(async () => (await db.rows(settled)).length === 40, 'the outcomes to be recorded');
    const [letter] = await collect(bus.admin.deadLetters(orders, 'billing'));

    await losses[loss](redis);
    await db.publishAll(orders, range(20, 40));
    await until(() => runs.includes(59), 'delivery to resume');
    await bus.subscribe('orders', 'offline', db.record);

    await db.untilStates({ delivered: 59, processing: 1 });
    context.expect(byKey(await db.effects('offline'))).toEqual(byKey(range(60)));
    context.expect(byKey(runs)).toEqual(byKey(range(60)));
    context.expect(await collect(bus.admin.deadLetters(orders, 'billing'))).toEqual([letter]);
    context.expect(logs.filter(({ message }) => message.includes('lost writes'))).toHaveLength(1);
    context.expect(Number(await redis.client.hget('ackline:{orders:0}:meta', 'lossAt'))).toBeGreaterThan(0);
  });

  test('an idle relay notices a loss, and an old snapshot is sent only what it lacks', async (context) => {
    const { db, redis, relay } = await system(context);
    await relay();
    await db.publishAll(orders, range(30));
    await db.untilStates({ processing: 30 });
    await until(async () => {
      const meta = await redis.client.hgetall('ackline:{orders:0}:meta');
      return new Set(Object.keys(meta).flatMap((name) => (name.includes(':') ? meta[name] : []))).size === 1;
    }, 'the checkpoint to be confirmed');
    await redis.client.save();
    await db.publishAll(orders, range(10, 30));
    await db.untilStates({ processing: 40 });

    await redis.restart();
    await until(async () => (await redis.client.xlen(LOG)) === 40, 'the ten lost rows');
    const ids = (await redis.client.xrange(LOG, '-', '+')).map(([, fields]) => fields[3]);
    context.expect(ids).toEqual(range(40).map((n) => `m${n}`));
  });

  test('after a failover to a stale replica, each row has one effect', async (context) => {
    await using set = await startReplicated({ persistence: 'none' });
    await using proxy = await startProxy(set.primary);
    const db = await database(context);
    const bus = await openBus({ url: `redis://127.0.0.1:${proxy.port}` }, context);
    await startRelay(bus, db.pool);
    await bus.subscribe(orders, 'billing', db.record);
    await db.publishAll(orders, range(20));
    await db.untilStates({ processing: 20 });
    await set.inSync();
    set.link().stall();
    await db.publishAll(orders, range(80, 20));
    await db.untilStates({ processing: 100 });

    await set.primary.kill();
    proxy.target = await set.promote();
    await bus.subscribe('orders', 'offline', db.record);
    await db.untilStates({ delivered: 100 });
    for (const group of orders.groups) context.expect(byKey(await db.effects(group))).toEqual(byKey(range(100)));
    await bus.close();
  });

  test('a new relay restores settings and groups, and gives no group what it was not meant to get', async (context) => {
    const { db, redis, connect, relay } = await system(context);
    const before = await connect();
    const sharded = topic('orders', { partitions: 2, maxBytes: '8mb' });
    await (await before.subscribe(sharded, 'early', () => {})).close();
    const first = await relay();
    await db.publishAll('orders', range(10));
    await db.untilStates({ processing: 10 });
    await (await before.subscribe('orders', 'late', () => {}, { from: 'now' })).close();
    await db.publishAll('orders', range(10, 10));
    await db.untilStates({ processing: 20 });
    await Promise.all([first.close(), before.close()]);

    await redis.client.flushall();
    await relay();
    const bus = await connect();
    await until(async () => (await bus.admin.stats('orders')).groups.early.waiting === 20, 'the rows to be back');
    context.expect(await bus.admin.stats('orders')).toMatchObject({ partitions: 2, maxBytes: 8 * 2 ** 20 });
    await bus.subscribe('orders', 'late', db.record, { from: 'now' });
    await bus.subscribe('orders', 'early', db.record);
    await db.untilStates({ delivered: 20 });
    context.expect(byKey(await db.effects('late'))).toEqual(byKey(range(10, 10)));
    context.expect(byKey(await db.effects('early'))).toEqual(byKey(range(20)));
  });

  test('rows survive a topic that someone makes anew with other partitions', async (context) => {
    const { db, redis, connect, relay } = await system(context);
    await db.publishAll(topic('orders', { partitions: 3, groups: ['billing', 'offline'] }), range(30));
    const first = await relay();
    await db.untilStates({ processing: 30 });
    await first.close();

    await redis.client.flushall();
    const bus = await connect();
    await bus.subscribe('orders', 'billing', db.record);
    await relay();
    await db.untilStatus('orders', 'm29', { state: 'processing', groups: { billing: 'handled', offline: 'waiting' } });
    await bus.subscribe('orders', 'offline', db.record);
    await db.untilStates({ delivered: 30 });
    context.expect(byKey(await db.effects('offline'))).toEqual(byKey(range(30)));
  });

  test('what was redriven runs again, what was purged stays gone, and a restored letter can be redriven', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await relay();
    const failing = await bus.subscribe('orders', 'billing', ({ data }) => {
      throw data === 3 ? new Discard('no') : new DeadLetter('no');
    });
    await db.publishAll('orders', range(4));
    await drained(bus, 'orders', 'billing');
    await db.untilStates({ processing: 3, delivered: 1 });
    await db.untilStatus('orders', 'm2', { state: 'processing', groups: { billing: 'dead' } });
    await failing.close();
    await bus.admin.redrive('orders', 'billing', { ids: ['m0'] });
    await bus.admin.purge('orders', 'billing', { ids: ['m1'] }, { confirm: true });
    await bus.admin.redrive('orders', 'billing', {}, { kind: 'discarded' });
    await db.untilStatus('orders', 'm3', { state: 'processing', groups: { billing: 'waiting' } });

    await redis.client.flushall();
    await bus.subscribe('orders', 'billing', db.record);
    await db.untilStates({ processing: 1, delivered: 3 });
    context.expect((await db.effects('billing')).sort()).toEqual([0, 3]);
    context.expect(await collect(bus.admin.deadLetters('orders', 'billing'))).toMatchObject([{ id: 'm2', data: 2 }]);

    context.expect(await bus.admin.redrive('orders', 'billing')).toBe(1);
    await db.untilStates({ delivered: 4 });
    context.expect((await db.effects('billing')).sort()).toEqual([0, 2, 3]);
  });

  test('a discard that was redriven after the snapshot is delivered', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await relay();
    const failing = await bus.subscribe('orders', 'billing', () => Promise.reject(new Discard('no')));
    await db.publishAll('orders', [1]);
    await db.untilStates({ delivered: 1 });
    await failing.close();
    await until(async () => (await redis.client.xlen(RECEIPTS)) === 1, 'the receipt to be removed');
    await redis.client.save();
    await bus.admin.redrive('orders', 'billing', {}, { kind: 'discarded' });
    await db.untilStates({ processing: 1 });

    await redis.restart();
    await bus.subscribe('orders', 'billing', db.record);
    await db.untilStatus('orders', 'm1', { state: 'delivered', groups: { billing: 'handled' } });
    context.expect(await db.effects('billing')).toEqual([1]);
  });

  test('a group that is made anew gets the rows that its namesake was to pass over', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await relay();
    const failing = await bus.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('no')));
    await db.publishAll(orders, [1]);
    await db.untilStatus(orders, 'm1', { state: 'processing', groups: { billing: 'dead', offline: 'waiting' } });
    await failing.close();
    await redis.client.flushall();
    await until(async () => (await redis.client.xlen(LOG)) === 1, 'the row to be back');

    await bus.admin.deleteGroup('orders', 'billing');
    for (const group of orders.groups) await bus.subscribe('orders', group, db.record);
    await db.untilStates({ delivered: 1 });
    context.expect(await db.effects('billing')).toEqual([1]);
  });

  test('a replay reaches the rows that a group had handled before a loss', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await relay();
    const runs = [];
    await bus.subscribe('orders', 'billing', ({ data }) => runs.push(data));
    await db.publishAll(orders, [1]);
    await db.untilStatus(orders, 'm1', { state: 'processing', groups: { billing: 'handled', offline: 'waiting' } });
    await redis.client.flushall();
    await db.publishAll(orders, [6]);
    await until(() => runs.includes(6), 'delivery to resume');
    await drained(bus, orders, 'billing');

    await bus.admin.replay('orders', 'billing', 'start');
    await drained(bus, orders, 'billing');
    context.expect(runs).toEqual([1, 6, 1, 6]);
  });

  test('a database that is not UTF-8 keeps a dead letter whose error it could not hold', async (context) => {
    const admin = await database(context);
    await admin.rows("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'");
    const db = await openDatabase(new URL('latin', admin.url).href, context);
    const redis = await startRedis({ persistence: 'none' });
    context.onTestFinished(() => redis.stop());
    const { bus, relay } = await joinUp(db, redis, context);
    await relay();
    await bus.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('5 € 💥')));
    await db.publishAll('orders', [1]);
    await db.untilStatus('orders', 'm1', { state: 'processing', groups: { billing: 'dead' } });

    await redis.client.flushall();
    await until(async () => (await redis.client.xlen(LOG)) === 1, 'the row to be back');
    const letters = await collect(bus.admin.deadLetters('orders', 'billing'));
    context.expect(letters).toMatchObject([{ error: { message: '5 € 💥' } }]);
  });

  test('a group that is newer than the snapshot comes back where it started', async (context) => {
    const { db, redis, connect, relay } = await system(context);
    await relay();
    await db.publishAll(orders, range(5));
    await db.untilStates({ processing: 5 });
    await redis.client.save();
    const gone = await connect();
    await gone.subscribe('orders', 'late', () => {}, { from: 'now' });
    await gone.close();
    await db.publishAll(orders, range(5, 5));
    await db.untilStates({ processing: 10 });

    await redis.restart();
    await until(async () => (await redis.client.xlen(LOG)) >= 10, 'the rows to be back');
    const bus = await connect();
    await bus.subscribe('orders', 'late', db.record);
    await drained(bus, 'orders', 'late');
    context.expect((await db.effects('late')).sort()).toEqual(range(5, 5));
  });

  test('a relay that dies as it starts to republish dead letters is followed, even after another loss', async (context) => {
    const { db, redis, connect, relay } = await system(context);
    const before = await connect();
    await before.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('no')));
    await db.publish('orders', 1, { id: 'm1' });
    const first = await relay();
    await db.untilStatus('orders', 'm1', { state: 'processing', groups: { billing: 'dead' } });
    await Promise.all([first.close(), before.close()]);

    await redis.client.flushall();
    await using proxy = await startProxy(redis);
    const doomed = await openBus({ url: `redis://127.0.0.1:${proxy.port}` }, context);
    await Promise.all([proxy.cutBefore('"letters"').then(() => doomed.close()), startRelay(doomed, db.pool)]);
    await redis.client.flushall();

    await relay();
    await untilStats(await connect(), 'orders', 'billing', ({ dead }) => dead === 1);
  });

  test('when it is PostgreSQL that goes back in time, old receipts settle no new row', async (context) => {
    const { db, bus, relay } = await system(context);
    await db.publishAll(topic('orders', { groups: ['billing'] }), range(2));
    const first = await relay();
    await db.untilStates({ processing: 2 });
    await db.rows('CREATE TABLE backup AS TABLE ackline.checkpoints');
    await db.publish('orders', 2);
    await db.untilStates({ processing: 3 });
    await first.close();
    const worker = await bus.subscribe('orders', 'billing', () => {});
    await drained(bus, 'orders', 'billing');
    await worker.close();

    await db.rows(`
      DELETE FROM ackline.outbox WHERE seq = 3; ALTER TABLE ackline.outbox ALTER seq RESTART 3;
      DELETE FROM ackline.checkpoints; INSERT INTO ackline.checkpoints TABLE backup`);
    await db.publish('orders', 3, { id: 'new' });
    await relay();
    await db.untilStates({ delivered: 2, processing: 1 });
    await db.untilStatus('orders', 'new', { state: 'processing', groups: { billing: 'waiting' } });
    await bus.subscribe('orders', 'billing', db.record);
    await db.untilStates({ delivered: 3 });
    context.expect(await db.effects('billing')).toEqual([3]);
  });

  test('a second loss, in the middle of republishing into a full topic, keeps the order', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await db.publishAll(topic('orders', { groups: ['billing'] }), range(300));
    const first = await relay();
    await db.untilStates({ processing: 300 });
    await first.close();
    await db.publishAll('orders', range(10, 300));
    await redis.client.flushall();
    await (await bus.subscribe(topic('orders', { maxBytes: '16kb' }), 'billing', () => {})).close();

    const { logs } = await relay();
    await until(() => logs.some(({ message }) => message.includes('waiting for room')), 'the topic to fill');
    await redis.client.flushall();
    await bus.subscribe('orders', 'billing', db.record);
    await db.untilStates({ delivered: 310 });
    context.expect(byKey(await db.effects('billing'))).toEqual(byKey(range(310)));
  });
});
