import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { connect, DeadLetter, topic } from '../../src/index.js';
import { runner } from '../cli/support.js';
import { gather, range, refusal } from '../durability/traffic.js';
import { collect, drained, openBus, untilStats } from '../support/bus.js';
import { startProxy, startRedis, until } from '../support/index.js';
import { imitate, PROFILES } from './profiles.js';

const problemsOf = async (bus) => (await bus.admin.doctor()).filter(({ status }) => status === 'problem');

describe.concurrent('a server that refuses writes', () => {
  const FAULTS = {
    NOREPLICAS: (redis) => redis.client.config('SET', 'min-replicas-to-write', 1),
    async MISCONF(redis) {
      // A snapshot cannot take the place of a folder.
      mkdirSync(join(redis.dir, 'dump.rdb'));
      await redis.client.config('SET', 'save', '3600 1');
      await redis.client.bgsave();
      await until(async () => (await redis.info()).rdb_last_bgsave_status === 'err', 'the snapshot to fail');
    },
  };

  test.for([
    ['NOREPLICAS', 'replicas'],
    ['MISCONF', 'persistence'],
  ])('with %s can be read, and doctor names the fault', async ([fault, check], context) => {
    const redis = await startRedis();
    const before = await openBus({ url: redis.url }, context);
    const worker = await before.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('No')));
    await before.publish('orders', 1, { id: 'first' });
    await untilStats(before, 'orders', 'billing', ({ dead }) => dead === 1);
    await worker.close();
    await before.publish('orders', 2, { delay: '1h' });
    // Reading counts another client's entries, which it would usually store.
    await redis.client.xadd('ackline:{orders:0}:log', '*', 'data', 'x'.repeat(40_000));
    await FAULTS[fault](redis);

    const bus = await openBus({ url: redis.url }, context);
    const { admin } = bus;
    expect(await admin.stats('orders')).toMatchObject({ delayed: 1, groups: { billing: { dead: 1, waiting: 1 } } });
    expect(await collect(admin.deadLetters('orders', 'billing'))).toMatchObject([{ id: 'first' }]);
    expect((await admin.find('orders', 'first')).places).toMatchObject([{ state: 'dead' }]);
    expect((await admin.messages('orders', 'billing')).messages).toHaveLength(1);
    expect(await problemsOf(bus)).toMatchObject([{ check, detail: expect.stringContaining(fault) }]);
    expect(await admin.actions()).toEqual([]);
    const runs = await Promise.all(['stats', 'dead orders billing'].map((line) => runner(redis)(line)));
    expect(runs).toMatchObject([{ code: 0 }, { code: 0 }]);

    // No change may seem to have worked, whether it is to a key or only to a field of a hash.
    const changes = [admin.pause('orders', 'billing'), bus.publish('new', 1, { timeout: 500 })];
    const [paused, published] = await Promise.all(changes.map(refusal));
    expect(paused.message).toContain(fault);
    expect(paused.message).not.toContain('Check that Redis is running');
    expect(published.mayHaveBeenWritten).toBe(false);
  });
});

describe.concurrent('where CONFIG is blocked', () => {
  test('the advice needs no CONFIG SET, and doctor accepts it once it is followed', async (context) => {
    const { url } = await imitate({ blocked: ['config'] });
    const { message } = await refusal((await openBus({ url }, context)).publish('orders', 1));
    expect(message).toContain('ACKLINE_DURABILITY=unchecked');
    expect(message).not.toContain('redis-cli');

    const doctor = runner({ url });
    expect(await doctor('doctor')).toMatchObject({ code: 1, stdout: expect.not.stringContaining('redis-cli') });
    expect(await doctor('doctor', { env: { ACKLINE_DURABILITY: 'unchecked' } })).toMatchObject({ code: 0 });
  });

  test("an unsafe policy is to be changed in the service's settings", async (context) => {
    const { url } = await imitate({ blocked: ['config'], server: { args: ['--maxmemory-policy', 'allkeys-lru'] } });
    const bus = await openBus({ url, durability: 'unchecked' }, context);
    const advice = expect.stringContaining("In the service's settings, set maxmemory-policy noeviction");
    expect((await refusal(bus.publish('orders', 1))).message).toEqual(advice);
    expect(await problemsOf(bus)).toMatchObject([{ check: 'eviction', fix: advice }]);
  });
});

test.concurrent('doctor says that replicas confirm nothing where WAIT is blocked', async (context) => {
  const bus = await openBus((await imitate({ replicas: 1, blocked: ['config', 'wait'] })).options, context);
  expect(await problemsOf(bus)).toMatchObject([{ check: 'replicas', detail: expect.stringContaining('WAIT') }]);
});

test.concurrent("Heroku's certificate is refused unless the tls option accepts it", async () => {
  const { url } = await imitate(PROFILES['Heroku Key-Value Store']);
  await expect(connect({ url })).rejects.toThrow(/self.signed/);
});

test.concurrent('hot keys and a replay pass a limit of 1,000 pending entries', async (context) => {
  const bus = await openBus((await imitate(PROFILES.Upstash)).options, context);
  const [all, keys] = [range(1200), range(12)];
  await bus.publishMany('orders', [...all.map((n) => ({ data: n, key: `hot-${n % 12}` })), { data: -1 }]);
  const numbers: number[] = [];
  const byKey = (list: number[]) => keys.map((key) => list.filter((n) => n % 12 === key));
  const handle = async ({ data }) => {
    // The last message can only run if the group reads past all those that wait behind the first of each key.
    if (keys.includes(data)) await until(() => numbers.includes(-1), 'the message without a key');
    numbers.push(data);
  };
  await bus.subscribe('orders', 'billing', handle, { concurrency: 500 });
  await drained(bus, 'orders', 'billing');
  expect(byKey(numbers.splice(0))).toEqual(byKey(all));

  await bus.admin.replay('orders', 'billing');
  expect(await drained(bus, 'orders', 'billing')).toMatchObject({ usage: { backlog: 0 }, totals: { retried: 0 } });
  expect(byKey(numbers)).toEqual(byKey(all));
  expect(bus.logs.filter(({ level }) => level === 'warn')).toEqual([]);
});

test.concurrent('an adopted group reads on after it has inherited more than may be pending', async (context) => {
  const { redis, options } = await imitate(PROFILES.Upstash);
  const all = range(1500);
  const add = (n) => redis.client.xadd('legacy', '*', 'ackline', 1, 'id', n, 'data', n, 'key', `hot-${n % 9}`);
  await Promise.all(all.map(add));
  await redis.client.xgroup('CREATE', 'legacy', 'billing', 0);
  for (const consumer of ['a', 'b']) {
    await redis.client.xreadgroup('GROUP', 'billing', consumer, 'COUNT', 750, 'STREAMS', 'legacy', '>');
  }

  const bus = await openBus(options, context);
  const orders = topic('orders', { stream: 'legacy' });
  await bus.publish(orders, -1);
  const numbers: number[] = [];
  await bus.subscribe(orders, 'billing', async ({ data }) => {
    if (data >= 0 && data < 9) await until(() => numbers.includes(-1), 'the message without a key');
    numbers.push(data);
  });
  await until(() => numbers.includes(-1) || bus.logs.some(({ level }) => level === 'warn'), 'the group to read on');
  expect(bus.logs.filter(({ level }) => level === 'warn')).toEqual([]);
  expect(await drained(bus, 'orders', 'billing')).toMatchObject({ usage: { backlog: 0 }, totals: { lost: 0 } });
  const byKey = (list: number[]) => list.toSorted((a, b) => (a % 9) - (b % 9));
  expect([numbers[0], byKey(numbers.slice(1))]).toEqual([-1, byKey(all)]);
});

test.concurrent("where scripts may not call TIME, a call that is held up still gets the server's time", async (context) => {
  const { redis, url } = await imitate({ blockedInScripts: ['time'] });
  const proxy = await startProxy({ port: Number(new URL(url).port), url });
  const bus = await openBus({ url: proxy.url, durability: 'unchecked' }, context);
  await bus.publish('orders', { n: 1 });

  proxy.latency = 300;
  const sentAt = Date.now();
  await bus.publish('orders', { n: 2 }, { delay: '1h' });
  proxy.latency = 0;
  const meta = 'ackline:{orders:0}:meta';
  expect(Number(await redis.client.hget(meta, 'nextDue')) - 3_600_000).toBeGreaterThan(sentAt + 250);
  // Asking for the time must leave no key that Redis could evict.
  expect(await redis.client.info('keyspace')).toContain('expires=0');
  const numbers = await gather(bus, 'orders', 'billing');
  await until(() => numbers.length === 1, 'the message');
});
