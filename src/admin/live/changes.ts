import { randomUUID } from 'node:crypto';
import { type ActionOptions, actionReaders, recordedOn } from '../../actions/actions.js';
import type { Group } from '../../storage/group.js';
import { fromLua, type LuaList, ON_GROUP, Script } from '../../storage/script.js';
import { AcklineError, OptionError } from '../../util/errors.js';
import { abortSignal, callback, integer, shape } from '../../util/options.js';
import changesLua from './changes.lua';
import {
  encodeSnapshot,
  type Filter,
  fingerprintOf,
  homeOf,
  type MessageFilter,
  type MessageState,
  readFilter,
  toHandle,
} from './filter.js';
import { boundOf, type Match, scan } from './scan.js';

/** The options of `previewMessages`. */
export interface MessagePreviewOptions {
  /** Stops early. Default: none. */
  signal?: AbortSignal;
}

/** The options of `retryNow` and `skip`. Both go oldest first, and leave alone what is published after they start. */
export interface MessageChangeOptions extends MessagePreviewOptions, ActionOptions {
  /** The most messages to change. Default: all that match. */
  limit?: number;
  /** Called with the count so far, after each batch. Default: none. */
  onProgress?: (count: number) => void;
}

/** The unsettled messages that a filter matches now. */
export interface MessagePreview {
  count: number;
  states: Partial<Record<MessageState, number>>;
  /** Picks these messages and none that comes later. Pass it to `retryNow` or `skip`. */
  filter: MessageFilter;
}

/** A script that changes the messages in `refs`. It may leave the `rest` of its request to another call. */
type ChangeScript = Script<{ count: number; rest?: { refs: LuaList<string>; from?: string } }>;

const SCRIPTS: Record<'retry-now' | 'skip', ChangeScript> = {
  'retry-now': new Script(ON_GROUP, changesLua, 'retry_now'),
  skip: new Script(ON_GROUP, changesLua, 'skip'),
};
const PAUSE_KEY = new Script<{ done: boolean }>(ON_GROUP, changesLua, 'pause_key');

/** Keeps one script call short. */
const BATCH = 50;
const SCAN = { limit: 500, isForChange: true };
/** A preview of no more than this many names each of them. */
const MOST_NAMED = 100;

const readPreviewOptions = shape({ signal: abortSignal });
const readOptions = shape({
  ...actionReaders,
  signal: abortSignal,
  limit: integer(1, Number.MAX_SAFE_INTEGER),
  onProgress: callback<(count: number) => void>(),
});

function readChangeFilter(given: unknown, call: string): Filter {
  const filter = readFilter(given, `The filter of ${call}`);
  if (filter.state !== 'delayed') return filter;
  throw new OptionError('A delayed message belongs to every group. Use cancelDelayed or releaseDelayed.');
}

async function* matchesOf(groups: Group[], filter: Filter, signal?: AbortSignal): AsyncGenerator<Match> {
  for await (const { match } of scan(groups, filter, { ...SCAN, signal })) if (match) yield match;
}

/** The same filter, for only the messages that the group has now. */
async function asOfNow(groups: Group[], filter: Filter): Promise<Required<Pick<Filter, 'snapshot'>> & Filter> {
  if (filter.snapshot) return { ...filter, snapshot: filter.snapshot };
  const bounds = await Promise.all(groups.map(async (group) => [group.partition.index, await boundOf(group)] as const));
  return {
    ...filter,
    snapshot: { fingerprint: fingerprintOf(groups, filter), count: Infinity, bounds: new Map(bounds) },
  };
}

export async function previewMessages(
  groups: Group[],
  given: MessageFilter | undefined,
  options: unknown,
): Promise<MessagePreview> {
  const { signal } = readPreviewOptions(options, 'previewMessages');
  const filter = await asOfNow(groups, readChangeFilter(given, 'previewMessages'));
  const [states, handles, having] = [{} as MessagePreview['states'], [] as string[], new Set<number>()];
  let count = 0;
  for await (const { group, ref, note } of matchesOf(groups, filter, signal)) {
    const [state, partition] = [note.state as MessageState, group.partition.index];
    states[state] = (states[state] ?? 0) + 1;
    having.add(partition);
    if (++count <= MOST_NAMED) handles.push(toHandle({ ref, partition }));
  }
  // The state is left out, so that a message is still picked if it has changed state since the preview.
  if (count <= MOST_NAMED)
    return { count, states, filter: { key: given?.key, tenant: given?.tenant, id: given?.id, handles } };
  const bounds = new Map([...filter.snapshot.bounds].filter(([index]) => having.has(index)));
  return { count, states, filter: { ...given, snapshot: encodeSnapshot({ ...filter.snapshot, count, bounds }) } };
}

/** Older messages can come to match a preview, by changing their state or through a replay. */
async function refuseIfOutdated(groups: Group[], filter: Filter, signal: AbortSignal | undefined): Promise<void> {
  let left = filter.snapshot?.count ?? Infinity;
  if (left === Infinity) return;
  for await (const _ of matchesOf(groups, filter, signal)) {
    if (--left < 0)
      throw new OptionError('More messages match than the preview showed, so none was changed. Preview again.');
  }
}

/** Changes messages a batch of one partition at a time, and yields how many each call has changed. */
async function* changeInBatches(
  matches: AsyncIterable<Match>,
  script: ChangeScript,
  request: object,
  limit: number,
): AsyncGenerator<number> {
  const batches = new Map<Group, { refs: string[]; from?: string }>();
  async function* send(group: Group, isLast: boolean): AsyncGenerator<number> {
    for (let batch = batches.get(group); batch?.refs.length; batch = batches.get(group)) {
      const { count, rest } = (
        await group.runWithWorkers(script, { ...request, ...batch, isLast, token: randomUUID() })
      ).result;
      batches.set(group, { refs: fromLua(rest?.refs), from: rest?.from });
      yield count;
    }
  }

  let left = limit;
  for await (const { group, ref } of matches) {
    if (batches.get(group)?.refs.length === BATCH) yield* send(group, false);
    if (!batches.get(group)?.refs.push(ref)) batches.set(group, { refs: [ref] });
    if (--left === 0) break;
  }
  for (const group of batches.keys()) yield* send(group, true);
}

function change(
  groups: Group[],
  action: keyof typeof SCRIPTS,
  given: unknown,
  filter: Filter,
  options: unknown,
): Promise<number> {
  const { by, limit, signal, onProgress } = readOptions(options, action === 'skip' ? action : 'retryNow');
  const details = { filter: { ...(given as MessageFilter), snapshot: undefined }, limit };
  return recordedOn(groups, { action, by, details }, async (progress) => {
    progress.count = 0;
    try {
      await refuseIfOutdated(groups, filter, signal);
      const present = await asOfNow(groups, filter);
      // If all that is in front of a message matches too, that goes first, so that the letters are in their keys' order.
      const request = { isFromFront: !filter.state && !filter.id && !filter.handles && limit === undefined };
      // A message that fails meanwhile moves, perhaps to where the search has been, so a skip looks until it finds none.
      for (let before = -1; before < progress.count && progress.count !== limit && !signal?.aborted; ) {
        before = action === 'skip' ? progress.count : Infinity;
        const left = (limit ?? Infinity) - progress.count;
        for await (const count of changeInBatches(matchesOf(groups, present, signal), SCRIPTS[action], request, left)) {
          progress.count += count;
          onProgress?.(progress.count);
          if (signal?.aborted) break;
        }
      }
    } catch (error) {
      if (!(error instanceof AcklineError && error.code === 'ABORTED')) throw error;
    }
    progress.isCancelled = signal?.aborted;
    return progress.count;
  });
}

export function retryNow(groups: Group[], given: unknown, options: unknown): Promise<number> {
  const filter = readChangeFilter(given, 'retryNow');
  // A snapshot is tied to the filter that it was taken with.
  return change(groups, 'retry-now', given, filter.snapshot ? filter : { state: 'retrying', ...filter }, options);
}

export function skip(groups: Group[], given: unknown, options: unknown): Promise<number> {
  const filter = readChangeFilter(given, 'skip');
  if (given === undefined) throw new OptionError('skip needs a filter. To skip every message of the group, pass {}.');
  return change(groups, 'skip', given, filter, options);
}

export async function setKeyPaused(
  groups: Group[],
  key: string,
  tenant: string | undefined,
  paused: boolean,
): Promise<void> {
  for (const group of homeOf(groups, tenant ?? key)) {
    while (!(await group.run(PAUSE_KEY, { key, tenant, paused })).result.done);
  }
}
