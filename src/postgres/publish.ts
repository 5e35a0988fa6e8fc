import { randomUUID } from 'node:crypto';
import type { MiddlewareStack } from '../core/middleware.js';
import { type Topic, type TopicRef, type TopicSettings, toTopic } from '../core/topic.js';
import {
  type CancelOptions,
  checkSchema,
  DEFAULT_TIMEOUT,
  readCancel,
  readItem,
  readPublishOptions,
  readWaitOptions,
  toDraft,
} from '../publish/draft.js';
import { intercept } from '../publish/intercept.js';
import type { Receipt } from '../publish/pending.js';
import { isPool, type Query, type Queryable } from '../storage/sql-client.js';
import { untilAborted } from '../util/abort.js';
import { AcklineError, copyError, OptionError, TimeoutError } from '../util/errors.js';
import { isRecord } from '../util/options.js';
import { within } from '../util/timers.js';
import { formatDuration } from '../util/units.js';
import { toParts, toRow } from './new-rows.js';
import { bindToTransaction } from './same-transaction.js';
import { INSERT_MANY, type NewRow } from './sql/insert-many.js';
import { CANCEL, INSERT, INSERT_TIMED, REPLACE } from './sql/publish.js';

/** What a row says of its topic, since the relay may know only the name. */
export interface Declaration extends TopicSettings {
  groups?: readonly string[];
}

/** Where messages are written, and through which middleware. */
export interface Target {
  tx: Queryable;
  topic: Topic;
  middleware: MiddlewareStack | undefined;
}

/** The last call on each handle. The next waits for it, so that a quick schema or middleware cannot change the order. */
const lastWrites = new WeakMap<Queryable, Promise<unknown>>();

function declarationOf({ settings, groups }: Topic): string | null {
  const declaration: Declaration = groups.length > 0 ? { ...settings, groups } : settings;
  return Object.keys(declaration).length > 0 ? JSON.stringify(declaration) : null;
}

function refuseNul(texts: Record<string, string | undefined>): void {
  for (const [name, text] of Object.entries(texts)) {
    if (!text?.includes('\0')) continue;
    throw new OptionError(`In the outbox, the ${name} cannot hold the character U+0000, which PostgreSQL refuses`);
  }
}

function toInsert(topic: Topic, row: NewRow): Write {
  const { id, key, slot, data, bytes, headers, tenant, priority, track, at, delay, expires, timer } = row;
  const values = [topic.name, id, key, slot, data, bytes, headers, declarationOf(topic), tenant, priority, track];
  const times = [at, delay, expires];
  if (timer) return { statement: REPLACE, values: [...values, ...times, timer, row.max_delay] };
  if (times.some((time) => time !== undefined)) return { statement: INSERT_TIMED, values: [...values, ...times] };
  return { statement: INSERT, values };
}

/** A statement that answers 'done', 'again' or nothing; see sql/publish.ts. */
interface Write {
  statement: string;
  values: (string | number | null | undefined)[];
}

/** Runs a statement until it has an answer, and returns whether it changed anything. */
async function change(query: Query, { statement, values }: Write): Promise<boolean> {
  const texts = values.map((value) => value?.toString() ?? null);
  for (;;) {
    const [row] = await query(statement, texts);
    if (!isRecord(row) || row.answer !== 'again') return row !== undefined;
  }
}

/** Does `work` once `prepare` has ended, after the transaction's earlier calls. It sends nothing once it is given up. */
async function write<Prepared, Result>(
  tx: Queryable,
  call: string,
  { timeout = DEFAULT_TIMEOUT, signal }: ReturnType<typeof readWaitOptions>,
  prepare: () => Prepared | Promise<Prepared>,
  work: (query: Query, prepared: Prepared) => Promise<Result>,
): Promise<Result> {
  if (isPool(tx)) throw new OptionError(`${call} takes the client of your transaction. A pool would write outside it.`);
  let isAbandoned = signal?.aborted;
  let abandon = (_cause: unknown): void => {};
  const binding = isAbandoned ? Promise.reject(signal?.reason) : bindToTransaction(tx);
  const query: Query = async (statement, values) => {
    const send = await binding;
    if (isAbandoned) throw signal?.reason;
    return send(statement, values);
  };

  const earlier = lastWrites.get(tx);
  // A pool lends its client again, so middleware that hangs must not hold up that client's calls for ever.
  const preparing = new Promise<Prepared>((resolve, reject) => {
    abandon = reject;
    Promise.resolve(prepare()).then(resolve, reject);
  });
  const writing = Promise.all([preparing, binding, earlier]).then(([prepared]) => work(query, prepared));
  lastWrites.set(
    tx,
    Promise.allSettled([earlier, writing]).then(() => {}),
  );

  try {
    return await within(timeout, signal ? untilAborted(writing, signal) : writing, () => {
      throw new TimeoutError(`${call} took more than ${formatDuration(timeout)}. Roll the transaction back.`);
    });
  } catch (cause) {
    isAbandoned = true;
    abandon(cause);
    if (!signal?.aborted) throw cause;
    throw new AcklineError(`${call} was aborted. Roll the transaction back.`, 'ABORTED', { cause });
  }
}

/** Checks a message and passes it through the middleware, whose `next` answers with `outcome`. */
async function prepareRow(
  { topic, middleware }: Target,
  data: unknown,
  options: ReturnType<typeof readPublishOptions>,
  place: number,
  outcome: () => Promise<Receipt | undefined>,
): Promise<NewRow> {
  const { id = randomUUID(), key, tenant, timer } = options;
  refuseNul({ id, key, tenant, timer });
  const draft = toDraft(topic, data, options);
  if (middleware?.publish.length) {
    return toRow(id, await intercept(topic, draft, { middleware, source: 'outbox', outcome }), place);
  }
  await checkSchema(topic, draft);
  return toRow(id, draft, place);
}

export function publish(target: Target, data: unknown, given: unknown): Promise<Receipt> {
  const options = readPublishOptions(given, 'outbox.publish');
  const receipt: Promise<Receipt> = write(
    target.tx,
    'outbox.publish',
    options,
    () => prepareRow(target, data, options, 0, () => receipt),
    async (query, row) => ({ id: row.id, duplicate: !(await change(query, toInsert(target.topic, row))) }),
  );
  return receipt;
}

async function insertRows(query: Query, topic: Topic, rows: NewRow[]): Promise<Receipt[]> {
  const added = new Set<string>();
  for (const part of toParts(rows)) {
    const answer = await query(INSERT_MANY, [topic.name, declarationOf(topic), JSON.stringify(part)]);
    for (const { id } of answer as { id: string }[]) added.add(id);
    // A row with a timer may have lost a race, and a statement of its own tells that from a duplicate.
    for (const row of part) {
      if (row.timer && !added.has(row.id) && (await change(query, toInsert(topic, row)))) added.add(row.id);
    }
  }
  // Of several rows with one id, only the first was added.
  return rows.map(({ id }) => ({ id, duplicate: !added.delete(id) }));
}

function refusalOf(index: number, error: unknown): unknown {
  if (!(error instanceof AcklineError)) return error;
  const refusal = copyError(error, `Message ${index} is refused, so none was written. ${error.message}`);
  return Object.assign(refusal, { confirmed: [], failed: [{ index, error }] });
}

export function publishMany(target: Target, items: unknown, given: unknown): Promise<Receipt[]> {
  if (!Array.isArray(items)) throw new OptionError('outbox.publishMany takes an array of { data, id, key, … }');
  const prepare = async (item: unknown, index: number): Promise<NewRow> => {
    try {
      const options = readItem(item, 'message');
      return await prepareRow(target, options.data, options, index, async () => (await receipts)[index]);
    } catch (error) {
      throw refusalOf(index, error);
    }
  };
  const receipts: Promise<Receipt[]> = write(
    target.tx,
    'outbox.publishMany',
    readWaitOptions(given, 'outbox.publishMany'),
    () => Promise.all(Array.from(items, prepare)),
    (query, rows) => insertRows(query, target.topic, rows),
  );
  return receipts;
}

export async function cancel(tx: Queryable, topic: TopicRef, name: string, given?: CancelOptions): Promise<boolean> {
  const { timer, tenant, ...wait } = readCancel(name, given, 'outbox.cancel');
  refuseNul({ timer, tenant });
  const values = [toTopic(topic).name, tenant, timer];
  return write(tx, 'outbox.cancel', wait, () => ({ statement: CANCEL, values }), change);
}
