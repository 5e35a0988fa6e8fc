import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { RetryLater, topic, Unavailable } from '../../src/index.js';
import { collect, drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { busOn, gate, numbered, QUICK, range, startVolatileRedis, useRedis, workerProcesses } from './support.js';

const shared = useRedis();
const down = () => Promise.reject(new Unavailable('Down'));
const untilOpen = (bus, name) => untilStats(bus, name, 'main', ({ breaker }) => breaker === 'open');

/** The default retries and probes, 200 times as fast: a minute takes 300 ms. */
const SCALED = { retry: { base: 5, cap: 1500 }, breaker: { probe: 25 } };
const MINUTE = 300;

describe.concurrent('while the breaker is open', () => {
  it.for([
    ['200 without keys', 200, 1, false],
    ['200 with keys, on four partitions', 200, 4, true],
    ['20,000 with keys', 20_000, 1, true],
  ])('healthy messages get past %s for a dead endpoint, on defaults', async ([, dead, partitions, keyed], context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { partitions })];
    await bus.publishMany(
      orders,
      numbered(dead + 20, (n) => (keyed ? { key: `k${n}` } : {})),
    );
    await bus.subscribe(orders, 'main', ({ data }) => data < dead && down());
    expect(await untilStats(bus, orders, 'main', ({ handled }) => handled === 20, 30_000)).toMatchObject({ dead: 0 });
  });

  it('a probe from the backlog leaves the newest messages where the next probe looks for them', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publishMany(name, numbered(5004));
    // Each healthy message is slow, so that probes from the backlog go out while it runs.
    await bus.subscribe(name, 'main', ({ data }) => (data < 5000 ? down() : sleep(900)));
    await untilStats(bus, name, 'main', ({ handled }) => handled === 4, 30_000);
  });

  it('probes come from all over the backlog, not only from its ends', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publishMany(name, numbered(3000));
    const isHealthy = (n) => n >= 1500 && n < 2100;
    await bus.subscribe(name, 'main', ({ data }) => isHealthy(data) || down());
    await untilStats(bus, name, 'main', ({ handled }) => handled > 0, 30_000);
  });

  it.for([2, 5, 10, 'one a minute'])('a 15-minute outage makes no dead letter of %s', async (waiting, context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    let isDown = true;
    await bus.subscribe(name, 'main', () => isDown && down(), SCALED);
    await bus.publishMany(name, numbered(Number(waiting) || 0));
    for (const minute of range(15)) {
      if (waiting === 'one a minute') await bus.publish(name, minute);
      await sleep(MINUTE);
    }
    isDown = false;
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: Number(waiting) || 15, dead: 0 });
  });

  it.for([
    ['maxOutage has passed', down, { breaker: { failures: 2, probe: 10, maxOutage: 200 } }],
    ['it times out', () => gate().opened, { breaker: { failures: 2, probe: 10 }, timeout: 20 }],
    ['there is only one', down, { breaker: { failures: 2, probe: 10 }, retry: { attempts: 1 } }],
  ])('a probe does use an attempt if %s', async ([, handler, options], context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', handler, { concurrency: 2, retry: { attempts: 3, ...QUICK }, ...options });
    await bus.publishMany(name, numbered(6));
    expect(await drained(bus, name, 'main')).toMatchObject({ dead: 6, breaker: 'open' });
    const letters = await collect(bus.admin.deadLetters(name, 'main'));
    if (options.retry) expect(letters.map(({ attempts }) => attempts.length)).toEqual(Array(6).fill(1));
  });

  it('a probe is first in its line, and none cuts a RetryLater short', async (context) => {
    const [bus, name, runs] = [await shared.bus(context), uniqueName(), []];
    const handle = ({ data }) => runs.push(data) && (data === 'later' ? Promise.reject(new RetryLater('1h')) : down());
    await bus.subscribe(name, 'main', handle, { retry: QUICK, breaker: { failures: 4, probe: 10 } });
    await bus.publishMany(
      name,
      numbered(30, (n) => ({ key: `k${n % 3}` })),
    );
    await untilOpen(bus, name);
    await bus.publish(name, 'later');
    await until(() => runs.includes('later') && runs.length - runs.indexOf('later') > 20, 'twenty more probes');
    expect(new Set(runs)).toEqual(new Set([0, 1, 2, 'later']));
    expect(runs.filter((data) => data === 'later')).toHaveLength(1);
  });

  it('a message that arrives is tried at once, though failing ones have taken every gap', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', ({ data }) => data === 'healthy' || down(), { breaker: { probe: '1h' } });
    await bus.publishMany(name, numbered(10));
    await untilStats(bus, name, 'main', ({ totals, breaker }) => breaker === 'open' && totals.retried >= 12);
    // However long the gaps have grown, the timer of the newest message has run out unused.
    await shared.redis.client.hset(`ackline:{${name}:0}:state:main`, 'backlogProbeAt', Date.now() + 3_600_000);
    await bus.publish(name, 'healthy');
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1, 30_000);
  });

  it('a suspect gets a turn, though failing messages are always due', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    await bus.publish(name, { n: 'healthy', work: 60_000 });
    for (const deaths of [1, 2]) {
      const worker = await workers.start({ topics: [name] });
      await until(() => workers.events().length === deaths, 'the message to start');
      await worker.stop();
    }
    await bus.admin.pause(name, 'main');
    await bus.subscribe(name, 'main', ({ data }) => data.n === 'healthy' || down(), { breaker: { probe: 10 } });
    await untilStats(bus, name, 'main', ({ suspects }) => suspects === 1);
    await bus.publishMany(name, numbered(50));
    await shared.redis.client.hset(`ackline:{${name}:0}:state:main`, { opened: Date.now(), probeGap: 10, probes: 0 });
    // The first probe goes to a failing message, and from then on one of those is always to be had.
    await bus.admin.resume(name, 'main');
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1, 30_000);
  });

  it('the other partitions recover without partition 0', async (context) => {
    const [redis, orders] = [await startVolatileRedis(), topic(uniqueName(), { partitions: 2 })];
    const [bus, handled] = [await busOn(redis, context), []];
    let isDown = true;
    await bus.subscribe(orders, 'main', ({ data }) => (isDown ? down() : handled.push(data)));
    await bus.publishMany(
      orders,
      numbered(100, (n) => ({ key: `k${n}` })),
    );
    await untilOpen(bus, orders);

    await redis.client.acl('SETUSER', 'default', 'resetkeys', `~ackline:{${orders.name}:1}:*`);
    await until(async () => !(await bus.health()).ok, 'the worker to miss partition 0');
    isDown = false;
    await until(() => handled.length >= 30, 'the other partition to move');
    await redis.client.acl('SETUSER', 'default', 'allkeys');
    expect(await drained(bus, orders, 'main')).toMatchObject({ handled: 100, breaker: 'closed' });
  });
});

describe.concurrent('keys that keep failing while others succeed', () => {
  /** 50 of 1,000 keys refuse connections. Resolves once each has failed, and the group has succeeded since. */
  async function withBadKeys(context, options) {
    const [bus, name, states] = [await shared.bus(context), uniqueName(), []];
    bus.on('breaker', ({ state }) => states.push(state));
    await bus.subscribe(name, 'main', ({ data }) => data % 20 === 0 && down(), options);
    await bus.publishMany(
      name,
      numbered(1000, (n) => ({ key: `k${n}` })),
    );
    await untilStats(bus, name, 'main', ({ handled }) => handled === 950);
    await bus.publish(name, 1);
    await untilStats(bus, name, 'main', ({ handled, breaker }) => handled === 951 && breaker === 'closed');
    states.length = 0;
    return { bus, name, states };
  }

  it('do not open the breaker of a quiet group, and end as dead letters', async (context) => {
    const { bus, name, states } = await withBadKeys(context, { retry: { base: 20, cap: 500 } });
    await untilStats(bus, name, 'main', ({ totals }) => totals.retried >= 300);
    await bus.publish(name, 1);
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 952, dead: 50 });
    expect(states).toEqual([]);
  });

  it('do open it once nothing has succeeded for a minute', async (context) => {
    const { bus, name } = await withBadKeys(context, { retry: { attempts: 1000, base: 100, cap: 100 } });
    const [{ client }, key] = [shared.redis, `ackline:{${name}:0}:`];
    // A minute passes: the success and the first failures before it move back together.
    await bus.admin.pause(name, 'main');
    await untilStats(bus, name, 'main', ({ inFlight }) => inFlight === 0);
    for (const [ref, json] of Object.entries(await client.hgetall(`${key}records:main`))) {
      const record = JSON.parse(json);
      await client.hset(`${key}records:main`, ref, JSON.stringify({ ...record, failedAt: record.failedAt - 60_000 }));
    }
    await client.hincrby(`${key}state:main`, 'succeededAt', -60_000);
    await bus.admin.resume(name, 'main');
    expect(await untilOpen(bus, name)).toMatchObject({ dead: 0 });
  });
});

describe.concurrent('two workers with messages that are due and may not start', () => {
  const scriptCalls = async ({ client }) =>
    Number(/cmdstat_evalsha:calls=(\d+)/.exec(await client.info('commandstats'))[1]);

  it.for(['the breaker is open', 'the group is paused'])('leave Redis alone while %s', async (state, context) => {
    const [redis, name] = [await startVolatileRedis(), uniqueName()];
    const [bus, other] = [await busOn(redis, context), await busOn(redis, context)];
    for (const each of [bus, other]) await each.subscribe(name, 'main', down, { retry: QUICK });
    if (state === 'the group is paused') await bus.admin.pause(name, 'main');
    await bus.publishMany(
      name,
      numbered(12, () => ({ delay: 1 })),
    );
    if (state === 'the breaker is open') await untilOpen(bus, name);

    const before = await scriptCalls(redis);
    await sleep(3000);
    expect((await scriptCalls(redis)) - before).toBeLessThan(100);
  });
});
