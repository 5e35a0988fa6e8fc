import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { topic } from '../../src/index.js';
import { collect, drained, untilStats } from '../support/bus.js';
import { startProxy, startRedis, type TcpProxy, until } from '../support/index.js';
import { dataOf, gate, numbered, range, record, sorted, storedData, test } from './harness.js';

type Match = Parameters<TcpProxy['cutBefore']>[0];

/** The three ways in which a call and its connection can part. Each resolves once it has done all its harm. */
const FAULTS = {
  'never arrives': (proxy: TcpProxy, match: Match) => proxy.cutBefore(match),
  'loses its reply': (proxy: TcpProxy, match: Match) => proxy.dropReply(match),
  'arrives late, on the old socket': async (proxy: TcpProxy, match: Match) =>
    (await proxy.holdRequest(match)).deliver(),
};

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

  test('again and again, under hasty publishers and three workers, repeats nothing', async ({
    redis,
    proxy,
    open,
    bus,
    subject,
  }) => {
    const isFlaky = (n: number) => n % 13 === 0;
    const handler = ({ data, attempt }) =>
      isFlaky(data) && attempt === 1 ? Promise.reject(new Error('once')) : sleep(data % 3);
    const options = { retry: { base: 1 }, concurrency: 50 };
    const workers = await Promise.all(
      range(3).map(async () => record(await open({ url: proxy.url }), subject, 'g', handler, options)),
    );
    const producer = await open({ url: proxy.url });
    const send = (n: number) => {
      const key = n % 2 ? `k${n % 40}` : undefined;
      const repeat = ({ id }) => producer.publish(subject, n, { key, id });
      return producer.publish(subject, n, { key, timeout: 1 + (n % 50) }).catch(repeat);
    };

    const publishing = [];
    for (const round of range(100)) {
      publishing.push(...range(20).map((n) => send(round * 20 + n)));
      await sleep(round % 20);
      if (round % 7 === 0) proxy.cut();
    }
    await Promise.all(publishing);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 2000, bytes: 0 });
    expect(sorted(await storedData(redis, subject))).toEqual(range(2000));
    expect(sorted(dataOf(workers.flat()))).toEqual(sorted([...range(2000), ...range(2000).filter(isFlaky)]));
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

    test('at any point from connect to the last ack, changes nothing', async ({ redis, open, bus, subject }) => {
      /** Returns how many requests it took. */
      async function liveThrough(victim: number) {
        await using proxy = await startProxy(redis);
        let requests = 0;
        let isOver = false;
        const struck = strike(proxy, () => !isOver && ++requests === victim);
        await using client = await open({ url: proxy.url, timeout: '30s' });
        const orders = topic(`${subject}-${victim}`);
        const failOnce = ({ data, attempt }) => data === 0 && attempt === 1 && Promise.reject(new Error('once'));
        const runs = await record(client, orders, 'g', failOnce, { lease: '1h', retry: { base: 0 } });
        await Promise.all(range(3).map((n) => client.publish(orders, n, { key: 'k' })));
        await until(() => runs.length >= 4, `four runs, with request ${victim} struck`);
        isOver = true;
        if (victim > 0 && requests >= victim) await struck;

        const { handled } = await drained(bus, orders, 'g');
        const outcome = { victim, handled, runs: dataOf(runs), stored: await storedData(redis, orders.name) };
        expect(outcome).toEqual({ victim, handled: 3, runs: [0, 0, 1, 2], stored: [0, 1, 2] });
        return requests;
      }

      const requests = await liveThrough(0);
      expect(requests).toBeGreaterThan(10);
      // A few at a time, or the event loop would be too busy to answer any of their sockets in time.
      const victims = range(requests).values();
      await Promise.all(
        range(3).map(async () => {
          for (const n of victims) await liveThrough(n + 1);
        }),
      );
    });
  });
}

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
