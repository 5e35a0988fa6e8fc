// What format 1 could store too. The test of the upgrade relies on these topics having nothing newer.
import { topic } from '../../../dist/esm/index.js';
import { until } from '../../support/index.js';
import { BY, bus, FAR_OFF, loseWorker, obey, redis, untilStats } from './support.js';

export async function recordOrders() {
  const orders = topic('orders', { groups: ['billing', 'offline', 'paused'], history: { age: '3650d' } });
  const ids = ['handled', 'dead', 'dead-reviewed', 'dead-redriven', 'discarded', 'held'];
  await bus.publishMany(orders, [
    ...ids.map((id) => ({ id, data: { job: id } })),
    { id: 'retrying', key: 'c1', data: { job: 'shared' }, headers: { trace: 'abc' } },
    { id: 'blocked', key: 'c1', data: { job: 'blocked' } },
    { id: 'twin', data: { job: 'shared' } },
  ]);
  await redis.client.xadd('ackline:{orders:0}:log', '*', 'ackline', 1, 'id', 'undecodable', 'data', '{');
  const options = { idempotency: { key: ({ data }) => data.job }, rateLimit: { max: 1000, per: '1s' } };
  await loseWorker('orders', 'billing', options, (g) => g.dead === 4 && g.blocked === 2 && g.inFlight === 1);

  await bus.admin.review(orders, 'billing', { id: 'dead-reviewed' }, { note: 'Refunded', ...BY });
  await bus.admin.redrive(orders, 'billing', { id: 'dead-redriven' }, BY);
  await bus.admin.pause(orders, 'paused', BY);
  await bus.admin.setThresholds({ oldestAge: '90s' }, { topic: 'orders' }, BY);
  await bus.publish(orders, Uint8Array.of(0, 255), { id: 'unread' });
  await bus.publish(orders, { job: 'delayed' }, { id: 'delayed', at: FAR_OFF });
}

export async function recordShapes() {
  const wide = topic('wide', { partitions: 3, maxBytes: '30mb', groups: ['reader', 'deleted'] });
  await bus.publishMany(
    wide,
    [0, 1, 2, 3, 4, 5].map((data) => ({ data, key: `k${data}` })),
  );
  await bus.admin.deleteGroup(wide, 'deleted', BY);
  await redis.client.xadd('events', '*', 'user_id', 123);
  await bus.publish(topic('adopted', { stream: 'events', groups: ['audit'] }), 'native');
}

/** The one lasting worker has no free slot, so the suspect waits. */
export async function recordSuspect() {
  await bus.publish('risky', 0, { id: 'held-long' });
  await bus.subscribe('risky', 'runner', obey, { concurrency: 1, lease: '1s' });
  await untilStats('risky', 'runner', (g) => g.inFlight === 1);
  await bus.publish('risky', 1, { id: 'held-suspect' });
  for (const _ of [1, 2]) {
    await loseWorker('risky', 'runner', {}, (g) => g.inFlight === 2);
    await untilStats('risky', 'runner', (g) => g.inFlight === 1);
  }
  await until(() => redis.client.zcard('ackline:{risky:0}:suspected:runner'), 'the suspect');
}
