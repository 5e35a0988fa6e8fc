import { expect } from 'vitest';
import { openBus } from '../support/bus.js';
import { startRedis, TestClock, until } from '../support/index.js';

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/** A server, and a way to open buses on it. With `at`, its clock starts there and can be set. */
export async function setUp(context, at?: string) {
  const clock = at ? new TestClock(Date.parse(at) - Date.now()) : undefined;
  // With the clock set back, this thread's sleeps all end in the past, and it would take a whole core.
  const args = ['--jemalloc-bg-thread', 'no'];
  const redis = await startRedis({ persistence: 'none', env: clock?.env, args });
  context.onTestFinished(() => redis.stop());
  const open = (options = {}) => openBus({ url: redis.url, durability: 'unchecked', ...options }, context);
  const setClock = (time: string | number) => clock.step(new Date(time).getTime() - clock.now());
  return { redis, clock, setClock, open, ticks: (partitions = 1) => ticksIn(redis, partitions) };
}

/** What the streams of the topic 'reports' hold, by the time of the tick. */
export async function ticksIn({ client }, partitions = 1) {
  const ticks = [];
  for (let partition = 0; partition < partitions; partition++) {
    for (const [ref, flat] of await client.xrange(`ackline:{reports:${partition}}:log`, '-', '+')) {
      const fields = Object.fromEntries(flat.flatMap((name, at) => (at % 2 ? [] : [[name, flat[at + 1]]])));
      if (!fields.scheduled) continue;
      ticks.push({ ...fields, partition, time: Number(fields.scheduled), addedAt: Number.parseInt(ref, 10) });
    }
  }
  return ticks.sort((a, b) => a.time - b.time);
}

export const timesOf = (ticks) => ticks.map(({ time }) => time);
export const iso = (time: number) => new Date(time).toISOString();

/** There is one message for each tick from the first to the last. */
export function expectEachOnce(times: number[], every: number) {
  expect(times.length).toBeGreaterThan(1);
  expect(times).toEqual(times.map((_, index) => times[0] + index * every));
}

/** Waits for so many ticks beyond those that there are now, and returns them all. */
export async function moreTicks(read: () => Promise<unknown[]>, count: number) {
  const wanted = (await read()).length + count;
  return until(() => read().then((ticks) => ticks.length >= wanted && ticks), `${wanted} ticks`, { interval: 100 });
}

/** Waits until a schedule has published all that was due by a time. */
export const caughtUp = (bus, name: string, time: number) =>
  until(async () => (await bus.admin.schedule('reports', name)).next > time, `${name} to pass ${iso(time)}`);
