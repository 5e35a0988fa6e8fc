import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { median, p99Of } from '../report.js';
import { HOST, type Item, type Server } from '../systems/system.js';

const WARM_UP = 3000;
const SECONDS = 1.5;

/** Named figures from one trial. */
export type Figures = Record<string, number>;

export interface Shape {
  bytes?: number;
  keys?: number;
  tenants?: number;
}

export const names = (stem: string, count = 1): string[] =>
  Array.from({ length: count }, (_, index) => `${stem}${index}`);

/** An object whose JSON takes exactly this many bytes. */
export function itemOf(index: number, { bytes = 100, keys = 0, tenants = 0 }: Shape = {}): Item {
  const data = { order: 1_000_000 + index, customer: 'c-4711', cents: 1999, note: '' };
  data.note = 'x'.repeat(bytes - JSON.stringify(data).length);
  if (tenants) return { data, tenant: `tenant-${index % tenants}` };
  return keys ? { data, key: `key-${index % keys}` } : { data };
}

export async function fill(
  publish: (items: Item[]) => Promise<unknown>,
  count: number,
  shape: Shape = {},
): Promise<void> {
  const step = (shape.bytes ?? 100) > 10_000 ? 50 : 1000;
  for (let from = 0; from < count; from += step) {
    await publish(Array.from({ length: Math.min(step, count - from) }, (_, index) => itemOf(from + index, shape)));
  }
}

/** Two warm-ups find the pace, so that every system is timed for about as long, and with its code optimised. */
export async function warmUpAndMeasure(
  measure: (name: string, count: number) => Promise<number>,
  seconds = SECONDS,
): Promise<Figures> {
  const first = await measure('cold', WARM_UP);
  const pace = await measure('warm', Math.max(WARM_UP, Math.round(first / 2)));
  return { rate: await measure('timed', Math.max(WARM_UP, Math.round(pace * seconds))) };
}

/** Calls a second, with 100 in flight. */
export async function timeCalls(count: number, call: () => Promise<unknown>): Promise<number> {
  let left = count;
  const start = performance.now();
  const callOneByOne = async (): Promise<void> => {
    while (left-- > 0) await call();
  };
  await Promise.all(Array.from({ length: 100 }, callOneByOne));
  return count / ((performance.now() - start) / 1000);
}

/** The latency of one call at a time, each after the workers have had time to go idle. The first half warms up. */
export async function idleLatency(measure: (index: number) => Promise<number>): Promise<Figures> {
  const samples: number[] = [];
  while (samples.length < 2000) {
    await sleep(2);
    samples.push(await measure(samples.length));
  }
  const warm = samples.slice(1000);
  return { median: median(warm), p99: p99Of(warm) };
}

/** Messages a second, from starting the workers until the server has stored the last ack. */
export async function timeDrain(
  count: number,
  consume: (handled: () => void) => Promise<unknown>,
  unacked: () => Promise<number>,
): Promise<number> {
  let seen = 0;
  const start = performance.now();
  await new Promise<void>((resolve, reject) => consume(() => ++seen === count && resolve()).catch(reject));
  while ((await unacked()) > 0) await sleep(1);
  const seconds = (performance.now() - start) / 1000;
  assert.equal(seen, count, 'Every message is handled exactly once');
  return count / seconds;
}

export async function withRedis<T>({ port }: Server, work: (redis: Redis) => Promise<T>): Promise<T> {
  const redis = new Redis({ host: HOST, port });
  return work(redis).finally(() => redis.disconnect());
}

export async function infoFigure(redis: Redis, section: string, pattern: string): Promise<number> {
  return Number(new RegExp(`${pattern}[:=](\\d+)`).exec(await redis.info(section))?.[1] ?? 0);
}

/** The CPU time that Redis and this process have used so far, in microseconds. */
export async function cpuTimes(server: Server): Promise<[redis: number, node: number]> {
  const info = await withRedis(server, (redis) => redis.info('cpu'));
  const seconds = Array.from(info.matchAll(/used_cpu_(?:sys|user):([\d.]+)/g), ([, used]) => Number(used));
  const { user, system } = process.cpuUsage();
  return [seconds.reduce((sum, used) => sum + used * 1e6, 0), user + system];
}

/** How many milliseconds `work` takes. */
export async function time(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
