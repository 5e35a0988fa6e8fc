import { once } from 'node:events';
import { beforeAll, describe, expect, test } from 'vitest';
import { DeadLetter, Discard, OptionError, topic, Unavailable } from '../../src/index.js';
import { writeOutboxReport } from '../../src/stats/outbox-report.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startChild, startRedis, type TestRedis, until } from '../support/index.js';
import { many, openMonitor, summarise, untilEvent } from './support.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

const orders = topic('orders', { groups: ['billing'] });
const open = (context) => openMonitor({ url: redis.url }, context);

describe.concurrent('each alert fires, says what to do, and resolves', () => {
  test('a backlog with no worker, until one starts', async (context) => {
    const bus = await open(context);
    await bus.admin.setThresholds({ noWorker: 100 });
    await bus.publishMany(orders, many(3));
    expect(await untilEvent(bus.events, 'firing', 'no-worker')).toMatchObject({
      severity: 'critical',
      topic: 'orders',
      group: 'billing',
      summary: 'Group billing of orders has 3 messages to handle and no live worker.',
      command: 'ackline stats orders',
    });
    await bus.subscribe(orders, 'billing', () => {});
    await untilEvent(bus.events, 'resolved', 'no-worker');
    await until(() => bus.logs.length === 2, 'both log lines');
    expect(bus.logs).toMatchObject([
      { level: 'error', message: 'An alert is firing', kind: 'no-worker', command: 'ackline stats orders' },
      { level: 'warn', message: 'An alert has resolved', kind: 'no-worker' },
    ]);
  });

  test('the oldest age of a paused group, until it is resumed', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', () => {});
    await bus.admin.pause(orders, 'billing');
    await bus.admin.setThresholds({ oldestAge: 100 }, { topic: orders, group: 'billing' });
    await bus.publish(orders, {});
    expect((await untilEvent(bus.events, 'firing', 'oldest-age')).command).toBe('ackline resume orders billing');
    await bus.admin.resume(orders, 'billing');
    await untilEvent(bus.events, 'resolved', 'oldest-age');
  });

  test('dead letters, by rate and by age, until they are redriven', async (context) => {
    const bus = await open(context);
    let isBroken = true;
    await bus.subscribe(orders, 'billing', () => isBroken && Promise.reject(new DeadLetter('no such customer')));
    await bus.publishMany(orders, many(9));
    await drained(bus, orders, 'billing');
    expect(await bus.admin.alerts()).toEqual([]);

    await bus.publish(orders, {});
    expect((await untilEvent(bus.events, 'firing', 'dead-letter-rate')).command).toBe('ackline dead orders billing');
    await bus.admin.setThresholds({ unreviewed: 1 }, { topic: orders });
    expect((await untilEvent(bus.events, 'firing', 'unreviewed')).summary).toContain('10 unreviewed dead letters');
    isBroken = false;
    await bus.admin.redrive(orders, 'billing');
    await untilEvent(bus.events, 'resolved', 'dead-letter-rate');
    await untilEvent(bus.events, 'resolved', 'unreviewed');
    expect(bus.events).toHaveLength(4);
  });

  test('discards, until they are redriven', async (context) => {
    const bus = await open(context);
    let isBroken = true;
    await bus.subscribe(orders, 'billing', () => isBroken && Promise.reject(new Discard('unknown version')));
    await bus.publishMany(orders, many(100));
    expect(await untilEvent(bus.events, 'firing', 'discard-rate')).toMatchObject({
      severity: 'warning',
      summary: 'Group billing of orders discarded 100 messages in the last 5m.',
      command: 'ackline discarded orders billing',
    });
    isBroken = false;
    await bus.admin.redrive(orders, 'billing', {}, { kind: 'discarded' });
    await untilEvent(bus.events, 'resolved', 'discard-rate');
  });

  test('an open breaker, until the dependency is back', async (context) => {
    const bus = await open(context);
    await bus.admin.setThresholds({ breakerOpen: 50 });
    let isDown = true;
    await bus.subscribe(orders, 'billing', () => isDown && Promise.reject(new Unavailable('down')));
    await bus.publishMany(orders, many(100));
    await untilEvent(bus.events, 'firing', 'breaker-open');
    isDown = false;
    await untilEvent(bus.events, 'resolved', 'breaker-open');
  });

  test('a nearly full topic, until it is drained', async (context) => {
    const bus = await open(context);
    const small = topic('small', { groups: ['slow'], maxBytes: '512kb' });
    await bus.publishMany(small, many(430, 'x'.repeat(1000)));
    const alert = await untilEvent(bus.events, 'firing', 'topic-full');
    expect(alert.summary).toMatch(/^Topic small is \d\d% full, of 512kb/);
    expect(alert.action).toContain('Group slow holds the most');
    await bus.subscribe(small, 'slow', () => {});
    await untilEvent(bus.events, 'resolved', 'topic-full');
  });

  test('a group suspended by its failures, until it has room', async (context) => {
    const bus = await open(context);
    await bus.subscribe('big', 'billing', () => Promise.reject(new DeadLetter('no')));
    await bus.publishMany('big', many(9, 'x'.repeat(1024 * 1024)));
    await drained(bus, 'big', 'billing');
    const limit = (maxBytes) => bus.subscribe(topic('big', { maxBytes }), 'other', () => {}, { from: 'now' });
    await limit('64kb');
    expect((await untilEvent(bus.events, 'firing', 'suspended')).command).toBe('ackline dead big billing');
    await limit('1gb');
    await untilEvent(bus.events, 'resolved', 'suspended');
  });

  test.for([
    [{ pending: 7, oldestAgeMs: 90_000 }, 60_000, /has 7 rows waiting, the oldest for 1\.\dm/],
    [{ error: 'PostgreSQL is down' }, 300, /is failing: PostgreSQL is down/],
    [{ setAside: 1 }, 60_000, /has 1 row that cannot be published/],
    [{}, 300, /No relay has reported/],
  ])('an outbox that reports %o, until it is well', async ([trouble, outboxAge, summary], context) => {
    const bus = await open(context);
    await bus.publish(orders, {});
    await bus.admin.setThresholds({ outboxAge, noWorker: false });
    const stored = await catalogOf(bus).find('orders');
    const well = { pending: 0, processing: 2, setAside: 0, oldestAgeMs: 0 };
    await writeOutboxReport(stored, { ...well, ...trouble });
    expect((await untilEvent(bus.events, 'firing', 'outbox-stalled')).summary).toMatch(summary);
    expect((await bus.admin.stats(orders)).outbox).toMatchObject({ ...well, ...trouble });
    await bus.admin.setThresholds({ outboxAge: null });
    await writeOutboxReport(stored, well);
    await untilEvent(bus.events, 'resolved', 'outbox-stalled');
  });

  test("a relay's error, only once it has lasted", async (context) => {
    const bus = await open(context);
    await bus.publish('orders', {});
    const stored = await catalogOf(bus).find('orders');
    const report = async (error) => {
      await writeOutboxReport(stored, { pending: 0, processing: 0, setAside: 0, oldestAgeMs: 0, error });
      return (await bus.admin.stats('orders')).outbox;
    };
    await until(async () => (await report('down')).failingMs > 200, 'the error to age across reports');
    expect(await bus.admin.alerts()).toEqual([]);
    expect((await report(undefined)).failingMs).toBe(0);
  });

  test('a server near its maxmemory, until that is raised', async (context) => {
    await using own = await startRedis();
    const bus = await openMonitor({ url: own.url }, context);
    await bus.publish('orders', {});
    await own.client.setrange('ballast', 30_000_000, 'x');
    const used = Number((await own.info()).used_memory);
    await own.client.config('SET', 'maxmemory', Math.round(used / 0.89));
    expect((await untilEvent(bus.events, 'firing', 'server-full')).summary).toMatch(
      /^Redis uses or reserves \d+% of its/,
    );
    await own.client.config('SET', 'maxmemory', used * 2);
    await untilEvent(bus.events, 'resolved', 'server-full');
  });

  test('a handler that hangs is named as the cause of an old message', async (context) => {
    const bus = await open(context);
    await bus.subscribe(orders, 'billing', ({ signal }) => once(signal, 'abort'));
    await bus.publish(orders, {});
    await untilStats(bus, orders, 'billing', (stats) => stats.inFlight === 1 && stats.oldestAgeMs > 1);
    await bus.admin.setThresholds({ oldestAge: 1 });
    // The monitor may have read its stats before the handler started, so the rules are evaluated here and now.
    expect((await bus.admin.alerts()).find(({ kind }) => kind === 'oldest-age').action).toContain('hangs');
  });

  test('entries that another client removed, for as long as dataLoss says', async (context) => {
    const bus = await open(context);
    await bus.publishMany(orders, many(5));
    await redis.client.xtrim(`${bus.prefix}:{orders:0}:log`, 'MAXLEN', 2);
    expect(await untilEvent(bus.events, 'firing', 'data-loss')).toMatchObject({
      summary: 'Redis lost data of orders.',
      command: 'ackline doctor',
    });
    await bus.admin.setThresholds({ dataLoss: 1 }, { topic: orders });
    await untilEvent(bus.events, 'resolved', 'data-loss');
  });
});

describe.concurrent('with no monitor running', () => {
  const openQuiet = (context, prefix = uniqueName()) => openBus({ url: redis.url, prefix, monitor: false }, context);

  test('admin.alerts() evaluates now, puts critical ones first, and announces nothing', async (context) => {
    const prefix = uniqueName();
    const bus = await openQuiet(context, prefix);
    const worker = await bus.subscribe('-odd', 'billing', () => Promise.reject(new DeadLetter('no')));
    await bus.publish('-odd', {});
    await drained(bus, '-odd', 'billing');
    await worker.close();
    await bus.publish('-odd', {});
    await bus.admin.setThresholds({ unreviewed: 1, noWorker: 1 });
    await untilStats(bus, '-odd', 'billing', (stats) => stats.oldestAgeMs > 0);

    const other = await openQuiet(context, prefix);
    expect(await other.admin.alerts()).toMatchObject([
      { kind: 'no-worker', command: 'ackline stats -- -odd' },
      { kind: 'unreviewed', command: 'ackline dead list -- -odd billing' },
    ]);
    expect(other.logs).toEqual([]);
    expect(await redis.client.keys(`${prefix}:{monitor}:*`)).toEqual([`${prefix}:{monitor}:thresholds`]);
  });

  test("a group's thresholds come before its topic's, and those before everything's", async (context) => {
    const { admin } = await openQuiet(context);
    const billing = { topic: 'constructor', group: 'billing' };
    await admin.setThresholds({ oldestAge: '1h', discards: 5, noWorker: '2m' });
    await admin.setThresholds({ oldestAge: '2h', discards: false }, { topic: 'constructor' });
    await admin.setThresholds({ oldestAge: '3h' }, billing);
    const inForce = { discards: false, noWorker: 120_000, deadLetters: 10 };
    expect(await admin.thresholds(billing)).toMatchObject({ ...inForce, oldestAge: 3 * 3_600_000 });
    await admin.setThresholds({ oldestAge: null }, billing);
    expect(await admin.thresholds(billing)).toMatchObject({ ...inForce, oldestAge: 2 * 3_600_000 });
    expect(await admin.thresholds({ topic: 'toString' })).toMatchObject({ oldestAge: 3_600_000, discards: 5 });
  });

  test.for([
    [{ oldest: '1m' }, undefined, 'has no option "oldest"'],
    [{ fullness: 80 }, undefined, 'thresholds.fullness must be'],
    [{ deadLetters: 0 }, undefined, 'thresholds.deadLetters must be'],
    [{ fullness: 0.5 }, { topic: 'a', group: 'b' }, 'leave the group out'],
    [{ discards: 5 }, { group: 'b' }, 'needs scope.topic'],
  ])('setThresholds refuses %o for %o', async ([changes, scope, message], context) => {
    const refusal = (await openQuiet(context)).admin.setThresholds(changes, scope);
    await expect(refusal).rejects.toThrow(OptionError);
    await expect(refusal).rejects.toThrow(message);
  });
});

test.concurrent.for(['orders', 'review', '-odd'])(
  'the commands for a topic named %s run as pasted',
  async (name, context) => {
    await using own = await startRedis();
    const bus = await openBus({ url: own.url }, context);
    await bus.admin.setThresholds({ deadLetters: 1, oldestAge: 1 });
    await bus.subscribe(name, 'billing', () => Promise.reject(new DeadLetter('no such customer')));
    await bus.publish(name, {});
    await drained(bus, name, 'billing');
    await bus.admin.pause(name, 'billing');
    await bus.publish(name, {});
    await untilStats(bus, name, 'billing', (stats) => stats.oldestAgeMs > 0);

    const runs = (await bus.admin.alerts()).map(({ command }) =>
      startChild('dist/esm/cli.js', { args: command.split(' ').slice(1), env: { REDIS_URL: own.url } }),
    );
    expect(await Promise.all(runs.map((run) => run.exited))).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(runs.map((run) => run.stdout).join()).toContain('no such customer');
    expect((await bus.admin.stats(name)).groups.billing.paused).toBe(false);
  },
);

test('deleting a group or a topic resolves its alerts, and removes its history and thresholds', async (context) => {
  const bus = await open(context);
  const shared = topic('orders', { groups: ['billing', 'email'] });
  const histories = () => redis.client.keys(`${bus.prefix}:{monitor}:history:*`);
  await bus.admin.setThresholds({ noWorker: 1 }, { topic: shared });
  await bus.admin.setThresholds({ noWorker: 2 }, { topic: shared, group: 'billing' });
  await bus.admin.setThresholds({ noWorker: 3 }, { topic: shared, group: 'email' });
  await bus.publish(shared, {});
  await until(async () => bus.events.length === 2 && (await histories()).length === 2, 'two alerts and histories');

  await bus.admin.deleteGroup(shared, 'email');
  expect((await untilEvent(bus.events, 'resolved', 'no-worker')).group).toBe('email');
  await until(async () => (await histories()).length === 1, 'one history');
  expect((await bus.admin.thresholds({ topic: shared, group: 'email' })).noWorker).toBe(1);

  await bus.admin.deleteTopic(shared);
  await until(async () => bus.events.length === 4 && (await histories()).length === 0, 'no alert or history');
  expect(summarise(bus.events.slice(2))).toEqual(['resolved no-worker', 'resolved no-worker']);
  expect(await redis.client.exists(`${bus.prefix}:{monitor}:thresholds`, `${bus.prefix}:{monitor}:alerts`)).toBe(0);
  expect(await bus.admin.topics()).toEqual([]);
});
