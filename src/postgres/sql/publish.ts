// What an application runs in its own transaction. Every parameter is text, which all drivers send alike.
//
// $1 topic, $2 id, $3 key, $4 slot, $5 data, $6 bytes, $7 headers, $8 declaration, $9 tenant, $10 priority and $11
// track. A timed row adds $12 at, $13 delay and $14 expires, and one with a timer $15 its name and $16 maxDelay. The
// last parameter of each statement is the id of the transaction that it belongs in.

import { qualify } from '../../storage/sql/qualify.js';
import { DURABLE_COMMIT } from '../../storage/sql/transaction.js';

/** A statement that arrives after its transaction has ended must write nothing, and gives no rows. */
export const isStillIn = (id: string): string => `(pg_current_xact_id_if_assigned()::text = ${id}::text)`;

const milliseconds = (parameter: string): string => `(${parameter}::text::float8 * interval '1 ms')`;

const ASKED = `coalesce(to_timestamp($12::text::float8 / 1000), clock + ${milliseconds('$13')})`;
const START_BY = `coalesce(asked, clock) + ${milliseconds('$14')}`;

const COLUMNS = 'topic, id, key, slot, data, bytes, headers, declaration, tenant, priority, track, due_at, state';

const VALUES = `
  $1::text, $2::text, $3::text, $4::text::smallint, $5::text, decode($6::text, 'base64'), $7::text::json,
  $8::text::json, $9::text, $10::text, $11::text::bigint, due,
  CASE WHEN due IS NULL THEN 'pending' ELSE 'scheduled' END`;

// If delayed rows of the key are due and no relay has put them in line yet, the row is scheduled for now, so that it
// comes behind them. The ORDER BY keeps the planner from scanning the table for a key that has many rows.
const BEHIND_DUE = `
  SELECT clock AS due FROM ackline.outbox
  WHERE state = 'scheduled' AND topic = $1::text AND slot = $4::text::smallint AND due_at <= clock
    AND hashtext(key) = hashtext($3::text) AND key = $3::text AND coalesce(tenant, '') = coalesce($9::text, '')
  ORDER BY due_at LIMIT 1`;

const TIMING = `LATERAL (SELECT CASE WHEN asked > clock THEN asked ELSE (${BEHIND_DUE}) END AS due OFFSET 0) AS timing`;

// A relay must not see a row that a crash of PostgreSQL could still take back, so each write makes its commit durable.
const UNLESS_DUPLICATE = `ON CONFLICT (id, topic) DO NOTHING RETURNING 'done' AS answer, ${DURABLE_COMMIT}`;

/** It gives a row unless the id is a duplicate. Planning is most of its cost, so it leaves out what most rows lack. */
export const INSERT = qualify(`
  INSERT INTO ackline.outbox (${COLUMNS})
  SELECT ${VALUES} FROM clock_timestamp() AS clock LEFT JOIN LATERAL (${BEHIND_DUE}) AS timing ON true
  WHERE ${isStillIn('$12')}
  ${UNLESS_DUPLICATE}`);

/** As INSERT, for a row that is delayed or expires. */
export const INSERT_TIMED = qualify(`
  INSERT INTO ackline.outbox (${COLUMNS}, start_by)
  SELECT ${VALUES}, ${START_BY} FROM clock_timestamp() AS clock, LATERAL (SELECT ${ASKED} AS asked) AS request, ${TIMING}
  WHERE ${isStillIn('$15')}
  ${UNLESS_DUPLICATE}`);

const holderOf = (topic: string, tenant: string, timer: string): string => `
  SELECT seq FROM ackline.outbox
  WHERE state = 'scheduled' AND topic = ${topic}::text AND coalesce(tenant, '') = coalesce(${tenant}::text, '')
    AND timer = ${timer}::text`;

const IS_DUPLICATE = 'EXISTS (SELECT FROM ackline.outbox WHERE id = $2::text AND topic = $1::text)';

// A statement does not see the row that another transaction commits while it waits for a lock. So if the timer's row
// has changed under them, the next two answer 'again', and the next try sees its successor.

/** As INSERT_TIMED, under a timer. The row that has the name is cancelled or, if it is due, only loses the name. */
export const REPLACE = qualify(`
  WITH moment AS (
    SELECT clock_timestamp() AS clock
  ), holder AS (
    ${holderOf('$1', '$9', '$15')} AND NOT ${IS_DUPLICATE} AND ${isStillIn('$17')}
  ), freed AS (
    UPDATE ackline.outbox SET (state, cancelled_at, timer) = ROW(
      CASE WHEN due_at > clock THEN 'cancelled' ELSE state END,
      CASE WHEN due_at > clock THEN clock END,
      CASE WHEN due_at > clock THEN timer END
    )
    FROM moment WHERE seq = (SELECT seq FROM holder) AND state = 'scheduled' AND timer IS NOT NULL
    RETURNING CASE WHEN state = 'cancelled' THEN timer_since END AS since
  ), inserted AS (
    INSERT INTO ackline.outbox (${COLUMNS}, start_by, timer, timer_since)
    SELECT ${VALUES}, ${START_BY}, $15::text, since
    FROM moment, LATERAL (SELECT coalesce((SELECT since FROM freed), clock) AS since) AS first,
      LATERAL (SELECT since + ${milliseconds('$16')} AS latest) AS bound,
      LATERAL (SELECT least(${ASKED}, CASE WHEN latest < clock THEN clock ELSE latest END) AS asked) AS request, ${TIMING}
    WHERE (SELECT count(*) FROM freed) = (SELECT count(*) FROM holder) AND ${isStillIn('$17')}
    ON CONFLICT DO NOTHING
    RETURNING ${DURABLE_COMMIT}
  )
  SELECT 'done' AS answer FROM inserted
  UNION ALL
  SELECT 'again' WHERE NOT EXISTS (SELECT FROM inserted) AND NOT ${IS_DUPLICATE} AND ${isStillIn('$17')}`);

/** $1 topic, $2 tenant, $3 timer. It gives a row unless it came too late. Its lock keeps a relay from the row. */
export const CANCEL = qualify(`
  WITH holder AS (
    ${holderOf('$1', '$2', '$3')} AND due_at > clock_timestamp() AND ${isStillIn('$4')}
  ), cancelled AS (
    UPDATE ackline.outbox SET (state, cancelled_at) = ROW('cancelled', clock_timestamp())
    WHERE seq = (SELECT seq FROM holder) AND state = 'scheduled' AND timer IS NOT NULL
    RETURNING ${DURABLE_COMMIT}
  )
  SELECT CASE WHEN EXISTS (SELECT FROM cancelled) THEN 'done' ELSE 'again' END AS answer FROM holder`);
