import { describe, it } from 'vitest';
import { topic } from '../../src/index.js';
import { uniqueName, untilStats } from '../support/bus.js';
import { useRedis, workerProcesses } from './support.js';

const shared = useRedis();

describe("a tenant's rate", () => {
  it("does not keep another tenant's poison message from being found", async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    await bus.publishMany(orders, [
      { tenant: 'limited', data: { n: 0, work: 500 } },
      { tenant: 'acme', data: { n: 1, exit: true, work: 50 } },
    ]);
    await bus.admin.setTenant(orders, 'main', 'limited', { rateLimit: { max: 1, per: '1h' } });
    workerProcesses(shared.redis, context).supervise({ topics: [orders.name] });
    await untilStats(bus, orders, 'main', ({ dead }) => dead === 1, 55_000);
  });
});
