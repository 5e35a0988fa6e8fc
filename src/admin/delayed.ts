import { randomUUID } from 'node:crypto';
import { readActionOptions, recorded } from '../actions/actions.js';
import { Envelope } from '../storage/envelope.js';
import { unpackEntries } from '../storage/packed.js';
import type { Partition } from '../storage/partition.js';
import { ON_PARTITION, Query, Script } from '../storage/script.js';
import { type StoredMessage, toMessage } from '../storage/stored-message.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { itemsOf, merged } from '../util/iterables.js';
import { abortSignal, integer, type Reader, refuse, shape, tenantName, text } from '../util/options.js';
import { MB } from '../util/units.js';
import delayedLua from './delayed.lua';

/** A message that is not due yet. */
export interface DelayedMessage extends StoredMessage {
  /** Names it to `cancelDelayed` and `releaseDelayed`. */
  handle: string;
  dueAt: Date;
  /** Only if it waits under a timer. */
  timer?: string;
  /** Only if it expires. */
  expiresAt?: Date;
}

/** Picks delayed messages. All that is given must match. */
export interface DelayedFilter {
  id?: string;
  key?: string;
  tenant?: string;
  timer?: string;
}

/** The options of a page of delayed messages. */
export interface DelayedPageOptions {
  /** Up to 1,000. Default 100. A page of large messages may have fewer. */
  limit?: number;
  /** The `next` of the page before. Default: the soonest. */
  cursor?: string;
  /** Ends the search. Default: none. */
  signal?: AbortSignal;
}

/** Some delayed messages, soonest first. */
export interface DelayedPage {
  messages: DelayedMessage[];
  /** The cursor of the next page, if there is one. */
  next: string | undefined;
}

/** Where a message stands among all of a topic's. The serial number is text, since Lua would round it in JSON. */
interface Place {
  due: number;
  serial: string;
  partition: number;
}

interface Found extends Place {
  envelope: Envelope;
}

const PAGE_BYTES = 16 * MB;

const LIST = new Query<{ next?: Omit<Place, 'partition'> }>(ON_PARTITION, delayedLua, 'list');
const CHANGES = {
  cancel: new Script<{ changed: boolean }>(ON_PARTITION, delayedLua, 'cancel'),
  release: new Script<{ changed: boolean }>(ON_PARTITION, delayedLua, 'release'),
};

const toHandle = ({ due, serial, partition }: Place): string => `${due}-${serial}-${partition}`;

const readPlace: Reader<Place> = (value, name) => {
  const [, due, serial, partition] = (typeof value === 'string' && /^(\d{1,14})-(\d{16})-(\d{1,3})$/.exec(value)) || [];
  if (!serial) return refuse(name, 'as a page of delayed messages gave it', value);
  return { due: Number(due), serial, partition: Number(partition) };
};

const readFilter = shape({ id: text(256), key: text(1024), tenant: tenantName, timer: text(256) });
const readPageOptions = shape({ limit: integer(1, 1000), cursor: readPlace, signal: abortSignal });

const compare = (a: Place, b: Place): number =>
  a.due - b.due || Number(a.serial) - Number(b.serial) || a.partition - b.partition;

function toDelayed(found: Found): DelayedMessage {
  const { envelope } = found;
  const timer = envelope.fields.text('timer');
  return {
    handle: toHandle(found),
    ...toMessage(envelope),
    dueAt: new Date(found.due),
    ...(timer && { timer }),
    ...(envelope.expiresAt !== undefined && { expiresAt: new Date(envelope.expiresAt) }),
  };
}

/** A partition's matches from the cursor on. Each bounded step yields, even with none. */
async function* searchPartition(
  partition: Partition,
  filter: DelayedFilter,
  limit: number,
  cursor: Place | undefined,
): AsyncGenerator<Found[]> {
  let from: Omit<Place, 'partition'> | undefined = cursor;
  do {
    const { result, entries } = await partition.run(LIST, { filter, from, limit });
    const found = unpackEntries(entries, (serial, fields): Found => {
      const envelope = new Envelope(partition.index, serial, fields);
      return { due: Number(fields.text('due')), serial, partition: partition.index, envelope };
    });
    yield found.filter((place) => !cursor || compare(place, cursor) >= 0);
    from = result.next;
  } while (from);
}

/** A page of the messages that are not due yet. A filter has to look at every message up to the page's last. */
export async function pageOfDelayed(topic: StoredTopic, given?: unknown, options?: unknown): Promise<DelayedPage> {
  const filter = readFilter(given, 'The filter of delayed');
  const { limit = 100, cursor, signal } = readPageOptions(options, 'delayed');
  const sources = topic.partitions.map((partition) =>
    itemsOf(searchPartition(partition, filter, limit + 1, cursor), signal),
  );

  const messages: DelayedMessage[] = [];
  let bytes = 0;
  for await (const found of merged(sources, compare)) {
    if (messages.length === limit || bytes >= PAGE_BYTES) return { messages, next: toHandle(found) };
    messages.push(toDelayed(found));
    bytes += found.envelope.fields.size;
  }
  return { messages, next: undefined };
}

/** Cancels a delayed message, or makes it due now. Resolves to false if it was due or gone already. */
export async function changeDelayed(
  topic: StoredTopic,
  action: 'cancel' | 'release',
  handle: unknown,
  options?: unknown,
): Promise<boolean> {
  const name = 'The handle of a delayed message';
  const place = readPlace(handle, name);
  const partition = topic.partitions[place.partition] ?? refuse(name, `one of topic "${topic.name}"`, handle);
  const { by } = readActionOptions(options, `${action}Delayed`);

  // The handle means nothing once the message has gone, so the record names the message too.
  const { entries } = await partition.run(LIST, { filter: {}, from: place, limit: 1 });
  const [id] = unpackEntries(entries, (serial, fields) => (serial === place.serial ? fields.text('id') : undefined));
  return recorded(topic, { action, topic: topic.name, by, details: { handle, id } }, async (progress) => {
    const { result } = await partition.run(CHANGES[action], { place, token: randomUUID() });
    progress.count = Number(result.changed);
    return result.changed;
  });
}
