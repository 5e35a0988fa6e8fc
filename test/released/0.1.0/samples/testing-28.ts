import type { Handler } from 'ackline';
import { drain, testBus } from 'ackline/testing';
import { expect, test } from 'vitest';

declare const bill: Handler;

test('an order with no amount is discarded', async () => {
  await using bus = await testBus();
  await bus.subscribe('orders', 'billing', bill);
  await bus.publish('orders', { cents: 0 });

  expect(await drain(bus, 'orders', 'billing')).toMatchObject({ handled: 0, discarded: 1 });
});
