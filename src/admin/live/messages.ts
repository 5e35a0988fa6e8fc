import type { Group } from '../../storage/group.js';
import { toSavedWork } from '../../storage/saved.js';
import { type Attempt, type StoredMessage, toAttempts, toMessage } from '../../storage/stored-message.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { OptionError } from '../../util/errors.js';
import { abortSignal, integer, type Reader, refuse, shape } from '../../util/options.js';
import { MB } from '../../util/units.js';
import { pageOfDelayed } from '../delayed.js';
import { type Filter, type MessageState, readFilter, toHandle } from './filter.js';
import { type Match, type Position, scan } from './scan.js';

/** A message that a group has not settled. */
export interface LiveMessage extends StoredMessage {
  /** Names it in a filter's `handles` or, if it is delayed, to `cancelDelayed` and `releaseDelayed`. */
  handle: string;
  /** It is `'dead'` only in front of a blocker. */
  state: MessageState | 'dead';
  /** Its failures so far. The last has its present error. */
  attempts: Attempt[];
  /** When it may next start, if it is retrying or delayed. */
  dueAt?: Date;
  /** Who has it, if it is running. */
  worker?: string;
  /** Only if an operator has paused its key. */
  isKeyPaused?: true;
  /** What its handler last passed to `save`. `find` gives its finished steps too. */
  checkpoint?: unknown;
}

/** Which page of messages to read. */
export interface MessagePageOptions {
  /** Up to 1,000. Default 100. */
  limit?: number;
  /** The `next` of the page before. Default: the oldest. */
  cursor?: string;
  /** Ends the search. Default: none. */
  signal?: AbortSignal;
}

/** Some of a group's unsettled messages, oldest first. */
export interface MessagePage {
  /** There may be few, or none, if they are large or a filter has had to search long. */
  messages: LiveMessage[];
  /** The cursor of the next page, unless the search has reached the end. */
  next: string | undefined;
}

const PAGE_BYTES = 16 * MB;
/** A filter may have to look at every message, so a page ends after this many milliseconds with what it has. */
const LONGEST_SEARCH = 600;

const readCursor: Reader<Position> = (value, name) => {
  const [, time, source, ref] =
    (typeof value === 'string' && /^(\d{1,19})\.(\d{1,3})\.(\d{1,20}-\d{1,20})$/.exec(value)) || [];
  return ref
    ? { time: Number(time), source: Number(source), ref }
    : refuse(name, 'as a page of messages gave it', value);
};

const readOptions = shape({ limit: integer(1, 1000), cursor: readCursor, signal: abortSignal });

export function toLiveMessage({ group, ref, envelope, note }: Match): LiveMessage {
  const { state, history, dueAt, worker, isKeyPaused, saved } = note;
  const { steps: _, ...progress } = toSavedWork(saved);
  return {
    handle: toHandle({ ref, partition: group.partition.index }),
    state,
    ...toMessage(envelope),
    attempts: toAttempts(history),
    ...(dueAt !== undefined && { dueAt: new Date(dueAt) }),
    ...(worker && { worker }),
    ...(isKeyPaused && { isKeyPaused }),
    ...progress,
  };
}

/** Delayed messages belong to the topic, so every group has the same. They come soonest first. */
async function delayedPage(
  topic: StoredTopic,
  { key, tenant, id, handles }: Filter,
  options: unknown,
): Promise<MessagePage> {
  if (handles) throw new OptionError('A list of delayed messages takes no handles');
  const { messages, next } = await pageOfDelayed(topic, { key, tenant, id }, options);
  return { messages: messages.map((message) => ({ ...message, state: 'delayed', attempts: [] })), next };
}

export async function pageOfMessages(
  topic: StoredTopic,
  groups: Group[],
  given: unknown,
  options: unknown,
): Promise<MessagePage> {
  const filter = readFilter(given, 'The filter of messages');
  if (filter.state === 'delayed') return delayedPage(topic, filter, options);
  const { limit = 100, cursor, signal } = readOptions(options, 'messages');

  const deadline = performance.now() + LONGEST_SEARCH;
  const messages: LiveMessage[] = [];
  let [bytes, reached] = [0, cursor];
  for await (const item of scan(groups, filter, { after: cursor, limit: limit + 1, signal })) {
    const { match } = item;
    const isOver = match ? messages.length === limit || bytes >= PAGE_BYTES : performance.now() > deadline;
    if (!match || !isOver) reached = item;
    if (isOver) return { messages, next: reached && `${reached.time}.${reached.source}.${reached.ref}` };
    if (match) messages.push(toLiveMessage(match));
    bytes += match?.envelope.fields.size ?? 0;
  }
  return { messages, next: undefined };
}
