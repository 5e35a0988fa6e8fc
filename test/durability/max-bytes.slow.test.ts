import { expect, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startRedis } from '../support/index.js';
import { MB, range } from './traffic.js';

test('what failures add is bounded, and the group goes on once they are redriven', async (context) => {
  const { url } = await startRedis({ persistence: 'none' });
  const bus = await openBus({ url, durability: 'unchecked' }, context);
  const orders = topic('swelling', { maxBytes: '3mb' });
  await bus.publishMany(
    orders,
    range(30_000).map((n) => ({ data: n })),
  );
  const failure = new DeadLetter('x'.repeat(2000));
  let isMended = false;
  await bus.subscribe(orders, 'failing', () => isMended || Promise.reject(failure), { concurrency: 200 });

  const { waiting } = await untilStats(bus, orders, 'failing', (group) => group.suspended && group.inFlight === 0);
  expect(waiting).toBeGreaterThan(0);
  expect((await bus.admin.stats(orders)).bytes).toBeLessThan(2 * 3 * MB + 9 * MB);

  isMended = true;
  await bus.admin.redrive(orders, 'failing');
  expect(await drained(bus, orders, 'failing')).toMatchObject({ handled: 30_000, dead: 0 });
});
