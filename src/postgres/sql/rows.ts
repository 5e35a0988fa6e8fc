import { createHash } from 'node:crypto';
import type { Priority } from '../../core/priority.js';
import type { Database } from '../pool.js';
import type { Step } from '../relay/step.js';
import { type Bookmark, firstTurn } from './bookmark.js';
import type { SavedCheckpoint } from './checkpoints.js';

/** A row of the outbox, on its way to Redis. */
export interface OutboxRow {
  seq: string;
  id: string;
  key: string | null;
  tenant: string | null;
  priority: Priority | null;
  track: number | null;
  slot: number;
  data: string | null;
  bytes: Buffer | null;
  headers: string | null;
  declaration: string | null;
  created: number;
  due: number | null;
  /** The milliseconds until it expires. That is right in Redis even if the two servers' clocks differ. */
  expires: number | null;
  /** Only of a row that is published again. */
  position: number | null;
  outcomes: string | null;
  letters: string | null;
}

export type Declared = Pick<OutboxRow, 'seq' | 'declaration'>;

type TextRow = {
  [Column in keyof OutboxRow]: OutboxRow[Column] extends string | null ? OutboxRow[Column] : string | null;
};

const MOST_ROWS = 1000;

const milliseconds = (time: string): string => `floor(date_part('epoch', ${time}) * 1000)::bigint::text`;

/**
 * The first rows in some order, as many as fit in `bytes`, and at least one. A limit that the planner cannot see makes
 * it follow the index, however few rows the statistics promise.
 */
const firstRows = (bytes: string, position: string, condition: string, order: string): string => `
  SELECT seq::text, id, key, tenant, priority, track::text, slot::text, data, encode(bytes, 'base64') AS bytes,
    headers::text, declaration::text, outcomes::text, letters::text, ${position}::text AS position,
    ${milliseconds('created_at')} AS created, ${milliseconds('due_at')} AS due,
    ceil(date_part('epoch', start_by - now()) * 1000)::bigint::text AS expires
  FROM (
    SELECT *, sum(
      128 + coalesce(octet_length(data), octet_length(bytes)) + coalesce(octet_length(headers::text), 0)
        + octet_length(id) + coalesce(octet_length(key), 0) + coalesce(octet_length(tenant), 0)
    ) OVER (ORDER BY ${order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
    FROM (SELECT * FROM ackline.outbox WHERE ${condition} ORDER BY ${order} LIMIT (SELECT ${MOST_ROWS})) AS first
  ) AS sized
  WHERE coalesce(before, 0) < ${bytes}`;

/** $1 to $4 are what `bookmarkValues` gives. */
const IS_PENDING = `state = 'pending' AND topic = $3 AND turn >= ${firstTurn('$3', '$4')}`;

// A batch is right only for the checkpoint that was current when it was read, so the one statement checks that too.
const PENDING = firstRows(
  '$5',
  'NULL',
  `${IS_PENDING} AND slot % $6 = ANY (
    ARRAY(SELECT partition FROM ackline.checkpoints WHERE topic = $3 AND step_token = ANY ($7))
  )`,
  'turn',
);

const FOLLOWING = firstRows('$5', 'NULL', `${IS_PENDING} AND seq <> ALL ($6::bigint[])`, 'turn');

const DECLARATIONS = `
  SELECT seq::text, declaration::text FROM ackline.outbox WHERE state = 'pending' AND topic = $1 ORDER BY turn LIMIT 100`;

const IS_LOST = "state = 'processing' AND topic = $2 AND partition = $3 AND position > $4";
const LOST = firstRows('$1', 'position', IS_LOST, 'position');
const LOST_LETTERS = firstRows('$1', 'position', `${IS_LOST} AND letters IS NOT NULL`, 'position');

function bookmarkValues({ session, snapshot, turns }: Bookmark, topic = ''): unknown[] {
  return [session, snapshot, topic, Object.hasOwn(turns, topic) ? turns[topic] : null];
}

const toNumber = (text: string | null): number | null => (text === null ? null : Number(text));

async function readRows(db: Database, statement: string, values: unknown[]): Promise<OutboxRow[]> {
  return (await db.read<TextRow>(statement, values)).map((row) => ({
    ...row,
    track: toNumber(row.track),
    slot: Number(row.slot),
    bytes: row.bytes === null ? null : Buffer.from(row.bytes, 'base64'),
    created: Number(row.created),
    due: toNumber(row.due),
    expires: toNumber(row.expires),
    position: toNumber(row.position),
  }));
}

/** The next rows for those partitions, of `count` in all, whose checkpoints are still as given. */
export function readPending(
  db: Database,
  from: Bookmark,
  at: SavedCheckpoint[],
  count: number,
  bytes: number,
): Promise<OutboxRow[]> {
  return readRows(db, PENDING, [...bookmarkValues(from, at[0]?.topic), bytes, count, at.map(({ token }) => token)]);
}

/** The rows that will be next once those given have been relayed. */
export function readFollowing(
  db: Database,
  from: Bookmark,
  topic: string,
  rows: OutboxRow[],
  bytes: number,
): Promise<OutboxRow[]> {
  return readRows(db, FOLLOWING, [...bookmarkValues(from, topic), bytes, `{${rows.map(({ seq }) => seq)}}`]);
}

/** What a topic's first pending rows say of it. */
export function readDeclarations(db: Database, topic: string): Promise<Declared[]> {
  return db.read(DECLARATIONS, [topic]);
}

/** The next rows that Redis once had and has lost, in the order in which it had them. */
export function readLost(db: Database, at: SavedCheckpoint, bytes: number): Promise<OutboxRow[]> {
  return readRows(db, LOST, [bytes, at.topic, at.partition, at.sent]);
}

/** Those of the lost rows that have been dead letters, a page at a time. */
export async function* readLostLetters(db: Database, at: SavedCheckpoint, bytes: number): AsyncGenerator<OutboxRow[]> {
  for (let after: number | null | undefined = at.sent; ; ) {
    const rows: OutboxRow[] = await readRows(db, LOST_LETTERS, [bytes, at.topic, at.partition, after]);
    if (rows.length === 0) return;
    yield rows;
    after = rows.at(-1)?.position;
  }
}

export const digestOf = (rows: { id: string }[]): string =>
  createHash('sha256')
    .update(rows.map(({ id }) => id).join('\0'))
    .digest('base64');

const ROWS_OF_STEP = `
  SELECT id, ${milliseconds('created_at')} AS created FROM ackline.outbox
  WHERE seq = ANY ($1::bigint[]) ORDER BY array_position($1, seq)`;

const WAS_ERASED_SINCE =
  'SELECT FROM ackline.checkpoints WHERE topic = $1 AND erased_at >= to_timestamp($2::float8 / 1000)';

/**
 * Whether the rows that a step names are those that it sent. A database that was restored may reuse their numbers, for
 * rows that are newer. Rows may be missing only if some have been erased since.
 */
export async function hasRowsOf(db: Database, topic: string, { rows, digest, newest = 0 }: Step): Promise<boolean> {
  if (rows === '') return true;
  const present = await db.read<{ id: string; created: string }>(ROWS_OF_STEP, [`{${rows}}`]);
  if (digestOf(present) === digest) return true;
  if (present.some(({ created }) => Number(created) > newest)) return false;
  return (await db.read(WAS_ERASED_SINCE, [topic, newest])).length > 0;
}

const SET_ASIDE = `
  UPDATE ackline.outbox SET state = 'set aside', error = $2
  WHERE seq = ANY ($1::bigint[]) AND state IN ('pending', 'processing')
  RETURNING topic, id`;

/** Returns those that it has changed. */
export function markSetAside(
  db: Database,
  rows: { seq: string }[],
  error: string,
): Promise<{ topic: string; id: string }[]> {
  return db.write(SET_ASIDE, [rows.map(({ seq }) => seq), error]);
}
