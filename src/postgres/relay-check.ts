// With no relay, rows stay in PostgreSQL and nothing in Redis can raise an alert. So a process that publishes looks at
// the outbox's oldest row now and then, until it has seen that a relay has been at work.
import { qualify } from '../storage/sql/qualify.js';
import { SECOND } from '../util/units.js';

const CHECK_GAP = 10 * SECOND;

export type RelaySign = 'seen' | 'missing' | null;

/** Gives the transaction's `id` too, so that it costs no round trip. A serializable read could cause conflicts. */
export const ID_AND_RELAY_SIGN = qualify(`SELECT pg_current_xact_id()::text AS id,
  CASE WHEN current_setting('transaction_isolation') <> 'serializable' THEN (
    SELECT CASE WHEN "position" IS NOT NULL THEN 'seen'
      WHEN state = 'pending' AND due_at IS NULL AND (created_at + '10s'::pg_catalog.interval) < clock_timestamp()
      THEN 'missing' END
    FROM ackline.outbox ORDER BY seq LIMIT 1) END AS sign`);

let nextCheck = 0;

/** Whether this publish should be the one that looks. */
export function takeRelayCheck(): boolean {
  if (performance.now() < nextCheck) return false;
  nextCheck = performance.now() + CHECK_GAP;
  return true;
}

export function noteRelaySign(sign: RelaySign | undefined): void {
  if (sign) nextCheck = Infinity;
  if (sign !== 'missing') return;
  const advice = 'Call startRelay(bus, pool) in some process, or run: npx ackline relay';
  process.emitWarning(`Rows are waiting in the outbox, and no relay has published them. ${advice}`, {
    code: 'ACKLINE_NO_RELAY',
  });
}
