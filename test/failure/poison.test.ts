import { describe, expect, it, vi } from 'vitest';
import { topic } from '../../src/index.js';
import { collect, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { expectIsolated, expectSuspectsToClear, killInMidRun, withPoison } from './poison.js';
import { gate, numbered, range, useRedis, workerProcesses } from './support.js';

// These tests mostly wait, for a lost worker to be noticed.
vi.setConfig({ maxConcurrency: 10 });

const shared = useRedis();

describe.concurrent('a message that ends its process', () => {
  it('is the only dead letter among 500 good ones, after at most six restarts', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    await bus.publishMany(name, withPoison(500, 250));
    const startedAt = Date.now();
    const supervisor = workers.supervise({ topics: [name], work: 25, options: { concurrency: 20 } });

    const letter = await expectIsolated(bus, name, 500, 250);
    const isolatedIn = letter.failedAt.getTime() - startedAt;
    await context.annotate(`A dead letter after ${isolatedIn} ms and ${supervisor.restarts} restarts`);
    // Twice among others, twice as the only suspect, and at most twice to find that it is the one.
    expect(supervisor.restarts).toBeLessThanOrEqual(6);
    expect(letter.attempts.map(({ error }) => error.name)).toEqual(Array(supervisor.restarts).fill('Crashed'));
  });

  it('spares the 20 that share its fetch, and frees its key', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    const follower = { data: { n: 'follower' }, key: 'k0' };
    await bus.publishMany(name, [...withPoison(20, 0, (n) => ({ key: `k${n}` })), follower]);
    workers.supervise({ topics: [name], options: { concurrency: 21 } });

    await expectIsolated(bus, name, 21, 0);
    const starts = workers.events().filter(({ event, key }) => event === 'start' && key === 'k0');
    expect(starts.map(({ n }) => n).join()).toMatch(/^(0,){4,6}follower$/);
  });

  it('spares the rest of its batch, on a topic with partitions', async (context) => {
    const [bus, workers] = [await shared.bus(context), workerProcesses(shared.redis, context)];
    const orders = topic(uniqueName(), { partitions: 3 });
    await bus.publishMany(
      orders,
      withPoison(50, 7, (n) => ({ key: `k${n}` })),
    );
    workers.supervise({ topics: [orders.name], batch: true });
    await expectIsolated(bus, orders, 50, 7);
  });

  it('neither stops nor blames another subscription in its process', async (context) => {
    const [bus, workers] = [await shared.bus(context), workerProcesses(shared.redis, context)];
    const [poisoned, bystander] = [uniqueName(), uniqueName()];
    await bus.publishMany(poisoned, withPoison(5, 0));
    // Enough to keep the bystander busy through every crash.
    await bus.publishMany(
      bystander,
      numbered(1000, (n) => ({ data: { n } })),
    );
    workers.supervise({ topics: [bystander, poisoned], work: 50, options: { concurrency: 5 } });

    await expectIsolated(bus, poisoned, 5, 0);
    expect((await bus.admin.stats(bystander)).groups.main).toMatchObject({ dead: 0, totals: { retried: 0 } });
    const events = workers.events();
    const crashes = events.filter(({ topic, n }) => topic === poisoned && n === 0);
    const runningAt = ({ pid }) => {
      const own = events.filter((entry) => entry.pid === pid && entry.topic === bystander);
      return own.reduce((running, { event }) => running + (event === 'start' ? 1 : -1), 0);
    };
    // A process can crash before the bystander's first fetch is back, but this shows nothing unless some came after.
    expect(crashes.filter((crash) => runningAt(crash) > 0).length).toBeGreaterThan(1);
  });

  it('is not suspected in a rolling deploy that cuts the same runs short five times', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    await bus.publishMany(
      name,
      numbered(10, (n) => ({ data: { n, failures: 1 } })),
    );
    const plan = { topics: [name], work: 600_000, options: { retry: { attempts: 1 } } };
    let old = await workers.start(plan);
    for (let deploy = 1; deploy <= 5; deploy++) {
      // Suspects would start one by one, so ten at once shows that there is none.
      await until(() => workers.events().length === 10 * deploy, `all ten to be running before deploy ${deploy}`);
      expect((await bus.admin.stats(name)).groups.main.suspects).toBe(0);
      const next = await workers.start(deploy < 5 ? plan : { ...plan, work: 0 });
      expect(await old.kill('SIGTERM')).toMatchObject({ code: 0 });
      old = next;
    }

    // They fail in the end only so that their whole history can be read.
    await untilStats(bus, name, 'main', ({ dead }) => dead === 10);
    const letters = await collect(bus.admin.deadLetters(name, 'main'));
    expect(letters.map(({ attempts }) => attempts.map(({ error }) => error.message))).toEqual(
      Array(10).fill(['Not this time']),
    );
  });
});

describe.concurrent('suspects', () => {
  it('that 2 kills made of 200 slow messages are soon handled, and stop no other topic', (context) =>
    expectSuspectsToClear(shared, context, 2));

  it('are counted, start one at a time, and wait for no long job', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    await bus.publishMany(
      name,
      numbered(4, (n) => ({ data: { n } })),
    );
    for (const _ of range(2)) await killInMidRun(workers, { topics: [name] }, 4);

    // Only one worker of this file runs in its own process, since the limit is shared by all that do.
    const [long, release, starts] = [uniqueName(), gate(), []];
    await bus.publish(long, 1);
    await bus.subscribe(long, 'main', () => release.opened);
    await bus.subscribe(
      name,
      'main',
      ({ data }) => data === 'new' || (starts.push(performance.now()) && release.opened),
    );
    expect(await untilStats(bus, name, 'main', ({ suspects }) => suspects > 0)).toMatchObject({ dead: 0 });
    await bus.publish(name, 'new');
    await untilStats(bus, name, 'main', ({ handled, inFlight }) => handled === 1 && inFlight === 4);
    expect(starts[1] - starts[0]).toBeGreaterThan(900);
    expect(starts[2] - starts[0]).toBeGreaterThan(1900);
    release.open();
  });

  it('end as dead letters after 100 lost workers, whatever else holds', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    await bus.publish(name, { n: 0 });
    for (const _ of range(2)) await killInMidRun(workers, { topics: [name] }, 1);
    const key = `ackline:{${name}:0}:records:main`;
    const [[ref, json]] = Object.entries(await shared.redis.client.hgetall(key));
    await shared.redis.client.hset(key, ref, JSON.stringify({ ...JSON.parse(json), deaths: 99 }));

    await workers.start({ topics: [name] });
    await untilStats(bus, name, 'main', ({ dead }) => dead === 1);
    expect(await collect(bus.admin.deadLetters(name, 'main'))).toMatchObject([{ reason: 'crashed' }]);
  });
});
