import { formatDuration, SECOND } from '../../util/units.js';

export const number = (value: number): string => value.toLocaleString('en-US');

/** Three figures at most: 0.25, 41.5, 12.3K. */
export const brief = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 }).format;

export const rate = (value: number): string =>
  value > 0 && value < 0.1 ? '<0.1' : value.toLocaleString('en-US', { maximumFractionDigits: value < 10 ? 1 : 0 });

/** In whole seconds at best, for a time that the page counts up or down. */
export const roughAge = (ms: number): string => formatDuration(Math.round(ms / SECOND) * SECOND || SECOND);

export interface RateLimit {
  max: number;
  /** In milliseconds, or as a duration was written. */
  per: number | string;
}

export const rateLimit = ({ max, per }: RateLimit): string =>
  `${number(max)} per ${typeof per === 'number' ? formatDuration(per) : per}`;

/** A name from the code as words: 'deadLetters' and 'delete-group' become 'dead letters' and 'delete group'. */
export const words = (name: string): string => name.replace(/-|(?=[A-Z])/g, ' ').toLowerCase();

export const clock = (at: string | number): string => new Date(at).toLocaleTimeString('en-GB');

/** In the reader's time zone, with the day unless it is today. */
export function moment(at: string | number): string {
  const date = new Date(at);
  if (date.toDateString() === new Date().toDateString()) return clock(at);
  return `${date.toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })} ${clock(at)}`;
}
