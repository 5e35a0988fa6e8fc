import { expect, onTestFinished, test } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.js';
import { topic } from '../../src/index.js';
import { openBus, uniqueName } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { ask, BILLING, bury, openDashboard, orders } from './support.js';

test('one server purges the 100,000 letters that another previewed, and no others', { timeout: 240_000 }, async () => {
  const redis = await startRedis();
  const prefix = uniqueName('app');
  const { bus, url } = await openDashboard(redis, {}, { prefix, monitor: false });
  const other = await serveDashboard(await openBus({ url: redis.url, prefix, monitor: false }), { port: 0 });
  onTestFinished(other.close);
  const messages = orders(100_010, (index) => ({ error: index < 10 ? 'Keep' : 'Card declined' }));
  await bury(bus, messages, topic('orders', { partitions: 4 }));
  await bus.admin.review('orders', 'billing', { cause: 'DeadLetter: Card declined' });
  const { count, snapshot } = (await ask(`${url}api/preview?${BILLING}&reviewed=yes`)).body;
  await bus.admin.review('orders', 'billing');

  const body = { action: 'purge', limit: count, snapshot, confirm: true };
  expect([count, (await ask(`${other.url}api/jobs?${BILLING}&reviewed=yes`, { body })).status]).toEqual([100_000, 200]);
  const isDone = async () => (await ask(`${other.url}api/overview`)).body.jobs[0].state === 'done';
  await until(isDone, 'the purge', { timeout: 120_000, interval: 200 });
  expect(await bus.admin.causes('orders', 'billing')).toEqual([{ cause: 'DeadLetter: Keep', count: 10 }]);
});
