import type { Failure } from '../core/failure.js';
import type { Reason } from '../core/outcome.js';
import type { Group } from '../storage/group.js';
import { type Attempt, type StoredMessage, toAttempts, toMessage } from '../storage/stored-message.js';
import { integer, shape } from '../util/options.js';
import { MB } from '../util/units.js';
import {
  failureTime,
  handleOf,
  type LetterOptions,
  letterCursor,
  letterReaders,
  onEachPartition,
  resolveHandle,
  Selection,
} from './selection.js';
import { type LetterKind, loadLetters, type Match, type StoredLetter } from './store.js';

/** A dead letter or a discard. */
export interface Letter extends StoredMessage {
  /** Names this letter until it is redriven or purged. An id does not: one message can be a letter twice. */
  handle: string;
  kind: LetterKind;
  reason: Reason;
  /** What letters that failed alike have in common. */
  cause: string;
  /** The last error, with its stack. */
  error: Failure;
  /** Every failed attempt and lost worker, oldest first, from before any redrive too: at most 100. */
  attempts: Attempt[];
  failedAt: Date;
  /** Under `ordered: 'strict'`, later messages with its key wait until it is redriven or purged. */
  holdsKey: boolean;
  /** Only once someone has reviewed it. */
  review?: { at: Date; by: string; note?: string };
  /** Only if the group had an `onDead` when it died. `error` is the last one, and a redrive waits while it is pending. */
  onDead?: { state: 'pending' | 'done' | 'failed'; attempts: number; error?: Failure; isRedriveWaiting: boolean };
}

/** The options of `letters`. */
export interface PageOptions extends LetterOptions {
  /** The most letters in the page, up to 1,000. It has fewer once they pass 16 MB. Default 50. */
  limit?: number;
  /** The `next` of the page before. Default: the newest letter comes first. */
  cursor?: string;
}

/** Some letters, newest first. */
export interface LetterPage {
  letters: Letter[];
  /** The cursor of the next page, if there is one. */
  next: string | undefined;
}

const PAGE_BYTES = 16 * MB;

const readOptions = shape(letterReaders);
const readPageOptions = shape({ ...letterReaders, limit: integer(1, 1000), cursor: letterCursor });

function toLetter(group: Group, { serial, record, envelope }: StoredLetter): Letter {
  const { kind, reason, cause, error, history, holds = false, review, onDead } = record;
  return {
    handle: handleOf(group, serial),
    ...toMessage(envelope),
    kind,
    reason,
    cause,
    error,
    attempts: toAttempts(history),
    failedAt: new Date(failureTime(serial)),
    holdsKey: holds,
    ...(review && { review: { ...review, at: new Date(review.at) } }),
    ...(onDead && {
      onDead: {
        state: onDead.state,
        attempts: onDead.attempts,
        error: onDead.error,
        isRedriveWaiting: 'redrive' in onDead,
      },
    }),
  };
}

async function lettersAt(group: Group, serials: number[]): Promise<Letter[]> {
  return (await loadLetters(group, serials)).map((stored) => toLetter(group, stored));
}

/** In the order of the batch, without those that have gone since they matched. */
async function load(batch: Match[]): Promise<Letter[]> {
  const letters = new Map((await onEachPartition(batch, lettersAt)).flat().map((letter) => [letter.handle, letter]));
  return batch.flatMap(({ group, serial }) => letters.get(handleOf(group, serial)) ?? []);
}

export async function* readLetters(groups: Group[], filter: unknown, options: unknown): AsyncGenerator<Letter> {
  const selection = new Selection(groups, filter, readOptions(options, 'letters'));
  for await (const batch of selection.batches()) yield* await load(batch);
}

export async function readPage(groups: Group[], filter: unknown, given: unknown): Promise<LetterPage> {
  const { limit = 50, cursor, ...options } = readPageOptions(given, 'letters');
  const selection = new Selection(groups, filter, options);
  const page: LetterPage = { letters: [], next: undefined };
  let [left, bytes, last]: [number, number, Match | undefined] = [limit, 0, undefined];
  // One more than the page holds is asked for, to learn whether there is a next.
  for await (const batch of selection.batches(limit + 1, Infinity, { newestFirst: true, before: cursor })) {
    const fitting = bytes > PAGE_BYTES ? [] : batch.slice(0, left);
    page.letters.push(...(await load(fitting)));
    last = fitting.at(-1) ?? last;
    if (last && fitting.length < batch.length) return { ...page, next: handleOf(last.group, last.serial) };
    left -= batch.length;
    bytes += batch.reduce((total, match) => total + match.bytes, 0);
  }
  return page;
}

export async function readLetter(groups: Group[], handle: unknown): Promise<Letter | undefined> {
  const { group, serial } = resolveHandle(groups, handle);
  return group && (await lettersAt(group, [serial]))[0];
}
