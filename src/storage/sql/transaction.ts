// Ackline's statements give only text, which no type parser and no setting for output changes. Where Ackline runs the
// transaction, it also sets all that they rely on. Nothing outlasts the transaction, so a pooler may share the session.

import { MINUTE, SECOND } from '../../util/units.js';
import { isPool, type PgPool, type Queryable, rowsOf } from '../sql-client.js';
import { qualify } from './qualify.js';

export type Access = 'READ ONLY' | 'READ WRITE';

/** An expression that makes the commit wait for the disk. It leaves a stricter setting as it is. */
export const DURABLE_COMMIT =
  "CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END";

/** Outside a transaction, each statement has an id of its own. */
export const TRANSACTION_ID = qualify('SELECT pg_current_xact_id()::text AS id');

/** How long a client that has frozen or vanished may keep rows locked. */
const LONGEST_IDLE_WRITE = 3 * SECOND;
const LONGEST_CALL = 10 * MINUTE;

const PLANS = ['seqscan', 'indexscan', 'indexonlyscan', 'bitmapscan', 'tidscan', 'nestloop', 'sort', 'hashagg'];

const SETTINGS = {
  ...Object.fromEntries(PLANS.map((plan) => [`enable_${plan}`, 'on'])),
  jit: 'off',
  plan_cache_mode: 'auto',
  lock_timeout: 0,
  transaction_timeout: 0,
};

/** Begins a transaction whose statements the server ends after `timeout`. It skips settings that the server lacks. */
export function begin(access: Access, timeout: number): string {
  const settings = {
    ...SETTINGS,
    statement_timeout: timeout,
    idle_in_transaction_session_timeout: access === 'READ WRITE' ? LONGEST_IDLE_WRITE : timeout,
  };
  return `
    BEGIN ISOLATION LEVEL READ COMMITTED, ${access};
    SET LOCAL search_path = pg_catalog, pg_temp;
    SELECT count(set_config(key, value, true))::text, ${DURABLE_COMMIT}
    FROM json_each_text('${JSON.stringify(settings)}') WHERE current_setting(key, true) <> value`;
}

const ignore = (): void => {};

/** Runs one statement on a caller's database. A pool has no transaction of the caller's, so it gets one of Ackline's. */
async function run<Row>(access: Access, db: Queryable, text: string, values: (string | null)[]): Promise<Row[]> {
  if (!isPool(db)) return rowsOf(db, text, ...values);
  const client = await (db as unknown as PgPool).connect();
  client.on('error', ignore);
  try {
    await client.query(begin(access, LONGEST_CALL));
    const rows = await rowsOf<Row>(client, text, ...values);
    await client.query('COMMIT');
    client.off('error', ignore);
    client.release();
    return rows;
  } catch (error) {
    client.release(true);
    throw error;
  }
}

export const readFrom = <Row>(db: Queryable, text: string, ...values: (string | null)[]): Promise<Row[]> =>
  run('READ ONLY', db, text, values);

export const writeTo = <Row>(db: Queryable, text: string, ...values: (string | null)[]): Promise<Row[]> =>
  run('READ WRITE', db, text, values);
