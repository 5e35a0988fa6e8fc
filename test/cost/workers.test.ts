import { describe, expect, test } from 'vitest';
import { RetryLater, topic } from '../../src/index.js';
import { gate } from '../failure/support.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startProxy, startRedis, TestClock, until } from '../support/index.js';
import { commandsOf, KB, range, start } from './support.js';

const IDLE = 'ackline:{jobs:0}:idle:main';

const countOf = (commands: string[][], name: string) =>
  commands.filter(([first]) => first.toUpperCase() === name).length;

async function callsOf({ client }, command: string) {
  const line = (await client.info('commandstats')).split(`cmdstat_${command}:calls=`)[1];
  return Number.parseInt(line ?? '0', 10);
}

describe('a large idle group', () => {
  /** Starts workers, each on a bus of its own, and waits until all are in the line of idle ones. */
  async function startGroup(redis, open, count: number, handler, concurrencyOf = (_worker) => 10) {
    for (const worker of range(count)) {
      const bus = await open(worker);
      await bus.subscribe('jobs', 'main', (message) => handler(worker, message), {
        concurrency: concurrencyOf(worker),
      });
    }
    // The first workers saw a small group. They join the line when they next find nothing to do.
    await until(async () => {
      await redis.client.xadd('ackline:{jobs:0}:bell', 'MAXLEN', 1, '*', 'wake', 1);
      return (await redis.client.zcard(IDLE)) === count;
    }, 'every worker to be in the line');
  }

  test('is not all woken by one message, and only its handler is sent the data', async () => {
    const { redis, bus, open } = await start();
    await startGroup(
      redis,
      () => open(),
      40,
      () => {},
    );
    await bus.publish('jobs', 'loads the script');
    await drained(bus, 'jobs', 'main');

    const sent = async () => Number((await redis.info('stats')).total_net_output_bytes);
    const [fetches, bytes] = [await callsOf(redis, 'xreadgroup'), await sent()];
    const handled = () => redis.client.hget('ackline:{jobs:0}:state:main', 'handled');
    await bus.publish('jobs', 'x'.repeat(1024 * KB));
    await until(async () => (await handled()) === '2', 'the ack');
    expect((await callsOf(redis, 'xreadgroup')) - fetches).toBeLessThan(15);
    expect((await sent()) - bytes).toBeLessThan(1.5 * 1024 * KB);
  });

  test('takes messages in turn', async () => {
    const { redis, bus, open } = await start();
    const workers = new Set();
    await startGroup(redis, open, 8, (worker) => void workers.add(worker));
    for (const n of range(40)) {
      await bus.publish('jobs', n);
      await drained(bus, 'jobs', 'main');
    }
    expect(workers.size).toBeGreaterThanOrEqual(6);
  });

  test.for([1, 4])('is woken by its own members for a burst on %i partitions', async (partitions) => {
    const { redis, bus, open } = await start();
    const [running, released] = [new Set(), gate()];
    await (await bus.subscribe(topic('jobs', { partitions }), 'main', () => {})).close();
    await startGroup(
      redis,
      open,
      10,
      (worker) => running.add(worker) && released.opened,
      () => 1,
    );
    const commands = await commandsOf(redis, async () => {
      await Promise.all(range(10).map((n) => bus.publish('jobs', n)));
      await until(() => running.size === 10, 'every worker to have a message');
    });
    released.open();
    expect(countOf(commands, 'PUBLISH')).toBeGreaterThanOrEqual(4);
  });

  test('finds another lookout when both have frozen', async () => {
    const { redis, bus } = await start();
    const proxies = await Promise.all(range(6).map(() => startProxy(redis)));
    const open = (worker) => openBus({ url: proxies[worker].url, durability: 'unchecked', monitor: false });
    await startGroup(
      redis,
      open,
      6,
      () => {},
      (worker) => worker + 1,
    );

    const lookouts = () => redis.client.zrange(IDLE, 0, 1);
    const frozen = await lookouts();
    for (const { id, concurrency } of (await bus.admin.stats('jobs')).groups.main.workers) {
      if (frozen.includes(id)) proxies[concurrency - 1].stall();
    }
    await until(
      async () => {
        await bus.publish('jobs', 1);
        return (await lookouts()).some((name) => !frozen.includes(name));
      },
      'another lookout',
      { interval: 200 },
    );
    for (const proxy of proxies) proxy.resume();
    expect(await drained(bus, 'jobs', 'main')).toMatchObject({ dead: 0 });
  });

  test('all watches if its ACL keeps its members from waking each other', async () => {
    const redis = await startRedis({ persistence: 'none', users: { app: 'on >secret ~* &* +@all -publish' } });
    const open = () => openBus({ url: `redis://app:secret@${redis.address}`, durability: 'unchecked', monitor: false });
    for (const _ of range(6)) await (await open()).subscribe('jobs', 'main', () => {});
    const bus = await open();
    await bus.publish('jobs', 1);
    await drained(bus, 'jobs', 'main');
    expect(await redis.client.zcard(IDLE)).toBe(0);
  });

  test("handles another client's entries", async () => {
    const { redis, open } = await start();
    const seen = [];
    await startGroup(redis, open, 6, (_, { data }) => void seen.push(data.n));
    for (const n of ['1', '2', '3']) {
      await redis.client.xadd('ackline:{jobs:0}:log', '*', 'n', n);
      await until(() => seen.includes(n), 'the entry');
    }
    expect(seen).toEqual(['1', '2', '3']);
  });
});

test('the heartbeats of idle subscriptions do not reach the append-only file', async () => {
  const redis = await startRedis();
  const bus = await openBus({ url: redis.url, monitor: false });
  for (const n of range(10)) await bus.subscribe(`topic-${n}`, 'main', () => {});
  const sizeAfterBeats = async (beats: number) => {
    const before = await callsOf(redis, 'pubsub|numsub');
    await until(async () => (await callsOf(redis, 'pubsub|numsub')) >= before + beats, 'heartbeats');
    return Number((await redis.info('persistence')).aof_current_size);
  };
  // A heartbeat asks twice who is subscribed, so this is two from each. One a minute is logged.
  const isUnlogged = async () => (await sizeAfterBeats(0)) === (await sizeAfterBeats(40));
  await expect(until(isUnlogged, 'heartbeats that write nothing', { timeout: 30_000 })).resolves.toBe(true);
});

test('a worker with a key on each of many partitions makes about one call for each message', async () => {
  const { redis, bus } = await start();
  const jobs = topic('jobs', { partitions: 16, groups: ['main'] });
  await bus.publishMany(
    jobs,
    range(800).map((n) => ({ data: n, key: `k${n % 16}` })),
  );
  let handled = 0;
  await bus.subscribe(jobs, 'main', () => void handled++, { concurrency: 100 });
  await until(() => handled === 800, 'the drain');
  expect(await callsOf(redis, 'evalsha')).toBeLessThan(2 * 800);
});

test('tenants that each find a free slot pass their lanes by, and keep to their limit', async () => {
  const { redis, bus } = await start();
  const [started, released] = [[], gate()];
  const options = { concurrency: 10, perTenant: { concurrency: 2 } };
  await bus.subscribe('jobs', 'main', ({ tenant }) => started.push(tenant) && released.opened, options);
  const publish = (tenants) =>
    bus.publishMany(
      'jobs',
      tenants.map((tenant) => ({ data: 1, tenant })),
    );
  const commands = await commandsOf(redis, () =>
    publish(['a', 'b']).then(() => until(() => started.length === 2, 'both')),
  );
  expect(commands.filter(([name, key]) => name === 'HSET' && key.includes(':lanes:'))).toEqual([]);

  await publish(['a', 'a', 'a', 'c']);
  await until(() => started.includes('c'), 'the last');
  expect(started).toEqual(['a', 'b', 'a', 'c']);
  released.open();
  expect(await drained(bus, 'jobs', 'main')).toMatchObject({ handled: 6 });
});

test('data of every length around that which travels by itself arrives whole', async () => {
  const { bus } = await start();
  const sent = range(12).flatMap((n) => ['é'.repeat(122 + n), new Uint8Array(250 + n).fill(0xc2)]);
  await bus.publishMany(
    'jobs',
    sent.map((data, n) => ({ data, key: 'one', headers: { n: String(n) } })),
  );
  const got = [];
  await bus.subscribe('jobs', 'main', ({ data, headers }) => void got.push([data, headers.n]), { ordered: false });
  await drained(bus, 'jobs', 'main');
  expect(got).toEqual(sent.map((data, n) => [data, String(n)]));
});

test("a heartbeat finds another client's first entry, though it leaves the length unchanged", async () => {
  const { redis, bus } = await start();
  const maintainedAt = () => redis.client.hget('ackline:{jobs:0}:state:main', 'maintainedAt');
  const progress = () => redis.client.hget('ackline:{jobs:0}:state:main', 'maintainedProgress');
  let seenAfter: Promise<string> | undefined;
  await bus.subscribe(topic('jobs', { partitions: 2 }), 'main', ({ data }) => {
    if (data.n) seenAfter = maintainedAt();
  });
  await bus.publishMany('jobs', [{ data: {} }, { data: {} }]);
  await until(async () => (await progress()) === '2', 'the maintenance that follows a message');
  // Without this, that maintenance could be what finds the entry.
  const heard = () => redis.client.hget('ackline:{jobs:0}:state:main', 'heard');
  await until(async () => (await heard()) !== (await maintainedAt()), 'the next heartbeat');

  const before = await maintainedAt();
  await redis.client.xadd('ackline:{jobs:0}:log', 'MAXLEN', 1, '*', 'n', '1');
  expect(await until(() => seenAfter, 'the entry')).toBe(before);
});

test.runIf(process.platform === 'linux')(
  'a retry keeps its pace if the clock is set back during a restart, beside an idle group',
  async () => {
    const clock = new TestClock();
    const redis = await startRedis({ env: clock.env });
    const open = () => openBus({ url: redis.url, monitor: false });
    const bus = await open();
    await bus.subscribe('jobs', 'idle', () => {});
    await bus.subscribe('jobs', 'busy', () => Promise.reject(new RetryLater('1h')));
    await bus.publish('jobs', 1);
    await untilStats(bus, 'jobs', 'busy', ({ retrying }) => retrying === 1);
    const clockAt = async () => Number(await redis.client.hget('ackline:{jobs:0}:meta', 'clockAt'));
    const failedAt = await clockAt();
    await until(async () => (await clockAt()) > failedAt + 10_000, 'a quiet spell');

    // The host goes down with its processes, and comes back with its clock ten minutes behind.
    await redis.kill();
    await bus.close({ timeout: 100 });
    clock.step(-600_000);
    await redis.restart();
    const { messages } = await (await open()).admin.messages('jobs', 'busy', { state: 'retrying' });
    expect(+messages[0].dueAt - clock.now()).toBeLessThan(3_600_000 - 8000);
  },
);
