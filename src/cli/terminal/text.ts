import { formatDuration, SECOND } from '../../util/units.js';

/** Control characters, line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Text as one line that a terminal only shows. The escapes are JSON's, so JSON stays JSON with the same value. */
export function safe(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** As {@link safe}, but line breaks stay. */
export const safeLines = (text: string): string => text.split('\n').map(safe).join('\n');

export const number = (value: number): string => value.toLocaleString('en-US', { maximumFractionDigits: 1 });

/** In UTC, to the second, as `--since` reads it. */
export const time = (date: Date): string =>
  Number.isNaN(date.getTime()) ? 'unknown' : date.toISOString().replace(/\.\d+Z$/, 'Z');

/** '5m ago', 'in 30s'. */
export function fromNow(date: Date): string {
  const ahead = Math.round((date.getTime() - Date.now()) / SECOND) * SECOND;
  if (ahead === 0) return 'now';
  return ahead > 0 ? `in ${formatDuration(ahead)}` : `${formatDuration(-ahead)} ago`;
}
