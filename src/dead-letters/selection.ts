import type { Group } from '../storage/group.js';
import { OptionError } from '../util/errors.js';
import { itemsOf, merged } from '../util/iterables.js';
import {
  abortSignal,
  flag,
  instant,
  integer,
  listOf,
  oneOf,
  type Reader,
  refuse,
  shape,
  tenantName,
  text,
} from '../util/options.js';
import { KB } from '../util/units.js';
import { type Bounds, fingerprintOf, readSnapshot, type Snapshot } from './snapshot.js';
import { type LetterKind, type LetterQuery, type Match, searchLetters } from './store.js';

/** Picks letters. One must match everything that is given. Default: all. */
export interface LetterFilter {
  id?: string;
  /** Any of up to 1,000 message ids. */
  ids?: readonly string[];
  /** Any of up to 1,000 letters, by their handles. */
  handles?: readonly string[];
  /** Without `tenant`, a read takes this key of every tenant, and a change or a preview that of messages with none. */
  key?: string;
  /** `null` picks the letters that have no tenant. */
  tenant?: string | null;
  /** Whether it holds back later messages with its key. */
  holdsKey?: boolean;
  /** The whole of a cause, as `causes` gives it. */
  cause?: string;
  /** Text that the last error's name or message contains, in any case; or the whole of a cause. */
  error?: string;
  /** Failed at or after. */
  since?: Date;
  /** Failed before. */
  until?: Date;
  reviewed?: boolean;
  /** Only the letters that a preview counted. `preview` sets it, and it is valid only with the rest of that filter. */
  snapshot?: string;
}

/** What every call on letters takes. */
export interface LetterOptions {
  /** Default `'dead'`. */
  kind?: LetterKind;
  /** Stops the work. A read then rejects, and a change resolves with its count so far. Default: none. */
  signal?: AbortSignal;
}

/** What a handle or a cursor stands for. */
export interface Cursor {
  serial: number;
  partition: number;
}

const LONGEST_LIST = 1000;
const BATCH = 50;
const BATCH_BYTES = 192 * KB;

export const handleOf = (group: Group, serial: number): string => `${serial}-${group.partition.index}`;
export const failureTime = (serial: number): number => Math.floor(serial / 1000);

export const letterCursor: Reader<Cursor> = (value, name) => {
  const match = typeof value === 'string' && /^(\d{1,16})-(\d{1,3})$/.exec(value);
  return match
    ? { serial: Number(match[1]), partition: Number(match[2]) }
    : refuse(name, "as Ackline gave it, like '1767225600000000-0'", value);
};

/** The group on the partition that a letter's handle names, if the group is there, and the letter's serial number. */
export function resolveHandle(groups: Group[], handle: unknown): { group: Group | undefined; serial: number } {
  const { partition, serial } = letterCursor(handle, 'The handle of a letter');
  return { group: groups.find((group) => group.partition.index === partition), serial };
}

function shortList<T>(reader: Reader<T>): Reader<T[]> {
  return (value, name) => {
    const list = listOf(reader)(value, name);
    return list.length > LONGEST_LIST ? refuse(name, `a list of at most ${LONGEST_LIST}`, value) : list;
  };
}

const readFilter = shape({
  id: text(256),
  ids: shortList(text(256)),
  handles: shortList(letterCursor),
  key: text(1024),
  tenant: (value, name) => (value === null ? null : tenantName(value, name)),
  holdsKey: flag,
  cause: text(500),
  error: text(500),
  since: instant,
  until: instant,
  reviewed: flag,
  snapshot: readSnapshot,
});

/** A key belongs to its tenant, so a change that names a key and no tenant must not reach any tenant's letters. */
export const forChange = (filter: LetterFilter | undefined): LetterFilter | undefined =>
  filter?.key !== undefined && filter.tenant === undefined ? { ...filter, tenant: null } : filter;

export const letterReaders = { kind: oneOf('dead', 'discarded'), signal: abortSignal };
export const letterLimit = integer(1, Number.MAX_SAFE_INTEGER);

interface SearchOptions {
  newestFirst?: boolean;
  /** Going newest first, where the last page ended. */
  before?: Cursor;
  withCauses?: boolean;
  onlyUnreviewed?: boolean;
  /** Default: those of the filter's snapshot, if it has one. */
  bounds?: Bounds;
}

const byAge = (a: Match, b: Match): number => a.serial - b.serial || a.group.partition.index - b.group.partition.index;

/** The letters of one group, on all its partitions, that a filter picks. */
export class Selection {
  readonly groups: Group[];
  readonly kind: LetterKind;
  readonly filter: Omit<ReturnType<typeof readFilter>, 'snapshot'>;
  readonly snapshot: Snapshot | undefined;
  readonly fingerprint: string;
  readonly #signal: AbortSignal | undefined;

  constructor(groups: Group[], filter: unknown, { kind = 'dead', signal }: LetterOptions) {
    const { snapshot, ...conditions } = readFilter(filter, 'filter');
    this.groups = groups;
    this.kind = kind;
    this.filter = conditions;
    this.snapshot = snapshot;
    this.fingerprint = fingerprintOf(groups, kind, conditions);
    this.#signal = signal;
    if (snapshot && snapshot.fingerprint !== this.fingerprint) {
      throw new OptionError(
        'The preview was of another topic, group, kind or filter. Pass its filter unchanged, with the same kind.',
      );
    }
  }

  /** Oldest first, unless the options say otherwise. */
  matches(options: SearchOptions = {}): AsyncGenerator<Match> {
    const sources = this.groups.map((group) => itemsOf(this.#search(group, options), this.#signal));
    return merged(sources, options.newestFirst ? (a, b) => byAge(b, a) : byAge);
  }

  /** The first `limit` matches, in batches of at most `size` that one script call can afford. */
  async *batches(limit = Infinity, size = BATCH, options?: SearchOptions): AsyncGenerator<Match[]> {
    let [batch, bytes, left]: [Match[], number, number] = [[], 0, limit];
    for await (const match of this.matches(options)) {
      batch.push(match);
      bytes += match.bytes;
      if (--left === 0) break;
      if (batch.length < Math.min(size, BATCH) && bytes < BATCH_BYTES) continue;
      yield batch;
      [batch, bytes] = [[], 0];
    }
    if (batch.length > 0) yield batch;
  }

  async *#search(group: Group, options: SearchOptions): AsyncGenerator<Match[]> {
    const { newestFirst = false, before, withCauses = false, bounds = this.snapshot?.bounds } = options;
    const { id, key, tenant, holdsKey, cause, ids, handles, error, since = 0, until = Infinity } = this.filter;
    const reviewed = options.onlyUnreviewed ? false : this.filter.reviewed;
    const { index } = group.partition;
    if (bounds && !bounds.has(index)) return;
    const { lastSerial = Infinity, reviewedBefore } = bounds?.get(index) ?? {};
    const low = since * 1000;
    const high = Math.min(
      until * 1000 - 1,
      lastSerial,
      before ? before.serial - Number(index >= before.partition) : Infinity,
    );
    const query = {
      kind: this.kind,
      newestFirst,
      withCauses,
      exact: { id, key, tenant: tenant ?? undefined, cause },
      has: { tenant: tenant === null ? false : undefined, holds: holdsKey },
      ids,
      error,
      reviewed,
      reviewedBefore: reviewed ? reviewedBefore : undefined,
    };
    const search = (range: Pick<LetterQuery, 'low' | 'high'>) => searchLetters(group, { ...query, ...range });
    if (!handles) return yield* search({ low, high: high === Infinity ? undefined : high });

    const serials = handles.filter(({ partition }) => partition === index).map(({ serial }) => serial);
    for (const serial of new Set(serials.sort((a, b) => (newestFirst ? b - a : a - b)))) {
      if (serial >= low && serial <= high) yield* search({ low: serial, high: serial });
    }
  }
}

/** Runs `work` on each partition's share of a batch. */
export function onEachPartition<T>(
  batch: Match[],
  work: (group: Group, serials: number[]) => Promise<T>,
): Promise<T[]> {
  const shares = new Map<Group, number[]>();
  for (const { group, serial } of batch) shares.set(group, [...(shares.get(group) ?? []), serial]);
  return Promise.all(Array.from(shares, ([group, serials]) => work(group, serials)));
}
