import { describe, expect, test } from 'vitest';
import { collect, drained, openBus, untilStats } from '../support/bus.js';
import { failing, idsOf, obey, sharedRedis, topicWithLetters } from './support.js';

const redis = sharedRedis();

const mixed = [
  { id: 'a', key: 'k1', data: { dead: 'Card 4242 declined' } },
  { id: 'b', key: 'k/"1"', data: { dead: 'Card 1881 declined' } },
  { id: 'c', key: 'k10', data: { dead: 'ÉCHEC: 100% of "key":"k1" [gone]' } },
  { id: 'd', key: 'k1', data: { discard: 'stale' } },
  { id: 'e', data: {} },
];

describe.concurrent('reading letters', () => {
  test('groups them by cause, with and without a filter', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, mixed, { partitions: 3 });

    const causes = await bus.admin.causes(orders, 'billing');
    expect(causes.map(({ count }) => count)).toEqual([2, 1]);
    expect(causes[0].cause).toBe('DeadLetter: Card # declined');
    expect(await bus.admin.causes(orders, 'billing', { reviewed: false })).toEqual(causes);
    expect(await bus.admin.causes(orders, 'billing', { key: 'k1' })).toEqual([{ ...causes[0], count: 1 }]);
    expect(await bus.admin.causes(orders, 'billing', {}, { kind: 'discarded' })).toEqual([
      { cause: 'Discard: stale', count: 1 },
    ]);
  });

  test('each filter picks exactly its letters', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, mixed);
    const [a, b, c] = await collect(bus.admin.deadLetters(orders, 'billing'));
    await bus.admin.review(orders, 'billing', { id: 'b' });

    for (const [filter, ids] of [
      [{ id: 'b' }, 'b'],
      [{ ids: ['c', 'a', 'e'] }, 'ac'],
      [{ ids: [] }, ''],
      [{ handles: [c.handle, a.handle, a.handle] }, 'ac'],
      [{ handles: [] }, ''],
      [{ key: 'k1' }, 'a'],
      [{ key: 'k/"1"' }, 'b'],
      [{ cause: a.cause }, 'ab'],
      [{ cause: 'DeadLetter: Card' }, ''],
      [{ error: 'deadletter: CARD' }, 'ab'],
      [{ error: 'échec: 100%' }, 'c'],
      [{ error: '[gone]' }, 'c'],
      [{ error: 'obey' }, ''],
      [{ reviewed: true }, 'b'],
      [{ reviewed: false, error: 'card' }, 'a'],
      [{ since: a.failedAt, until: new Date(+c.failedAt + 1) }, 'abc'],
      [{ until: a.failedAt }, ''],
      [{ since: new Date(+c.failedAt + 1) }, ''],
    ]) {
      const found = await collect(bus.admin.deadLetters(orders, 'billing', filter));
      expect(idsOf(found).join(''), JSON.stringify(filter)).toBe(ids);
      expect((await bus.admin.preview(orders, 'billing', filter)).count).toBe(ids.length);
    }
    expect(await bus.admin.letter(orders, 'billing', b.handle)).toMatchObject({ id: 'b', kind: 'dead' });
    await expect(bus.admin.causes(orders, 'billing', { eror: 'x' })).rejects.toThrow('no option "eror"');
    await expect(bus.admin.letter(orders, 'billing', 'b')).rejects.toThrow('The handle of a letter must be');
  });

  test('pages cover every letter once, newest first, while others come and go', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(1200), { partitions: 2 }, 100);
    const all = await collect(bus.admin.deadLetters(orders, 'billing'));
    expect(all).toHaveLength(1200);

    const first = await bus.admin.letters(orders, 'billing', {}, { limit: 200 });
    await bus.admin.redrive(orders, 'billing', { handles: [first.letters.at(-1).handle] });
    await bus.subscribe(orders, 'billing', obey);
    await drained(bus, orders, 'billing');

    const pages = [first];
    while (pages.at(-1).next) {
      pages.push(await bus.admin.letters(orders, 'billing', {}, { limit: 200, cursor: pages.at(-1).next }));
    }
    expect(pages.map((page) => page.letters.length)).toEqual(Array(6).fill(200));
    expect(idsOf(pages.flatMap((page) => page.letters))).toEqual(idsOf(all).reverse());
    expect(await bus.admin.letters(orders, 'billing', { id: all[0].id })).toEqual({ letters: [all[0]] });
  });

  test('an export keeps bytes, long numbers and entries that cannot be decoded', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, [{ data: {} }]);
    await bus.publish(orders, new Uint8Array([0, 255]), { id: 'bytes' });
    const add = (id, data) => redis.client.xadd(`ackline:{${orders}:0}:log`, '*', 'ackline', 1, 'id', id, 'data', data);
    await add('long', '{\r\n"n": 9007199254740993}');
    await add('broken', Buffer.from([255]));
    await bus.subscribe(orders, 'billing', () => Promise.reject(new Error('no')), { retry: { attempts: 1 } });
    await untilStats(bus, orders, 'billing', ({ dead }) => dead === 3);

    const line = async (id) => (await collect(bus.admin.exportLetters(orders, 'billing', { id })))[0];
    expect(await line('long')).toMatch(/^.*,"data":\{"n": 9007199254740993\}\}\n$/);
    expect(JSON.parse(await line('bytes'))).toMatchObject({ base64: 'AP8=', attempts: [{ error: { message: 'no' } }] });
    expect(JSON.parse(await line('broken')).raw.data).toEqual({ base64: '/w==' });
  });
});
