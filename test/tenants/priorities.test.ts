import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { collect, drained, uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { countOf, gate, keysOf, numbered, of, QUICK, range, untilRead, useRedis } from './support.js';

const shared = useRedis();

const PRIORITIES = ['low', 'normal', 'high'];

describe.concurrent('priorities', () => {
  it.for([0, 12])('are served 16 : 4 : 1, with handlers of %i ms', async (work, context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    const count = work ? 420 : 8400;
    await bus.publishMany(
      name,
      numbered(3 * count, (n) => ({ priority: PRIORITIES[n % 3] })),
    );
    await bus.subscribe(name, 'main', ({ priority }) => order.push(priority) && work && sleep(work));
    await until(() => order.length >= count, 'twenty rounds or more');
    const served = PRIORITIES.map((priority) => (21 * countOf(order.slice(0, count), priority)) / count);
    expect(served.map(Math.round)).toEqual([1, 4, 16]);
  });

  it.for([1, 8])('put a high message before a backlog of others, on %i partitions', async (partitions, context) => {
    const [bus, hooks, order, first] = [await shared.bus(context), topic(uniqueName(), { partitions }), [], gate()];
    await bus.subscribe(hooks, 'main', ({ priority }) => order.push(priority) && first.opened.then(() => sleep(30)), {
      concurrency: 1,
    });
    await bus.publishMany(hooks, numbered(8000));
    await until(() => order.length === 1, 'the first run');
    await bus.publish(hooks, 0, { priority: 'high' });
    const turns = range(partitions).map((index) => keysOf(hooks.name, index).ofGroup('turns', 'main'));
    const hasTurn = async (key) => (await shared.redis.client.zlexcount(key, '[high', '(low')) > 0;
    await until(async () => (await Promise.all(turns.map(hasTurn))).includes(true), 'the group to find it');
    first.open();
    await until(() => order.includes('high'), 'the high message');
    expect(order.indexOf('high')).toBeLessThan(3);
  });

  it('are fair to the tenants inside each', async (context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    const high = { priority: 'high' };
    await bus.publishMany(name, [...of('a', 400, high), ...of('b', 400, high), ...of('c', 100)]);
    await bus.subscribe(name, 'main', ({ tenant }) => order.push(tenant) && sleep(15), { concurrency: 5 });
    await until(() => order.length >= 200, 'some turns');
    for (const tenant of ['a', 'b']) expect(countOf(order.slice(0, 200), tenant)).toBeGreaterThan(20);
  });

  it('never overtake within a key', async (context) => {
    const [bus, name, runs] = [await shared.bus(context), uniqueName(), { a: [], b: [] }];
    const describe = (n) => ({ key: n % 2 ? 'a' : 'b', priority: PRIORITIES[n % 3] });
    await bus.publishMany(name, numbered(300, describe));
    await bus.subscribe(name, 'main', ({ key, data }) => runs[key].push(data));
    await drained(bus, name, 'main');
    expect(runs).toEqual({ a: range(150).map((n) => 2 * n + 1), b: range(150).map((n) => 2 * n) });
  });

  it('stay with a message through a delay, a retry and a redrive', async (context) => {
    const [bus, name, order] = [await shared.bus(context), uniqueName(), []];
    const handle = async ({ priority, tenant }) => {
      const runs = countOf(order, 'high acme');
      order.push(`${priority} ${tenant}`);
      await sleep(20);
      if (priority === 'high' && runs < 2) throw runs === 0 ? new Error('Once') : new DeadLetter('Twice');
    };
    await bus.publishMany(name, of('acme', 10_000));
    await bus.subscribe(name, 'main', handle, { concurrency: 2, retry: QUICK });
    await bus.publish(name, 0, { tenant: 'acme', priority: 'high', delay: 50 });
    const letters = await until(async () => (await collect(bus.admin.deadLetters(name, 'main')))[0], 'a letter');
    expect(letters).toMatchObject({ tenant: 'acme', priority: 'high' });
    await bus.admin.redrive(name, 'main');
    await until(() => countOf(order, 'high acme') === 3, 'the redriven run');
    expect(order.length).toBeLessThan(5000);
  });

  it('keep the order of publishing among equals', async (context) => {
    const [bus, name, order, first] = [await shared.bus(context), uniqueName(), [], gate()];
    await bus.subscribe(name, 'main', ({ data }) => order.push(data) && first.opened, { concurrency: 1 });
    await bus.publishMany(
      name,
      numbered(1000, () => ({ priority: 'low' })),
    );
    await untilRead(shared.redis, name, 1000);
    first.open();
    await drained(bus, name, 'main');
    expect(order).toEqual(range(1000));
  });

  it.for([{ priority: 'urgent' }, { tenant: '' }, { tenant: 'x'.repeat(257) }, { tenant: 7 }])(
    'refuses %o',
    async (options, context) => {
      const bus = await shared.bus(context);
      await expect(bus.publish('hooks', 0, options)).rejects.toThrow(`publish.${Object.keys(options)[0]} must be`);
    },
  );
});
