import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { FORMAT } from '../../src/storage/keys.js';
import { openBus, uniqueName } from '../support/bus.js';
import { startChild, startCluster, startRedis, until } from '../support/index.js';
import { openMonitor, samples, strand, summarise, untilEvent } from './support.js';

const fixture = new URL('fixtures/monitor.mjs', import.meta.url);
const alertLines = (bus) => bus.logs.filter((line) => line.alert);

async function openMonitors(count, options, context) {
  const prefix = uniqueName();
  const buses = await Promise.all(Array.from({ length: count }, () => openMonitor({ ...options, prefix }, context)));
  return { prefix, buses, events: () => buses.flatMap((bus) => bus.events) };
}

describe.concurrent('across processes', () => {
  test('an alert is logged once and emitted once, also when the lease changes hands', async (context) => {
    await using redis = await startRedis();
    const { prefix, buses, events } = await openMonitors(4, { url: redis.url }, context);
    await strand(buses[0]);
    const fired = await untilEvent(events, 'firing', 'no-worker');
    for (const bus of buses.slice(1)) {
      await bus.close();
      await samples(redis.client, prefix, 3);
    }
    expect((await buses[0].admin.alerts())[0].since).toBe(fired.since);
    await buses[0].subscribe('orders', 'billing', () => {});
    await untilEvent(events, 'resolved', 'no-worker');
    await samples(redis.client, prefix, 3);
    expect(summarise(events()).sort()).toEqual(['firing no-worker', 'resolved no-worker']);
    expect(buses.flatMap(alertLines)).toHaveLength(2);
  });

  test('another process samples when the one that did is killed', async (context) => {
    await using redis = await startRedis();
    await using first = startChild(fixture, { args: [redis.url, 'app'] });
    await samples(redis.client, 'app', 2);
    const second = await openMonitor({ url: redis.url, prefix: 'app' }, context);
    await first.kill();
    await strand(second);
    await untilEvent(second.events, 'firing', 'no-worker');
  });

  test('by default, only a process with a subscription takes part', async (context) => {
    await using redis = await startRedis();
    const [producer, optedOut, worker] = await Promise.all([
      openBus({ url: redis.url, prefix: 'producer' }, context),
      openBus({ url: redis.url, prefix: 'opted-out', monitor: false }, context),
      openBus({ url: redis.url, prefix: 'worker' }, context),
    ]);
    await strand(producer);
    for (const bus of [optedOut, worker]) {
      await strand(bus);
      await bus.subscribe('other', 'audit', () => {});
    }
    await until(() => alertLines(worker).length === 1, 'an alert from the worker');
    expect(await redis.client.keys('*:{monitor}:state')).toEqual(['worker:{monitor}:state']);
  });

  test('each FLUSHALL fires one alert, and what was firing neither fires again nor hangs', async (context) => {
    await using redis = await startRedis();
    const { prefix, buses, events } = await openMonitors(3, { url: redis.url }, context);
    await strand(buses[0]);
    await buses[1].subscribe('email', 'sender', () => {});
    await buses[2].subscribe('audit', 'writer', () => {});
    await untilEvent(events, 'firing', 'no-worker');
    await samples(redis.client, prefix, 10);

    await redis.client.flushall();
    await untilEvent(events, 'resolved', 'no-worker');
    await untilEvent(events, 'firing', 'data-loss');
    await samples(redis.client, prefix, 10);
    expect(summarise(events()).sort()).toEqual(['firing data-loss', 'firing no-worker', 'resolved no-worker']);
    expect((await buses[0].admin.alerts())[0].summary).toBe('Redis lost data of audit, email, orders.');
    expect((await buses[0].admin.thresholds()).noWorker).toBe(1);

    await redis.client.flushall();
    await until(() => events().length === 4, 'the second loss');
    await samples(redis.client, prefix, 10);
    expect(summarise(events()).filter((event) => event === 'firing data-loss')).toHaveLength(2);
  });

  test('a loss is noticed by a monitor that never sampled, when all who knew the topics are gone', async (context) => {
    await using redis = await startRedis();
    await using sampler = startChild(fixture, { args: [redis.url, 'app'] });
    await samples(redis.client, 'app', 2);
    const standby = await openMonitor({ url: redis.url, prefix: 'app' }, context);
    await until(() => redis.client.hexists('app:{monitor}:state', 'next:event'), 'the standby to make its first call');
    await sampler.kill();
    await redis.restartEmpty();
    expect((await untilEvent(standby.events, 'firing', 'data-loss')).summary).toBe('Redis lost data.');
  });

  test('a restart that loses nothing fires nothing', async (context) => {
    await using redis = await startRedis();
    const bus = await openMonitor({ url: redis.url }, context);
    await bus.subscribe('orders', 'billing', () => {});
    await samples(redis.client, bus.prefix, 3);
    await redis.restart();
    await samples(redis.client, bus.prefix, 5);
    expect(bus.events).toEqual([]);
  });

  test('alerts fire and resolve on a full server', async (context) => {
    await using redis = await startRedis();
    await strand(await openBus({ url: redis.url, prefix: 'app' }, context));
    await redis.client.config('SET', 'maxmemory', '1');
    const bus = await openMonitor({ url: redis.url, prefix: 'app' }, context);
    await untilEvent(bus.events, 'firing', 'no-worker');
    await bus.admin.setThresholds({ noWorker: false });
    await untilEvent(bus.events, 'resolved', 'no-worker');
    expect((await bus.admin.history('orders', 'billing')).length).toBeGreaterThan(1);
  });

  test('a topic that cannot be read keeps its alerts, and hides none of the others', async (context) => {
    await using redis = await startRedis();
    const bus = await openMonitor({ url: redis.url }, context);
    await strand(bus);
    await untilEvent(bus.events, 'firing', 'no-worker');
    await redis.client.hset(`${bus.prefix}:{orders:0}:meta`, 'format', 99);
    await bus.publish(topic('refunds', { groups: ['billing'] }), {});
    await until(() => bus.events.length === 3, 'the alerts of both topics');
    await samples(redis.client, bus.prefix, 5);
    expect(summarise(bus.events).sort()).toEqual(['firing no-worker', 'firing no-worker', 'firing topic-unreadable']);
    expect((await bus.admin.alerts()).map(({ id }) => id).sort()).toEqual([
      'no-worker|orders|billing',
      'no-worker|refunds|billing',
      'topic-unreadable|orders',
    ]);
    await redis.client.hset(`${bus.prefix}:{orders:0}:meta`, 'format', FORMAT);
    await untilEvent(bus.events, 'resolved', 'topic-unreadable');
  });

  test('on a Cluster, alerts fire and resolve once, and so does the loss of every node', async (context) => {
    await using cluster = await startCluster();
    const { prefix, buses, events } = await openMonitors(2, cluster.connection, context);
    const [bus] = buses;
    await strand(bus, { partitions: 8 });
    await untilEvent(events, 'firing', 'no-worker');
    await until(async () => (await bus.admin.history('orders', 'billing')).length > 1, 'history');
    await bus.subscribe('orders', 'billing', () => {});
    await untilEvent(events, 'resolved', 'no-worker');

    const home = await cluster.ownerOf('{monitor}');
    await samples(home.client, prefix, 5);
    for (const node of [home, ...cluster.nodes.filter((other) => other !== home)]) await node.client.flushall();
    await untilEvent(events, 'firing', 'data-loss');
    await samples(home.client, prefix, 10);
    expect(summarise(events()).sort()).toEqual(['firing data-loss', 'firing no-worker', 'resolved no-worker']);
  });
});

describe.concurrent('cost', () => {
  test('an idle group adds nothing to its history', async (context) => {
    await using redis = await startRedis();
    const bus = await openMonitor({ url: redis.url }, context);
    await strand(bus);
    await untilEvent(bus.events, 'firing', 'no-worker');
    await samples(redis.client, bus.prefix, 3);
    const length = () => redis.client.llen(`${bus.prefix}:{monitor}:history:orders|billing`);
    const before = await length();
    await samples(redis.client, bus.prefix, 15);
    expect(before).toBeGreaterThan(0);
    expect(await length()).toBe(before);
  });

  test('a process that does not hold the lease makes one call an interval, on no socket of its own', async (context) => {
    await using redis = await startRedis();
    const calls = async () => Number(/calls=(\d+)/.exec((await redis.info('commandstats')).cmdstat_evalsha)?.[1]);
    const open = (monitor) => openBus({ url: redis.url, monitor }, context);
    const producer = await open(false);
    await Promise.all(Array.from({ length: 20 }, (_, at) => producer.publish(topic(`t${at}`, { groups: ['g'] }), {})));
    await producer.close();
    await open({ interval: '1m' });
    await until(async () => (await redis.client.keys('*:history:*')).length === 20, 'the first sample');

    const start = await calls();
    await open(false);
    const toConnect = (await calls()) - start;
    const standby = await open({ interval: '1m' });
    await standby.admin.topics();
    expect(await calls()).toBe(start + 2 * toConnect + 1);
    expect((await redis.client.client('LIST')).match(/name=ackline/g)).toHaveLength(3);
  });
});

test('close() ends by its deadline and frees the process, with Redis frozen', async () => {
  await using redis = await startRedis();
  await using child = startChild(fixture, { args: [redis.url, 'app'] });
  await samples(redis.client, 'app', 2);
  redis.freeze();
  child.send('close');
  // Its deadline is 1 s. Waiting for the frozen server would take 5 s or more.
  expect((await child.message()).closedIn).toBeLessThan(4000);
  expect(await child.exited).toEqual({ code: 0, signal: null });
  redis.thaw();
});
