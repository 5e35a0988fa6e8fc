import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { beforeAll } from 'vitest';
import type { GroupStats } from '../../src/index.js';
import { tempFolder } from '../../src/local/after-exit.js';
import { openBus } from '../support/bus.js';
import { startChild, startRedis, supervise, type TestRedis, until } from '../support/index.js';

const WORKER = new URL('./worker.mjs', import.meta.url);

/** Retries that take no time to speak of. */
export const QUICK = { base: 5, cap: 20 };

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const sorted = (numbers: number[]) => numbers.toSorted((a, b) => a - b);

/** Messages whose data is 0, 1, 2… `describe` gives each its options. */
export const numbered = (count: number, describe = (_n: number) => ({})) =>
  range(count).map((n) => ({ data: n, ...describe(n) }));

/** As `drained`, for a wait of many seconds, through which reading the stats 50 times a second would waste a core. */
export function drainedAtLast(bus, topic, group: string, timeout = 90_000) {
  let stats: GroupStats | undefined;
  const read = async () => {
    stats = (await bus.admin.stats(topic)).groups[group];
    return stats && stats.waiting + stats.inFlight + stats.retrying === 0 && stats;
  };
  return until(read, () => `group ${group} to drain, which has ${inspect(stats)}`, { timeout, interval: 250 });
}

/** A promise that a handler can wait on, and the function that lets it go on. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** None of these tests restarts Redis, so none pays for a disk. */
export const startVolatileRedis = () => startRedis({ persistence: 'none' });

export const busOn = ({ url }, context) => openBus({ url, durability: 'unchecked' }, context);

/** One Redis for the calling file. */
export function useRedis() {
  const shared = { redis: undefined as unknown as TestRedis, bus: (context) => busOn(shared.redis, context) };
  beforeAll(async () => {
    shared.redis = await startVolatileRedis();
  });
  return shared;
}

/** Skips the minute for which the options of workers that have left still count in the group 'main'. */
export async function endLingering({ client }: TestRedis, topic: string) {
  const key = `ackline:{${topic}:0}:state:main`;
  const options = Object.keys(JSON.parse(await client.hget(key, 'lingering')));
  await client.hset(
    key,
    'lingering',
    JSON.stringify(Object.fromEntries(options.map((json) => [json, 1]))),
    'lingersUntil',
    1,
  );
  await until(async () => !(await client.hexists(key, 'lingering')), 'a heartbeat to loosen the definition');
}

/** Worker processes that write each run's start and end to one file, which orders them and outlives a SIGKILL. */
export function workerProcesses(redis: TestRedis, context, script = WORKER) {
  const folder = tempFolder('journal');
  const journal = join(folder.path, 'runs');
  writeFileSync(journal, '');
  const started = [];
  context.onTestFinished(async () => {
    await Promise.all(started.map((process) => process.stop()));
    folder.remove();
  });

  const launch = (how, plan) => {
    started.push(
      how(script, { args: [JSON.stringify({ url: redis.url, journal, ...plan })], execArgv: plan.execArgv }),
    );
    return started.at(-1);
  };
  return {
    /** Resolves once the process has subscribed. `worker.mjs` describes the plan. */
    async start(plan) {
      const child = launch(startChild, plan);
      await child.message();
      return child;
    },
    supervise: (plan) => launch(supervise, plan),
    events: () =>
      readFileSync(journal, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}
