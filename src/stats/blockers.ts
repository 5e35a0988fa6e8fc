import { shorten } from '../util/shorten.js';
import { counted, formatDuration } from '../util/units.js';
import { quoted } from './tenants.js';

/** The key that holds up most of a group's messages, and what has become of its first message. */
export interface KeyBlocker {
  key: string;
  tenant?: string;
  /** How many of the messages that the group has read wait behind its first. */
  behind: number;
  paused: boolean;
  /** How many attempts the first has used. */
  attempts?: number;
  /** Its last error, if it has failed. */
  error?: string;
  /** If it is retrying, the milliseconds until its next attempt. */
  nextAttemptIn?: number;
  /** It is a dead letter, which holds the key under `ordered: 'strict'`. */
  isDead?: true;
}

export const nameOfKey = ({ key, tenant }: { key: string; tenant?: string }): string =>
  `${quoted(key)}${tenant === undefined ? '' : ` of tenant ${quoted(tenant)}`}`;

export const describeError = (error: string): string => shorten(error.replace(/\s+/g, ' '), 300);

/** A sentence or two for a person. The error comes last, since it may end in any way. */
export function describeBlocker(blocker: KeyBlocker): string {
  const { behind, paused, attempts = 0, error, nextAttemptIn, isDead } = blocker;
  const facts = [
    paused && 'is paused',
    isDead && 'is held by a dead letter',
    behind > 0 && `has ${counted(behind, 'message')} waiting behind its first`,
    nextAttemptIn !== undefined && `will have attempt ${attempts + 1} in ${formatDuration(nextAttemptIn)}`,
  ];
  const listed = new Intl.ListFormat('en').format(facts.filter((fact) => fact !== false && fact !== undefined));
  const sentence = `Key ${nameOfKey(blocker)} ${listed}.`;
  return error ? `${sentence} The last error was ${describeError(error)}` : sentence;
}
