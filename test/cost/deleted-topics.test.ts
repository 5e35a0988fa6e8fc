import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { range, start } from './support.js';

const TOPICS = 'ackline:topics';

describe('once the mark of a deletion has gone', () => {
  async function deleteMany(bus) {
    await Promise.all(range(260).map(async (n) => (await catalogOf(bus).open(topic(`brief-${n}`))).delete()));
  }

  test('a process that knew the topic neither brings it back nor reports a loss', async () => {
    const { redis, bus, open } = await start();
    const [publisher, observer] = [await open(), await open()];
    await publisher.publish(topic('orders', { groups: ['old'] }), 1);
    await observer.admin.stats('orders');
    await bus.admin.deleteTopic('orders');
    await deleteMany(bus);
    expect(await redis.client.hexists(TOPICS, 'orders')).toBe(0);
    // All that is left is the last 256 marks, and the list of them.
    expect([await redis.client.keys('*:{brief-*'), await redis.client.hlen(TOPICS)]).toEqual([[], 257]);

    expect(await catalogOf(observer).names()).toEqual([]);
    await publisher.publish('orders', 2);
    expect(await bus.admin.stats('orders')).toMatchObject({ published: 1, loss: null });
  });

  test('a topic of that age is listed again if only its listing was lost', async () => {
    const { redis, bus, open } = await start();
    const operator = await open();
    await catalogOf(operator).open(topic('earlier'));
    await bus.publish('orders', 1);
    await operator.admin.deleteTopic('earlier');
    await redis.client.hdel(TOPICS, 'orders');
    await deleteMany(operator);

    expect(await catalogOf(bus).names()).toEqual(['orders']);
  });

  test('a loss of everything is still taken for a loss', async () => {
    const { redis, bus, open } = await start();
    const operator = await open();
    await bus.publish(topic('orders', { groups: ['main'] }), 1);
    await redis.client.flushall();
    await deleteMany(operator);

    await bus.publish('orders', 2);
    expect(await bus.admin.stats('orders')).toMatchObject({ loss: { messages: 0 }, groups: { main: { waiting: 1 } } });
  });

  test("that of a topic with an outbox's checkpoint is still there for its relay", async () => {
    const { redis, bus } = await start();
    await bus.publish('orders', 1);
    await redis.client.xadd('ackline:{orders:0}:receipts', '*', 'checkpoint', '{}');
    await bus.admin.deleteTopic('orders');
    await deleteMany(bus);

    expect(await catalogOf(bus).deletionTime('orders')).toBeGreaterThan(0);
  });
});
