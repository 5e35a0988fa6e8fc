import { describe, expect, test } from 'vitest';
import { BackpressureError, DeadLetter, topic } from '../../src/index.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startRedis } from '../support/index.js';
import { fillWithLarge, gather, kilobytes, large, MB, range, refusal } from './traffic.js';

async function startSmall(context, args = []) {
  const redis = await startRedis({ persistence: 'none', maxmemory: '32mb', args });
  const open = () => openBus({ url: redis.url, durability: 'unchecked' }, context);
  return { redis, open, bus: await open() };
}

/** Takes the server past its limit, as another application would. */
async function overfill(redis) {
  for (let n = 0; await redis.client.set(`other:${n}`, 'x'.repeat(30_000)).catch(() => false); n++);
  await redis.client.config('SET', 'maxmemory', '30mb');
  await expect(redis.client.set('one', 'more')).rejects.toThrow(/^OOM/);
}

describe.concurrent('maxmemory', () => {
  test.for(['noeviction', 'volatile-lru'])(
    'with %s, a worker started on a full server drains it, retries included, and publishing works again',
    async (policy, context) => {
      const { redis, open, bus } = await startSmall(context, ['--maxmemory-policy', policy]);
      const { confirmed, error, expectIn } = await fillWithLarge(bus, 'orders');
      expect(error).toBeInstanceOf(BackpressureError);
      expect(confirmed.length).toBeGreaterThan(600);
      expect(await bus.admin.alerts()).toContainEqual(expect.objectContaining({ kind: 'server-full' }));
      await overfill(redis);
      expect((await fillWithLarge(await open(), 'orders')).confirmed).toEqual([]);

      const numbers = [];
      const handler = ({ data, attempt }) => {
        if (data.n % 2 === 0 && attempt === 1) throw new Error('Once more');
        numbers.push(data.n);
      };
      await (await open()).subscribe('orders', 'billing', handler, { concurrency: 100, retry: { base: 50 } });
      await drained(bus, 'orders', 'billing');
      expectIn(numbers);
      await bus.publishMany('orders', large(125));
    },
  );

  test("another topic's history gives way", async (context) => {
    const { open, bus } = await startSmall(context);
    const other = await open();
    await gather(other, 'old', 'billing');
    await other.publishMany('old', large(1500));
    await drained(other, 'old', 'billing');
    await other.close();
    expect((await bus.admin.stats('old')).entries).toBeGreaterThan(1250);

    await bus.publishMany('new', large(1625));
    expect((await bus.admin.stats('old')).entries).toBeLessThan(875);
  });

  test("so does that of the topic's other partitions", async (context) => {
    const { bus } = await startSmall(context);
    const orders = topic('orders', { partitions: 2 });
    const keyed = (count, key) => large(count).map((item) => ({ ...item, key }));
    const worker = await bus.subscribe(orders, 'billing', () => {}, { ordered: false, concurrency: 100 });
    await bus.publishMany(orders, keyed(1500, 'a'));
    await drained(bus, orders, 'billing');
    await worker.close();

    // The slots of 'a' and 'b' are 15495 and 3300.
    await bus.publishMany(orders, keyed(1625, 'b'));
  });

  test('the error names the group that holds the space, in whichever topic', async (context) => {
    const { bus } = await startSmall(context);
    await fillWithLarge(bus, topic('audit', { groups: ['archiver'] }));
    const { error } = await fillWithLarge(bus, 'orders');
    expect(error).toBeInstanceOf(BackpressureError);
    expect(error.message).toMatch(/near its maxmemory.*"audit".*Group "archiver" holds/);
  });

  test('the error adds up the partitions of a topic', async (context) => {
    const { bus } = await startSmall(context);
    await bus.publishMany(topic('small', { groups: ['billing'] }), large(200));
    const { error } = await fillWithLarge(bus, topic('audit', { partitions: 8, groups: ['archiver'] }));
    expect(error.message).toMatch(/"audit", at [\d.]+mb. Group "archiver" holds [\d.]+mb of backlog/);
  });

  test("the error blames no topic for keys that are not Ackline's, or for a message that is too large", async (context) => {
    const { redis, open, bus } = await startSmall(context);
    const orders = topic('orders', { groups: ['billing'], maxMessageBytes: '32mb' });
    await bus.publishMany(orders, kilobytes(100));
    const tooLarge = await refusal(bus.publish(orders, new Uint8Array(20 * MB), { timeout: '3s' }));
    expect(tooLarge.message).toContain('Publish smaller messages');

    await bus.close({ timeout: 0 });
    await overfill(redis);
    const { error } = await fillWithLarge(await open(), orders);
    expect(error.message).toContain("keys that are not Ackline's");
    expect(error.message).not.toContain('billing');
  });

  test('what failures add to a full server is bounded', async (context) => {
    const { redis, bus } = await startSmall(context);
    await bus.publishMany(
      'orders',
      range(20_000).map((n) => ({ data: n })),
    );
    await overfill(redis);
    const failure = new DeadLetter('x'.repeat(2000));
    await bus.subscribe('orders', 'failing', () => Promise.reject(failure), { concurrency: 200 });

    await untilStats(bus, 'orders', 'failing', (group) => group.suspended && group.inFlight === 0);
    expect(Number((await redis.info('memory')).used_memory)).toBeLessThan(32 * MB + 16 * MB);
  });
});
