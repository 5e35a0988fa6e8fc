import pg from 'pg';
import { until } from '../support/index.js';

/** Listens as a relay does. The function that it returns gives all that has been announced so far. */
export async function overhear(db, context, { asks = true } = {}) {
  const client = new pg.Client(db.url).on('error', () => {});
  const topics: string[] = [];
  client.on('notification', ({ payload }) => topics.push(payload));
  await client.connect();
  context.onTestFinished(() => client.end());
  await client.query('LISTEN ackline_outbox');
  if (asks) await client.query("SELECT pg_advisory_lock_shared(hashtext('ackline.listening'), 0)");
  return async () => {
    // Notifications come in the order of their commits.
    await client.query("NOTIFY ackline_outbox, 'the end'");
    await until(() => topics.at(-1) === 'the end', 'the last notification');
    return topics.splice(0).slice(0, -1);
  };
}

export const LISTENERS = `
  SELECT pid FROM pg_locks JOIN pg_database ON pg_database.oid = database
  WHERE locktype = 'advisory' AND mode = 'ShareLock' AND granted AND datname = current_database()`;

export const untilListeners = (db, count: number) =>
  until(async () => (await db.rows(LISTENERS).catch(() => [])).length === count, `${count} relays to listen`);
