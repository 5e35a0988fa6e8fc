import { shorten } from '../util/shorten.js';
import { MINUTE, SECOND } from '../util/units.js';
import type { Run } from './run.js';
import type { Slots } from './slots.js';

/** What a worker tells `stats` about itself. Each part is absent while there is nothing to say. */
export interface Symptoms {
  /** Its runs, if even the youngest is over a second old. `names` has the keys, or else the ids, of the oldest. */
  runs?: { youngestMs: number; isFull: boolean; names: string[] };
  /** The topic in which its handlers wait for room. */
  fullTopic?: { name: string; forMs: number };
  /** What keeps it from fetching and settling. */
  trouble?: { message: string; forMs: number };
  reapWarning?: string;
  /** How many handlers are still running after their timeout. */
  overdue?: number;
}

/** The part of a heartbeat that explains a group that is not moving. */
export interface Diagnosis {
  symptoms?: Symptoms;
  /** The worker has a reason of its own not to fetch, such as having no free slot. */
  isBusy?: true;
  /** How long the longest run took that has succeeded since the last heartbeat, if that was long. */
  longestRun?: number;
}

/** What the diagnostics read of a worker's traffic with one partition. */
interface Source {
  readonly lastingTrouble: string | undefined;
  readonly fetchSizeTrouble: string | undefined;
  readonly maintenance: { readonly reapWarning: string | undefined };
}

const LONG_RUN = 5 * SECOND;
const MOST_NAMES = 10;
const LONGEST_NAME = 64;
const LONGEST_TROUBLE = 300;
/** A worker sends a heartbeat to each partition. Those within this many milliseconds share one scan of its runs. */
const LOOK_GAP = 200;

function namesOf(runs: Run[]): string[] {
  const deliveries = runs.slice(0, MOST_NAMES).flatMap((run) => run.deliveries.slice(0, MOST_NAMES));
  const names = deliveries.map(({ envelope: { key, id } }) =>
    key === undefined ? `id ${quote(id)}` : `key ${quote(key)}`,
  );
  return [...new Set(names)].slice(0, MOST_NAMES);
}

const quote = (text: string): string => JSON.stringify(shorten(text, LONGEST_NAME));

/** Collects a worker's state for each heartbeat. Nothing is recorded while messages are handled, to keep that fast. */
export class Diagnostics {
  readonly #slots: Slots;
  readonly #sources: readonly Source[];
  #diagnosis: Diagnosis = {};
  #lookedAt = -Infinity;
  #troubleSince: number | undefined;
  #waitForRoom: { run: Run; topic: string; since: number; seenAt: number } | undefined;

  constructor(slots: Slots, sources: readonly Source[]) {
    this.#slots = slots;
    this.#sources = sources;
  }

  /** `isFull` says that the worker has no room for another message, and `isHeldBack` that it may not start one. */
  read(isFull: boolean, isHeldBack: boolean): Diagnosis {
    const now = performance.now();
    if (now - this.#lookedAt >= LOOK_GAP) this.#diagnosis = this.#look(now, isFull);
    return { ...this.#diagnosis, isBusy: isFull || isHeldBack || undefined };
  }

  #look(now: number, isFull: boolean): Diagnosis {
    this.#lookedAt = now;
    const runs = [...this.#slots];
    const youngestMs = Math.floor(now - (runs.at(-1)?.activeAt ?? now));
    const longestRun = this.#slots.takeLongestSuccess(now);
    const symptoms: Symptoms = {
      runs: youngestMs > SECOND ? { youngestMs, isFull, names: namesOf(runs) } : undefined,
      fullTopic: this.#fullTopic(runs, longestRun !== undefined, now),
      trouble: this.#trouble(now),
      reapWarning: this.#sources.map(({ maintenance }) => maintenance.reapWarning).find(Boolean),
      overdue: this.#slots.overdue || undefined,
    };
    return {
      symptoms: Object.values(symptoms).some(Boolean) ? symptoms : undefined,
      longestRun: longestRun && longestRun >= LONG_RUN ? longestRun : undefined,
    };
  }

  /** A publish that gives up fails its run. The topic is then remembered for a while, since the retry will wait too. */
  #fullTopic(runs: Run[], hasSucceeded: boolean, now: number): Symptoms['fullTopic'] {
    const run = runs.find(({ fullTopic }) => fullTopic);
    let wait = this.#waitForRoom;
    if (run?.fullTopic) wait = { run, topic: run.fullTopic, since: wait?.since ?? now, seenAt: now };
    else if (wait && (hasSucceeded || !wait.run.hasEnded || now - wait.seenAt > MINUTE)) wait = undefined;
    this.#waitForRoom = wait;
    return wait && { name: wait.topic, forMs: Math.floor(wait.seenAt - wait.since) };
  }

  #trouble(now: number): Symptoms['trouble'] {
    // Partitions share a socket. If one's fetch keeps breaking it, that is the cause of the others' trouble too.
    const message =
      this.#sources.map(({ fetchSizeTrouble }) => fetchSizeTrouble).find(Boolean) ??
      this.#sources.map(({ lastingTrouble }) => lastingTrouble).find(Boolean);
    const since = this.#troubleSince ?? now;
    this.#troubleSince = message ? since : undefined;
    return message ? { message: shorten(message, LONGEST_TROUBLE), forMs: Math.floor(now - since) } : undefined;
  }
}
