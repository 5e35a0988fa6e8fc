import { topic } from '../../../dist/esm/index.js';
import { inbox, migrate, outbox, startRelay } from '../../../dist/esm/postgres.js';
import { until } from '../../support/index.js';
import { transaction } from '../../support/transaction.js';
import { BY, bus, FAR_OFF, keyOf, obey, redis, runWorker, untilField, untilStats } from './support.js';

/** Redis loses a row that one of two groups has handled, so the relay publishes it again for the other. */
async function recordRecovery(pool) {
  const restored = topic('restored', { groups: ['early', 'late'] });
  await transaction(pool, (tx) => outbox.publish(tx, restored, 1, { id: 'republished' }));
  await runWorker('restored', 'early', {}, (g) => g.handled === 1);
  await until(
    async () => (await outbox.status(pool, 'restored', 'republished')).groups.early === 'handled',
    'a receipt',
  );
  await redis.client.del(await redis.client.keys(keyOf('restored', '*')));
  await until(() => redis.client.xlen(keyOf('restored', 'log')), 'the row to be published again');
}

async function recordRowOptions(pool) {
  const invoices = topic('invoices', { groups: ['ledger'] });
  const publish = (id, options?) => transaction(pool, (tx) => outbox.publish(tx, invoices, id, { id, ...options }));
  const untilLedger = (id, outcome) =>
    until(async () => (await outbox.status(pool, 'invoices', id)).groups.ledger === outcome, `${id} to be ${outcome}`);

  await publish('erased', { tenant: 'gone' });
  await publish('dead-redriven');
  await runWorker('invoices', 'ledger', {}, (g) => g.handled === 1 && g.dead === 1);
  await untilLedger('dead-redriven', 'dead');
  await bus.admin.erase(invoices, { tenant: 'gone' }, { confirm: true, database: pool, ...BY });
  await bus.admin.redrive(invoices, 'ledger', {}, BY);

  await publish('urgent', { tenant: 'acme', priority: 'high', track: '1h', expires: '3650d' });
  await publish('replaced', { timer: 'reminder', at: FAR_OFF });
  await publish('reminder', { timer: 'reminder', at: FAR_OFF });
  await untilStats('invoices', 'ledger', (g) => g.waiting === 2);
}

export async function recordOutbox(pool) {
  const payments = topic('payments', { groups: ['ledger'] });
  const publish = (id, options?, to = payments, data: unknown = { id }) =>
    transaction(pool, (tx) => outbox.publish(tx, to, data, { id, ...options }));
  const untilState = (id, state, name = 'payments') =>
    until(async () => (await outbox.status(pool, name, id)).state === state, `${id} to be ${state}`);

  await migrate(pool);
  const relay = await startRelay(bus, pool);
  const worker = await bus.subscribe(payments, 'ledger', inbox(pool, obey));
  for (const id of ['dead', 'discarded', 'delivered']) await publish(id);
  await until(async () => (await outbox.status(pool, 'payments', 'dead')).groups.ledger === 'dead', 'the dead letter');
  await untilState('delivered', 'delivered');
  await untilState('discarded', 'delivered');
  await worker.close();
  await publish('processing', { key: 'c1', headers: { trace: 'abc' } });
  await publish('too-large', {}, topic('tiny', { maxBytes: '1kb' }), 'x'.repeat(2000));
  await untilState('processing', 'processing');
  await untilState('too-large', 'set aside', 'tiny');
  await publish('unreported', {}, topic('refunds', { groups: ['ledger'] }));
  await untilState('unreported', 'processing', 'refunds');
  await recordRecovery(pool);
  await recordRowOptions(pool);
  await untilField(keyOf('invoices', 'meta'), 'outboxReports');
  await relay.close();
  // With no relay, its receipt stays in Redis.
  const refunder = await bus.subscribe('refunds', 'ledger', obey);
  await untilStats('refunds', 'ledger', (g) => g.handled === 1);
  await refunder.close();
  await publish('pending', { key: 'c1' }, payments, Uint8Array.of(0, 255));
  await publish('scheduled', { at: FAR_OFF });
}
