import { expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { gate } from '../failure/support.js';
import { drained, openBus, uniqueName } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { untilEvent } from './support.js';

const orders = topic('orders', { groups: ['billing'] });

test('on defaults, keys that hang in every slot are named by an alert within a minute', async (context) => {
  const redis = await startRedis();
  const bus = await openBus({ url: redis.url, prefix: uniqueName() }, context);
  const events = [];
  bus.on('alert', (event) => events.push(event));
  const release = gate();
  await bus.subscribe(orders, 'billing', ({ data }) => data % 20 === 0 && release.opened);
  await bus.publishMany(
    orders,
    Array.from({ length: 400 }, (_, index) => ({ key: `customer-${index}`, data: index })),
  );

  const alert = await until(() => events[0], 'an alert', { timeout: 60_000 });
  expect(alert).toMatchObject({ kind: 'stalled', severity: 'critical', topic: 'orders', group: 'billing' });
  const named = Array.from(alert.summary.matchAll(/"customer-(\d+)"/g), ([, index]) => Number(index));
  expect(named).toEqual([0, 20, 40, 60, 80, 100, 120, 140, 160, 180]);
  expect(bus.health()).toEqual({ ok: true, problems: [], warnings: [] });

  release.open();
  await untilEvent(events, 'resolved', 'stalled');
  expect((await drained(bus, orders, 'billing')).stalled).toBeNull();
});
