import { expect, test } from 'vitest';
import { startRedis, startRedisWithoutScriptTime, TestClock, until } from '../support/index.js';
import {
  DIRECTIONS,
  expectAge,
  metaOf,
  SOON,
  setUp,
  startClient,
  suite,
  TAKEOVER,
  timed,
  untilAfter,
} from './clock.js';

suite('standing still', () => {
  test('is not taken for a step when a worker does it', { timeout: 90_000 }, async (context) => {
    const redis = await startRedis({ persistence: 'none' });
    const worker = await startClient(context, redis.url);
    await until(async () => (await redis.info('clients')).blocked_clients === '1', 'the worker to be idle');
    // Its next heartbeat is answered while it is stopped, so it reads the answer late.
    await redis.client.client('PAUSE', 2500, 'WRITE');
    await untilAfter(Date.now(), 1500);

    void worker.kill('SIGSTOP');
    await untilAfter(Date.now(), 33_000);
    void worker.kill('SIGCONT');
    worker.send([{ name: 'later' }]);
    await worker.message(({ name }) => name === 'later');
    expect(await metaOf(redis, 'steppedAt')).toBe(0);
  });

  test('costs workers nothing, and leaves no skew, when the server does it', { timeout: 90_000 }, async (context) => {
    const { redis, bus } = await setUp(context);
    const workers = await Promise.all([1, 2].map(() => startClient(context, redis.url, { concurrency: 1 })));
    const runs = () => workers.flatMap(({ messages }) => messages.filter(({ name }) => name));
    const when = await timed(() => bus.publish('orders', { name: 'held', hang: true }));
    await until(() => runs().length, 'the run');

    redis.freeze();
    await untilAfter(Date.now(), 33_000).finally(() => redis.thaw());
    await untilAfter(Date.now(), TAKEOVER + 1000);

    expect(await metaOf(redis, 'steppedAt')).toBeGreaterThan(0);
    expect([await metaOf(redis, 'skew'), await metaOf(redis, 'steppedBy')]).toEqual([0, 0]);
    expect(runs()).toHaveLength(1);
    await expectAge(async () => (await bus.admin.stats('orders')).groups.main.oldestAgeMs, when);
  });
});

suite('where scripts may not call TIME', () => {
  test.for(DIRECTIONS)("a retry keeps its pace when the server's clock steps $direction", async ({ step }, context) => {
    const clock = new TestClock();
    const { redis, url } = await startRedisWithoutScriptTime({ persistence: 'none', env: clock.env });
    const workers = await Promise.all([1, 2].map(() => startClient(context, url)));
    const runs = () => workers.flatMap(({ messages }) => messages.filter(({ name }) => name));
    const before = Date.now();
    workers[0].send([{ name: 'retried', after: 9000 }]);
    await until(() => runs().length, 'the first attempt');

    clock.step(step);
    await until(() => runs().length === 2, 'the second attempt', { timeout: 60_000 });
    expect(Date.now() - before).toBeGreaterThan(8000);
    await until(async () => Math.abs((await metaOf(redis, 'skew')) + step) < 2000, 'the step to be noticed', SOON);
  });
});
