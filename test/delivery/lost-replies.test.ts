import { describe, expect } from 'vitest';
import { collect, drained, untilStats } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { FAULTS, strikeEveryRequest } from './faults.js';
import { dataOf, gate, numbered, range, record, sorted, storedData, test } from './harness.js';

const FETCH = /"want":[1-9]/;
const ACK = '"handled":[';
const FAILURE = '"failed":[';

describe.concurrent('a broken connection', () => {
  test('does not abort a batch of which one message was a duplicate', async ({ proxy, open, bus, subject }) => {
    const signals = [];
    const options = { idempotency: { key: ({ data }) => data } };
    const worker = await open({ url: proxy.url });
    await worker.subscribeBatch(subject, 'g', (batch) => signals.push(batch[0].signal.aborted), options);
    await bus.publish(subject, 'old');
    await drained(bus, subject, 'g');
    const dropped = proxy.dropReply('"claims":[');
    await bus.publishMany(subject, [{ data: 'new' }, { data: 'old' }]);
    await dropped;
    await drained(bus, subject, 'g');
    expect(signals).toEqual([false, false]);
  });

  test('at twenty publishes in a row, adds no duplicate', async ({ redis, proxy, open, subject }) => {
    const bus = await open({ url: proxy.url });
    for (const n of range(20)) await Promise.all([proxy.dropReply(`"n${n}"`), bus.publish(subject, `n${n}`)]);
    expect(await storedData(redis, subject)).toEqual(range(20).map((n) => `n${n}`));
  });

  test('that stays open but silent is replaced, and its late bytes do nothing', async ({
    redis,
    proxy,
    open,
    subject,
  }) => {
    const bus = await open({ url: proxy.url });
    const runs = await record(bus, subject);
    await bus.publish(subject, 0);
    await drained(bus, subject, 'g');

    proxy.stall({ newConnections: false });
    const patient = bus.publish(subject, 1);
    const hasty = bus.publish(subject, 2, { timeout: 300 }).catch(({ id }) => bus.publish(subject, 2, { id }));
    await Promise.all([patient, hasty, bus.admin.stats(subject)]);
    await until(() => runs.length === 3, 'the worker to resume');
    proxy.resume();
    await bus.publish(subject, 3);
    await drained(bus, subject, 'g');
    expect(await storedData(redis, subject)).toEqual(range(4));
    expect(dataOf(runs)).toEqual(range(4));
  });
});

for (const [fault, strike] of Object.entries(FAULTS)) {
  describe.concurrent(`a call that ${fault}`, () => {
    test('publishing, leaves each message once and in order', async ({ redis, proxy, open, subject }) => {
      const bus = await open({ url: proxy.url });
      await bus.publish(subject, -1);
      const struck = strike(proxy, '"seq":3');
      const receipts = await Promise.all(
        range(2000).map((n) => bus.publish(subject, n, { id: n % 2 ? `${n}` : undefined })),
      );
      await struck;
      expect(await storedData(redis, subject)).toEqual([-1, ...range(2000)]);
      expect(receipts.filter(({ duplicate }) => duplicate)).toEqual([]);
    });

    test('publishing, still tells a duplicate from a new message', async ({ proxy, open, subject }) => {
      const bus = await open({ url: proxy.url });
      await bus.publish(subject, 0, { id: 'old' });
      const struck = strike(proxy, 'brand-new');
      const receipts = await Promise.all(['old', 'brand-new'].map((id) => bus.publish(subject, 1, { id })));
      await struck;
      expect(receipts.map(({ duplicate }) => duplicate)).toEqual([true, false]);
    });

    test.for([
      ['fetching', FETCH],
      ['acknowledging', ACK],
    ])('%s, runs each message once', async ([, match], { proxy, open, bus, subject }) => {
      await bus.publishMany(subject, numbered(50));
      const struck = strike(proxy, match);
      // With this lease, a stranded message would outlast the test.
      const runs = await record(await open({ url: proxy.url }), subject, 'g', undefined, { lease: '1h' });
      await struck;
      expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 50, totals: { retried: 0 } });
      expect(sorted(dataOf(runs))).toEqual(range(50));
    });

    test('reporting a failure, uses one attempt', async ({ proxy, open, bus, subject }) => {
      const struck = strike(proxy, FAILURE);
      const fail = () => Promise.reject(new Error('no'));
      const runs = await record(await open({ url: proxy.url }), subject, 'g', fail, {
        retry: { attempts: 3, base: 0 },
      });
      await bus.publish(subject, 1);
      await struck;
      expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 1, totals: { retried: 2 } });
      expect(runs.map(({ attempt }) => attempt)).toEqual([1, 2, 3]);
      expect((await collect(bus.admin.deadLetters(subject, 'g')))[0].attempts).toHaveLength(3);
    });

    test('redriving, redrives once and says so', async ({ proxy, open, bus, subject }) => {
      const failOnce = () => runs.length === 1 && Promise.reject(new Error('no'));
      const runs = await record(bus, subject, 'g', failOnce, { retry: { attempts: 1 } });
      await bus.publish(subject, 1);
      await untilStats(bus, subject, 'g', ({ dead }) => dead === 1);
      const struck = strike(proxy, '"refs":');
      expect(await (await open({ url: proxy.url })).admin.redrive(subject, 'g')).toBe(1);
      await struck;
      expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1, dead: 0 });
      expect(runs).toHaveLength(2);
    });
  });
}

// The other two faults get the same test in lost-replies.slow.test.ts.
test.concurrent('a call that loses its reply at any point from connect to the last ack changes nothing', ({
  redis,
  open,
  bus,
  subject,
}) => strikeEveryRequest(FAULTS['loses its reply'], { redis, open, bus, subject }));

describe.concurrent('a call from an old socket, while there is work that it could spoil,', () => {
  test('takes no message', async ({ proxy, open, bus, subject }) => {
    await bus.publishMany(subject, numbered(2));
    const holding = proxy.holdRequest(FETCH);
    const running = gate();
    const options = { concurrency: 1, lease: '1h' };
    const runs = await record(await open({ url: proxy.url }), subject, 'g', () => running.opened, options);
    await until(() => runs.length === 1, 'the first run');
    await (await holding).deliver();
    expect((await bus.admin.stats(subject)).groups.g).toMatchObject({ inFlight: 1, waiting: 1 });
    running.open();
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 2 });
  });

  test('fails no later run of its message', async ({ proxy, open, bus, subject }) => {
    const holding = proxy.holdRequest(FAILURE);
    const running = gate();
    const failOnce = ({ attempt }) => (attempt === 1 ? Promise.reject(new Error('once')) : running.opened);
    const runs = await record(await open({ url: proxy.url }), subject, 'g', failOnce, { retry: { base: 0 } });
    await bus.publish(subject, 1);
    await until(() => runs.length === 2, 'the second run');
    await (await holding).deliver();
    running.open();
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1, totals: { retried: 1 } });
    expect(runs).toHaveLength(2);
  });
});

test.concurrent('SCRIPT FLUSH under traffic repeats, drops and reorders nothing', async ({ open, subject }) => {
  await using redis = await startRedis();
  await using bus = await open({ url: redis.url });
  const flushNowAndThen = ({ data }) => data % 100 === 50 && redis.client.script('FLUSH');
  const runs = await record(bus, subject, 'g', flushNowAndThen);
  for (const round of range(5)) {
    const publishing = range(600).map((n) => bus.publish(subject, round * 600 + n));
    await Promise.all([...publishing, redis.client.script('FLUSH')]);
  }
  expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 3000, totals: { retried: 0 } });
  expect(await storedData(redis, subject)).toEqual(range(3000));
  expect(sorted(dataOf(runs))).toEqual(range(3000));
  expect((await bus.admin.stats(subject)).loss).toBeNull();
});

// The worker has two seconds to reconnect, so no other test may keep the event loop busy.
test('a broken connection does not disturb a running handler, nor give its message to another', async ({
  proxy,
  open,
  bus,
  subject,
}) => {
  const running = gate();
  const runs = await record(await open({ url: proxy.url }), subject, 'g', () => running.opened);
  await bus.publish(subject, 1);
  await until(() => runs.length === 1, 'the run');
  const rival = await record(bus, subject);
  const rejoined = proxy.dropReply('"epoch":2');
  proxy.cut();
  await rejoined;
  running.open();
  expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  expect([runs.length, rival.length, runs[0].signal.aborted]).toEqual([1, 0, false]);
});
