import assert from 'node:assert/strict';
import { test } from 'node:test';
import { drain, testBus } from 'ackline/testing';

test('a card that is always declined ends as a dead letter', async (t) => {
  const bus = await testBus();
  t.after(() => bus.close());

  await bus.subscribe('orders', 'billing', () => {
    throw new Error('Declined');
  });
  await bus.publish('orders', { cents: 500 }, { delay: '1d' });

  const stats = await drain(bus, 'orders', 'billing');
  assert.equal(stats.totals.retried, 9);
  assert.equal(stats.dead, 1);
});
