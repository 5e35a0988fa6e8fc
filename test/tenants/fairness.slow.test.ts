import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { numbered, useRedis } from './support.js';

const shared = useRedis();

describe('tenants', () => {
  it('are all found early in a backlog of a thousand, however quick the handlers', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const backlog = numbered(30_000, (n) => ({ data: n, tenant: `tenant-${n % 1000}` }));
    await bus.publishMany(name, backlog, { timeout: '30s' });
    let [handled, asking] = [0, undefined];
    const handler = () => {
      if (++handled === 8000) asking = shared.redis.client.xinfo('GROUPS', `ackline:{${name}:0}:log`);
    };
    await bus.subscribe(name, 'main', handler, { concurrency: 100 });
    const [group] = await until(() => asking, 'a quarter of the backlog');
    expect(group[group.indexOf('entries-read') + 1]).toBe(30_000);
  });

  it('leave handlers their room in a topic, however many they are', async (context) => {
    const [bus, hooks] = [await shared.bus(context), topic(uniqueName(), { maxBytes: '2mb' })];
    await bus.publishMany(
      hooks,
      numbered(5000, (n) => ({ tenant: `user-${n}` })),
    );
    const handle = ({ data, tenant }) => data !== 'next' && bus.publish(hooks, 'next', { tenant });
    await bus.subscribe(hooks, 'main', handle, { concurrency: 50 });
    await untilStats(bus, hooks, 'main', ({ handled }) => handled === 10_000);
  });
});
