// When clocks go forward, a fixed time of day in the missing hour fires as the gap ends. Croner drops it instead if the
// gap ends at midnight, as in America/Nuuk, because the tick would fall on the next day.

import { DAY, HOUR, MINUTE } from '../util/units.js';
import type { Timetable } from './timetable.js';

/** Whether a pattern has fixed times of day, some of them in the last hour. */
export function mayFallInMidnightGap(pattern: string): boolean {
  const timeOfDay = pattern.trim().split(/\s+/).slice(0, -3);
  return !/[*/]/.test(timeOfDay.join()) && timeOfDay.at(-1)?.includes('23') === true;
}

/** Adds the dropped ticks to `zoned`. `local` has the same pattern in UTC, and so gives times as the wall shows them. */
export function withMidnightGaps(zoned: Timetable, local: Timetable, timeZone: string): Timetable {
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  const offsetAt = (time: number): number => {
    const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(time)) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
  };

  /** The end of the gap that a local time is in, if that ends at midnight. Otherwise NaN, which no comparison passes. */
  const gapEnd = (localTime: number): number => {
    if (!Number.isFinite(localTime)) return NaN;
    const midnight = (Math.floor(localTime / DAY) + 1) * DAY;
    const end = midnight - offsetAt(midnight + DAY);
    return end + offsetAt(end) === midnight && localTime >= end + offsetAt(end - 1) ? end : NaN;
  };

  return {
    after(time) {
      const end = gapEnd(local.after(time + offsetAt(time)));
      return Math.min(zoned.after(time), end > time ? end : Infinity);
    },
    before(time) {
      const end = gapEnd(local.before(time + offsetAt(time)));
      return Math.max(zoned.before(time), end < time ? end : -Infinity);
    },
  };
}
