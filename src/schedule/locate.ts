import type { Parent, Partition } from '../storage/partition.js';
import { ON_SCHEDULES, scheduleKeys } from '../storage/schedule-keys.js';
import { Script } from '../storage/script.js';
import controlsLua from './controls.lua';
import { scheduleName } from './options.js';
import type { StoredSchedule } from './stored.js';

/** What one partition has of a schedule. */
export interface Copy<Stored = StoredSchedule> {
  partition: Partition;
  schedule: Stored;
}

/** A copy, with its partition's clock. */
export interface Located<Stored = StoredSchedule> extends Copy<Stored> {
  wall: number;
  skew: number;
  /** The time after which its ticks would go on, if it were resumed now. */
  resumeFrom: number;
}

const READ = new Script<Partial<Located>>(ON_SCHEDULES, controlsLua, 'read');

/** Asks every partition for a name. Several have it while it moves, and the copy that is going to stay comes first. */
export async function locate({ partitions }: Parent, name: string, withMessage = false): Promise<Located[]> {
  const request = { name: scheduleName(name), withMessage };
  const copies = await readCopies(partitions, request);
  // A whole move can fall between the answers of its two partitions, and then neither shows a copy.
  return copies.length === 0 && partitions.length > 1 ? readCopies(partitions, request) : copies;
}

async function readCopies(partitions: readonly Partition[], request: object): Promise<Located[]> {
  const answers = await Promise.all(
    partitions.map(async (partition) => {
      const { result } = await partition.run(READ, request, scheduleKeys(partition));
      return { ...result, partition };
    }),
  );
  return answers
    .filter((answer): answer is Located => answer.schedule !== undefined)
    .sort((a, b) => b.schedule.rank - a.schedule.rank || a.partition.index - b.partition.index);
}
