import { OptionError } from '../util/errors.js';
import { integer, type Reader, refuse, shape } from '../util/options.js';
import { DAY, type Duration, duration, HOUR, MINUTE, SECOND } from '../util/units.js';
import { scopeOf, type View } from './store.js';

/** Changes to the thresholds of alerts. `false` switches an alert off, and `null` goes back to the inherited value. */
export interface ThresholdOptions {
  /** How long a group has been stalled for a reason that has no other alert, and is not by design. Default `'30s'`. */
  stalled?: Duration | false | null;
  /** The age of a group's oldest unsettled message. Default `'5m'`. */
  oldestAge?: Duration | false | null;
  /** How many of the last 5 minutes' dead letters are unreviewed. Default 10. */
  deadLetters?: number | false | null;
  /** How many messages were discarded in the last 5 minutes. Default 100. */
  discards?: number | false | null;
  /** The age of the oldest dead letter that nobody has reviewed. Default `'1h'`. */
  unreviewed?: Duration | false | null;
  /** How long a backlog has had no live worker. Default `'30s'`. */
  noWorker?: Duration | false | null;
  /** How long the breaker has been open. Default `'10s'`. */
  breakerOpen?: Duration | false | null;
  /** How long a group's live workers have had different options. Default `'10m'`. */
  optionsDiffer?: Duration | false | null;
  /** How full the topic is, from 0 to 1. Not for a group. Default 0.8. */
  fullness?: number | false | null;
  /** How long the alert lasts after Redis was last found to have lost data. Not for a group. Default `'15m'`. */
  dataLoss?: Duration | false | null;
  /** How long the alert lasts after the server's clock has stepped, up to a day. Not for a group. Default `'15m'`. */
  clockStep?: Duration | false | null;
  /** How long a row has waited in the outbox, or the relay has been silent or failing. Not for a group. Default `'1m'`. */
  outboxAge?: Duration | false | null;
  /** How long a schedule's tick has been due and not published. Not for a group. Default `'1m'`. */
  scheduleOverdue?: Duration | false | null;
}

/** The thresholds in force, with durations in milliseconds. `false` is off. */
export type Thresholds = Record<keyof ThresholdOptions, number | false>;

const DEFAULTS: Readonly<Thresholds> = {
  stalled: 30 * SECOND,
  oldestAge: 5 * MINUTE,
  deadLetters: 10,
  discards: 100,
  unreviewed: HOUR,
  noWorker: 30 * SECOND,
  breakerOpen: 10 * SECOND,
  optionsDiffer: 10 * MINUTE,
  fullness: 0.8,
  dataLoss: 15 * MINUTE,
  clockStep: 15 * MINUTE,
  outboxAge: MINUTE,
  scheduleOverdue: MINUTE,
};

const switchable =
  (reader: Reader<number>): Reader<number | false | null> =>
  (value, name) =>
    value === false || value === null ? value : reader(value, name);

const fraction: Reader<number> = (value, name) =>
  typeof value === 'number' && value > 0 && value <= 1 ? value : refuse(name, 'a number above 0, up to 1', value);

const age = switchable(duration(1));
const count = switchable(integer(1, 1_000_000_000));
const ofGroup = {
  stalled: age,
  oldestAge: age,
  deadLetters: count,
  discards: count,
  unreviewed: age,
  noWorker: age,
  breakerOpen: age,
  optionsDiffer: age,
};
const readAll = shape({
  ...ofGroup,
  fullness: switchable(fraction),
  dataLoss: age,
  clockStep: switchable(duration(1, DAY)),
  outboxAge: age,
  scheduleOverdue: age,
});

export function readChanges(given: unknown, isForGroup: boolean): object {
  const changes = readAll(given, 'thresholds');
  const misplaced = isForGroup && Object.keys(changes).find((name) => !(name in ofGroup));
  if (misplaced) throw new OptionError(`thresholds.${misplaced} is about a whole topic, so leave the group out`);
  return changes;
}

/** A group's own come first, then its topic's, then those set for everything, then the defaults. */
export function thresholdsOf({ thresholds }: View, topic?: string, group?: string): Thresholds {
  const own = (scope: string): object =>
    Object.hasOwn(thresholds, scope) ? JSON.parse(thresholds[scope] as string) : {};
  return { ...DEFAULTS, ...own(scopeOf()), ...own(scopeOf(topic)), ...own(scopeOf(topic, group)) };
}
