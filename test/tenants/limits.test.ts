import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import {
  gate,
  hang,
  numbered,
  of,
  QUICK,
  range,
  untilHandled,
  untilTenant,
  useRedis,
  workerProcesses,
} from './support.js';

const shared = useRedis();

/** The starts that came sooner than a period after the one that was `max` before them. */
const tooEarly = (starts: number[], { max, per }) => starts.filter((at, index) => at - starts[index - max] < per);

describe.concurrent("a tenant's concurrency", () => {
  it.for([1, 3])('is reached and never passed by three workers, on %i partitions', async (partitions, context) => {
    const [hooks, running, most] = [topic(uniqueName(), { partitions }), {}, {}];
    // The first runs wait for each other, or on a busy machine they might never all be running at once.
    const limitsReached = gate();
    const handle = async ({ tenant, data, attempt }) => {
      running[tenant] = (running[tenant] ?? 0) + 1;
      most[tenant] = Math.max(most[tenant] ?? 0, running[tenant]);
      if (most.a >= 4 && most.b >= 4 && most.large >= 15) limitsReached.open();
      await limitsReached.opened;
      await sleep(10);
      running[tenant]--;
      if (data % 10 === 0 && attempt === 1) throw new Error('Once');
    };
    const buses = await Promise.all(range(3).map(() => shared.bus(context)));
    for (const bus of buses)
      await bus.subscribe(hooks, 'main', handle, { perTenant: { concurrency: 4 }, retry: QUICK });
    await buses[0].admin.setTenant(hooks, 'main', 'large', { concurrency: 15 });
    const priorities = ['high', 'normal', 'low'];
    const mixed = (tenant) => numbered(300, (n) => ({ tenant, key: `k${n}`, priority: priorities[n % 3] }));
    await buses[0].publishMany(hooks, [...mixed('a'), ...mixed('b'), ...mixed('large')]);
    await drained(buses[0], hooks, 'main');
    expect(most).toEqual({ a: 4, b: 4, large: 15 });
  });

  it('is given back when a worker is killed, and holds for its suspects', async (context) => {
    const [bus, name, processes] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    const options = { perTenant: { concurrency: 3 } };
    await bus.publishMany(
      name,
      range(30).map((n) => ({ data: { n }, tenant: 'acme' })),
    );
    for (const starts of [3, 6]) {
      const doomed = await processes.start({ topics: [name], options, work: 60_000 });
      await until(() => processes.events().length === starts, 'the limit to be reached');
      await doomed.kill('SIGKILL');
    }

    let [running, most] = [0, 0];
    const handle = async () => {
      most = Math.max(most, ++running);
      await sleep(300);
      running--;
    };
    await bus.subscribe(name, 'main', handle, options);
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 30, dead: 0 });
    expect(most).toBe(3);
  });

  it('is the strictest of those that workers ask for', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    for (const perTenant of [{ concurrency: 2 }, { concurrency: 8 }, undefined]) {
      await bus.subscribe(name, 'main', hang, { perTenant });
    }
    await bus.publishMany(name, [...of('acme', 20), ...numbered(20)]);
    const { tenants, differing } = await untilStats(bus, name, 'main', ({ inFlight }) => inFlight >= 4);
    const held = { inFlight: 2, waiting: 18, concurrency: 2, heldBy: 'concurrency' };
    expect(tenants.map(({ tenant }) => tenant).sort()).toEqual(['acme', null]);
    expect([tenants, differing.options]).toMatchObject([[held, held], ['perTenant']]);
  });
});

describe.concurrent("a tenant's rate", () => {
  it('holds in every stretch of time, across workers, for retries too', async (context) => {
    const [name, rateLimit, starts] = [uniqueName(), { max: 10, per: 300 }, { a: [], b: [] }];
    const handle = ({ tenant, data, attempt }) => {
      starts[tenant].push(performance.now());
      if (data < 10 && attempt === 1) throw new Error('Once');
    };
    const buses = await Promise.all(range(3).map(() => shared.bus(context)));
    for (const bus of buses) await bus.subscribe(name, 'main', handle, { perTenant: { rateLimit }, retry: QUICK });
    await buses[0].publishMany(name, [...of('a', 50), ...of('b', 50)]);
    await drained(buses[0], name, 'main');
    expect([starts.a.length, tooEarly(starts.a, rateLimit), tooEarly(starts.b, rateLimit)]).toEqual([60, [], []]);
  });

  it('counts from the start of a message, however long a worker has held it', async (context) => {
    const [bus, name, rateLimit, starts] = [await shared.bus(context), uniqueName(), { max: 5, per: 400 }, []];
    const handle = (batch) => starts.push(...batch.map(() => performance.now()));
    // The first five wait for their batch to fill, and then the next five would find one that is nearly full.
    await bus.subscribeBatch(name, 'main', handle, { perTenant: { rateLimit }, size: 10, wait: 700 });
    await bus.publishMany(name, of('acme', 15));
    await drained(bus, name, 'main');
    expect([starts.length, tooEarly(starts, rateLimit)]).toEqual([15, []]);
  });

  it('counts each run of a batch that throws, and still finds its bad message', async (context) => {
    const [bus, name, rateLimit, starts] = [await shared.bus(context), uniqueName(), { max: 16, per: 200 }, []];
    const handle = (batch) => {
      starts.push(...batch.map(() => performance.now()));
      if (batch.some(({ data }) => data === 5)) throw new Error('Bad');
    };
    await bus.publishMany(name, of('acme', 32));
    await bus.subscribeBatch(name, 'main', handle, { size: 16, perTenant: { rateLimit }, retry: { attempts: 1 } });
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 31, dead: 1 });
    expect(tooEarly(starts, rateLimit)).toEqual([]);
  });

  it('is not spent on duplicates, or on messages that have expired', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publishMany(name, of('acme', 200, { expires: 1 }));
    await bus.publishMany(
      name,
      numbered(20, (n) => ({ tenant: 'acme', data: n < 10 ? 'one' : 'other' })),
    );
    const options = { idempotency: { key: ({ data }) => data }, perTenant: { rateLimit: { max: 5, per: '1h' } } };
    await bus.subscribe(name, 'main', () => {}, options);
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 2, discarded: 200, totals: { duplicates: 18 } });
  });

  it('does not wait for long runs to end', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', hang, { perTenant: { rateLimit: { max: 2, per: 50 } } });
    await bus.publishMany(name, of('acme', 20));
    await untilStats(bus, name, 'main', ({ inFlight }) => inFlight === 10);
  });

  it('is not spent on messages that are handed back unstarted', async (context) => {
    const [bus, name, options] = [
      await shared.bus(context),
      uniqueName(),
      { perTenant: { rateLimit: { max: 3, per: '1h' } } },
    ];
    const waiting = await bus.subscribeBatch(name, 'main', () => {}, { ...options, wait: '1h' });
    await bus.publishMany(name, of('acme', 10));
    await untilStats(bus, name, 'main', ({ inFlight }) => inFlight === 3);
    await waiting.close();

    await bus.subscribe(name, 'main', () => {}, options);
    await untilHandled(bus, name, 3);
    expect(await bus.admin.tenant(name, 'main', 'acme')).toMatchObject({
      waiting: 7,
      inFlight: 0,
      heldBy: 'rate-limit',
    });
  });
});

describe.concurrent('an operator', () => {
  it("changes one of a tenant's settings at a time, and resets them", async (context) => {
    const [bus, hooks] = [await shared.bus(context), topic(uniqueName(), { partitions: 3 })];
    const { admin } = bus;
    await bus.subscribe(hooks, 'main', () => {}, { perTenant: { concurrency: 9 } });
    await admin.setTenant(hooks, 'main', 'acme', { weight: 3, rateLimit: { max: 2, per: '1h' } });
    await admin.setTenant(hooks, 'main', 'acme', { concurrency: 1, weight: null }, { by: 'ops' });
    await bus.publishMany(hooks, of('acme', 10));
    await untilHandled(bus, hooks, 2);
    const limits = { weight: 1, concurrency: 1, rateLimit: { max: 2, per: 3_600_000 } };
    expect(await admin.tenant(hooks, 'main', 'acme')).toMatchObject({ ...limits, waiting: 8, heldBy: 'rate-limit' });

    await admin.setTenant(hooks, 'main', 'acme', null);
    await drained(bus, hooks, 'main');
    expect(await admin.tenant(hooks, 'main', 'acme')).toMatchObject({ concurrency: 9, rateLimit: null, heldBy: null });
    const recorded = { action: 'set-tenant', by: 'ops', details: { tenant: 'acme', concurrency: 1, weight: null } };
    expect((await admin.actions({ topic: hooks.name }))[1]).toMatchObject(recorded);
    for (const settings of [{ weight: 0 }, { wieght: 2 }, { rateLimit: { max: 1 } }, undefined]) {
      await expect(admin.setTenant(hooks, 'main', 'acme', settings)).rejects.toMatchObject({ name: 'OptionError' });
    }
  });

  it('pauses one tenant, whose backlog neither holds up the others nor keeps their history', async (context) => {
    const [bus, hooks] = [await shared.bus(context), topic(uniqueName(), { history: { bytes: '64kb' } })];
    const resumed = [];
    await bus.subscribe(hooks, 'main', ({ tenant, data }) => tenant === 'paused' && resumed.push(data), {
      concurrency: 1,
    });
    await bus.admin.pause(hooks, 'main', { tenant: 'paused' });
    const large = 'x'.repeat(2000);
    const describe = (n) => (n % 2 ? { tenant: 'other', data: large } : { tenant: 'paused', data: n / 2 });
    await bus.publishMany(hooks, numbered(4000, describe));
    await untilHandled(bus, hooks, 2000);
    await until(async () => (await bus.admin.stats(hooks)).entries < 200, 'history to be trimmed');
    const { stalled, tenants } = await untilStats(bus, hooks, 'main', ({ stalled }) => stalled);
    expect([resumed, tenants]).toMatchObject([[], [{ tenant: 'paused', waiting: 2000, heldBy: 'paused' }]]);
    expect(stalled).toMatchObject({
      reason: 'tenants-held',
      detail: expect.stringContaining('Tenant "paused" is paused'),
    });

    await bus.admin.resume(hooks, 'main', { tenant: 'paused' });
    await drained(bus, hooks, 'main');
    expect(resumed).toEqual(range(2000));
  });

  it('sees the tenants that have waited longest', async (context) => {
    const [bus, hooks, slot] = [await shared.bus(context), topic(uniqueName(), { partitions: 3 }), gate()];
    await bus.subscribe(hooks, 'main', () => slot.opened, { concurrency: 1 });
    await bus.publish(hooks, 0, { tenant: 'running' });
    await untilTenant(bus, hooks, 'running', ({ inFlight }) => inFlight === 1);
    await bus.publishMany(hooks, of('oldest', 3));
    await untilTenant(bus, hooks, 'oldest', ({ oldestAgeMs }) => oldestAgeMs > 1000);
    await bus.publishMany(
      hooks,
      numbered(30, (n) => ({ tenant: `t${n}` })),
    );
    const { tenants } = await untilStats(bus, hooks, 'main', ({ tenants }) => tenants.length === 10);
    expect(tenants[0]).toMatchObject({ tenant: 'oldest', breaker: 'closed', heldBy: null });
    slot.open();
    expect(await drained(bus, hooks, 'main')).toMatchObject({ tenants: [] });
  });
});
