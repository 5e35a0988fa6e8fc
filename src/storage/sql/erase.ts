// What `admin.erase` runs. It is here, and not in `postgres/sql`, since `admin` may not import an entry point.

import { qualify } from './qualify.js';
import { DURABLE_COMMIT } from './transaction.js';

export const PAGE = 1000;

export const IDENTITY = 'SELECT id FROM ackline.identity';

/** $1 topic, $2 the `seq` to go on from, $3 id, $4 tenant, $5 key. */
export const FIND = qualify(`
  SELECT seq::text AS ref, id FROM ackline.outbox
  WHERE topic = $1::text AND seq > $2::text::bigint AND (
    id = $3::text
    OR $3::text IS NULL AND coalesce(tenant, '') = coalesce($4::text, '') AND ($5::text IS NULL OR key = $5::text)
  )
  ORDER BY seq LIMIT ${PAGE}`);

// `erased_at` tells a relay that missing rows are no loss. Like a relay, this locks the checkpoints before any row. It
// skips locked rows and returns them, since waiting for one would hold up every relay of the topic.
export const DELETE = qualify(`
  WITH noted AS (
    UPDATE ackline.checkpoints SET (erased_at) = ROW(clock_timestamp()) WHERE topic = $1::text RETURNING 1
  ), deleted AS (
    DELETE FROM ackline.outbox WHERE seq = ANY (ARRAY(
      SELECT seq FROM ackline.outbox WHERE seq = ANY ($2::text::bigint[]) AND (SELECT count(*) FROM noted) >= 0
      FOR UPDATE SKIP LOCKED
    ))
    RETURNING seq, ${DURABLE_COMMIT}
  )
  SELECT seq::text AS ref FROM ackline.outbox
  WHERE seq = ANY ($2::text::bigint[]) AND NOT seq = ANY (SELECT seq FROM deleted)`);

export const DELETE_FROM_INBOX = qualify(`
  DELETE FROM ackline.inbox
  WHERE topic = $1::text AND id = ANY (ARRAY(SELECT json_array_elements_text($2::text::json)))
  RETURNING ${DURABLE_COMMIT}`);
