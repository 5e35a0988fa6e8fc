import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { BackpressureError, DeadLetter, Discard, RetryLater, topic } from '../../src/index.js';
import { trimPartition } from '../../src/maintenance/trim.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startProxy, startRedis, type TestRedis, until } from '../support/index.js';
import { fill, fillUntil, gather, KB, kilobytes, MB, range, refusal, sorted } from './traffic.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis({ persistence: 'none' });
});
const open = (context, url = redis.url) => openBus({ url, durability: 'unchecked' }, context);

describe.concurrent('maxBytes', () => {
  test('a slow group and a stopped one get all that a fast producer had confirmed', async (context) => {
    const bus = await open(context);
    const orders = topic('stopped-group', { maxBytes: '1mb', history: { bytes: 0 }, groups: ['stopped'] });
    const slow = [];
    await bus.subscribe(orders, 'slow', ({ data }) => sleep(5).then(() => slow.push(data.n)), { concurrency: 20 });

    const { confirmed, error, expectIn } = await fill(bus, orders);
    expect(error).toBeInstanceOf(BackpressureError);
    expect(error.message).toMatch(/Topic "stopped-group" is full.*Group "stopped" holds \S+ of backlog/);
    const { published, bytes } = await bus.admin.stats(orders);
    expect(published).toBeGreaterThan(750);
    expect(bytes).toBeLessThanOrEqual(0.9 * MB + KB);

    const waiting = bus.publishMany(orders, kilobytes(1000, 100_000), { timeout: '2m' });
    const stopped = await gather(bus, orders, 'stopped');
    await waiting;
    await Promise.all(['slow', 'stopped'].map((group) => drained(bus, orders, group)));
    confirmed.push(...range(1000, 100_000));
    expectIn(slow);
    expect(sorted(stopped)).toEqual(sorted(slow));
  });

  test('a publish that times out behind a group that is slow, but moving, is told so', async (context) => {
    const bus = await open(context);
    const orders = topic('trickle', { maxBytes: '64kb', history: { bytes: 0 } });
    await bus.subscribe(orders, 'slow', () => sleep(50), { concurrency: 5 });
    await bus.admin.pause(orders, 'slow');
    const backlog = new AbortController();
    const abandoned = refusal(bus.publishMany(orders, kilobytes(1000), { signal: backlog.signal }));
    const codeAfter = async (timeout) => (await refusal(bus.publish(orders, 1, { timeout }))).code;
    await until(async () => (await codeAfter(100)) === 'BACKPRESSURE', 'the topic to be full');
    await bus.admin.resume(orders, 'slow');

    const codes = await Promise.all(range(40).map((n) => codeAfter(2000 + 25 * n)));
    backlog.abort();
    await abandoned;
    expect(new Set(codes)).toEqual(new Set(['BACKPRESSURE']));
  });

  test('history gives way before a publish is refused, also with no worker running', async (context) => {
    const bus = await open(context);
    const orders = topic('history-gives', { maxBytes: '1mb' });
    const worker = await bus.subscribe(orders, 'billing', () => {});
    await bus.publishMany(orders, kilobytes(600));
    await drained(bus, orders, 'billing');
    await worker.close();
    await fill(bus, orders);
    expect((await bus.admin.stats(orders)).published).toBeGreaterThan(600 + 750);
  });

  test('a topic with no group has settled nothing', async (context) => {
    const bus = await open(context);
    const orders = topic('no-group', { maxBytes: '256kb', history: { bytes: 0, age: 0 } });
    expect((await fill(bus, orders)).error.message).toContain('It has no group');
    const { entries, published } = await bus.admin.stats(orders);
    expect(published).toBeGreaterThan(180);
    expect(entries).toBe(published);
  });

  test.for([DeadLetter, Discard])('messages ended by %o count', async (Verdict, context) => {
    const bus = await open(context);
    const orders = topic(`ended-${Verdict.name}`, { maxBytes: '512kb', history: { bytes: 0 } });
    await bus.subscribe(orders, 'failing', () => Promise.reject(new Verdict('No')));
    await fillUntil(bus, orders, /Group "failing" holds \S+ of retries, dead letters and discards/);
    const { dead, discarded } = await drained(bus, orders, 'failing');
    expect(dead + discarded).toBe((await bus.admin.stats(orders)).published);
  });

  test.for([
    ['Delayed', (n) => ({ ...kilobytes(1, n)[0], delay: '1h' })],
    ['Remembered', (n) => ({ data: n, id: String(n).padStart(200) })],
  ])('%s messages count', async ([name, item], context) => {
    const bus = await open(context);
    const orders = topic(name, { maxBytes: '256kb', history: { bytes: 0 } });
    await bus.subscribe(orders, 'billing', () => {});
    const pattern = new RegExp(`${name} (messages|ids) hold 2\\d\\d`);
    await fillUntil(bus, orders, pattern, (count, from) => range(count, from).map(item));
  });

  test('idempotency keys count, and are named', async (context) => {
    const bus = await open(context);
    const orders = topic('handled-keys', { maxBytes: '256kb', history: { bytes: 0 } });
    await bus.subscribe(orders, 'billing', () => {}, { idempotency: { key: ({ id }) => id.padStart(200) } });
    await fillUntil(bus, orders, /Group "billing" holds \S+ of idempotency keys: shorten/);
  });

  test('receipts for the outbox count, and are named', async (context) => {
    const bus = await open(context);
    const orders = topic('receipts', { maxBytes: '64kb', history: { bytes: 0 }, groups: ['billing'] });
    await bus.publish(orders, 0);
    const fromOutbox = (n) => ['ackline', '1', 'id', `row-${n}`, 'data', '0', 'row', `abcdef0123456789:1:${n}`];
    await Promise.all(range(3000).map((n) => redis.client.xadd('ackline:{receipts:0}:log', '*', ...fromOutbox(n))));
    await bus.subscribe(orders, 'billing', () => {});
    await drained(bus, orders, 'billing');
    expect((await fill(bus, orders)).error.message).toMatch(/Receipts for the outbox hold .* start the relay/);
  });

  test('messages that a group has read, and that wait behind their key, are its backlog', async (context) => {
    const bus = await open(context);
    const orders = topic('behind-key', { maxBytes: '256kb' });
    await bus.subscribe(orders, 'billing', () => new Promise(() => {}));
    const stuck = (count, from) => kilobytes(count, from).map((item) => ({ ...item, key: 'stuck' }));
    await fill(bus, orders, undefined, 0, stuck);
    await untilStats(bus, orders, 'billing', ({ inFlight }) => inFlight === 1);
    const { error } = await fill(bus, orders, undefined, 0, stuck);
    expect(error.message).toMatch(/Group "billing" holds \d{3}\S+ of backlog/);
  });

  test("a group is not suspended for another's dead letters, nor for its own idempotency keys", async (context) => {
    const bus = await open(context);
    const orders = topic('neighbours', { maxBytes: '2mb', groups: ['failing', 'healthy'] });
    await bus.publishMany(
      orders,
      range(12_000).map((n) => ({ data: n })),
    );
    const failure = new DeadLetter('x'.repeat(2000));
    await bus.subscribe(orders, 'failing', () => Promise.reject(failure), { concurrency: 200 });
    const { waiting } = await untilStats(bus, orders, 'failing', (group) => group.suspended && group.inFlight === 0);
    expect(waiting).toBeGreaterThan(0);

    await bus.subscribe(orders, 'healthy', () => {}, { idempotency: {}, concurrency: 200 });
    expect(await drained(bus, orders, 'healthy')).toMatchObject({ handled: 12_000, suspended: false });
    expect((await fill(bus, orders)).error.message).toMatch(/Group "failing" holds \S+ of retries, dead letters/);
  });

  test('a message that needs the room kept for handlers still fits an empty topic', async (context) => {
    const bus = await open(context);
    const orders = topic('one-large', { maxBytes: '1mb' });
    await bus.publish(orders, 'x'.repeat(0.97 * MB));
    expect((await bus.admin.stats(orders)).published).toBe(1);
  });

  test('entries that another client added count', async (context) => {
    const bus = await open(context);
    const orders = topic('foreign-entries', { maxBytes: '256kb', groups: ['billing'] });
    await bus.publish(orders, 1);
    await Promise.all(
      range(300).map(() => redis.client.xadd('ackline:{foreign-entries:0}:log', '*', 'a', 'x'.repeat(KB))),
    );
    expect((await fill(bus, orders)).confirmed).toEqual([]);
  });
});

test("the producer's own buffer is bounded, and is freed when its publishes end", async (context) => {
  const proxy = await startProxy(redis);
  const bus = await open(context, proxy.url);
  proxy.refuse();
  proxy.cut();

  const data = new Uint8Array(4 * MB);
  const abort = new AbortController();
  const held = range(64).map(() => refusal(bus.publish('buffered', data, { signal: abort.signal })));
  const error = await refusal(bus.publish('buffered', data));
  expect(error).toMatchObject({ code: 'BACKPRESSURE', mayHaveBeenWritten: false });
  expect(error.message).toContain('256mb of messages waiting');

  abort.abort();
  for (const { code } of await Promise.all(held)) expect(code).toBe('ABORTED');
  proxy.resume();
  await bus.publish('buffered', 1);
});

describe.concurrent('a topic that is nearly full', () => {
  test('is not filled by moving a blocked line out of the stream', async (context) => {
    const bus = await open(context);
    const orders = topic('blocked-line', { maxBytes: '2mb', groups: ['g'] });
    await bus.subscribe(orders, 'g', ({ key }) => {
      if (key === 'stuck') throw new RetryLater('1h');
    });
    await bus.publishMany(
      orders,
      range(5750).map(() => ({ key: 'stuck', data: 'x'.repeat(40) })),
    );
    await bus.publish(orders, 'settled', { key: 'other' });
    await untilStats(bus, orders, 'g', ({ handled }) => handled === 1);

    for (const partition of (await catalogOf(bus).find(orders.name)).partitions) await trimPartition(partition);
    const { fullness } = await bus.admin.stats(orders);
    expect(fullness).toBeGreaterThan(0.75);
    expect(fullness).toBeLessThan(0.9);
  });

  test('takes small messages once the large one before them is given up', async (context) => {
    const bus = await open(context);
    const orders = topic('given-up', { maxBytes: '2mb', groups: ['g'] });
    await bus.publishMany(orders, [{ data: 'x'.repeat(650 * KB) }, { data: 'x'.repeat(650 * KB) }]);

    const large = refusal(bus.publish(orders, 'x'.repeat(900 * KB), { timeout: '1s' }));
    expect(await bus.publish(orders, 'small', { timeout: '20s' })).toMatchObject({ duplicate: false });
    expect(await large).toBeInstanceOf(BackpressureError);
  });
});
