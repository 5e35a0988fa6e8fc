import { expect, test, vi } from 'vitest';
import { RetryLater, topic, Unavailable } from '../../src/index.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startRedisWithoutScriptTime, TestClock, until } from '../support/index.js';
import {
  DIRECTIONS,
  expectAge,
  metaOf,
  SOON,
  setUp,
  startClient,
  suite,
  TAKEOVER,
  TEN_MINUTES,
  timed,
  untilAfter,
} from './clock.js';
import { busOn, gate, numbered, QUICK } from './support.js';

// These tests mostly wait for time to pass.
vi.setConfig({ maxConcurrency: 8 });

function whenTheClockSteps(step: number) {
  test.for(['is running', 'starts afterwards'])(
    'a worker that %s takes over from a killed one',
    async (when, context) => {
      const { clock, redis, bus } = await setUp(context);
      const victim = await startClient(context, redis.url);
      await bus.publish('orders', { name: 'held', hang: true });
      await victim.message(({ name }) => name === 'held');
      const taken = [];
      const subscribe = (own) => own.subscribe('orders', 'main', ({ data }) => taken.push(data.name));
      if (when === 'is running') await subscribe(bus);

      await victim.kill();
      clock.step(step);
      if (when !== 'is running') await subscribe(await busOn(redis, context));
      expect(await until(() => taken[0], 'the takeover', SOON)).toBe('held');
    },
  );

  test('a live worker keeps its message, even if a new worker is the first to call', async (context) => {
    const { clock, redis, bus } = await setUp(context);
    const holder = await startClient(context, redis.url);
    await bus.publish('orders', { name: 'held', hang: true });
    await holder.message(({ name }) => name === 'held');
    const newcomer = await busOn(redis, context);
    const runs = [];

    void holder.kill('SIGSTOP');
    clock.step(step);
    await newcomer.subscribe('orders', 'main', ({ data }) => runs.push(data));
    await untilAfter(Date.now(), 500);
    void holder.kill('SIGCONT');
    await untilAfter(Date.now(), TAKEOVER + 1000);

    expect(runs).toEqual([]);
    expect(holder.messages.filter(({ name }) => name)).toHaveLength(1);
    expect((await bus.admin.stats('orders')).groups.main).toMatchObject({ inFlight: 1, workers: { length: 2 } });
  });

  test('a retry and a rate limit keep their pace', async (context) => {
    const { clock, bus } = await setUp(context);
    const starts = { retried: [], limited: [] };
    await bus.subscribe('orders', 'retried', ({ data, attempt }) => {
      if (data === 0 && starts.retried.push(Date.now()) && attempt === 1) throw new RetryLater('3s');
    });
    await bus.subscribe('orders', 'limited', () => starts.limited.push(Date.now()), {
      rateLimit: { max: 1, per: '3s' },
    });
    const before = Date.now();
    await bus.publishMany('orders', numbered(2));
    await untilStats(bus, 'orders', 'retried', ({ retrying }) => retrying === 1);
    await until(() => starts.limited.length, 'the first start');

    clock.step(step);
    await until(() => starts.retried[1] && starts.limited[1], 'the second starts', SOON);
    expect(Math.min(starts.retried[1], starts.limited[1]) - before).toBeGreaterThan(2500);
  });

  test('an open breaker goes on probing at its pace', async (context) => {
    const { clock, bus } = await setUp(context);
    let [runs, isDown] = [0, true];
    const handle = () => {
      if (++runs && isDown) throw new Unavailable('Down');
    };
    await bus.subscribe('orders', 'main', handle, {
      breaker: { failures: 2, probe: 500 },
      retry: { ...QUICK, attempts: 50 },
    });
    await bus.publishMany(
      'orders',
      numbered(4, (n) => ({ key: `key-${n}` })),
    );
    await untilStats(bus, 'orders', 'main', ({ breakerOpenMs }) => breakerOpenMs > 1000);

    clock.step(step);
    const [steppedAt, before] = [Date.now(), runs];
    await until(() => runs >= before + 6, 'six more probes', SOON);
    expect(Date.now() - steppedAt).toBeGreaterThan(900);
    expect((await bus.admin.stats('orders')).groups.main.breakerOpenMs).toBeLessThan(60_000);
    isDown = false;
    expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 4, breaker: 'closed' });
  });

  test('dedup and idempotency windows keep their length', async (context) => {
    const { clock, bus } = await setUp(context);
    const orders = topic('orders', { dedupWindow: '3s' });
    const starts = [];
    const options = { idempotency: { key: () => 'same', window: '3s' }, retry: { attempts: 1 } };
    await bus.subscribe(orders, 'main', () => starts.push(Date.now()), options);
    const before = Date.now();
    await bus.publish(orders, 0, { id: 'once' });
    await drained(bus, orders, 'main');

    clock.step(step);
    const slowly = { ...SOON, interval: 200 };
    const [acceptedAt] = await Promise.all([
      until(async () => !(await bus.publish(orders, 0, { id: 'once' })).duplicate && Date.now(), 'the id', slowly),
      until(async () => (await bus.publish(orders, 0)) && starts[1], 'the key to be forgotten', slowly),
    ]);
    expect(Math.min(acceptedAt, starts[1]) - before).toBeGreaterThan(2500);
  });

  test('another monitor takes over the lease of one that is gone', async (context) => {
    const { clock, redis } = await setUp(context);
    const read = () => redis.client.hget('ackline:{monitor}:state', 'holder');
    await openBus({ url: redis.url, monitor: { interval: 100 } }, context);
    await until(() => redis.client.hget('ackline:{monitor}:state', 'clockAt'), 'the monitor to note the time');
    const survivor = await read();
    const lease = { holder: 'gone', heldUntil: clock.now() + 2000 };
    await redis.client.hset('ackline:{monitor}:state', lease);

    clock.step(step);
    expect(await until(async () => (await read()) === survivor, 'the lease to pass', SOON)).toBe(true);
  });

  test('ages are right for messages from before the step, after it, and after it is undone', async (context) => {
    const { clock, bus } = await setUp(context);
    const published = {};
    async function publishFor(group: string) {
      await (await bus.subscribe('orders', group, () => {}, { from: 'now' })).close();
      published[group] = await timed(() => bus.publish('orders', group));
      await untilAfter(Date.now(), 1000);
      for (const [index, [name, when]] of Object.entries(published).reverse().entries()) {
        const read = async () => (await bus.admin.stats('orders')).groups[name].oldestAgeMs;
        await expectAge(read, when, 1000 * (index + 1));
      }
    }
    await publishFor('before');
    clock.step(step);
    await publishFor('after');
    clock.step(-step);
    await publishFor('undone');
  });

  test('the ages of a retry, a dead letter and an unused group are right', async (context) => {
    const { clock, bus } = await setUp(context);
    const when = await timed(async () => {
      await bus.subscribe('orders', 'retrying', () => Promise.reject(new RetryLater('1h')));
      await bus.subscribe('orders', 'dead', () => Promise.reject(new Error('No')), { retry: { attempts: 1 } });
      await bus.publish(topic('orders', { groups: ['unused'] }), 0);
      await untilStats(bus, 'orders', 'retrying', ({ retrying }) => retrying === 1);
      await untilStats(bus, 'orders', 'dead', ({ dead }) => dead === 1);
    });
    await untilAfter(when.to, 1000);

    clock.step(step);
    const ages = { retrying: 'oldestAgeMs', dead: 'oldestUnreviewedMs', unused: 'idleMs' };
    for (const [group, age] of Object.entries(ages)) {
      await expectAge(async () => (await bus.admin.stats('orders')).groups[group][age], when, 1000);
    }
  });

  test('a delayed message follows the wall clock, and its age counts from when it fell due', async (context) => {
    const { clock, bus } = await setUp(context);
    const [runs, release] = [[], gate()];
    context.onTestFinished(release.open);
    await bus.subscribe('orders', 'main', ({ data }) => runs.push(data) && release.opened);
    const delay = step > 0 ? TEN_MINUTES / 2 : 2000;
    const { to } = await timed(() => bus.publish('orders', 'delayed', { delay }));

    if (step < 0) {
      clock.step(step);
      await untilAfter(to, delay + 1500);
      expect(runs).toEqual([]);
    }
    const age = async () => (await bus.admin.stats('orders')).groups.main.oldestAgeMs;
    const steppedAt = Date.now();
    clock.step(TEN_MINUTES);
    expect(await age()).toBeLessThan(Date.now() - steppedAt + 500);
    await until(() => runs.length, 'the message', SOON);
    expect(await age()).toBeLessThan(Date.now() - steppedAt + 500);
  });

  test('a group from now gets only what follows, and a replay misses nothing since its time', async (context) => {
    const { clock, bus } = await setUp(context);
    await bus.publish('orders', 'before');
    clock.step(step);
    const since = new Date(clock.now() - 1000);
    await bus.publish('orders', 'after');
    const runs = [];
    await bus.subscribe('orders', 'main', ({ data }) => runs.push(data), { from: 'now', concurrency: 1 });
    await bus.publish('orders', 'last');
    await drained(bus, 'orders', 'main');
    expect(runs.splice(0)).toEqual(['last']);

    await bus.admin.replay('orders', 'main', since);
    await drained(bus, 'orders', 'main');
    // After a step back, the first message too was published at a later time of day than `since`.
    expect(runs).toEqual([...(step < 0 ? ['before'] : []), 'after', 'last']);
  });
}

for (const { direction, step } of DIRECTIONS) {
  suite(`when the server's clock steps ten minutes ${direction}`, () => whenTheClockSteps(step));
}

suite('where scripts may not call TIME', () => {
  test.for([-TEN_MINUTES, TEN_MINUTES])(
    "a client whose clock is %i ms off goes by the server's",
    async (off, context) => {
      const { redis, url } = await startRedisWithoutScriptTime({ persistence: 'none' });
      await expect(redis.client.eval("return redis.call('TIME')", 0)).rejects.toThrow(/Unknown/);
      const bus = await busOn({ url }, context);
      const first = await startClient(context, url, { from: Date.now() }, new TestClock(off));
      expect(Math.abs(first.messages[0].clock - Date.now() - off)).toBeLessThan(60_000);

      const before = Date.now();
      first.send([{ name: 'delayed' }, { delay: 1500 }]);
      first.send([{ name: 'after', after: 1500 }]);
      first.send([{ name: 'at', at: before + 1500 }]);
      const waits = Object.entries({ delayed: 1, after: 2, at: 2 }).map(async ([name, attempt]) => {
        const { publishedAt } = await first.message((run) => run.name === name && run.attempt === attempt);
        expect(Date.now() - before, name).toBeGreaterThan(1400);
        expect(Math.abs(publishedAt - before), name).toBeLessThan(SOON.timeout);
      });
      await Promise.all(waits);

      const when = await timed(() => bus.publish('orders', { name: 'held', hang: true }));
      await first.message(({ name }) => name === 'held');
      const second = await startClient(context, url, undefined, new TestClock(-off));
      await untilAfter(Date.now(), 2000);
      expect(second.messages).toHaveLength(1);
      await expectAge(async () => (await bus.admin.stats('orders')).groups.main.oldestAgeMs, when);

      await first.kill();
      await until(() => second.messages.some(({ name }) => name === 'held'), 'the takeover', SOON);
      expect(await metaOf(redis, 'steppedAt')).toBe(0);
    },
  );

  test('a call that arrives late is not taken for a step back', async (context) => {
    const { redis, url } = await startRedisWithoutScriptTime({ persistence: 'none' });
    const bus = await busOn({ url }, context);
    await bus.publish('orders', 0);

    // Redis holds back writes during a pause, and `clockAt` stands for a later call that it ran first.
    await redis.client
      .multi()
      .hset('ackline:{orders:0}:meta', 'clockAt', Date.now() + 2000)
      .client('PAUSE', 2000, 'WRITE')
      .exec();
    await bus.publish('orders', 1);
    expect(await metaOf(redis, 'steppedAt')).toBe(0);
  });
});
