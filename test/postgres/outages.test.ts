import { describe, test } from 'vitest';
import { topic } from '../../src/index.js';
import { migrate, startRelay } from '../../src/postgres/index.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import {
  startChild,
  startCluster,
  startPgBouncer,
  startPostgres,
  startProxy,
  startRedis,
  until,
} from '../support/index.js';
import { byKey, joinUp, openDatabase, openPool, range, usePostgres } from './setup.js';

const { system, database, server } = usePostgres();
const orders = topic('orders', { groups: ['billing'] });
const LOG = 'ackline:{orders:0}:log';
const via = (proxy, url) => Object.assign(new URL(url), { port: proxy.port }).href;

describe.concurrent('outages', () => {
  test('while PostgreSQL is down the relay reports it and the inbox is unavailable, and both resume', async (context) => {
    await using postgres = await startPostgres();
    const redis = await startRedis({ persistence: 'none' });
    const { db, bus, relay } = await joinUp(await openDatabase(postgres.url, context), redis, context);
    const { health, logs } = await relay();
    await bus.subscribe(orders, 'billing', db.record, {
      retry: { attempts: 100, base: 20, cap: 200 },
      breaker: { failures: 2, probe: 200 },
    });
    const breaker = [];
    bus.on('breaker', ({ state }) => breaker.push(state));
    await db.publish(orders, 0);
    await db.untilStates({ delivered: 1 });

    await postgres.kill();
    await Promise.all([1, 2].map((n) => bus.publish(orders, n)));
    await until(() => breaker.includes('open'), 'the breaker to open');
    await until(async () => (await bus.admin.stats(orders)).outbox.error.includes('PostgreSQL'), 'the report');
    context.expect(health()).toMatchObject({ healthy: false });
    context.expect(logs.filter(({ level }) => level === 'warn').length).toBeLessThan(4);

    await postgres.restart();
    await db.publish(orders, 3);
    await db.untilStates({ delivered: 2 });
    await drained(bus, orders, 'billing');
    context.expect((await db.effects('billing')).sort()).toEqual([0, 1, 2, 3]);
    await until(() => health().healthy, 'the relay to be healthy');
  });

  test('a restart of a durable Redis publishes nothing twice', async (context) => {
    const { db, redis, relay } = await system(context, { persistence: 'always' });
    const { logs } = await relay();
    await db.publishAll(orders, range(10));
    await db.untilStates({ processing: 10 });
    await redis.kill();
    await db.publishAll(orders, range(10, 10));
    await redis.restart();
    await db.untilStates({ processing: 20 });
    context.expect(await redis.client.xlen(LOG)).toBe(20);
    context.expect(logs.filter(({ message }) => message.includes('lost writes'))).toEqual([]);
  });

  test('a relay that is killed between the two stores is followed, with no duplicate', async (context) => {
    const { db, redis, relay } = await system(context);
    await using proxy = await startProxy(server());
    const args = ['relay', '--url', redis.url, '--database', via(proxy, db.url)];
    await using doomed = startChild('dist/esm/cli.js', { args });
    await db.publishAll(orders, range(10));
    await db.untilStates({ processing: 10 });

    const cut = proxy.cutBefore('marked AS').then(() => doomed.kill());
    await db.publishAll(orders, range(10, 10));
    await cut;
    context.expect(await redis.client.xlen(LOG)).toBe(20);
    await db.publishAll(orders, range(10, 20));
    await db.untilStates({ processing: 10, pending: 20 });

    await relay();
    await until(async () => (await redis.client.xlen(LOG)) >= 30, 'the next relay to go on');
    await db.untilStates({ processing: 30 });
    context.expect(await redis.client.xlen(LOG)).toBe(30);
  });

  test('a batch whose reply is lost, or that arrives after a later one, is written once', async (context) => {
    const { db, redis } = await system(context);
    await using proxy = await startProxy(redis);
    const bus = await openBus({ url: via(proxy, redis.url) }, context);
    await startRelay(bus, db.pool);

    await Promise.all([proxy.dropReply('first batch'), db.publish(orders, 'first batch')]);
    await db.untilStates({ processing: 1 });
    const [held] = await Promise.all([proxy.holdRequest('second batch'), db.publish(orders, 'second batch')]);
    await db.untilStates({ processing: 2 });
    await held.deliver();
    await db.publish(orders, 'third batch');
    await db.untilStates({ processing: 3 });
    context.expect(await redis.client.xlen(LOG)).toBe(3);
    await bus.close();
  });

  test('close ends by its deadline, and frees the pool, when PostgreSQL stops answering', async (context) => {
    const { db, relay } = await system(context);
    await using proxy = await startProxy(server());
    const pool = openPool(via(proxy, db.url), context, { max: 1 });
    const running = await relay({}, pool);
    proxy.stall();
    await until(() => pool.idleCount === 0 && pool.waitingCount > 0, 'the relay to be stuck');
    await running.close({ timeout: 100 });
    context.expect(running.health()).toEqual({ healthy: false, error: 'The relay is closed' });
    proxy.resume();
    context.expect((await pool.query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
  });

  test('everything works behind transaction pooling', async (context) => {
    await using bouncer = await startPgBouncer(server(), { poolSize: 3 });
    const url = bouncer.urlFor(await server().createDatabase());
    await Promise.all(range(3).map(() => migrate(openPool(url, context))));
    const redis = await startRedis({ persistence: 'none' });
    const { db, bus, relay } = await joinUp(await openDatabase(url, context), redis, context);
    await Promise.all([relay(), relay()]);
    await db.publishAll(orders, range(99));
    await db.publish(orders, 99, { key: 'k4', delay: 200 });
    await db.untilStates({ processing: 100 });
    await redis.client.flushall();
    await bus.subscribe(orders, 'billing', db.record);
    await db.untilStates({ delivered: 100 });
    context.expect(byKey(await db.effects('billing'))).toEqual(byKey(range(100)));
  });

  test('on a Cluster, a node that is wiped gets its partitions back', async (context) => {
    await using cluster = await startCluster({ persistence: 'none' });
    const db = await database(context);
    const bus = await openBus({ url: (await cluster.primaries())[0].url }, context);
    await startRelay(bus, db.pool);
    await db.publishAll(topic('orders', { partitions: 4, groups: ['billing'] }), range(100));
    await db.untilStates({ processing: 100 });
    const [{ partition }] = await db.rows('SELECT partition FROM ackline.outbox LIMIT 1');
    await (await cluster.ownerOf(`{orders:${partition}}`)).client.flushall();

    const runs = [];
    await bus.subscribe('orders', 'billing', ({ data }) => runs.push(data));
    await db.untilStates({ delivered: 100 });
    await untilStats(bus, 'orders', 'billing', ({ handled }) => handled === 100);
    context.expect(byKey(runs)).toEqual(byKey(range(100)));
    await bus.close();
  });
});
