import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { Session } from '../../src/consume/session.js';
import { runTracker } from '../../src/core/current-run.js';
import { RetryLater, topic, Unavailable } from '../../src/index.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { partitionOfKey } from '../../src/storage/keys.js';
import { gate, numbered } from '../failure/support.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startChild, startRedis, type TestRedis, until } from '../support/index.js';
import { many, openMonitor, startWebhook, strand } from './support.js';

// Nearly every test only waits, so they all do that at once.
vi.setConfig({ maxConcurrency: 40 });

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

const orders = topic('orders', { groups: ['billing'] });
const hang = ({ signal }) => once(signal, 'abort');
const kinds = async (bus) => (await bus.admin.alerts()).map(({ kind }) => kind);
const keyOf = (bus, name, partition = 0) => `${bus.prefix}:{orders:${partition}}:${name}`;

/** A bus whose `stalled` alert fires as soon as `stats` gives a reason that calls for it. */
async function open(context, url = redis.url) {
  const prefix = uniqueName();
  const bus = await openBus({ url, prefix, monitor: false }, context);
  await bus.admin.setThresholds({ stalled: 1 });
  return Object.assign(bus, { prefix });
}

/** A stall takes 10 seconds to show, so there is no use in asking often. */
const SELDOM = { interval: 500 };

function untilStalled(bus, reason, forMs = 0) {
  const read = async () => {
    const { stalled } = (await bus.admin.stats('orders')).groups.billing;
    return stalled?.reason === reason && stalled.forMs >= forMs && stalled;
  };
  return until(read, `the reason ${reason}`, SELDOM);
}

describe.concurrent('a group that has work and is not moving says why', () => {
  test('keys that hang in every slot are named by an alert', async (context) => {
    const bus = await open(context);
    const release = gate();
    await bus.subscribe(orders, 'billing', ({ data }) => data % 20 === 0 && release.opened);
    await bus.publishMany(
      orders,
      numbered(400, (n) => ({ key: `customer-${n}` })),
    );
    await untilStalled(bus, 'stuck-slots');

    const [alert] = await bus.admin.alerts();
    expect(alert).toMatchObject({ kind: 'stalled', severity: 'critical', topic: 'orders', group: 'billing' });
    const named = Array.from(alert.summary.matchAll(/"customer-(\d+)"/g), ([, index]) => Number(index));
    expect(named).toEqual([0, 20, 40, 60, 80, 100, 120, 140, 160, 180]);
    expect(bus.health()).toEqual({ ok: true, problems: [], warnings: [] });
    release.open();
    expect((await drained(bus, orders, 'billing')).stalled).toBeNull();
  });

  test('jobs that always take long give a warning before the first ends, and nothing after a deploy', async (context) => {
    const bus = await open(context);
    const first = gate();
    const old = await bus.subscribe(orders, 'billing', ({ data }) => data === 'first' && first.opened, {
      concurrency: 1,
    });
    await bus.publishMany(orders, [{ data: 'first' }, { data: 'second' }]);
    await untilStalled(bus, 'stuck-slots');
    expect(await bus.admin.alerts()).toMatchObject([{ kind: 'stalled', severity: 'warning' }]);
    first.open();
    await until(() => redis.client.hget(keyOf(bus, 'state:billing'), 'longestRun'), 'the run to be noted');
    await old.close();

    await bus.subscribe(orders, 'billing', hang, { concurrency: 1 });
    await bus.publishMany(orders, [{ key: 'report', data: {} }, ...many(3)]);
    expect((await untilStalled(bus, 'busy', 13_000)).detail).toContain('"report"');
    expect(await kinds(bus)).toEqual([]);
  });

  test('a key is quoted and cut, whatever it holds', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', hang, { concurrency: 1 });
    await bus.publishMany(orders, [{ key: `a\n\u001b[2J${'😀'.repeat(60)}`, data: {} }, { data: {} }]);
    const { detail } = await untilStalled(bus, 'stuck-slots');
    expect(detail).toContain('"a\\n\\u001b[2J😀');
    expect(detail).toContain('…');
    expect(detail.isWellFormed()).toBe(true);
  });

  test('a handler that waits for room names the topic', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', (message) => {
      runTracker.publishingRun().noteWaitingForRoom('invoices');
      return hang(message);
    });
    await bus.publish(orders, {});
    expect((await untilStalled(bus, 'downstream-full')).detail).toContain('invoices');
    expect(await bus.admin.alerts()).toMatchObject([{ kind: 'stalled', severity: 'critical' }]);
  });

  test('a handler that publishes to a full topic names it', async (context) => {
    const bus = await open(context);
    const invoices = topic('invoices', { groups: ['archive'], maxBytes: '1mb' });
    await bus.subscribe(orders, 'billing', () => bus.publish(invoices, 'x'.repeat(100_000)));
    await bus.publishMany(orders, many(40));
    expect((await untilStalled(bus, 'downstream-full')).detail).toContain('invoices');
    await bus.subscribe(invoices, 'archive', () => {});
    expect(await drained(bus, orders, 'billing')).toMatchObject({ stalled: null, handled: 40 });
  });

  test('a reap that keeps failing is a reason, a warning and a line in the log', async (context) => {
    const bus = await open(context);
    await bus.publish(orders, {});
    await using child = startChild('test/alerts/fixtures/hanging-worker.mjs', { args: [redis.url, bus.prefix] });
    await child.message();
    const [held] = await redis.client.keys(keyOf(bus, 'held*'));
    await redis.client.multi().rename(held, `${held}:saved`).set(held, 'the wrong type').exec();
    await bus.subscribe(orders, 'billing', () => {});
    await child.kill();

    expect((await untilStalled(bus, 'reap-failing')).detail).toContain('WRONGTYPE');
    expect(await kinds(bus)).toEqual(['stalled']);
    const warning = expect.stringMatching(/lost worker.*WRONGTYPE/);
    expect(bus.health()).toEqual({
      ok: true,
      problems: [],
      warnings: [{ topic: 'orders', group: 'billing', warning }],
    });
    expect(bus.logs.filter(({ level }) => level === 'warn')).toMatchObject([
      { topic: 'orders', group: 'billing', error: expect.stringContaining('WRONGTYPE') },
    ]);

    await redis.client.rename(`${held}:saved`, held);
    expect((await drained(bus, orders, 'billing')).stalled).toBeNull();
    await until(() => bus.health().warnings.length === 0, 'the warning to go');
  });

  test('a worker that cannot fetch from one partition is not hidden by the others', async (context) => {
    await using own = await startRedis();
    const bus = await open(context, own.url);
    const wide = topic('orders', { groups: ['billing'], partitions: 4 });
    await own.client.config('SET', 'client-output-buffer-limit', 'normal 256kb 0 0');
    await bus.publish(wide, 'x'.repeat(600_000), { key: 'a' });
    const worker = await openBus({ url: own.url, prefix: bus.prefix, monitor: false }, context);
    await worker.subscribe(wide, 'billing', () => {});

    const stats = await until(
      async () => {
        await bus.publish(wide, {}, { key: 'b' });
        const { billing } = (await bus.admin.stats(wide)).groups;
        return billing.stalled?.reason === 'cannot-fetch' && billing;
      },
      'the reason',
      SELDOM,
    );
    expect(stats.handled).toBeGreaterThan(0);
    expect(stats.stalled.detail).toMatch(
      new RegExp(`^On partition ${partitionOfKey('a', 4)}: .*client-output-buffer-limit`),
    );
    expect(await kinds(bus)).toEqual(['stalled']);
    await worker.close({ timeout: 0 });
    await bus.close({ timeout: 0 });
  });

  test('with no cause to be found it says so, and mentions a clock that stepped', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', () => Promise.reject(new RetryLater('1h')));
    await bus.publishMany(orders, [
      { key: 'a', data: 1 },
      { key: 'a', data: 2 },
    ]);
    await untilStats(bus, orders, 'billing', ({ retrying }) => retrying === 1);
    await redis.client.del(keyOf(bus, 'retries:billing'));
    await untilStalled(bus, 'unknown');
    expect(await kinds(bus)).toEqual(['stalled']);

    await redis.client.hset(keyOf(bus, 'meta'), { steppedAt: Date.now() - 5000, steppedBy: -600_000 });
    expect((await untilStalled(bus, 'clock-stepped')).detail).toContain('back by 10m');
  });

  test('a worker that sends heartbeats and never fetches is a stall with no known cause', async (context) => {
    const bus = await open(context);
    await bus.publish(orders, {});
    const [group] = await (await catalogOf(bus).find('orders')).group('billing');
    const membership = {
      worker: 'idle',
      lease: 30_000,
      about: { host: 'here', pid: 1, concurrency: 1 },
      options: '{}',
    };
    const session = new Session(group, await group.partition.connection(), membership, 1);
    await session.join({ suspects: undefined });
    const stalled = await until(
      async () => {
        await session.heartbeat({ suspects: undefined });
        const { stalled } = (await bus.admin.stats(orders)).groups.billing;
        return stalled?.forMs > 10_000 && stalled;
      },
      'a stall',
      SELDOM,
    );
    expect(stalled).toMatchObject({ reason: 'unknown', detail: expect.stringContaining('could start') });
    expect(await kinds(bus)).toEqual(['stalled']);
  });

  const fail = (error) => () => Promise.reject(error);
  const plain = {
    paused: async (bus) => {
      await bus.subscribe(orders, 'billing', () => {});
      await bus.admin.pause(orders, 'billing');
    },
    'no-worker': () => {},
    'breaker-open': (bus) => bus.subscribe(orders, 'billing', fail(new Unavailable('The bank is down'))),
    'rate-limit': (bus) => bus.subscribe(orders, 'billing', () => {}, { rateLimit: { max: 1, per: '1h' } }),
    retrying: (bus) => bus.subscribe(orders, 'billing', fail(new RetryLater('1h'))),
    busy: (bus) => bus.subscribe(orders, 'billing', hang, { concurrency: 50 }),
    ordering: async (bus) => {
      await bus.subscribe(orders, 'billing', hang, { concurrency: 1, ordered: false });
      await bus.publish(orders, {});
      await untilStats(bus, orders, 'billing', ({ inFlight }) => inFlight === 1);
      await redis.client.hset(keyOf(bus, 'state:billing'), { longestRun: 60_000, longestRunAt: Date.now() });
      // The change is made by fetches, and the worker has no free slot to fetch for.
      await redis.client.hset(keyOf(bus, 'state:billing'), { ordering: 'pending', orderingCursor: '0-0' });
    },
    'worker-silent': async (bus, context) => {
      const child = startChild('test/alerts/fixtures/hanging-worker.mjs', { args: [redis.url, bus.prefix] });
      context.onTestFinished(() => child.stop());
      await bus.publish(orders, {});
      await child.message();
      child.kill('SIGSTOP');
    },
    'other-consumer': async (bus) => {
      await bus.publish(orders, {});
      await redis.client.xreadgroup('GROUP', 'billing', 'legacy', 'STREAMS', keyOf(bus, 'log'), '>');
      await bus.subscribe(orders, 'billing', () => {}, { lease: '1h' });
    },
    suspended: async (bus) => {
      await bus.subscribe(orders, 'billing', () => {});
      await redis.client.hset(keyOf(bus, 'state:billing'), 'failureBytes', 2 ** 40);
    },
  };

  test.for(Object.keys(plain))('%s is a reason, and raises no stalled alert', async (reason, context) => {
    const bus = await open(context);
    await plain[reason](bus, context);
    await bus.publishMany(orders, many(20));
    expect(await untilStalled(bus, reason)).toEqual({ reason, detail: expect.any(String), forMs: expect.any(Number) });
    expect(await kinds(bus)).not.toContain('stalled');
  });

  test('a suspect that awaits judgement is a reason, and raises no alert', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', fail(new RetryLater('1h')));
    await bus.publish(orders, {});
    await untilStats(bus, orders, 'billing', ({ retrying }) => retrying === 1);
    // Both are sorted sets, and a suspect's score is the time before which it is not judged.
    await redis.client.rename(keyOf(bus, 'retries:billing'), keyOf(bus, 'suspected:billing'));
    await untilStalled(bus, 'suspects');
    expect(await kinds(bus)).toEqual([]);
  });

  test('a group that moves has no reason, though one partition only waits for a retry', async (context) => {
    const bus = await open(context);
    const wide = topic('orders', { groups: ['billing'], partitions: 4 });
    await bus.subscribe(wide, 'billing', ({ data }) => (data === 'bad' ? fail(new RetryLater('1h'))() : sleep(50)));
    await bus.publish(wide, 'bad', { key: 'a' });
    expect(partitionOfKey('a', 4)).not.toBe(partitionOfKey('b', 4));
    const seen = new Set();
    await until(
      async () => {
        await bus.publish(wide, {}, { key: 'b' });
        const { stalled, oldestAgeMs } = (await bus.admin.stats(wide)).groups.billing;
        seen.add(stalled);
        return oldestAgeMs > 13_000;
      },
      'the retry to age',
      SELDOM,
    );
    expect([...seen]).toEqual([null]);
  });
});

describe.concurrent('trouble that stops nothing', () => {
  test('handlers that outlive their timeout are counted until they end', async (context) => {
    const bus = await open(context);
    const release = gate();
    const handler = (message) => (message.data === 'deaf' ? release.opened : hang(message));
    await bus.subscribe(orders, 'billing', handler, { timeout: 50, retry: { attempts: 1 } });
    await bus.publishMany(orders, [...many(3, 'deaf'), ...many(2)]);
    const stats = await untilStats(bus, orders, 'billing', ({ overdue, dead }) => dead === 5 && overdue > 0);
    expect(stats).toMatchObject({ overdue: 3, workers: [{ overdue: 3 }], stalled: null });
    release.open();
    await untilStats(bus, orders, 'billing', ({ overdue }) => overdue === 0);
  });

  test('a trim that keeps failing is a warning until it works', async (context) => {
    const bus = await open(context);
    await bus.publish(orders, {});
    await redis.client.set(keyOf(bus, 'seen:billing'), 'the wrong type');
    await bus.subscribe(orders, 'billing', () => {});
    const { warning } = await until(() => bus.health().warnings[0], 'a warning');
    expect(warning).toMatch(/^Trimming keeps failing: .*WRONGTYPE/);
    expect(bus.health().ok).toBe(true);
    await redis.client.del(keyOf(bus, 'seen:billing'));
    await until(() => bus.health().warnings.length === 0, 'the warning to go');
    expect(bus.logs.filter(({ level }) => level === 'warn')).toHaveLength(1);
  });

  test('a blocking read that keeps failing is a warning until it works', async (context) => {
    await using own = await startRedis();
    const bus = await open(context, own.url);
    await bus.subscribe(orders, 'billing', () => {});
    await own.client.acl('SETUSER', 'default', '-xread');
    expect((await until(() => bus.health().warnings[0], 'a warning')).warning).toMatch(/^Waiting for new.*xread/);
    await own.client.acl('SETUSER', 'default', '+xread');
    await until(() => bus.health().warnings.length === 0, 'the warning to go');
    await bus.close();
  });

  test('monitoring that keeps failing is a warning until it works', async (context) => {
    const prefix = uniqueName();
    await redis.client.set(`${prefix}:{monitor}:state`, 'the wrong type');
    const bus = await openMonitor({ url: redis.url, prefix }, context);
    expect(await until(() => bus.health().warnings[0], 'a warning')).toEqual({
      warning: expect.stringMatching(/^Monitoring keeps failing: .*WRONGTYPE/),
    });
    await redis.client.del(`${prefix}:{monitor}:state`);
    await until(() => bus.health().warnings.length === 0, 'the warning to go');
  });

  test('options that have differed for 10 minutes are named, until one side leaves', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', () => {});
    const other = await bus.subscribe(orders, 'billing', () => {}, { ordered: false, rateLimit: { max: 5, per: 1 } });
    expect((await bus.admin.stats(orders)).groups.billing.differing.options).toEqual(['ordered', 'rateLimit']);
    expect([await kinds(bus), bus.health().warnings]).toEqual([[], []]);

    await redis.client.hincrby(keyOf(bus, 'state:billing'), 'differingSince', -600_000);
    const summary = expect.stringContaining('ordered, rateLimit');
    expect(await bus.admin.alerts()).toMatchObject([{ kind: 'options-differ', severity: 'warning', summary }]);
    expect(await until(() => bus.health().warnings[0], 'a warning')).toMatchObject({ warning: summary });
    await other.close();
    expect(await kinds(bus)).toEqual([]);
    await until(() => bus.health().warnings.length === 0, 'the warning to go');
  });

  test('a step of the clock is one warning for all topics, for 15 minutes', async (context) => {
    const bus = await open(context);
    await Promise.all([bus.publish('orders', {}), bus.publish('refunds', {})]);
    const step = async (steppedBy, ago) => {
      for (const name of ['orders', 'refunds']) {
        await redis.client.hset(`${bus.prefix}:{${name}:0}:meta`, { steppedAt: Date.now() - ago, steppedBy });
      }
      return bus.admin.alerts();
    };
    expect(await step(-1900, 0)).toEqual([]);
    expect((await bus.admin.stats('orders')).clockStep).toBeNull();
    expect(await step(-600_000, 0)).toMatchObject([
      { kind: 'clock-stepped', severity: 'warning', summary: expect.stringContaining('back by 10m') },
    ]);
    expect((await step(45_000, 0))[0].summary).toContain('stood still');
    expect(await step(45_000, 16 * 60_000)).toEqual([]);
    expect((await bus.admin.stats('orders')).clockStep).toMatchObject({ byMs: 45_000 });
  });

  test('a webhook that keeps refusing alerts is a warning until it takes them', async (context) => {
    let isDown = true;
    const { url } = await startWebhook(context, (response) => isDown && response.writeHead(400).end());
    const bus = await openMonitor({ url: redis.url, monitor: { webhook: url } }, context);
    await strand(bus);
    expect((await until(() => bus.health().warnings[0], 'a warning')).warning).toContain('answered 400');
    isDown = false;
    await until(() => bus.health().warnings.length === 0, 'the warning to go');
  });

  test('a topic that is full of delayed messages does not blame a group', async (context) => {
    const bus = await open(context);
    await bus.admin.setThresholds({ fullness: 0.5 });
    await bus.publish(topic('orders', { groups: ['billing'], maxBytes: '1mb' }), 'x'.repeat(600_000), { delay: '1h' });
    expect(await bus.admin.alerts()).toMatchObject([{ action: expect.stringContaining('Delayed messages hold') }]);
  });

  test('bytes are shown by kind, and the kinds add up', async (context) => {
    const bus = await open(context);
    const handler = ({ data }) => data === 'bad' && Promise.reject(new RetryLater('1h'));
    const worker = await bus.subscribe(orders, 'billing', handler, { idempotency: {} });
    await bus.publishMany(orders, [{ data: 'bad' }, { data: 'good', id: 'one' }, { data: {}, delay: '1h' }]);
    await untilStats(bus, orders, 'billing', ({ retrying, handled }) => retrying + handled === 2);
    await worker.close();
    await bus.publish(orders, {});

    const stats = await bus.admin.stats(orders);
    const nonZero = (usage) =>
      Object.keys(usage)
        .filter((kind) => usage[kind] > 0)
        .sort();
    expect(nonZero(stats.usage)).toEqual(['delayed', 'groups', 'ids', 'stream']);
    expect(nonZero(stats.groups.billing.usage)).toEqual(['backlog', 'failures', 'idempotency']);
    for (const { usage, bytes } of [stats, stats.groups.billing]) {
      expect(Object.values(usage).reduce((a, b) => a + b)).toBe(bytes);
    }
  });
});
