import { describe, expect, it } from 'vitest';
import { topic, Unavailable } from '../../src/index.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { keyed, outage, watchedBus } from './breaker.js';
import { gate, numbered, QUICK, range, useRedis } from './support.js';

const shared = useRedis();

describe.concurrent('the breaker', () => {
  it('spends at most 100 calls on a 20 s outage, and then handles all 2,000', (context) => outage(shared, context, {}));

  it.for([true, false])('is not opened by one failing key, with ordered: %s', async (ordered, context) => {
    const [bus, name] = [await watchedBus(shared, context), uniqueName()];
    const handle = ({ key }) => {
      if (key === 'broken') throw new Unavailable('The endpoint of this customer is down');
    };
    for (const _ of range(2)) await bus.subscribe(name, 'main', handle, { ordered, retry: { attempts: 5, ...QUICK } });

    // First with nothing succeeding in between, then among healthy keys.
    const broken = { key: 'broken' };
    await bus.publishMany(
      name,
      numbered(10, () => broken),
    );
    await drained(bus, name, 'main');
    await bus.publishMany(
      name,
      numbered(200, (n) => (n % 20 === 0 ? broken : keyed(n))),
    );
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 190, dead: 20, breaker: 'closed' });
    expect(bus.states).toEqual([]);
  });

  it.for([
    ['ordinary errors', new Error('A bug'), {}],
    ['anything, once it is turned off', new Unavailable('Down'), { breaker: false }],
  ])('is not opened by %s', async ([, error, options], context) => {
    const [bus, name] = [await watchedBus(shared, context), uniqueName()];
    await bus.subscribe(name, 'main', () => Promise.reject(error), { retry: { attempts: 2, ...QUICK }, ...options });
    await bus.publishMany(name, numbered(100, keyed));
    expect(await drained(bus, name, 'main')).toMatchObject({ dead: 100, breaker: 'closed' });
    expect(bus.states).toEqual([]);
  });

  it('is opened by timeouts, for that group alone, and names the group in its event', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const events = [];
    bus.on('breaker', (event) => events.push(event));
    await bus.subscribe(name, 'hanging', () => gate().opened, { timeout: 50 });
    await bus.subscribe(name, 'healthy', () => {});
    await bus.publishMany(name, numbered(100, keyed));

    await until(() => events.length > 0, 'the breaker to open');
    await bus.publishMany(name, numbered(100, keyed));
    expect(await drained(bus, name, 'healthy')).toMatchObject({ handled: 200, breaker: 'closed' });
    expect((await bus.admin.stats(name)).groups.hanging).toMatchObject({ breaker: 'open', dead: 0 });
    expect(events).toEqual([{ topic: name, group: 'hanging', state: 'open' }]);
  });

  it('sends the next probe while earlier ones hang, each an untried message of another key', async (context) => {
    const [bus, name, release] = [await watchedBus(shared, context), uniqueName(), gate()];
    const hung = [];
    const call = ({ key, attempt }) => {
      if (bus.states.length === 0) throw new Unavailable('Down');
      if (hung.length < 4) return hung.push({ key, attempt }) && release.opened;
    };
    await bus.subscribe(name, 'main', call, { retry: QUICK, breaker: { probe: 100 } });
    await bus.publishMany(name, numbered(200, keyed));

    const stats = await untilStats(bus, name, 'main', ({ handled }) => handled === 196);
    expect(stats).toMatchObject({ breaker: 'closed', inFlight: 4 });
    expect(new Set(hung.map(({ key }) => key)).size).toBe(4);
    expect(hung.map(({ attempt }) => attempt)).toEqual([1, 1, 1, 1]);
    release.open();
  });

  it('holds back a worker that starts while it is open, which takes over the probing', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { partitions: 4 })];
    const options = { concurrency: 50, retry: QUICK, breaker: { probe: 300 } };
    const first = await bus.subscribe(orders, 'main', () => Promise.reject(new Unavailable('Down')), options);
    await bus.publishMany(orders, numbered(400, keyed));
    await untilStats(bus, orders, 'main', ({ breaker }) => breaker === 'open');
    await first.close();

    const probes = [];
    const joinedAt = Date.now();
    const call = () => {
      if (probes.length < 5) throw new Unavailable(`Down at probe ${probes.push(Date.now())}`);
    };
    await bus.subscribe(orders, 'main', call, options);
    expect(await drained(bus, orders, 'main')).toMatchObject({ handled: 400, breaker: 'closed' });
    // There are two kinds of probe, and each keeps the gap.
    expect(probes[4] - joinedAt).toBeGreaterThanOrEqual(2 * 300);
  });

  it('finds a healthy key behind the followers of the broken keys that opened it', async (context) => {
    const [bus, name] = [await watchedBus(shared, context), uniqueName()];
    const broken = (n) => ({ key: `broken${n % 2}` });
    const handle = ({ key }) => {
      if (key !== 'healthy') throw new Unavailable('Down');
    };
    await bus.subscribe(name, 'main', handle, { retry: QUICK });
    await bus.publishMany(name, numbered(2, broken));
    await until(() => bus.states.includes('open'), 'the breaker to open');

    await bus.publishMany(name, [...numbered(5000, broken), { data: 0, key: 'healthy' }]);
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);
  });

  it('ramps concurrency back up when it closes', async (context) => {
    const [bus, name, release] = [await watchedBus(shared, context), uniqueName(), gate()];
    const starts = [];
    const call = () => {
      if (bus.states.length === 0) throw new Unavailable('Down');
      if (starts.push(performance.now()) > 1) return release.opened;
    };
    await bus.subscribe(name, 'main', call, { concurrency: 16, retry: QUICK });
    await bus.publishMany(name, numbered(200, keyed));

    await until(() => starts.length === 1 + 16, 'every slot to be in use');
    expect(starts[16] - starts[0]).toBeGreaterThanOrEqual(1000);
    release.open();
  });
});
