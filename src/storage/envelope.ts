import { isUtf8 } from 'node:buffer';
import { type Priority, toPriority } from '../core/priority.js';
import { MessageError, messageOf } from '../util/errors.js';
import { isRecord } from '../util/options.js';
import type { Fields } from './packed.js';
import { originOf } from './producer-id.js';
import { timeOfId } from './stream-id.js';

export type Headers = Readonly<Record<string, string>>;

/** A message that has been checked, and is ready to be stored. */
export interface Draft {
  /** Only an id that the user gave. */
  id: string | undefined;
  key: string | undefined;
  tenant?: string;
  priority?: Priority;
  /** JSON, or the bytes of a `Uint8Array`. */
  payload: string | Buffer;
  headers: Headers | undefined;
  delay: number | undefined;
  at: number | undefined;
  timer?: string;
  maxDelay?: number;
  /** For how many milliseconds from its due time it may start. */
  expires?: number;
  /** The time of the tick, if a schedule publishes it. */
  scheduledAt?: number;
  /** For how many milliseconds each group keeps its outcome. */
  track?: number;
  ask?: Ask;
}

/** What makes a tracked message a request. */
export interface Ask {
  group: string;
  /** Names the bus that waits for the answer. */
  asker: string;
  /** What that bus knows the request by. */
  number: string;
  /** By the server's wall clock. */
  startBy: number;
}

/** What only the outbox relay says about a message. */
export interface Tracking {
  /** Comes back in receipts. */
  row: string;
  published: number;
  /** When a delayed row came due. */
  due?: number;
  /** Groups that have settled it already. */
  skip: readonly string[];
  /** Whether an id that was seen within the window makes it a duplicate. */
  dedup: boolean;
}

/** A message or a cancel as the append script takes it, but for its id. */
export interface Outgoing {
  key: string;
  tenant: string | undefined;
  timer: string | undefined;
  isCancel: boolean;
  payload: string | Buffer;
  /** JSON of whatever most messages do without, or nothing. */
  extras: string;
  /** About what it will take in Redis. */
  bytes: number;
}

const ENTRY_BYTES = 64;
const NO_HEADERS: Headers = Object.freeze({});
/** The envelope's own version, which other languages write too. */
const VERSION = '1';

function extrasOf(draft: Draft, tracking: Tracking | undefined): string {
  const { id, tenant, priority = 'normal', payload, headers, delay, at, timer, maxDelay, expires, track, ask } = draft;
  const isBytes = typeof payload !== 'string';
  const needsTurn = tenant !== undefined || priority !== 'normal';
  const isTimed = delay || at !== undefined || timer || expires !== undefined;
  if (!id && !needsTurn && !isBytes && !headers && !isTimed && !track && !tracking) return '';

  const fields: string[] = [];
  if (tenant) fields.push('tenant', tenant);
  if (priority !== 'normal') fields.push('priority', priority);
  if (timer) fields.push('timer', timer);
  if (draft.scheduledAt !== undefined) fields.push('scheduled', String(draft.scheduledAt));
  if (track) fields.push('track', String(track));
  if (ask) fields.push('ask', `${ask.group} ${ask.asker} ${ask.number} ${ask.startBy}`);
  if (isBytes) fields.push('type', 'bytes');
  if (headers) fields.push('headers', JSON.stringify(headers));
  if (tracking) fields.push('row', tracking.row, 'published', String(tracking.published));
  if (tracking?.due) fields.push('due', String(tracking.due));
  if (tracking?.skip.length) fields.push('skip', tracking.skip.join(' '));
  const dedup = tracking ? tracking.dedup : id !== undefined;
  return JSON.stringify({
    fields,
    dedup,
    needsTurn: needsTurn || undefined,
    isTracked: track ? true : undefined,
    origin: id && !tracking ? originOf(id) : undefined,
    delay: delay || undefined,
    at,
    timer: timer && { name: timer, tenant, maxDelay },
    expires,
  });
}

export function encode(draft: Draft, tracking?: Tracking): Outgoing {
  const { id = '', key = '', tenant, timer, payload } = draft;
  const extras = extrasOf(draft, tracking);
  // An id is stored twice: in the entry, and among those remembered.
  const bytes = ENTRY_BYTES + Buffer.byteLength(payload) + 2 * id.length + key.length + extras.length;
  return { key, tenant, timer, isCancel: false, payload, extras, bytes };
}

/** The key of a cancel only picks the partition. */
export function encodeCancel(timer: string, { key = '', tenant }: { key?: string; tenant?: string }): Outgoing {
  const extras = JSON.stringify({ cancel: { name: timer, tenant } });
  return { key, tenant, timer, isCancel: true, payload: '', extras, bytes: ENTRY_BYTES + key.length + extras.length };
}

/** What a group's record knows of a message that has left the stream, and so lost its stream id. */
export interface Provenance {
  id?: string;
  published?: number;
}

/** Anything but a plausible time is ignored, since another client may have written the field. */
const toTime = (text: string | undefined): number | undefined =>
  text && /^\d{1,14}$/.test(text) ? Number(text) : undefined;

/** For how many milliseconds an entry's outcome is to be kept, and who asked for it if it is a request. */
export interface Tracked {
  keep: number;
  ask: Ask | undefined;
}

/** This must agree with `tracked` in queue/jobs/results.lua. */
function trackedIn(fields: Fields): Tracked | undefined {
  const keep = fields.text('track');
  if (!keep || !/^[1-9]\d{0,12}$/.test(keep)) return undefined;
  const [, group, asker = '', number = '', startBy] =
    /^([^ ]+) ([\w-]+) (\d+) (\d+)$/.exec(fields.text('ask') ?? '') ?? [];
  return { keep: Number(keep), ask: group ? { group, asker, number, startBy: Number(startBy) } : undefined };
}

/** A stored message. Reading its id, key, tenant and time never fails; what can be malformed is read by `contents`. */
export class Envelope {
  readonly id: string;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly priority: Priority;
  readonly publishedAt: number;
  /** By the server's wall clock. */
  readonly expiresAt: number | undefined;
  /** The tick of the schedule that published it, if one did. */
  readonly scheduledAt: number | undefined;
  /** The outbox row that it came from. */
  readonly row: string | undefined;
  readonly tracked: Tracked | undefined;
  readonly fields: Fields;
  readonly #isForeign: boolean;
  readonly #isBare: boolean;

  constructor(partition: number, ref: string, fields: Fields, provenance?: Provenance) {
    const isForeign = fields.find('ackline') < 0;
    this.#isForeign = isForeign;
    this.fields = fields;
    const id = isForeign ? undefined : fields.text('id');
    this.id = id ?? provenance?.id ?? (partition > 0 ? `${ref}@${partition}` : ref);
    this.key = (isForeign ? undefined : fields.text('key')) || undefined;
    // Most entries have only a version, an id, data and perhaps a key, and need not be searched for more.
    const isBare = id !== undefined && fields.count === (this.key ? 4 : 3) && fields.find('data') >= 0;
    this.#isBare = isBare;
    const extras = isForeign || isBare ? undefined : fields;
    this.tenant = extras?.text('tenant') || undefined;
    this.priority = toPriority(extras?.text('priority'));
    this.row = extras?.text('row');
    this.publishedAt = toTime(extras?.text('published')) ?? provenance?.published ?? timeOfId(ref);
    this.expiresAt = toTime(extras?.text('expires'));
    this.scheduledAt = toTime(extras?.text('scheduled'));
    this.tracked = extras && id !== undefined ? trackedIn(extras) : undefined;
  }

  /** Fresh each time, so that what one run changes the next does not see. Throws if the entry is malformed. */
  contents(): { data: unknown; headers: Headers } {
    if (this.#isForeign) return { data: this.fields.toRecord(), headers: NO_HEADERS };
    if (!this.fields.is('ackline', VERSION)) {
      const version = this.fields.text('ackline');
      throw undecodable(`its format is ${JSON.stringify(version)}, and this Ackline reads ${VERSION}`);
    }
    if (this.#isBare) return { data: this.#json('data'), headers: NO_HEADERS };
    return { data: this.#data(), headers: this.#headers() };
  }

  #data(): unknown {
    const type = this.fields.text('type') ?? 'json';
    if (type !== 'json' && type !== 'bytes') throw undecodable(`its type is ${JSON.stringify(type)}`);
    const data = type === 'bytes' ? this.fields.bytes('data') : this.#json('data');
    if (data === undefined) throw undecodable('it has no data field');
    return data;
  }

  #headers(): Headers {
    const headers = this.#json('headers');
    if (headers === undefined) return NO_HEADERS;
    if (isRecord(headers) && Object.values(headers).every((value) => typeof value === 'string'))
      return headers as Headers;
    throw undecodable('its headers are not an object of strings');
  }

  #json(name: string): unknown {
    const text = this.fields.text(name);
    if (text === undefined) return undefined;
    if (text.includes('\uFFFD') && !isUtf8(this.fields.bytes(name) as Uint8Array)) {
      throw undecodable(`its ${name} field is not UTF-8`);
    }
    try {
      return JSON.parse(text);
    } catch (error) {
      throw undecodable(`its ${name} field is not JSON (${messageOf(error)})`);
    }
  }
}

function undecodable(problem: string): MessageError {
  return new MessageError(`The entry cannot be decoded: ${problem}`, 'INVALID_DATA');
}
