import type { Action, LiveMessage } from '../../index.js';
import { counted, formatDuration } from '../../util/units.js';
import type { Wire } from './api.js';
import { moment, number, type RateLimit, rateLimit, words } from './format.js';
import { STATES } from './live/states.js';

type Phrase = (value: never) => string;

/** The details that need more than their name and their value. */
const PHRASES: Record<string, Phrase> = {
  // It means nothing once its message has gone, and the id is beside it.
  handle: () => '',
  state: (state: LiveMessage['state']) => STATES[state][1].toLowerCase(),
  selector: (kind: string) => `by ${kind}`,
  steps: (steps: string) => (steps === 'keep' ? 'keeping finished steps' : 'dropping finished steps'),
  weight: (weight: number | null) => `weight ${weight ?? 'back to its default'}`,
  concurrency: (most: number | null) => (most === null ? 'concurrency back to its default' : `${number(most)} at once`),
  rateLimit: (limit: RateLimit | null) => (limit === null ? 'rate limit back to its default' : rateLimit(limit)),
  kind: (kind: string) => (kind === 'dead' ? 'Dead letters' : 'Discards'),
  handles: () => 'picked one by one',
  error: (text: string) => `error contains “${text}”`,
  tenant: (name: string | null) => (name === null ? 'no tenant' : `tenant “${name}”`),
  holdsKey: (holds: boolean) => (holds ? 'holding their key' : 'not holding their key'),
  reviewed: (reviewed: boolean) => (reviewed ? 'reviewed' : 'unreviewed'),
  since: (at: string) => `failed from ${moment(at)}`,
  until: (at: string) => `failed before ${moment(at)}`,
  from: (at: string) => `from ${at === 'start' ? 'the start' : moment(at)}`,
  limit: (most: number) => `at most ${number(most)}`,
  rate: (rate: number) => `${number(rate)} a second`,
};

/** How to write each threshold that is not a duration. */
const THRESHOLDS: Record<string, (value: number) => string> = {
  deadLetters: (value) => counted(value, 'dead letter'),
  discards: (value) => counted(value, 'discard'),
  fullness: (share) => `${Math.round(share * 100)}%`,
};

function threshold(name: string, value: unknown): string {
  if (value === null) return `${words(name)} back to its default`;
  if (value === false) return `${words(name)} off`;
  return `${words(name)} at ${typeof value === 'number' ? (THRESHOLDS[name] ?? formatDuration)(value) : value}`;
}

function detail(name: string, value: unknown): string[] {
  const phrase = PHRASES[name]?.(value as never);
  if (phrase !== undefined) return phrase ? [phrase] : [];
  if (value && typeof value === 'object' && !Array.isArray(value)) {
    return Object.entries(value).flatMap((entry) => detail(...entry));
  }
  return [`${words(name)} “${value}”`];
}

/** What an action was asked to do, in the page's words: 'Dead letters · cause “…” · 100 a second'. */
export const describeDetails = ({ action, details }: Wire<Action>): string =>
  Object.entries(details)
    .flatMap(([name, value]) => (action === 'thresholds' ? threshold(name, value) : detail(name, value)))
    .join(' · ');

/** The actions whose own names would leave a doubt. */
const NAMES: Partial<Record<Action['action'], string>> = {
  cancel: 'cancel delayed',
  release: 'release early',
  correct: 'redrive corrected',
  'set-tenant': 'limit tenant',
  thresholds: 'set thresholds',
};

export function nameOf({ action, details: { key, tenant } }: Wire<Action>): string {
  if ((action === 'pause' || action === 'resume') && (key || tenant)) return `${action} ${key ? 'key' : 'tenant'}`;
  return NAMES[action] ?? words(action);
}
