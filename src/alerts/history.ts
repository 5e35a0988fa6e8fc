import type { Rates } from '../stats/figures.js';
import type { GroupStats, TopicStats } from '../stats/stats.js';
import { HOUR, MINUTE, SECOND } from '../util/units.js';
import { type Addition, scopeOf } from './store.js';

/** A group's state at one time. */
export interface HistoryPoint extends Pick<GroupStats, 'waiting' | 'inFlight' | 'retrying' | 'dead' | 'oldestAgeMs'> {
  /** In milliseconds since 1970. */
  at: number;
  rates: Rates;
  /** Only if nothing is known of the time since the point before, because Redis or the monitor was down. */
  afterGap?: true;
}

/** An hour, at the default interval. */
export const HISTORY_LIMITS = { most: HOUR / (5 * SECOND), life: HOUR };
const LONGEST_GAP = 5 * MINUTE;

/** The time and the age come first, since they alone move while nothing happens. */
export function pack(at: number, { oldestAgeMs, waiting, inFlight, retrying, dead, rates }: GroupStats): number[] {
  const rounded = [rates.handled, rates.retried, rates.dead, rates.discarded].map((rate) =>
    Number(rate.toPrecision(3)),
  );
  return [at, oldestAgeMs, waiting, inFlight, retrying, dead, ...rounded];
}

export function unpack(packed: number[]): HistoryPoint {
  const [at = 0, oldestAgeMs = 0, waiting = 0, inFlight = 0, retrying = 0, dead = 0, ...rest] = packed;
  const [handled = 0, retried = 0, deadRate = 0, discarded = 0, afterGap] = rest;
  const rates = { handled, retried, dead: deadRate, discarded };
  return { at, waiting, inFlight, retrying, dead, oldestAgeMs, rates, ...(afterGap ? { afterGap: true } : {}) };
}

interface LastSample {
  topic: string;
  group: string;
  last: number[];
  storedAt: number;
}

/** Picks the points that are worth storing. While nothing changes, a chart needs only the first and the last. */
export class HistorySampler {
  /** Samples that are further apart than this have a gap between them. */
  readonly #longestPause: number;
  #lastSamples = new Map<string, LastSample>();

  constructor(interval: number) {
    this.#longestPause = Math.max(3 * interval, 10 * SECOND);
  }

  /** `gone` lists the groups that were in the last sample and are not in this one. */
  select(topics: TopicStats[]): { additions: Addition[]; gone: { topic: string; group: string }[] } {
    const previous = this.#lastSamples;
    this.#lastSamples = new Map();
    const additions = topics.flatMap(({ topic, at, groups }) =>
      Object.entries(groups).flatMap(([group, stats]) => {
        const scope = scopeOf(topic, group);
        const point = pack(at, stats);
        const before = previous.get(scope);
        const points = before ? pointsAfter(before, point, at, this.#longestPause) : [markGap(point)];
        this.#lastSamples.set(scope, {
          topic,
          group,
          last: point,
          storedAt: before && points.length === 0 ? before.storedAt : at,
        });
        return points.length > 0 ? { topic, group, points } : [];
      }),
    );
    return {
      additions,
      gone: [...previous].flatMap(([scope, before]) => (this.#lastSamples.has(scope) ? [] : before)),
    };
  }
}

const markGap = (point: number[]): number[] => [...point, 1];

function pointsAfter({ last, storedAt }: LastSample, point: number[], at: number, longestPause: number): number[][] {
  const unstored = last[0] === storedAt ? [] : [last];
  if (at - (last[0] as number) > longestPause) return [...unstored, markGap(point)];
  const hasChanged = point.some((value, index) => index > 1 && value !== last[index]);
  if (!hasChanged) return at - storedAt < LONGEST_GAP ? [] : [point];
  return [...unstored, point];
}
