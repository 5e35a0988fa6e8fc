import { setTimeout as sleep } from 'node:timers/promises';
import type { Bus, GroupStats } from '../../dist/esm/index.js';
import { type Child, type Supervisor, startChild, supervise, until } from '../../test/support/index.js';
import type { Plan } from './worker.js';

const WORKER = new URL('worker.ts', import.meta.url);
const TSX = ['--import', 'tsx'];

/** Far past the limits that it is used for, so that a miss is still measured. */
export const PATIENCE = { timeout: 45_000 };

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** Keeps a fault out of step with the heartbeats and the surveys, which come every second. */
export const randomPause = (): Promise<void> => sleep(Math.random() * 1000);

export async function repeat<T>(rounds: number, measure: (round: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (const round of range(rounds)) results.push(await measure(round));
  return results;
}

/** As `Promise.all`, but a failure waits for the others, so that none runs on into the next case. */
export async function sideBySide<T>(runs: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(runs);
  return Promise.all(runs);
}

export async function untilSent(child: Child, message: unknown, interval = 20): Promise<void> {
  const what = (): string => `the message ${message} from a process that printed:\n${child.stderr}\n`;
  await until(() => child.messages.includes(message), what, { ...PATIENCE, interval });
}

export async function startWorker(plan: Plan): Promise<Child> {
  const child = startChild(WORKER, { args: [JSON.stringify(plan)], execArgv: TSX });
  await untilSent(child, 'ready');
  return child;
}

export const superviseWorker = (plan: Plan, restartDelay: number): Supervisor =>
  supervise(WORKER, { args: [JSON.stringify(plan)], execArgv: TSX, restartDelay });

/** Waits until the stats of the group 'main' meet a condition, and returns them. */
export function untilStats(
  bus: Bus,
  topic: string,
  holds: (stats: GroupStats) => boolean,
  { timeout } = PATIENCE,
): Promise<GroupStats> {
  let stats: GroupStats | undefined;
  const read = async (): Promise<GroupStats | false | undefined> => {
    stats = (await bus.admin.stats(topic)).groups.main;
    return stats && holds(stats) && stats;
  };
  return until(read, () => `${holds} of ${topic}, which has ${JSON.stringify(stats)}`, { timeout });
}

export const isDrained = ({ waiting, inFlight, retrying }: GroupStats): boolean => waiting + inFlight + retrying === 0;
