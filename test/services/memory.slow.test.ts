import { describe, expect, test } from 'vitest';
import { BackpressureError, topic } from '../../src/index.js';
import { fill, gather, kilobytes, MB, range } from '../durability/traffic.js';
import { drained, openBus } from '../support/bus.js';
import { startProxy, until } from '../support/index.js';
import { imitate } from './profiles.js';

const MAXMEMORY = 32 * MB;
const NO_INFO = { blockedInScripts: ['info'] };

async function start(context, rules, policy = 'noeviction') {
  const server = { maxmemory: String(MAXMEMORY), args: ['--maxmemory-policy', policy] };
  const { redis, url } = await imitate({ server, ...rules });
  return { redis, url, bus: await openBus({ url, durability: 'unchecked' }, context) };
}

/** Fills the server. Large messages that nobody reads take a part of it, which leaves fewer to handle one by one. */
async function fillWithOrders(bus, unreadMegabytes = 10) {
  await bus.publishMany('archive', Array(10 * unreadMegabytes).fill({ data: 'x'.repeat(MB / 10) }));
  return fill(bus, 'orders');
}

/** Only the room that is kept for handlers lets a full server pass its messages on to a second topic. */
async function expectPipelineToDrain(bus, { confirmed, error }) {
  expect(error).toBeInstanceOf(BackpressureError);
  expect(confirmed.length).toBeGreaterThan(3000);
  await gather(bus, 'shipments', 'work');
  const passOn = ({ data }) => bus.publish('shipments', { n: data.n });
  await bus.subscribe('orders', 'work', passOn, { concurrency: 200 });
  expect(await drained(bus, 'orders', 'work')).toMatchObject({ totals: { retried: 0 } });
}

const usedMemory = async (redis) => Number((await redis.info('memory')).used_memory);

describe.concurrent('where scripts may not call INFO', () => {
  test('publishers stop short of maxmemory, and a pipeline drains', async (context) => {
    const { redis, bus } = await start(context, NO_INFO);
    const filled = await fillWithOrders(bus);
    expect(await usedMemory(redis)).toBeLessThan(27 * MB);
    await expectPipelineToDrain(bus, filled);
  });

  test('a large message that is slow to arrive is let in while a worker is busy', async (context) => {
    const { url, bus } = await start(context, NO_INFO);
    const numbers = await gather(bus, 'orders', 'work');
    const proxy = await startProxy({ port: Number(new URL(url).port), url });
    const distant = await openBus({ url: proxy.url, durability: 'unchecked' }, context);
    await distant.publish('orders', { n: -1 });

    // A group that is busy is maintained every second.
    const traffic = setInterval(() => bus.publish('orders', { n: 0 }).catch(() => {}), 100);
    context.onTestFinished(() => clearInterval(traffic));
    proxy.latency = 1200;
    await distant.publish('orders', { n: 1, padding: 'x'.repeat(MB / 2) }, { timeout: '60s' });
    await until(() => numbers.includes(1), 'the large message');
  });
});

describe.concurrent('where maxmemory is hidden', () => {
  const HIDDEN = { hiddenInfo: ['maxmemory'] };

  test.for([{}, NO_INFO])('a full pipeline drains, and then history gives way: %j', async (rules, context) => {
    const { url, bus } = await start(context, { ...rules, ...HIDDEN });
    const filled = await fillWithOrders(bus, 18);
    expect(filled.error.message).toMatch(/near its maxmemory.*"archive"/);
    // The workers are on a bus that has seen no write refused.
    await expectPipelineToDrain(await openBus({ url, durability: 'unchecked' }, context), filled);
    await bus.publishMany('orders', kilobytes(2000), { timeout: '90s' });
  });

  test('handlers get one reserve past the limit, however often their process restarts', async (context) => {
    const { redis, url, bus } = await start(context, { ...NO_INFO, ...HIDDEN });
    const groups = ['first', 'second'];
    await bus.publish(topic('triggers', { groups }), 1);
    await bus.publish('shipments', 1);
    await fillWithOrders(bus, 24);

    const [confirmed, limits] = [[], []];
    for (const group of groups) {
      const own = await openBus({ url, durability: 'unchecked' }, context);
      await own.subscribe('triggers', group, async () =>
        confirmed.push((await fill(own, 'shipments')).confirmed.length),
      );
      await drained(own, 'triggers', group);
      limits.push(Number(await redis.client.hget('ackline:{shipments:0}:meta', 'serverLimit')));
      await own.close();
    }
    expect(confirmed[0]).toBeGreaterThan(500);
    expect(limits[1]).toBeGreaterThan(0);
    expect(limits[1]).toBeLessThanOrEqual(limits[0]);
    expect(await usedMemory(redis)).toBeLessThan(1.5 * MAXMEMORY);
  });
});

describe.concurrent('a server that is full of cache keys that expire', () => {
  async function startCache(context, rules, policy: string) {
    const { redis, bus } = await start(context, rules, policy);
    const value = 'x'.repeat(4000);
    await Promise.allSettled(range(9000).map((n) => redis.client.set(`cache:${n}`, value, 'EX', 3600)));
    return { redis, bus };
  }

  test.for([{}, NO_INFO])(
    'takes messages while it can evict, and keeps room for handlers: %j',
    async (rules, context) => {
      const { redis, bus } = await startCache(context, rules, 'volatile-lru');
      const filled = await fillWithOrders(bus);
      expect(await redis.client.dbsize()).toBeGreaterThan(100);
      await expectPipelineToDrain(bus, filled);
    },
  );

  test.for([{}, NO_INFO])(
    'lets a worker read past a hot key long after the last publish: %j',
    async (rules, context) => {
      const { redis, bus } = await startCache(context, rules, 'volatile-lru');
      await bus.publishMany('orders', [...range(1200).map(() => ({ data: 'hot', key: 'hot' })), { data: 'other' }]);
      // This is what a minute with no publish does to the estimate of the cache's keys.
      await redis.client.hset('ackline:{orders:0}:meta', 'evictableUntil', 1);
      await redis.client.set('cache:last', 'x'.repeat(MB / 2), 'EX', 3600);

      const started = new Set();
      await bus.subscribe('orders', 'work', ({ data }) => {
        started.add(data);
        return new Promise(() => {});
      });
      await until(() => started.has('other'), 'the message behind the hot key');
    },
  );

  test('raises no alert for the cache, and does once publishers wait', async (context) => {
    const { bus } = await startCache(context, {}, 'volatile-lru');
    const kinds = async () => (await bus.admin.alerts()).map(({ kind }) => kind);
    await bus.publish('orders', 1);
    expect(await kinds()).not.toContain('server-full');
    await fillWithOrders(bus);
    expect(await kinds()).toContain('server-full');
  });

  test('takes none under noeviction', async (context) => {
    const { bus } = await startCache(context, {}, 'noeviction');
    const { confirmed, error } = await fill(bus, 'orders');
    expect(confirmed).toEqual([]);
    expect(error.message).toContain("keys that are not Ackline's");
  });
});
