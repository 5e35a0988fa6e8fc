import { Envelope, type Provenance } from '../../storage/envelope.js';
import type { Group } from '../../storage/group.js';
import { type Packed, unpackEntries } from '../../storage/packed.js';
import type { StoredWork } from '../../storage/saved.js';
import { fromLua, type LuaList, ON_GROUP, Query, type Script } from '../../storage/script.js';
import type { History } from '../../storage/stored-message.js';
import { isBefore, timeOfId } from '../../storage/stream-id.js';
import { AcklineError, OptionError } from '../../util/errors.js';
import { merged } from '../../util/iterables.js';
import { type Bound, type Filter, fingerprintOf, homeOf, type MessageState } from './filter.js';
import listLua from './list.lua';

/** What a group knows of a message; see `List.describe`. */
export interface Note extends Provenance {
  time: number;
  state: Exclude<MessageState, 'delayed'> | 'dead';
  history?: History;
  worker?: string;
  dueAt?: number;
  isKeyPaused?: true;
  saved?: StoredWork;
}

/** A place in the order of a list. Each partition has two sources, and equal times go by the source's number. */
export interface Position {
  time: number;
  source: number;
  ref: string;
}

export interface Match {
  group: Group;
  ref: string;
  envelope: Envelope;
  note: Note;
}

/** How far the search has come, and the message there if it matches. */
export interface ScanItem extends Position {
  match?: Match;
}

export interface ScanOptions {
  after?: Position;
  /** How many matches one call may bring. */
  limit: number;
  /** For a change, which needs no message's contents, and takes a key with no tenant to mean just that. */
  isForChange?: boolean;
  signal?: AbortSignal;
}

type Step = { reached?: Omit<Position, 'source'>; readUpTo?: string };

const KEPT = new Query<Step>(ON_GROUP, listLua, 'kept');
const QUEUED = new Query<Step>(ON_GROUP, listLua, 'queued');
const STREAM = new Query<Step>(ON_GROUP, listLua, 'stream');
const HAS_QUEUE = new Query<{ hasQueue: boolean }>(ON_GROUP, listLua, 'has_queue');
const NAMED = new Query<{ done: number }>(ON_GROUP, listLua, 'named');
const HELD = new Query<{ workers: LuaList<string>; refs: LuaList<string> }>(ON_GROUP, listLua, 'held');
const NOW = new Query<Bound>(ON_GROUP, listLua, 'now');

const MOST_NAMED = 500;

const byPosition = (a: Position, b: Position): number => a.time - b.time || a.source - b.source;

export const boundOf = async (group: Group): Promise<Bound> => (await group.run(NOW)).result;

export function toMatches(group: Group, entries: Packed | undefined): Match[] {
  return unpackEntries(entries, (ref, fields, json) => {
    const note: Note = JSON.parse(json as string);
    return { group, ref, envelope: new Envelope(group.partition.index, ref, fields, note), note };
  });
}

/** One search of a group's unsettled messages on one partition. */
class Search {
  readonly #group: Group;
  readonly #request: object;
  readonly #options: ScanOptions;

  constructor(group: Group, { state, key, tenant, id, snapshot }: Filter, options: ScanOptions) {
    const { limit, isForChange } = options;
    this.#group = group;
    this.#options = options;
    this.#request = {
      filter: { state, key, tenant, id },
      snapshot: snapshot?.bounds.get(group.partition.index),
      limit,
      isKeyExact: isForChange,
      isBare: isForChange,
    };
  }

  kept(): AsyncGenerator<ScanItem> {
    const source = 2 * this.#group.partition.index;
    return this.#follow(KEPT, source, this.#start(source));
  }

  stream(after = this.#start(2 * this.#group.partition.index + 1)): AsyncGenerator<ScanItem> {
    return this.#follow(STREAM, 2 * this.#group.partition.index + 1, after);
  }

  /** One key's messages, in the order in which they will run if the group keeps order. */
  async *ofKey(isHome: boolean): AsyncGenerator<ScanItem> {
    const { hasQueue } = (await this.#step(HAS_QUEUE, {})).result;
    if (!hasQueue) return yield* merged([this.kept(), this.stream()], byPosition);
    if (!isHome) return;
    const { after } = this.#options;
    const isPastQueue = after !== undefined && after.time > 0;
    const ref = isPastQueue ? undefined : yield* this.#follow(QUEUED, 2 * this.#group.partition.index, after);
    yield* this.stream(ref === undefined ? undefined : { time: timeOfId(ref), ref });
  }

  async *among(given: string[]): AsyncGenerator<ScanItem> {
    const source = 2 * this.#group.partition.index;
    const { time = 0, ref: last = `${time}-0` } = this.#start(source) ?? {};
    const isLeft = (ref: string): boolean =>
      this.#options.after?.source === source ? isBefore(last, ref) : !isBefore(ref, last);
    const refs = [...new Set(given)].filter(isLeft).sort((a, b) => (isBefore(a, b) ? -1 : 1));
    for (let from = 0; from < refs.length; ) {
      const { result, matches } = await this.#step(NAMED, { refs: refs.slice(from, from + MOST_NAMED) });
      for (const match of matches) yield { time: match.note.time, source, ref: match.ref, match };
      from += result.done;
    }
  }

  async *running(): AsyncGenerator<ScanItem> {
    const read = async (holder: string) => (await this.#group.runWithWorkers(HELD, { holder })).result;
    const held = await Promise.all(fromLua((await read('')).workers).map(read));
    yield* this.among(held.flatMap(({ refs }) => fromLua(refs)));
  }

  async *#follow(
    script: Script<Step>,
    source: number,
    start: { time: number; ref?: string } | undefined,
  ): AsyncGenerator<ScanItem, string | undefined> {
    for (let after = start; ; ) {
      const { result, matches } = await this.#step(script, { after });
      for (const match of matches) yield { time: match.note.time, source, ref: match.ref, match };
      if (!result.reached) return result.readUpTo;
      // Another source may have a later match, which must wait until this one is known to have none before it.
      yield { ...result.reached, source };
      after = result.reached;
    }
  }

  /** Where a source goes on: after a ref of its own, or from a time. */
  #start(source: number): { time: number; ref?: string } | undefined {
    const { after } = this.#options;
    if (!after || after.source === source) return after;
    const time = source < after.source ? after.time + 1 : after.time;
    return time > 0 ? { time } : undefined;
  }

  async #step<Result>(script: Script<Result>, request: object): Promise<{ result: Result; matches: Match[] }> {
    const { signal } = this.#options;
    if (signal?.aborted) throw new AcklineError('The search was aborted.', 'ABORTED', { cause: signal.reason });
    const { result, entries } = await this.#group.runWithWorkers(script, { ...this.#request, ...request });
    return { result, matches: toMatches(this.#group, entries) };
  }
}

function sourcesOf(group: Group, filter: Filter, options: ScanOptions): AsyncGenerator<ScanItem>[] {
  const search = new Search(group, filter, options);
  const handles = filter.handles?.filter(({ partition }) => partition === group.partition.index);
  if (handles) return [search.among(handles.map(({ ref }) => ref))];
  if (filter.state === 'running') return [search.running()];
  // A message that has failed has left the stream.
  if (filter.state === 'retrying') return [search.kept()];
  if (filter.key) return [search.ofKey(homeOf([group], filter.tenant ?? filter.key).length > 0)];
  return [search.kept(), search.stream()];
}

/** Goes through a group's unsettled messages, oldest first. It yields now and then even if none matches. */
export function scan(groups: Group[], filter: Filter, options: ScanOptions): AsyncGenerator<ScanItem> {
  const { snapshot, tenant, key } = filter;
  if (snapshot && snapshot.fingerprint !== fingerprintOf(groups, filter)) {
    throw new OptionError('The snapshot is from a preview of other messages. Pass on the whole filter that it gave.');
  }
  const address = tenant ?? (options.isForChange ? key : undefined);
  const searched = (address ? homeOf(groups, address) : groups).filter(
    ({ partition }) => snapshot?.bounds.has(partition.index) ?? true,
  );
  const limit = Math.ceil(options.limit / Math.sqrt(searched.length || 1));
  const sources = searched.flatMap((group) => sourcesOf(group, filter, { ...options, limit }));
  return merged(sources, byPosition);
}
