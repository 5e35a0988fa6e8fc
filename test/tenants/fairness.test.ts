import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { partitionOfKey } from '../../src/storage/keys.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startCluster, until } from '../support/index.js';
import { countOf, gate, hang, keysOf, numbered, of, QUICK, range, untilRead, useRedis } from './support.js';

const shared = useRedis();

/** Runs a backlog of `a` and `b` for a while, and returns a's part of the handler time. */
async function shareOfTime(bus, hooks, work, subscribe = 'subscribe', options = {}) {
  const time = { a: 0, b: 0 };
  // On a busy machine the time would add up after too few runs to show a share, so the end goes by the work done.
  let done = 0;
  const handle = async (messages) => {
    const [start, all] = [performance.now(), [messages].flat()];
    const length = all.reduce((sum, { tenant }) => sum + work[tenant], 0);
    await sleep(length);
    done += length;
    for (const { tenant } of all) time[tenant] += (performance.now() - start) / all.length;
  };
  const worker = await bus[subscribe](hooks, 'main', handle, { concurrency: 10, ...options });
  await until(() => done > 25_000, 'the tenants to have had some time');
  await worker.close();
  return time.a / (time.a + time.b);
}

const backlogs = (bus, hooks) => bus.publishMany(hooks, [...of('a', 4000), ...of('b', 4000)]);

describe.concurrent('tenants', () => {
  it('get a turn from behind a cold backlog', async (context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    await bus.publishMany(name, [...of('importer', 20_000), ...of('small', 1)]);
    await bus.subscribe(name, 'main', ({ tenant }) => order.push(tenant) && sleep(20));
    await until(() => order.includes('small'), 'the small tenant');
    expect(order.indexOf('small')).toBeLessThan(500);
  });

  it('are found while every slot is busy, so that the next free one is theirs', async (context) => {
    const [bus, name, order, first] = [await shared.bus(context), uniqueName(), [], gate()];
    await bus.subscribe(name, 'main', ({ tenant }) => order.push(tenant) && first.opened.then(() => sleep(20)), {
      concurrency: 1,
    });
    await bus.publishMany(name, [...of('importer', 5000), ...of('small', 1)]);
    await untilRead(shared.redis, name, 5001);
    first.open();
    await until(() => order.length > 2, 'three runs');
    expect(order.slice(0, 3)).toEqual(['importer', 'small', 'importer']);
  });

  it('give every slot to one that is alone, and messages with no tenant are one', async (context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    await bus.publishMany(name, of('alone', 100));
    const worker = await bus.subscribe(name, 'main', hang, { concurrency: 40 });
    await untilStats(bus, name, 'main', ({ inFlight }) => inFlight === 40);
    await worker.close({ timeout: 200 });

    await bus.publishMany(name, numbered(100));
    await bus.subscribe(name, 'main', ({ tenant }) => order.push(tenant) && sleep(20), { concurrency: 4 });
    await drained(bus, name, 'main');
    expect(countOf(order.slice(0, 100), undefined)).toBeGreaterThan(30);
    expect(countOf(order.slice(0, 100), 'alone')).toBeGreaterThan(30);
  });

  it.for([1, 4])('share time and not messages, on %i partitions', async (partitions, context) => {
    const [bus, hooks] = [await shared.bus(context), topic(uniqueName(), { partitions })];
    expect(partitionOfKey('a', 4)).not.toBe(partitionOfKey('b', 4));
    await backlogs(bus, hooks);
    expect(await shareOfTime(bus, hooks, { a: 10, b: 200 })).toBeCloseTo(0.5, 0.7);
  });

  it.for([1, 4])('share time by weight, on %i partitions', async (partitions, context) => {
    const [bus, hooks] = [await shared.bus(context), topic(uniqueName(), { partitions, groups: ['main'] })];
    await backlogs(bus, hooks);
    await bus.admin.setTenant(hooks, 'main', 'a', { weight: 3 });
    expect(await shareOfTime(bus, hooks, { a: 20, b: 20 })).toBeCloseTo(0.75, 1);
  });

  it('share batches by weight', async (context) => {
    const [bus, hooks] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    await backlogs(bus, hooks);
    await bus.admin.setTenant(hooks, 'main', 'a', { weight: 3 });
    expect(await shareOfTime(bus, hooks, { a: 10, b: 10 }, 'subscribeBatch', { size: 8 })).toBeCloseTo(0.75, 1);
  });

  it('count the time of runs that have not ended', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    let quick = 0;
    await bus.publishMany(
      name,
      numbered(4000, (n) => ({ tenant: n % 2 ? 'quick' : 'endless' })),
    );
    const handle = (message) => (message.tenant === 'quick' ? sleep(10, quick++) : hang(message));
    await bus.subscribe(name, 'main', handle, { concurrency: 20 });
    await until(() => quick > 1000, 'the quick tenant to keep its slots');
    expect((await bus.admin.tenant(name, 'main', 'endless')).inFlight).toBeLessThan(20);
  });

  it('earn nothing by being idle', async (context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    await bus.subscribe(name, 'main', ({ tenant }) => order.push(tenant) && sleep(10), { concurrency: 4 });
    await bus.publishMany(name, [...of('late', 1), ...of('busy', 3000)]);
    await until(() => order.length > 300, 'the busy tenant to have had much time');
    await bus.publishMany(name, of('late', 300));
    const turns = () => order.slice(order.indexOf('late', 10));
    await until(() => order.includes('late', 10) && turns().length > 250, 'both to have had turns');
    expect(countOf(turns().slice(0, 250), 'busy')).toBeGreaterThan(50);
  });

  it('do not keep a backlog waiting by always being new', async (context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    let next = 0;
    const newcomer = () => bus.publish(name, 0, { tenant: `new-${next++}` });
    await bus.publishMany(name, of('steady', 100));
    await Promise.all(range(20).map(newcomer));
    const handle = ({ tenant }) => Promise.all([order.push(tenant), sleep(5), tenant !== 'steady' && newcomer()]);
    await bus.subscribe(name, 'main', handle, { concurrency: 2 });
    await until(() => order.length > 600, 'many turns');
    expect(countOf(order.slice(100), 'steady')).toBeGreaterThan(5);
  });

  it('each have their own keys', async (context) => {
    const [bus, name, started] = [await shared.bus(context), uniqueName(), []];
    const tenants = ['a', 'b', undefined, 'a', 'b', undefined];
    await bus.publishMany(
      name,
      numbered(6, (n) => ({ tenant: tenants[n], key: 'order-17' })),
    );
    await bus.subscribe(name, 'main', (message) => started.push(message.data) && hang(message));
    await untilStats(bus, name, 'main', ({ inFlight, blocked }) => inFlight === 3 && blocked === 3);
    expect(started.toSorted()).toEqual([0, 1, 2]);
  });

  it('are heeded in entries from a plain XADD', async (context) => {
    const [bus, hooks, seen] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] }), []];
    await bus.publish(hooks, 'first');
    const adding = shared.redis.client.pipeline();
    const add = (...fields) => adding.xadd(keysOf(hooks.name).of('log'), '*', ...fields, 'data', '1', 'ackline', '1');
    for (const _ of range(5000)) add('tenant', 'importer', 'priority', 'urgent');
    add('tenant', 'small', 'priority', 'low');
    await adding.exec();

    await bus.subscribe(hooks, 'main', ({ tenant, priority }) => seen.push(`${tenant} ${priority}`) && sleep(20));
    await until(() => seen.includes('small low'), 'the small tenant');
    expect(seen.indexOf('small low')).toBeLessThan(500);
    expect(new Set(seen)).toEqual(new Set(['undefined normal', 'importer normal', 'small low']));
  });

  it('leave nothing behind once they have gone', async (context) => {
    const [bus, name, { client }] = [await shared.bus(context), uniqueName(), shared.redis];
    const failOnce = ({ data, attempt }) => data % 100 === 0 && attempt === 1 && Promise.reject(new Error('Once'));
    await bus.subscribe(name, 'main', failOnce, {
      concurrency: 100,
      retry: QUICK,
      perTenant: { rateLimit: { max: 5, per: 100 } },
    });
    await bus.publishMany(
      name,
      numbered(3000, (n) => ({ tenant: `t${n}`, key: 'k' })),
    );
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 3000 });

    const stateKey = keysOf(name).ofGroup('state', 'main');
    const groupKeys = async () => (await client.keys(`ackline:{${name}:0}:*:main`)).map((key) => key.split(':').at(-2));
    await until(async () => (await groupKeys()).length === 2, 'rate windows to close');
    expect((await groupKeys()).sort()).toEqual(['state', 'workers']);
    expect(await client.hmget(stateKey, 'backlogBytes', 'tenants', 'turns')).toEqual(['0', '0', null]);
  });

  it('do not run their backlog twice for a replay, unless its order needs that', async (context) => {
    const [bus, name, runs, slot] = [await shared.bus(context), uniqueName(), [], gate()];
    const keyOf = (n) => (n === 0 || n >= 998 ? 'replayed' : n > 1 && n % 2 ? `k${n % 10}` : undefined);
    await bus.publishMany(
      name,
      numbered(1000, (n) => ({ tenant: 'acme', key: keyOf(n) })),
    );
    await bus.subscribe(
      name,
      'main',
      ({ data }) => (runs.push(data) > 1 ? slot.opened : untilRead(shared.redis, name, 1000)),
      {
        concurrency: 1,
      },
    );
    await until(() => runs.length === 2, 'the second run');
    await bus.admin.replay(name, 'main');
    await untilStats(bus, name, 'main', ({ waiting, inFlight }) => waiting + inFlight === 1002);
    slot.open();
    await drained(bus, name, 'main');
    expect([runs.length, runs.filter((n) => keyOf(n) === 'replayed')]).toEqual([1003, [0, 998, 999, 0, 998, 999]]);
  });

  it('cost a topic that has none nothing', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publishMany(name, numbered(2000));
    await bus.subscribe(name, 'main', hang, { concurrency: 5 });
    expect(await untilStats(bus, name, 'main', ({ inFlight }) => inFlight === 5)).toMatchObject({ tenants: [] });
    await untilRead(shared.redis, name, 5);
    expect(await shared.redis.client.exists(keysOf(name).ofGroup('tenants', 'main'))).toBe(0);
  });
});

it('on a Cluster, tenants on different nodes share time, and a tenant keeps to one partition', async () => {
  await using cluster = await startCluster({ persistence: 'none' });
  const bus = await openBus({ ...cluster.connection, durability: 'unchecked' });
  const hooks = topic('hooks', { partitions: 4, groups: ['main'] });
  await bus.publishMany(
    hooks,
    numbered(8000, (n) => ({ tenant: n % 2 ? 'a' : 'b', key: `k${n}` })),
  );
  const [logA, logB] = ['a', 'b'].map((tenant) => keysOf('hooks', partitionOfKey(tenant, 4)).of('log'));
  const [nodeA, nodeB] = [await cluster.ownerOf(logA), await cluster.ownerOf(logB)];
  expect([nodeA === nodeB, await nodeA.client.xlen(logA), await nodeB.client.xlen(logB)]).toEqual([false, 4000, 4000]);
  expect(await shareOfTime(bus, hooks, { a: 10, b: 200 })).toBeCloseTo(0.5, 0.7);
  await bus.close();
});
