import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { topic } from '../../src/index.js';
import { uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { drainedAtLast, numbered, range } from './support.js';

export const keyed = (n) => ({ key: `k${n}` });

/** A bus that keeps the breaker's states, as it emits them, in `states`. */
export async function watchedBus(shared, context) {
  const bus = Object.assign(await shared.bus(context), { states: [] });
  return bus.on('breaker', ({ state }) => bus.states.push(state));
}

/** A dependency that is down for 20 s while 2,000 messages arrive. The workers share a concurrency of 20. */
export async function outage(
  shared,
  context,
  { workers = 1, partitions = 1, bursts = 50, keys = 2000, refusesIn = 5 },
) {
  const orders = topic(uniqueName(), { partitions });
  const buses = await Promise.all(range(workers).map(() => watchedBus(shared, context)));
  const [bus] = buses;
  let isDown = true;
  let calls = 0;
  const call = async () => {
    if (!isDown) return sleep(5);
    calls++;
    if (refusesIn > 0) await sleep(refusesIn);
    throw new TypeError('fetch failed', { cause: Object.assign(new Error('refused'), { code: 'ECONNREFUSED' }) });
  };
  const options = { concurrency: 20 / workers, retry: { attempts: 5, base: 500 } };
  await Promise.all(buses.map((each) => each.subscribe(orders, 'main', call, options)));

  const arrivals = range(bursts).map(async (burst) => {
    await sleep((burst * 19_000) / bursts);
    const size = 2000 / bursts;
    await bus.publishMany(
      orders,
      numbered(size, (n) => keyed((burst * size + n) % keys)),
    );
  });
  await Promise.all([sleep(20_000), ...arrivals]);
  const during = (await bus.admin.stats(orders)).groups.main;
  isDown = false;
  const returnedAt = performance.now();
  const after = await drainedAtLast(bus, orders, 'main');
  const recovery = Math.round(performance.now() - returnedAt);
  await context.annotate(`${calls} calls during the outage; all handled ${recovery} ms after it`);

  expect(during).toMatchObject({ breaker: 'open', handled: 0, dead: 0 });
  expect(calls).toBeLessThanOrEqual(100);
  expect(after).toMatchObject({ breaker: 'closed', handled: 2000, dead: 0, totals: { retried: calls } });
  await until(() => buses.every(({ states }) => states.length >= 2), 'every worker to report the closing');
  expect(buses.map(({ states }) => states)).toEqual(buses.map(() => ['open', 'closed']));
}
