import { Cron } from 'croner';
import { mayFallInMidnightGap, withMidnightGaps } from './midnight-gap.js';
import type { Timetable } from './timetable.js';

/** When a schedule ticks, as it is stored. */
export type Timing = { cron: string; timeZone: string } | { every: number };

/** Throws if the pattern is wrong. */
export function timetableOf(timing: Timing): Timetable {
  if ('every' in timing) {
    // Ticks are counted from 1970, so that every process agrees on them, also after Redis has lost the schedule.
    const { every } = timing;
    return {
      after: (time) => (Math.floor(time / every) + 1) * every,
      before: (time) => (Math.ceil(time / every) - 1) * every,
    };
  }
  // Croner would take a pattern with a colon for a date.
  if (timing.cron.includes(':')) throw new Error('a pattern has no colon');
  const { cron, timeZone } = timing;
  const zoned = cronTimetable(cron, timeZone);
  return mayFallInMidnightGap(cron) ? withMidnightGaps(zoned, cronTimetable(cron, 'UTC'), timeZone) : zoned;
}

function cronTimetable(pattern: string, timezone: string): Timetable {
  // Under croner's default rule, '30 2,14 * * *' would lose a tick in spring and gain one in autumn. It starts no timer,
  // since it is given no function to run.
  const cron = new Cron(pattern, { timezone, mode: '5-or-6-parts', fixedTimeRule: 'no-wildcard' });
  return {
    after: (time) => cron.nextRun(new Date(time))?.getTime() ?? Infinity,
    before: (time) => cron.previousRuns(1, new Date(time))[0]?.getTime() ?? -Infinity,
  };
}
