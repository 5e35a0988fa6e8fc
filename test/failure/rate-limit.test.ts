import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { endLingering, numbered, QUICK, range, sorted, useRedis } from './support.js';

const shared = useRedis();

/** The starts that came sooner than the limit allows. It counts from `since`, so a slow machine cannot fail it. */
const tooEarly = (starts: number[], since: number, { max, per }) =>
  sorted(starts).filter((at, index) => at < since + Math.floor(index / max) * per);

describe.concurrent('rateLimit', () => {
  it('is shared by three workers on three partitions, and uses no attempt', async (context) => {
    const [orders, rateLimit] = [topic(uniqueName(), { partitions: 3 }), { max: 20, per: 300 }];
    const buses = await Promise.all(range(3).map(() => shared.bus(context)));
    const starts = [];
    const options = { rateLimit, retry: { attempts: 1 } };
    for (const bus of buses) await bus.subscribe(orders, 'main', () => starts.push(Date.now()), options);

    const since = Date.now();
    await buses[0].publishMany(
      orders,
      numbered(120, (n) => ({ key: `k${n}` })),
    );
    expect(await drained(buses[0], orders, 'main')).toMatchObject({ handled: 120, dead: 0, totals: { retried: 0 } });
    expect(starts).toHaveLength(120);
    expect(tooEarly(starts, since, rateLimit)).toEqual([]);
  });

  it('allows no double burst across the end of a period', async (context) => {
    const [bus, name, rateLimit] = [await shared.bus(context), uniqueName(), { max: 10, per: 500 }];
    const starts = [];
    await bus.subscribe(name, 'main', () => starts.push(Date.now()), { rateLimit });
    await bus.publish(name, 'first');
    await until(() => Date.now() > starts[0] + 400, 'most of a period to pass');

    const since = Date.now();
    await bus.publishMany(name, numbered(19));
    await drained(bus, name, 'main');
    expect(tooEarly(starts.slice(1), since, rateLimit)).toEqual([]);
  });

  it('spends no permit on messages that a worker has handed back', async (context) => {
    const [name, rateLimit, starts] = [uniqueName(), { max: 5, per: 2000 }, []];
    const [bus, other] = await Promise.all(range(2).map(() => shared.bus(context)));
    const limits = () => shared.redis.client.hget(`ackline:{${name}:0}:state:main`, 'rateLimits');
    // Each worker holds five messages while its batch fills, and then only one of them gets permits.
    for (const each of [bus, other])
      await each.subscribeBatch(name, 'main', (batch) => starts.push(...batch), { rateLimit, wait: 500 });
    await bus.publishMany(name, numbered(10));
    await untilStats(bus, name, 'main', ({ handled }) => handled === 5);
    await bus.admin.pause(name, 'main');

    const before = await limits();
    await sleep(1.5 * rateLimit.per);
    expect([starts.length, await limits()]).toEqual([5, before]);
  });

  it('counts retries, and each message of a batch', async (context) => {
    const [bus, name, rateLimit] = [await shared.bus(context), uniqueName(), { max: 10, per: 200 }];
    const starts = [];
    const handle = (batch) => {
      for (const message of batch)
        if (starts.push(Date.now()) && message.attempt === 1) message.fail(new Error('Once'));
    };
    await bus.subscribeBatch(name, 'main', handle, { rateLimit, retry: QUICK });
    const since = Date.now();
    await bus.publishMany(name, numbered(30));

    await drained(bus, name, 'main');
    expect(starts).toHaveLength(60);
    expect(tooEarly(starts, since, rateLimit)).toEqual([]);
  });

  it('keeps order, and runs no timeout, while a message waits long for its turn', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const got = [];
    const options = { rateLimit: { max: 2, per: 1300 }, timeout: 1000, retry: { attempts: 1 } };
    for (const _ of range(2)) await bus.subscribe(name, 'main', ({ data }) => got.push(data), options);
    await bus.publishMany(
      name,
      numbered(4, () => ({ key: 'one' })),
    );
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 4, dead: 0 });
    expect(got).toEqual(range(4));
  });

  it('outlives a restart of the worker, and binds no other group', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const limited = () => bus.subscribe(name, 'main', () => {}, { rateLimit: { max: 5, per: '1h' } });
    await bus.publishMany(name, numbered(50));
    const first = await limited();
    await untilStats(bus, name, 'main', ({ handled }) => handled === 5);
    await first.close();

    await limited();
    await bus.subscribe(name, 'other', () => {}, { rateLimit: { max: 50, per: '1h' } });
    await drained(bus, name, 'other');
    expect(await untilStats(bus, name, 'main', ({ inFlight }) => inFlight === 0)).toMatchObject({ handled: 5 });
  });

  it('gives way to a deploy with a shorter period, a minute after the old worker has left', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publishMany(name, numbered(30));
    const old = await bus.subscribe(name, 'main', () => {}, { rateLimit: { max: 20, per: '1h' } });
    await untilStats(bus, name, 'main', ({ handled }) => handled === 20);
    await old.close();

    await bus.subscribe(name, 'main', () => {}, { rateLimit: { max: 10, per: 100 } });
    await endLingering(shared.redis, name);
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 30 });
  });
});
