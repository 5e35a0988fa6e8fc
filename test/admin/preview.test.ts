import { describe, expect, test } from 'vitest';
import { collect, drained, openBus } from '../support/bus.js';
import { failing, idsOf, obey, sharedRedis, topicWithLetters } from './support.js';

const redis = sharedRedis();

async function withLetters(context, messages, topicOptions = {}) {
  const bus = await openBus({ url: redis.url }, context);
  const orders = await topicWithLetters(bus, messages, topicOptions);
  const on =
    (method) =>
    (filter = {}, options = {}) =>
      bus.admin[method](orders, 'billing', filter, options);
  const ids = async (filter = {}) => idsOf(await collect(bus.admin.deadLetters(orders, 'billing', filter)));
  const purge = (filter, options = {}) => on('purge')(filter, { ...options, confirm: true });
  return { bus, orders, ids, purge, preview: on('preview'), review: on('review'), redrive: on('redrive') };
}

describe.concurrent("a preview's filter", () => {
  test.for(['purge', 'redrive', 'review'])('keeps a %s from letters that are reviewed later', async (name, context) => {
    const letters = await withLetters(context, failing(6), { partitions: 3 });
    const all = await letters.ids();
    await letters.review({ ids: all.slice(4) });
    const { count, filter } = await letters.preview({ reviewed: true });
    await letters.review({ ids: all.slice(0, 4) }, { note: 'Keep' });

    expect([count, await letters[name](filter)]).toEqual([2, 2]);
    const left = await collect(letters.bus.admin.deadLetters(letters.orders, 'billing'));
    expect(idsOf(left.filter(({ review }) => review.note === 'Keep'))).toEqual(all.slice(0, 4));
  });

  test('with a limit, takes no other letter in place of one that has gone', async (context) => {
    // A snapshot writes a partition's number in base 36, so these take one digit or two.
    const { ids, preview, purge, redrive } = await withLetters(context, failing(40), { partitions: 48 });
    const all = await ids();
    const { count, causes, filter } = await preview({}, { limit: 10 });
    expect([count, causes[0].count, await ids(filter)]).toEqual([10, 10, all.slice(0, 10)]);
    await redrive({ ids: all.slice(0, 3) });

    expect(await purge(filter)).toBe(7);
    expect(await ids()).toEqual(all.slice(10));
  });

  test('keeps out later failures, also on a partition whose clock is behind', async (context) => {
    const { bus, orders, ids, preview, purge } = await withLetters(context, [{ data: {} }], { partitions: 2 });
    const nothing = await preview();
    await redis.client.hset(`ackline:{${orders}:0}:meta`, 'serial', `${Date.now() + 60_000}000`);
    await bus.subscribe(orders, 'billing', obey);
    const fail = async (stem) => {
      const messages = failing(20).map(({ id, data }) => ({ id: stem + id, key: id, data }));
      await bus.publishMany(orders, messages);
      await drained(bus, orders, 'billing');
      return idsOf(messages).sort();
    };
    await fail('early');
    const { filter } = await preview();
    const late = await fail('late');

    expect([await purge(nothing.filter), await purge(filter)]).toEqual([0, 20]);
    expect((await ids()).sort()).toEqual(late);
  });

  test('holds for a group that only some partitions have', async (context) => {
    const { orders, preview, purge } = await withLetters(
      context,
      failing(40).map((m) => ({ ...m, key: m.id })),
      { partitions: 2 },
    );
    const stored = await redis.client.zcard(`ackline:{${orders}:1}:dead:billing`);
    await redis.client.hset(`ackline:{${orders}:0}:groups`, 'billing', 'deleted');
    const { count, filter } = await preview({}, { limit: 3 });

    expect([count, await purge(filter)]).toEqual([3, 3]);
    expect(await redis.client.zcard(`ackline:{${orders}:1}:dead:billing`)).toBe(stored - 3);
  });

  test('leaves a note that was written after the preview', async (context) => {
    const { bus, orders, preview, review } = await withLetters(context, failing(2));
    const { filter } = await preview();
    await review({ id: 'm0' }, { note: 'First' });

    expect(await review(filter, { note: 'Second' })).toBe(1);
    const letters = await collect(bus.admin.deadLetters(orders, 'billing'));
    expect(letters.map(({ review }) => review.note)).toEqual(['First', 'Second']);
  });

  test('is refused once an older letter has been put back, as a relay does after a loss of data', async (context) => {
    const { orders, ids, preview, purge } = await withLetters(context, failing(3));
    const index = `ackline:{${orders}:0}:dead:billing`;
    const [ref, serial] = await redis.client.zpopmin(index);
    const { filter } = await preview();
    await redis.client.zadd(index, serial, ref);

    await expect(purge(filter)).rejects.toThrow('Preview again');
    expect(await ids()).toHaveLength(3);
  });

  test('is refused with another kind or other conditions, or when it is damaged', async (context) => {
    const { ids, preview, purge } = await withLetters(context, [...failing(2), { data: { discard: 'stale' } }]);
    const discards = await preview({}, { kind: 'discarded' });
    const { snapshot } = (await preview({ id: 'm1' })).filter;

    await expect(purge(discards.filter)).rejects.toThrow('another topic, group, kind or filter');
    await expect(purge({ snapshot })).rejects.toThrow('another topic, group, kind or filter');
    await expect(purge({ id: 'm1', snapshot: `${snapshot}?` })).rejects.toThrow('as a preview gave it');
    expect(await purge(discards.filter, { kind: 'discarded' })).toBe(1);
    expect(await ids()).toHaveLength(2);
  });
});
