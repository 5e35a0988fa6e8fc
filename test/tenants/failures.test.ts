import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { Discard, topic, Unavailable } from '../../src/index.js';
import { drain } from '../../src/testing/index.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { countOf, hang, numbered, of, QUICK, range, untilHandled, untilTenant, useRedis } from './support.js';

const shared = useRedis();

const refuse = () => Promise.reject(new Unavailable('Refused'));
const isOpen = ({ breaker }) => breaker === 'open';

describe.concurrent("a tenant's breaker", () => {
  it("opens without the group's, and closes when the tenant is back", async (context) => {
    const [bus, hooks, events] = [await shared.bus(context), topic(uniqueName(), { partitions: 2 }), []];
    let [isDown, calls] = [true, 0];
    bus.on('breaker', (event) => events.push(event));
    const handle = ({ tenant }) => isDown && tenant !== 'healthy' && refuse(calls++);
    await bus.subscribe(hooks, 'main', handle, {
      retry: { attempts: 20, base: '1s', cap: '1s' },
      breaker: { probe: 200 },
    });
    await bus.publishMany(
      hooks,
      numbered(4000, (n) => ({ tenant: `down-${n % 40}` })),
    );
    await untilStats(bus, hooks, 'main', ({ openTenantBreakers }) => openTenantBreakers === 40);
    expect(calls).toBeLessThan(2000);

    await bus.publishMany(hooks, of('healthy', 500));
    const { tenants, dead } = await untilHandled(bus, hooks, 500);
    expect([dead, tenants[0]]).toMatchObject([0, { breaker: 'open', heldBy: 'breaker' }]);
    isDown = false;
    expect(await drained(bus, hooks, 'main')).toMatchObject({ handled: 4500, dead: 0, openTenantBreakers: 0 });
    expect(events).toEqual([]);
  });

  it('keeps a few messages alive through a long outage', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    let calls = 0;
    const options = { retry: { attempts: 8, ...QUICK }, breaker: { probe: 20 } };
    await bus.subscribe(name, 'main', () => ++calls < 100 && refuse(), options);
    await bus.publishMany(name, of('acme', 2));
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 2, dead: 0 });
  });

  it('finds a healthy message behind a backlog of broken ones', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', ({ data }) => data !== 'healthy' && refuse(), { breaker: { probe: 100 } });
    await bus.publishMany(name, of('acme', 5000));
    await untilTenant(bus, name, 'acme', isOpen);
    await bus.publish(name, 'healthy', { tenant: 'acme' });
    expect((await untilHandled(bus, name, 1)).totals.retried).toBeLessThan(2500);
  });

  it('stays closed while many of its messages succeed', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const runs = [];
    const handle = ({ data, attempt }) => runs.push(attempt) && data % 2 === 1 && attempt === 1 && refuse();
    await bus.publishMany(name, of('acme', 5000));
    await bus.subscribe(name, 'main', handle, { concurrency: 100, retry: QUICK });
    await drained(bus, name, 'main');
    // A probe that fails uses no attempt, and would run as the first again.
    expect(countOf(runs, 1)).toBeLessThan(5005);
  });

  it('replaces at once a probe that is discarded', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    let isBack = false;
    await bus.publishMany(name, of('acme', 300));
    await bus.subscribe(name, 'main', () => (isBack ? Promise.reject(new Discard('Gone')) : refuse()));
    await untilTenant(bus, name, 'acme', isOpen);
    isBack = true;
    await untilStats(bus, name, 'main', ({ discarded }) => discarded > 200);
  });

  it('is there for the messages with no tenant too, among tenants', async (context) => {
    const [bus, name, events] = [await shared.bus(context), uniqueName(), []];
    bus.on('breaker', (event) => events.push(event));
    await bus.publishMany(name, of('acme', 400));
    await bus.subscribe(name, 'main', ({ tenant }) => (tenant ? sleep(500) : refuse()));
    await untilHandled(bus, name, 1);
    await bus.publishMany(name, numbered(200));
    const { tenants } = await untilStats(bus, name, 'main', ({ openTenantBreakers }) => openTenantBreakers === 1);
    expect([events, tenants.filter(isOpen)]).toMatchObject([[], [{ tenant: null }]]);
  });

  it('is skipped by a test that drains the group', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', refuse, { retry: { attempts: 3 } });
    await bus.publishMany(name, of('acme', 30));
    await untilTenant(bus, name, 'acme', isOpen);
    expect(await drain(bus, name, 'main', { timeout: '20s' })).toMatchObject({ dead: 30 });
  });
});

describe.concurrent("the group's breaker", () => {
  it('finds out for all tenants that they share an outage', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    let calls = -2000;
    let isOver = false;
    await bus.publishMany(
      name,
      numbered(6000, (n) => ({ tenant: `t${n % 1000}` })),
    );
    await bus.subscribe(name, 'main', () => ++calls > 0 && !isOver && refuse(), {
      concurrency: 50,
      breaker: { probe: 500 },
    });
    await untilStats(bus, name, 'main', ({ breakerOpenMs }) => breakerOpenMs > 1000);
    expect(calls).toBeLessThan(200);
    isOver = true;
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 6000, dead: 0 });
  });

  it('probes with a tenant that has not failed', async (context) => {
    const [bus, name, calls] = [await shared.bus(context), uniqueName(), []];
    await bus.publishMany(
      name,
      numbered(600, (n) => ({ tenant: `down-${n % 60}` })),
    );
    const handle = ({ tenant }) => calls.push(tenant) && tenant !== 'healthy' && refuse();
    await bus.subscribe(name, 'main', handle, { concurrency: 100, breaker: { probe: 300 } });
    await untilStats(bus, name, 'main', (stats) => isOpen(stats) && new Set(calls).size === 60);
    await bus.publishMany(name, [...of('healthy', 1), ...of('down-1', 1)]);
    const before = calls.length;
    await untilHandled(bus, name, 1);
    expect(calls.indexOf('healthy') - before).toBeLessThan(4);
  });

  it.for(['time out', 'refuse slowly'])(
    'is not kept open by one dead tenant, after the others %s',
    async (how, context) => {
      const [bus, name] = [await shared.bus(context), uniqueName()];
      let isOver = false;
      const handle = async (message) => {
        if (message.tenant === 'dead') return refuse();
        if (!isOver) await (how === 'time out' ? hang(message) : sleep(500).then(refuse));
      };
      await bus.publishMany(name, [...of('dead', 100), ...numbered(600, (n) => ({ tenant: `t${n % 60}` }))]);
      await bus.subscribe(name, 'main', handle, { concurrency: 100, timeout: 700, breaker: { probe: 100 } });
      await untilStats(bus, name, 'main', ({ breakerOpenMs }) => breakerOpenMs > 2000);
      isOver = true;
      await untilHandled(bus, name, 600);
    },
  );

  it('serves a group that has only priorities as it does any other', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', ({ data }) => data !== 'healthy' && refuse(), { breaker: { probe: 100 } });
    await bus.publishMany(
      name,
      numbered(5000, () => ({ priority: 'high' })),
    );
    expect(await untilStats(bus, name, 'main', isOpen)).toMatchObject({ openTenantBreakers: 0, tenants: [] });
    await bus.publish(name, 'healthy', { priority: 'low' });
    expect((await untilHandled(bus, name, 1)).totals.retried).toBeLessThan(200);
  });
});

describe.concurrent('tenants whose last run timed out', () => {
  const options = { concurrency: 10, timeout: 300, breaker: false, retry: { attempts: 1000, ...QUICK } };

  /** A handler that hangs, and knows the most runs that it has had at once since it was last asked. */
  function hanging() {
    const runs = new Set();
    let [started, most] = [0, 0];
    const handle = (message) => {
      runs.add(message);
      started++;
      most = Math.max(most, [...runs].filter(({ signal }) => !signal.aborted).length);
      return hang(message);
    };
    const mostOfNext = async (count: number) => {
      const before = started;
      most = 0;
      await until(() => started >= before + count, `${count} more runs`);
      return most;
    };
    return { handle, mostOfNext };
  }

  it.for([1, 4])('share half of the slots, also on a new worker, on %i partitions', async (partitions, context) => {
    const [bus, hooks, slow] = [await shared.bus(context), topic(uniqueName(), { partitions }), hanging()];
    const handle = (message) => message.tenant !== 'healthy' && slow.handle(message);
    await bus.publishMany(
      hooks,
      numbered(400, (n) => ({ tenant: `hanging-${n % 8}` })),
    );
    // The first worker still runs what it had fetched before each tenant's first timeout.
    for (const runsUntilKnown of [100, 5]) {
      const worker = await bus.subscribe(hooks, 'main', handle, options);
      await slow.mostOfNext(runsUntilKnown);
      await bus.publish(hooks, 0, { tenant: 'healthy' });
      expect(await slow.mostOfNext(20)).toBe(5);
      await worker.close({ timeout: 500 });
    }
  });

  it('get every slot if there is only one, until another comes', async (context) => {
    const [bus, name, slow] = [await shared.bus(context), uniqueName(), hanging()];
    await bus.publishMany(name, of('hanging', 100));
    await bus.subscribe(name, 'main', (message) => message.tenant !== 'healthy' && slow.handle(message), options);
    await slow.mostOfNext(20);
    expect(await slow.mostOfNext(20)).toBe(10);
    await bus.publish(name, 0, { tenant: 'healthy' });
    await untilHandled(bus, name, 1);
    await slow.mostOfNext(10);
    expect(await slow.mostOfNext(10)).toBe(5);
  });
});

describe.concurrent('a batch of several tenants', () => {
  it.for(['refuses', 'hangs'])('blames none but the one that %s', async (fault, context) => {
    const [bus, name, attempts] = [await shared.bus(context), uniqueName(), []];
    const handle = async (batch) => {
      if (batch.some(({ tenant }) => tenant === 'down')) await (fault === 'hangs' ? hang(batch[0]) : refuse());
      await sleep(1);
      if (!batch[0].signal.aborted) attempts.push(...batch.map(({ attempt }) => attempt));
    };
    await bus.publishMany(
      name,
      numbered(1000, (n) => ({ tenant: n % 10 ? `t${n % 10}` : 'down' })),
    );
    await bus.subscribeBatch(name, 'main', handle, { size: 20, timeout: 1000, retry: { attempts: 100, ...QUICK } });
    await untilHandled(bus, name, 900);
    expect(attempts).toEqual(range(900).fill(1));
    await untilTenant(bus, name, 'down', isOpen);
    expect(await untilStats(bus, name, 'main', Boolean)).toMatchObject({ openTenantBreakers: 1, breaker: 'closed' });
  });
});
