import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { numbered, range, useRedis } from './support.js';

const shared = useRedis();

describe('a delayed message', () => {
  it('reaches every idle group, and is never early', async (context) => {
    const orders = topic(uniqueName(), { partitions: 2 });
    const lateness = [];
    for (const group of ['a', 'b', 'c']) {
      await (await shared.bus(context)).subscribe(orders, group, ({ data }) => lateness.push(Date.now() - data));
    }

    const bus = await shared.bus(context);
    // The latest first, so that each publish has to bring the workers' alarms forward.
    const start = Date.now();
    for (const n of range(20)) {
      const due = Math.max(start + 1300 - n * 53, Date.now() + 20);
      await bus.publish(orders, due, n % 2 ? { at: new Date(due) } : { delay: Math.max(due - Date.now(), 0) + 1 });
    }

    await until(() => lateness.length === 60, 'every group to get every message');
    expect(Math.min(...lateness)).toBeGreaterThanOrEqual(0);
  });

  it('is no backlog until it is due, and then waits for a group that has no worker', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    await bus.publish(orders, 'far', { delay: '90d' });
    expect(await bus.admin.stats(orders)).toMatchObject({
      delayed: 1,
      groups: { main: { waiting: 0, oldestAgeMs: 0 } },
    });

    const { id } = await bus.publish(orders, 'near', { delay: 50, key: 'k', headers: { trace: 't' } });
    await untilStats(bus, orders, 'main', ({ waiting }) => waiting === 1);
    const got = [];
    await bus.subscribe(orders, 'main', (message) => got.push(message));
    await drained(bus, orders, 'main');
    expect(got).toMatchObject([{ id, data: 'near', key: 'k', headers: { trace: 't' }, attempt: 1 }]);
  });

  it('keeps the order of publishing among 1,000 that are due at one time', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const at = new Date(Date.now() + 200);
    const got = [];
    await bus.subscribe(name, 'main', ({ key, data }) => key === 'k0' && got.push(data));
    await bus.publishMany(
      name,
      numbered(1000, (n) => ({ at, key: `k${n % 10}` })),
    );
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1000);
    expect(got).toEqual(range(100).map((n) => n * 10));
  });

  it.for([500, 5000])(
    'is not overtaken by a later message of its key, when %i fell due with no worker',
    async (count, context) => {
      const [bus, gone, name, got] = [await shared.bus(context), await shared.bus(context), uniqueName(), []];
      const at = new Date(Date.now() + 1500);
      await gone.publishMany(
        name,
        numbered(count, () => ({ key: 'one', at })),
      );
      // While it lives, a publisher moves them to the stream itself.
      await gone.close();
      await until(async () => (await bus.admin.stats(name)).delayed === 0, 'them to fall due');
      for (const n of range(3)) await bus.publish(name, count + n, { key: 'one' });
      expect(await bus.admin.stats(name)).toMatchObject({ delayed: 0 });

      await bus.subscribe(name, 'main', ({ data }) => got.push(data));
      await drained(bus, name, 'main');
      expect(got).toEqual(range(count + 3));
    },
  );

  it('goes at once if its time has passed, and is refused with both delay and at', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publish(name, 1, { at: new Date(Date.now() - 1000) });
    await expect(bus.publish(name, 2, { at: new Date(), delay: 1 })).rejects.toThrow('delay or at, not both');
    expect(await bus.admin.stats(name)).toMatchObject({ delayed: 0, entries: 1 });
  });
});
