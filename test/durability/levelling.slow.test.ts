import { expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { fill, kilobytes, large, MB, range } from './traffic.js';

const HISTORY = MB;
/** As many as the history holds. */
const PER_ROUND = 128;
const ROUNDS = 10;

/** What the keys take by Redis's own count, which leaves out scripts and the buffers of clients. */
async function memoryOfKeys({ client }) {
  const sizes = await Promise.all((await client.keys('*')).map((key) => client.memory('USAGE', key, 'SAMPLES', 0)));
  return sizes.reduce((total, size) => total + (size ?? 0), 0);
}

async function start(options = {}) {
  const redis = await startRedis({ persistence: 'none' });
  const bus = await openBus({ url: redis.url, durability: 'unchecked' });
  return { redis, bus, orders: topic('orders', { history: { bytes: HISTORY }, ...options }) };
}

const never = () => new Promise(() => {});
const failing = () => Promise.reject(new Error('Not yet'));

test.for([
  { name: 'all is well', handler: () => {} },
  { name: 'one message is stuck', first: {}, handler: ({ data }) => data === 'odd one' && never(), left: 1 },
  {
    name: 'one key is blocked',
    first: { key: 'blocked' },
    followers: 5,
    handler: ({ data }) => data === 'odd one' && never(),
    left: 1 + 5 * ROUNDS,
  },
  { name: 'every message fails twice', handler: ({ attempt }) => attempt < 3 && failing() },
])('with ten times the history flowing through, memory levels off when $name', async (scenario) => {
  const { first, followers = 0, handler, left = 0 } = scenario;
  const { redis, bus, orders } = await start();
  await bus.subscribe(orders, 'work', handler, { concurrency: 100, retry: { base: 1, cap: 1 } });
  if (first) await bus.publish(orders, 'odd one', first);

  let peak = 0;
  for (const round of range(ROUNDS, 1)) {
    await bus.publishMany(orders, [
      ...kilobytes(followers).map((item) => ({ ...item, ...first })),
      ...large(PER_ROUND),
    ]);
    await untilStats(bus, orders, 'work', ({ handled }) => handled === round * PER_ROUND);
    peak = Math.max(peak, await memoryOfKeys(redis));
  }

  expect(peak).toBeLessThan(3.5 * HISTORY);
  await until(async () => (await memoryOfKeys(redis)) < 1.6 * HISTORY, 'memory to settle');
  const { waiting, inFlight, totals } = (await bus.admin.stats(orders)).groups.work;
  expect({ left: waiting + inFlight, lost: totals.lost }).toEqual({ left, lost: 0 });
});

test('when every message fails for good, memory levels off near maxBytes and none is dropped', async () => {
  const { redis, bus, orders } = await start({ maxBytes: 4 * MB });
  await bus.subscribe(orders, 'work', failing, { concurrency: 100, retry: { attempts: 2, base: 1 } });
  const { error } = await fill(bus, orders, ROUNDS * 1024);

  expect(error.message).toContain('Group "work" holds');
  const { dead } = await drained(bus, orders, 'work');
  expect(dead).toBe((await bus.admin.stats(orders)).published);
  await until(async () => (await memoryOfKeys(redis)) < 2 * 4 * MB, 'memory to settle');
});
