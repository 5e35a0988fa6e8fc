import { randomUUID } from 'node:crypto';
import type { Failure } from '../core/failure.js';
import type { Reason } from '../core/outcome.js';
import { Envelope } from '../storage/envelope.js';
import type { Group } from '../storage/group.js';
import { unpackEntries } from '../storage/packed.js';
import { fromLua, type LuaList, ON_GROUP, Query, type Reply, Script } from '../storage/script.js';
import type { History } from '../storage/stored-message.js';
import { OptionError } from '../util/errors.js';
import changesLua from './changes.lua';
import searchLua from './search.lua';

/** A dead letter, which stays until someone acts, or a discard, which expires after 7 days. */
export type LetterKind = 'dead' | 'discarded';

/** What is stored about a dead letter or a discard, beside its body. */
export interface LetterRecord {
  kind: LetterKind;
  id: string;
  key?: string;
  tenant?: string;
  holds?: boolean;
  reason: Reason;
  cause: string;
  error: Failure;
  attempts: number;
  history: History;
  published: number;
  at: number;
  review?: { at: number; by: string; note?: string };
  onDead?: { state: 'pending' | 'done' | 'failed'; attempts: number; error?: Failure; redrive?: string };
}

export interface StoredLetter {
  serial: number;
  record: LetterRecord;
  envelope: Envelope;
}

/** A letter's serial number is the time of its failure in microseconds, made unique in its partition. */
export interface LetterQuery {
  kind: LetterKind;
  /** The lowest and highest serial numbers. */
  low: number;
  high: number | undefined;
  newestFirst: boolean;
  withCauses: boolean;
  exact: { id?: string; key?: string; tenant?: string; cause?: string };
  /** Whether a letter must have each of these, or must not. */
  has: { tenant?: boolean; holds?: boolean };
  ids: readonly string[] | undefined;
  error: string | undefined;
  reviewed: boolean | undefined;
  /** With `reviewed: true`, the time from which a review does not count. */
  reviewedBefore: number | undefined;
}

/** A letter that met a query. */
export interface Match {
  group: Group;
  serial: number;
  bytes: number;
  cause: string | undefined;
}

export type LetterChange = { name: 'redrive' | 'purge' } | { name: 'review'; by: string; note: string | undefined };

type Step = { found: LuaList<[ref: string, bytes: number, cause?: string]>; rest?: object };

const MATCH = new Query<Step>(ON_GROUP, searchLua, 'match');
const READ = new Query<unknown>(ON_GROUP, searchLua, 'read');
const READ_CLOCK = new Query<{ now: number }>(ON_GROUP, searchLua, 'read_clock');
const COUNT_CAUSES = new Query<{ cursor: string; counts: Record<string, string> }>(ON_GROUP, searchLua, 'count_causes');

const changing = (name: LetterChange['name']): Script<{ count: number; isOnDeadPending?: true }> =>
  new Script(ON_GROUP, changesLua, name);
const CHANGES = { redrive: changing('redrive'), purge: changing('purge'), review: changing('review') };

export const refOfSerial = (serial: number): string => `0-${serial}`;
export const serialOfRef = (ref: string): number => Number(ref.slice('0-'.length));

/** Lua can put only ASCII in lower case, so it is told the capitals of the other letters in the text. */
function capitalsOf(text: string): Record<string, string> {
  const pairs = Array.from(text, (small) => [small.toUpperCase(), small] as const);
  return Object.fromEntries(pairs.filter(([capital, small]) => capital !== small && /^\P{ASCII}$/u.test(capital)));
}

/** The letters that match, of those that exist when the search starts. Each bounded step yields, even with none. */
export async function* searchLetters(group: Group, query: LetterQuery): AsyncGenerator<Match[]> {
  const { low, high, withCauses, ...filter } = query;
  const error = query.error?.toLowerCase();
  const request = { ...filter, causes: withCauses, error, capitals: capitalsOf(error ?? '') };
  for (let rest: object | undefined = { low: String(low), high: high?.toString() }; rest; ) {
    const { result }: Reply<Step> = await group.run(MATCH, { ...request, ...rest });
    yield fromLua(result.found).map(([ref, bytes, cause]) => ({ group, serial: serialOfRef(ref), bytes, cause }));
    rest = result.rest;
  }
}

/** Waits for the server's clock to tick. Every review so far is from before the time returned, and no later one is. */
export async function nextMillisecond(group: Group): Promise<number> {
  const read = async (): Promise<number> => (await group.run(READ_CLOCK)).result.now;
  const start = await read();
  let now = start;
  while (now === start) now = await read();
  return now;
}

/** Those of a batch that are still letters. */
export async function loadLetters(group: Group, serials: readonly number[]): Promise<StoredLetter[]> {
  const { entries } = await group.run(READ, { refs: serials.map(refOfSerial) });
  return unpackEntries(entries, (ref, fields, note) => {
    const record: LetterRecord = JSON.parse(note as string);
    return { serial: serialOfRef(ref), record, envelope: new Envelope(group.partition.index, ref, fields, record) };
  });
}

/** Returns how many of a batch were still letters. */
export async function changeLetters(group: Group, serials: readonly number[], how: LetterChange): Promise<number> {
  const request = { ...how, refs: serials.map(refOfSerial), token: randomUUID() };
  return (await group.run(CHANGES[how.name], request)).result.count;
}

/** Other data for a letter. */
export interface Correction {
  data: string;
  dropHeaders: boolean;
  /** JSON that takes the place of the letter's headers. */
  headers?: string;
}

/** Redrives one letter with other data, and returns 1 if it was still a letter. */
export async function correctLetter(
  group: Group,
  serial: number,
  correction: Correction,
  steps: 'keep' | 'drop' | undefined,
): Promise<number> {
  const request = { refs: [refOfSerial(serial)], token: randomUUID(), correction, steps };
  const { result } = await group.run(CHANGES.redrive, request);
  if (result.isOnDeadPending)
    throw new OptionError('The onDead of this dead letter has not finished. Correct it after that.');
  return result.count;
}

/** The running counts, which cost nothing however many letters there are. */
export async function readCauses(group: Group, kind: LetterKind): Promise<Map<string, number>> {
  const causes = new Map<string, number>();
  let cursor = '0';
  do {
    const { result } = await group.run(COUNT_CAUSES, { cursor });
    for (const [field, count] of Object.entries(result.counts)) {
      if (field.startsWith(`${kind} `)) causes.set(field.slice(kind.length + 1), Number(count));
    }
    cursor = result.cursor;
  } while (cursor !== '0');
  return causes;
}
