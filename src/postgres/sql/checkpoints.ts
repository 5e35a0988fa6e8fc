import type { Database } from '../pool.js';
import type { Checkpoint, RowReceipt, Step } from '../relay/step.js';
import { escapeNonAscii } from './inline.js';

/** PostgreSQL's copy of a checkpoint. */
export interface SavedCheckpoint extends Checkpoint {
  topic: string;
  partition: number;
  redriven: number;
  /** When rows of the topic were last erased, in microseconds by PostgreSQL's clock. */
  erasedAt: number | null;
  /** The groups have changed, and not every row has been looked at since. */
  isSweeping: boolean;
}

export interface SurveyedCheckpoint extends SavedCheckpoint {
  /** Whether any row is in Redis and not delivered. */
  isBusy: boolean;
}

/** A group with one of these outcomes is done with the row. */
export const SETTLED: readonly string[] = ['handled', 'discarded', 'purged', 'skipped'];

const MOST_SWEPT = 2000;

const COLUMNS = `
  topic, partition, step_token AS token, step, sent, last, groups, redriven, swept IS NOT NULL AS "isSweeping",
  (date_part('epoch', erased_at) * 1e6)::bigint AS "erasedAt"`;

const IS_BUSY = `(
  SELECT position FROM ackline.outbox
  WHERE state = 'processing' AND topic = checkpoints.topic AND partition = checkpoints.partition
  ORDER BY position DESC LIMIT 1
) IS NOT NULL`;

const asJson = (query: string): string =>
  `SELECT to_json(saved)::text AS json FROM (${query}) AS saved ORDER BY topic, partition`;

const READ = asJson(`SELECT ${COLUMNS} FROM ackline.checkpoints WHERE topic = $1`);
const SURVEY = asJson(`SELECT ${COLUMNS}, ${IS_BUSY} AS "isBusy" FROM ackline.checkpoints`);

// From here on, $1 to $3 name a checkpoint, $4 is its groups and $5 how long to keep a row.

/**
 * A row that has once been delivered has an `expires_at`. If a redrive opens it again, it waits for no group that has
 * come since, because its entry may have gone from the stream.
 */
const isDelivered = (outcomes: string, position = 'position'): string => `
  $4::jsonb <> '[]' AND NOT EXISTS (
    SELECT FROM jsonb_array_elements($4::jsonb) AS recipient
    WHERE (recipient->'startPosition')::bigint < ${position}
      AND coalesce(${outcomes}->>(recipient->>'name'), CASE WHEN expires_at IS NULL THEN 'waiting' ELSE 'skipped' END)
        NOT IN ('${SETTLED.join("', '")}')
  )`;

/** A discard can be redriven for 7 days, and then needs its row again. The length of a day depends on the time zone. */
const expiry = (outcomes: string): string => `now() + greatest(
  $5::float8 * interval '1 ms', CASE WHEN ${outcomes} @@ '$.* == "discarded"' THEN 8 * interval '24 hours' END
)`;

// $6 to $9 are the new token, step, sent and last, $10 whether the groups changed, $11 the rows that were sent and $14
// their positions, $12 the rows that have receipts and $13 what those say, and $15 whether one tells of a redrive.
//
// Rows are found by their primary key alone and never joined to a list: the table's statistics are always out of date.
// A row that is sent for the second time may be one that every group has settled, and then no receipt will come for it.
// A row that was set aside still takes receipts, since its dead letters can be redriven meanwhile.
const COMMIT = `
  WITH won AS (
    UPDATE ackline.checkpoints
    SET step_token = $6, step = $7, sent = $8, last = $9, groups = $4, swept = CASE WHEN $10 THEN 0 ELSE swept END,
      redriven = CASE WHEN $15 THEN $7 ELSE redriven END
    WHERE topic = $1 AND partition = $2 AND step_token = $3
    RETURNING ${COLUMNS}
  ), marked AS (
    UPDATE ackline.outbox SET error = NULL, partition = $2, (position, state, letters, expires_at) = (
      SELECT place,
        CASE WHEN done THEN 'delivered' ELSE 'processing' END,
        CASE WHEN NOT done THEN letters END,
        CASE WHEN done THEN ${expiry('outcomes')} ELSE expires_at END
      FROM (SELECT ($14::jsonb->(seq::text))::bigint AS place OFFSET 0) AS given,
        LATERAL (SELECT outcomes IS NOT NULL AND ${isDelivered('outcomes', 'place')} AS done OFFSET 0) AS delivery
    )
    WHERE seq = ANY ($11::bigint[]) AND EXISTS (SELECT FROM won)
  ), settled AS (
    UPDATE ackline.outbox SET (outcomes, letters, state, error, expires_at) = (
      SELECT merged,
        CASE WHEN NOT done THEN nullif(coalesce(letters, '{}') || coalesce(news->'letters', '{}'), '{}') END,
        CASE WHEN done THEN 'delivered' WHEN state = 'delivered' THEN 'processing' ELSE state END,
        CASE WHEN NOT done THEN error END,
        CASE WHEN done THEN ${expiry('merged')} ELSE expires_at END
      FROM (SELECT $13::jsonb->(seq || ':' || position) AS news OFFSET 0) AS receipt,
        LATERAL (SELECT coalesce(outcomes, '{}') || (news->'outcomes') AS merged OFFSET 0) AS merging,
        LATERAL (SELECT ${isDelivered('merged')} AS done OFFSET 0) AS delivery
    )
    WHERE seq = ANY ($12::bigint[]) AND $13::jsonb ? (seq || ':' || position)
      AND (state <> 'pending' OR seq <> ALL ($11::bigint[])) AND topic = $1 AND partition = $2 AND EXISTS (SELECT FROM won)
  )
  SELECT to_json(won)::text AS json FROM won`;

const SWEEP = `
  WITH page AS (
    SELECT seq, position FROM ackline.outbox
    WHERE state = 'processing' AND topic = $1 AND partition = $2
      AND position > (SELECT swept FROM ackline.checkpoints WHERE topic = $1 AND partition = $2)
    ORDER BY position LIMIT (SELECT ${MOST_SWEPT})
  ), won AS (
    UPDATE ackline.checkpoints SET swept = (SELECT max(position) FROM page HAVING count(*) = ${MOST_SWEPT})
    WHERE topic = $1 AND partition = $2 AND step_token = $3
    RETURNING 1
  )
  UPDATE ackline.outbox SET state = 'delivered', letters = NULL, expires_at = ${expiry('outcomes')}
  WHERE seq = ANY (ARRAY(SELECT seq FROM page)) AND EXISTS (SELECT FROM won) AND ${isDelivered('outcomes')}`;

/** The checkpoints of one topic, in the order of their partitions. */
export async function readCheckpoints(db: Database, topic: string): Promise<SavedCheckpoint[]> {
  return (await db.read<{ json: string }>(READ, [topic])).map(({ json }) => JSON.parse(json));
}

/** The checkpoints of every topic, in the same order. */
export async function surveyCheckpoints(db: Database): Promise<SurveyedCheckpoint[]> {
  return (await db.read<{ json: string }>(SURVEY)).map(({ json }) => JSON.parse(json));
}

/** What a message's `row` field holds. The position tells a row from one that had its `seq` before a restore. */
export const rowName = (outbox: string, seq: string, position: number): string => `${outbox}:${seq}:${position}`;

const ROW_NAME = /^\w+:((\d{1,18}):\d+)$/;

interface RowUpdate {
  outcomes: Record<string, string>;
  /** As text, since jsonb cannot hold all that an error message can. */
  letters?: Record<string, string>;
}

/** JSON that a database of any encoding can hold. */
const toAscii = (value: object): string => escapeNonAscii(JSON.stringify(value));

/** Each group's latest outcome for each row, by the row's `seq` and position. */
function foldReceipts(receipts: RowReceipt[]): { seqs: string[]; news: Record<string, RowUpdate> } {
  const seqs: string[] = [];
  const news: Record<string, RowUpdate> = {};
  for (const { group, outcome, rows, ref, letter } of receipts) {
    for (const row of rows) {
      const [, place, seq] = ROW_NAME.exec(row) ?? [];
      if (!place || !seq) continue;
      const before = news[place];
      if (!before) seqs.push(seq);
      news[place] = {
        outcomes: { ...before?.outcomes, [group]: outcome },
        letters: outcome === 'dead' ? { ...before?.letters, [group]: toAscii({ ref, letter }) } : before?.letters,
      };
    }
  }
  return { seqs, news };
}

/** A JSON object from each new row's `seq` to its position. */
function positionsOf({ rows, checkpoint: { last } }: Step): string {
  const seqs = rows ? rows.split(',') : [];
  return `{${seqs.map((seq, index) => `"${seq}":${last - seqs.length + index + 1}`)}}`;
}

/**
 * Records a step, all or nothing, and returns the new checkpoint. It returns nothing if the checkpoint has moved on, as
 * when another relay recorded the step.
 */
export async function commitStep(
  db: Database,
  at: SavedCheckpoint,
  step: Step,
  keep: number,
): Promise<SavedCheckpoint | undefined> {
  const { token, step: count, sent, last, groups } = step.checkpoint;
  const { seqs, news } = foldReceipts(step.receipts);
  const [won] = await db.write<{ json: string }>(COMMIT, [
    ...[at.topic, at.partition, step.previous, JSON.stringify(groups), keep],
    ...[token, count, sent, last, step.regrouped],
    ...[`{${step.rows}}`, `{${seqs}}`, JSON.stringify(news), positionsOf(step)],
    step.receipts.some(({ outcome }) => outcome === 'redriven'),
  ]);
  return won && JSON.parse(won.json);
}

/** Marks some rows as delivered that, since the groups have changed, no group is waiting for. */
export async function sweep(db: Database, at: SavedCheckpoint, keep: number): Promise<void> {
  await db.write(SWEEP, [at.topic, at.partition, at.token, JSON.stringify(at.groups), keep]);
}
