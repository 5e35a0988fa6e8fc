import { expect, test } from 'vitest';
import { range } from '../durability/traffic.js';
import { openBus } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';

/** A little longer than it takes for an unused socket to count as idle. */
const IDLE = '13s';

test('a handler can publish after a quiet spell while others block the event loop', { timeout: 90_000 }, async () => {
  const { url } = await startRedis({ password: 'secret' });
  const bus = await openBus({ url, password: 'secret' });
  await bus.publish('orders-billed', 0);
  const outcomes: unknown[] = [];
  await bus.subscribe('orders', 'billing', async ({ data }) => {
    if (data === 0) {
      outcomes.push(await bus.publish('orders-billed', 1, { timeout: '15s' }).catch(({ message }) => message));
    } else if (outcomes.length === 0) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2200);
    }
  });
  const orders = range(20).map((data) => ({ data, delay: IDLE }));
  await bus.publishMany('orders', orders);

  await until(() => outcomes.length > 0, 'the handler to end', { timeout: 80_000 });
  expect(outcomes).toMatchObject([{ duplicate: false }]);
});
