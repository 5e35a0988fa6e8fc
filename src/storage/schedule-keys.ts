import type { Partition } from './partition.js';
import { ON_PARTITION, type Scope } from './script.js';

/** The keys of a partition's schedules: each one's name in the scripts, and what it ends with in Redis. */
const SCHEDULE_KEYS = {
  schedules: 'schedules',
  scheduleMessages: 'schedules:messages',
  scheduleNames: 'schedules:names',
  declaredTicks: 'schedules:declared',
  keptTicks: 'schedules:kept',
  deletedSchedules: 'schedules:deleted',
  tickers: 'schedules:tickers',
  ticking: 'schedules:state',
};

/** Only the scripts that deal with schedules are given these keys, so that no other call pays for them. */
export const ON_SCHEDULES: Scope = { ...ON_PARTITION, keys: [...ON_PARTITION.keys, ...Object.keys(SCHEDULE_KEYS)] };

export function scheduleKeys({ keys }: Partition): string[] {
  return Object.values(SCHEDULE_KEYS).map((name) => keys.base + name);
}
