import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { numbered, range } from '../failure/support.js';
import { uniqueName, untilStats } from '../support/bus.js';
import { expectNothingLeft, shared, stuckGroup } from './live-support.js';

describe.concurrent('skip', () => {
  it('of blocked messages leaves the rest of their key in order, however deep they lie', async (context) => {
    const { bus, admin, orders, broken, runs } = await stuckGroup(context);
    await bus.publishMany(
      orders,
      range(2500).map((n) => ({ data: 1037 + n, key: 'a', id: `m${1037 + n}` })),
    );
    await untilStats(bus, orders, 'main', ({ blocked }) => blocked === 3534);
    for (const id of ['m3536', 'm3400', 'm1037']) expect(await admin.skip(orders, 'main', { id })).toBe(1);
    expect(await admin.skip(orders, 'main', { key: 'b', state: 'blocked' })).toBe(30);
    expect(await admin.blockers(orders, 'main')).toMatchObject([
      { behind: 3497 },
      { behind: 4 },
      { key: 'b', behind: 0 },
    ]);
    await bus.publish(orders, 3537, { key: 'a' });
    broken.clear();
    await admin.retryNow(orders, 'main');
    await expectNothingLeft(bus, orders);
    expect(runs.filter((n) => n >= 36)).toEqual(range(3538).filter((n) => n >= 36 && ![3536, 3400, 1037].includes(n)));
  });

  it('of very many does not suspend the group', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { maxBytes: '12mb', groups: ['main'] })];
    await bus.publishMany(
      orders,
      numbered(30_000, (n) => ({ key: n < 29_999 ? 'a' : 'healthy' })),
    );
    await bus.admin.skip(orders, 'main', { key: 'a' });
    await bus.subscribe(orders, 'main', () => {});
    const { usage, suspended } = await untilStats(bus, orders, 'main', ({ handled }) => handled === 1);
    expect([usage.failures > 20 * 2 ** 20, suspended]).toEqual([true, false]);
  });
});
