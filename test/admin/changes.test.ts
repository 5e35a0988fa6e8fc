import { describe, expect, test } from 'vitest';
import { collect, drained, openBus, untilStats } from '../support/bus.js';
import { startProxy } from '../support/index.js';
import { failing, idsOf, obey, sharedRedis, topicWithLetters } from './support.js';

const redis = sharedRedis();
const billing = async (bus, name) => (await bus.admin.stats(name)).groups.billing;

describe.concurrent('changing letters', () => {
  test('a review keeps its note, and is replaced only on purpose', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(3));

    expect(await bus.admin.review(orders, 'billing', { id: 'm0' }, { note: 'refunded', by: 'ann' })).toBe(1);
    expect(await billing(bus, orders)).toMatchObject({ dead: 3, unreviewed: 2 });
    expect(await bus.admin.review(orders, 'billing')).toBe(2);
    const [first] = await collect(bus.admin.deadLetters(orders, 'billing'));
    expect(first.review).toEqual({ at: expect.any(Date), by: 'ann', note: 'refunded' });

    await bus.admin.review(orders, 'billing', { handles: [first.handle] }, { note: 'twice' });
    expect((await bus.admin.letter(orders, 'billing', first.handle)).review.note).toBe('twice');
    expect(await billing(bus, orders)).toMatchObject({ unreviewed: 0, oldestUnreviewedMs: 0 });
  });

  test('every byte is given back, whichever way letters go', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, [...failing(250), { data: { discard: 'stale' } }]);
    await bus.admin.review(orders, 'billing', {}, { note: 'é/'.repeat(200) });
    await bus.admin.review(orders, 'billing', { reviewed: true }, { limit: 150 });

    await expect(bus.admin.purge(orders, 'billing', {}, {})).rejects.toThrow('confirm: true');
    expect(await bus.admin.purge(orders, 'billing', {}, { confirm: true, limit: 120 })).toBe(120);
    expect(await bus.admin.purge(orders, 'billing', {}, { confirm: true, kind: 'discarded' })).toBe(1);
    expect(await bus.admin.redrive(orders, 'billing')).toBe(130);
    const seen = [];
    await bus.subscribe(orders, 'billing', ({ id, attempt }) => void seen.push([id, attempt]), { concurrency: 1 });

    expect(await drained(bus, orders, 'billing')).toMatchObject({ dead: 0, discarded: 0, bytes: 0 });
    expect(seen).toEqual(idsOf(failing(250).slice(120)).map((id) => [id, 1]));
    const keys = ['bodies', 'letters', 'causes', 'unreviewed'].map((key) => `ackline:{${orders}:0}:${key}:billing`);
    expect(await redis.client.exists(keys)).toBe(0);
  });

  test('a purge leaves a receipt for an outbox row', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, [{ data: {} }]);
    await redis.client.xadd(`ackline:{${orders}:0}:log`, '*', 'ackline', 1, 'data', '{"dead":"no"}', 'row', 'ab:1:7');
    await bus.subscribe(orders, 'billing', obey);
    await untilStats(bus, orders, 'billing', ({ dead }) => dead === 1);

    await bus.admin.purge(orders, 'billing', undefined, { confirm: true });
    const [[, [, receipt]]] = await redis.client.xrevrange(`ackline:{${orders}:0}:receipts`, '+', '-');
    expect(JSON.parse(receipt)).toEqual({ group: 'billing', outcome: 'purged', rows: ['ab:1:7'] });
  });

  test('a redrive ends though its messages fail again at once', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(700), {}, 100);
    await bus.subscribe(orders, 'billing', obey, { concurrency: 100 });

    expect(await bus.admin.redrive(orders, 'billing', { until: new Date('2999-01-01') }, { rate: 2000 })).toBe(700);
    expect(await drained(bus, orders, 'billing')).toMatchObject({ dead: 700 });
    expect((await bus.admin.letters(orders, 'billing')).letters[0].attempts).toHaveLength(2);
  });

  test('the time of a preview keeps out what fails after it', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(2));
    const { count, until } = await bus.admin.preview(orders, 'billing');
    await bus.publish(orders, { dead: 'later' }, { id: 'later' });
    await bus.subscribe(orders, 'billing', obey);
    await drained(bus, orders, 'billing');

    expect(await bus.admin.purge(orders, 'billing', { until }, { confirm: true, limit: count })).toBe(2);
    expect(idsOf(await collect(bus.admin.deadLetters(orders, 'billing')))).toEqual(['later']);
  });

  test('a redrive keeps to its rate, reports progress and can be cancelled', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(50));
    const [cancel, counts, start] = [new AbortController(), [], performance.now()];
    const onProgress = (count) => counts.push(count) === 4 && cancel.abort();

    expect(await bus.admin.redrive(orders, 'billing', {}, { rate: 20, signal: cancel.signal, onProgress })).toBe(8);
    expect(performance.now() - start).toBeGreaterThan(290);
    expect(counts).toEqual([2, 4, 6, 8]);
    expect(await billing(bus, orders)).toMatchObject({ dead: 42, waiting: 8 });
    expect(await bus.admin.actions({ topic: orders })).toMatchObject([{ count: 8, outcome: 'cancelled' }]);
  });

  test('a lost reply neither repeats a change nor miscounts it', async (context) => {
    const proxy = await startProxy(redis.server);
    context.onTestFinished(() => proxy.stop());
    const bus = await openBus({ url: proxy.url }, context);
    const orders = await topicWithLetters(bus, failing(5));

    const cut = proxy.dropReply('"name":"redrive"');
    expect(await bus.admin.redrive(orders, 'billing')).toBe(5);
    await cut;
    expect(await billing(bus, orders)).toMatchObject({ dead: 0, waiting: 5 });
  });
});
