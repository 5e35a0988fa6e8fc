import { qualify } from '../../storage/sql/qualify.js';
import { DURABLE_COMMIT } from '../../storage/sql/transaction.js';

export const ISOLATION_LEVELS = ['read committed', 'repeatable read', 'serializable'] as const;

/** One of PostgreSQL's isolation levels. */
export type Isolation = (typeof ISOLATION_LEVELS)[number];

export const ENDED = 'The handler ended the transaction itself. Leave COMMIT and ROLLBACK to the inbox.';

// PostgreSQL runs the query of a WITH HOLD cursor at COMMIT, and this query always fails. The inbox closes the cursor
// before its own COMMIT, so only a COMMIT that the handler sends fails, and half of its work is never saved.
const OPEN_GUARD = `DECLARE ackline_inbox CURSOR WITH HOLD FOR SELECT pg_catalog.concat('${ENDED}')::integer`;

/** COMMIT alone succeeds, with nothing saved, in a transaction that has failed or ended. Closing the cursor does not. */
export const CLOSE_GUARD = 'CLOSE ackline_inbox';

/** The statements that follow BEGIN. */
export const openingStatements = (isolation?: Isolation): string[] =>
  isolation ? [`SET TRANSACTION ISOLATION LEVEL ${isolation}`, OPEN_GUARD] : [OPEN_GUARD];

const IDLE_LIMIT = "current_setting('idle_in_transaction_session_timeout')";
const IS_LINUX = "strpos(version(), 'linux') > 0";

/**
 * Records a message, after waiting for any run of it that is under way. First it sets the transaction up:
 * - The ack follows the commit, so the commit must be on disk.
 * - From version 14 on, the server can notice a worker that died in the middle of a statement.
 * - A worker that freezes or vanishes would keep the message locked, so the server is told to end the session once it
 *   has been idle for $6, or has had rows to send for that long and no reader. A stricter setting stays as it is.
 * - The advisory lock, whose random keys are $4 and $5, labels the transaction for `CANCEL`.
 */
export const CLAIM = qualify(`WITH setup AS MATERIALIZED (SELECT
    ${DURABLE_COMMIT},
    CASE WHEN current_setting('client_connection_check_interval', true) = '0' AND ${IS_LINUX}
      THEN set_config('client_connection_check_interval', '1s', true) END,
    CASE WHEN $6::text IS NOT NULL AND (${IDLE_LIMIT} = '0' OR ${IDLE_LIMIT}::interval > $6::text::interval)
      THEN set_config('idle_in_transaction_session_timeout', $6::text, true) END,
    CASE WHEN $6::text IS NOT NULL AND current_setting('tcp_user_timeout') = '0' AND ${IS_LINUX}
      THEN set_config('tcp_user_timeout', $6::text, true) END,
    pg_advisory_xact_lock($4::text::integer, $5::text::integer))
  INSERT INTO ackline.inbox (topic, group_name, id) SELECT $1::text, $2::text, $3::text FROM setup
  ON CONFLICT DO NOTHING RETURNING pg_current_xact_id()::text AS id`);

/** Gives a row if the transaction whose id `CLAIM` gave has committed. */
export const IF_COMMITTED = qualify(
  "SELECT 'committed' AS status WHERE pg_xact_status($1::text::pg_catalog.xid8) = 'committed'",
);

/** Cancels the statement of a labelled transaction. A process id alone might by now belong to another transaction. */
export const CANCEL = qualify(`SELECT pg_cancel_backend(pid) FROM pg_catalog.pg_locks
  WHERE locktype = 'advisory' AND classid = $1::text::pg_catalog.oid AND objid = $2::text::pg_catalog.oid
    AND objsubid = 2`);

/** It fails with 25P02 in a transaction that has failed, and otherwise only if the connection is lost. */
export const PING = 'SELECT 1';
