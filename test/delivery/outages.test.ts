import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { ConnectionError } from '../../src/index.js';
import { drained } from '../support/bus.js';
import { startProxy, startRedis, startReplicated, until } from '../support/index.js';
import { complaintsOf, dataOf, gate, range, record, rejectionOf, sorted, test } from './harness.js';

/** Two workers, each behind a proxy. The one behind `slow` has a run that lasts until `running` opens. */
async function startRivals(redis, open, subject: string) {
  const [slow, quick] = [await startProxy(redis), await startProxy(redis)];
  const running = gate();
  const runs = await record(await open({ url: slow.url }), subject, 'g', () => running.opened);
  const bus = await open({ url: quick.url });
  await bus.publish(subject, 0);
  await until(() => runs.length === 1, 'the run');
  const rivalRuns = await record(bus, subject);

  const field = (name: string) => redis.client.hget(`ackline:{${subject}:0}:state:g`, name).then(Number);
  return { slow, quick, running, bus, rivalRuns, field };
}

describe.concurrent('an outage', () => {
  test.for([200, 3500])(
    'of %i ms ends by itself, with a few log lines and no rerun',
    async (length, { open, subject }) => {
      await using redis = await startRedis();
      await using bus = await open({ url: redis.url });
      await using rival = await open({ url: redis.url });
      const running = gate();
      const runs = await record(bus, subject, 'g', ({ data }) => data === 0 && running.opened);
      await bus.publish(subject, 0);
      await until(() => runs.length === 1, 'the run');
      const rivalRuns = await record(rival, subject);
      await Promise.all(range(10).map((n) => record(bus, subject, `other-${n}`)));

      await redis.kill();
      running.open();
      const publishing = Promise.all(range(100).map((n) => bus.publish(subject, n + 1)));
      await sleep(length);
      await redis.restart();
      await publishing;

      expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 101, totals: { retried: 0 } });
      expect(await drained(bus, subject, 'other-9')).toMatchObject({ handled: 101 });
      expect(sorted(dataOf([...runs, ...rivalRuns]))).toEqual(range(101));
      expect((await bus.admin.stats(subject)).loss).toBeNull();
      expect(complaintsOf(bus)[0]).toMatchObject({ server: redis.address });
      expect(bus.logs.length, JSON.stringify(bus.logs)).toBeLessThanOrEqual(6);
    },
  );

  test('that is brief still leaves a worker time to return after the first', async ({ redis, open, subject }) => {
    const { slow, quick, running, bus, rivalRuns, field } = await startRivals(redis, open, subject);
    const cutAt = await field('heard');
    slow.refuse();
    for (const proxy of [slow, quick]) proxy.cut();
    // By then, a worker that was cut off alone would have been given up.
    await until(async () => (await field('swept')) > cutAt + 3200, 'leases to be checked late enough');
    expect(rivalRuns).toEqual([]);
    slow.resume();
    running.open();
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  });

  test('that follows a brief one still leaves workers time to return', async ({ redis, open, subject }) => {
    const { slow, quick, running, bus, rivalRuns, field } = await startRivals(redis, open, subject);
    slow.refuse();
    for (const proxy of [slow, quick]) proxy.cut();
    const cutAt = await until(() => field('cutAt'), 'the first worker to return');
    quick.refuse();
    quick.cut();
    await until(() => Date.now() > cutAt + 5500, 'the time to return from the first cut to pass');
    quick.resume();
    await until(async () => (await field('swept')) > cutAt + 6500, 'leases to be checked');
    expect(rivalRuns).toEqual([]);
    slow.resume();
    running.open();
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  });

  test('is not met with a storm of reconnects', async ({ proxy, open, subject }) => {
    const bus = await open({ url: proxy.url });
    await Promise.all(range(20).map((n) => record(bus, subject, `g${n}`)));
    proxy.refuse();
    proxy.cut();
    const start = performance.now();
    await sleep(2000);
    expect(proxy.refused / ((performance.now() - start) / 1000)).toBeLessThan(25);
  });

  test('shows as trouble, also while Redis answers pings', async ({ open, subject }) => {
    await using redis = await startRedis();
    await using bus = await open({ url: redis.url });
    const subscription = await bus.subscribe(subject, 'g', () => {});
    expect(subscription.trouble).toBeUndefined();

    await redis.client.config('SET', 'min-replicas-to-write', 1);
    expect(await until(() => subscription.trouble, 'trouble')).toContain('NOREPLICAS');
    expect(await redis.client.ping()).toBe('PONG');
    await redis.client.config('SET', 'min-replicas-to-write', 0);
    await until(() => !subscription.trouble, 'the trouble to end');
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  });

  test('at the start makes connect fail, naming the server', async ({ proxy, open }) => {
    for (const breakIt of [() => proxy.stall(), () => proxy.refuse()]) {
      breakIt();
      const error = await rejectionOf(open({ url: proxy.url, timeout: '1s' }));
      expect(error).toBeInstanceOf(ConnectionError);
      expect(error.message).toContain(`127.0.0.1:${proxy.port}`);
    }
  });
});

describe.concurrent('a primary that is demoted during a blocking read', () => {
  async function demote(servers, proxy) {
    const old = servers.primary;
    await until(async () => (await old.info('clients')).blocked_clients === '1', 'the blocking read');
    await servers.inSync();
    proxy.target = await servers.promote();
    await servers.attach(old);
  }

  test('is left for the one that its name now leads to', async ({ open, subject }) => {
    await using servers = await startReplicated();
    await using proxy = await startProxy(servers.primary);
    await using bus = await open({ url: proxy.url });
    const runs = await record(bus, subject);
    await bus.publish(subject, 'before');
    await drained(bus, subject, 'g');
    await demote(servers, proxy);
    await bus.publish(subject, 'after');
    await drained(bus, subject, 'g');
    expect(dataOf(runs)).toEqual(['before', 'after']);
  });

  test('does not slow the recovery of a worker that is killed later', async ({ open, subject, startWorker }) => {
    await using servers = await startReplicated();
    await using proxy = await startProxy(servers.primary);
    const victim = await startWorker({ url: proxy.url });
    await demote(servers, proxy);
    await using bus = await open({ url: proxy.url });
    await bus.publish(subject, 1);
    await victim.message(({ event }) => event === 'started');
    const isKnownPresent = async () =>
      (await servers.primary.client.hvals(`ackline:{${subject}:0}:workers:g`))[0].includes('seenOn');
    await until(isKnownPresent, 'the new primary to see the worker’s subscription');

    const runs = await record(bus, subject);
    await victim.kill();
    await until(() => runs.length === 1, 'the message to be recovered, long before the lease ends', {
      timeout: 15_000,
    });
    expect(runs).toMatchObject([{ data: 1, attempt: 1 }]);
  });
});
