import type { Database } from '../pool.js';

const STEP = 1000;
const AGO = "now() - $3::float8 * interval '1 ms'";

const PRUNE_OUTBOX = `
  DELETE FROM ackline.outbox WHERE seq = ANY (ARRAY(
    SELECT seq FROM ackline.outbox WHERE state = 'delivered' AND expires_at < now()
    ORDER BY expires_at LIMIT ${STEP} FOR UPDATE SKIP LOCKED
  ))
  RETURNING 1`;

// A cancelled row keeps its id a duplicate, so it stays for $1, and for the topic's dedupWindow, whose default is $2.
const PRUNE_CANCELLED = `
  DELETE FROM ackline.outbox WHERE seq = ANY (ARRAY(
    SELECT seq FROM ackline.outbox
    WHERE state = 'cancelled' AND cancelled_at < now() - $1::float8 * interval '1 ms'
      AND cancelled_at < now() - interval '1 ms' * coalesce(
        (declaration->>'dedupWindow')::float8,
        (SELECT (redis_listing::json#>>'{settings,dedupWindow}')::float8 FROM ackline.topics WHERE name = topic),
        $2
      )
    ORDER BY cancelled_at LIMIT ${STEP} FOR UPDATE SKIP LOCKED
  ))
  RETURNING 1`;

/** The first row of each topic and group is its oldest. */
const INBOXES = `
  WITH RECURSIVE inboxes AS (
    (SELECT topic, group_name, seen_at FROM ackline.inbox ORDER BY 1, 2, 3 LIMIT 1)
    UNION ALL
    SELECT next.* FROM inboxes, LATERAL (
      SELECT topic, group_name, seen_at FROM ackline.inbox
      WHERE (topic, group_name) > (inboxes.topic, inboxes.group_name) ORDER BY 1, 2, 3 LIMIT 1
    ) AS next
  )
  SELECT topic, group_name AS group FROM inboxes WHERE seen_at < now() - $1::float8 * interval '1 ms'`;

const RENEW = `
  UPDATE ackline.inbox SET seen_at = now() WHERE topic = $1 AND group_name = $2 AND seen_at < ${AGO} AND id = ANY ($4)`;

// Ages count back from the time $4, or from now if that is earlier or $4 is null.
// A row whose message this database may yet publish again is renewed, so that the next step does not meet it too.
const PRUNE_INBOX = `
  WITH old AS (
    SELECT ctid AS place,
      coalesce((SELECT state <> 'delivered' FROM ackline.outbox WHERE id = inbox.id AND topic = $1), false) AS needed
    FROM ackline.inbox
    WHERE topic = $1 AND group_name = $2
      AND seen_at < least(now(), to_timestamp($4::float8 / 1000)) - $3::float8 * interval '1 ms'
    ORDER BY seen_at LIMIT ${STEP} FOR UPDATE SKIP LOCKED
  ), renewed AS (
    UPDATE ackline.inbox SET seen_at = now() WHERE ctid = ANY (ARRAY(SELECT place FROM old WHERE needed))
  ), pruned AS (
    DELETE FROM ackline.inbox WHERE ctid = ANY (ARRAY(SELECT place FROM old WHERE NOT needed))
  )
  SELECT FROM old`;

async function inSteps(db: Database, signal: AbortSignal, statement: string, values?: unknown[]): Promise<void> {
  while (!signal.aborted && (await db.write(statement, values)).length === STEP);
}

/** The rows of the inbox that belong to one group. */
export interface Inbox {
  topic: string;
  group: string;
}

/** Deletes the delivered rows that have expired, and the cancelled rows that are older than `keep`. */
export async function deleteEnded(db: Database, keep: number, dedupWindow: number, signal: AbortSignal): Promise<void> {
  await inSteps(db, signal, PRUNE_OUTBOX);
  await inSteps(db, signal, PRUNE_CANCELLED, [keep, dedupWindow]);
}

/** The inboxes that have a row older than `age`. */
export function findOldInboxes(db: Database, age: number): Promise<Inbox[]> {
  return db.read(INBOXES, [age]);
}

/** Sets `seen_at` to now in the rows with these ids, where it is older than `age`. */
export async function renewInInbox(db: Database, { topic, group }: Inbox, ids: string[], age: number): Promise<void> {
  await db.write(RENEW, [topic, group, age, ids]);
}

/** Deletes the rows that were older than `age` at the time `horizon`, or are now if it is null. */
export function deleteFromInbox(
  db: Database,
  { topic, group }: Inbox,
  age: number,
  horizon: number | null,
  signal: AbortSignal,
): Promise<void> {
  return inSteps(db, signal, PRUNE_INBOX, [topic, group, age, horizon]);
}
