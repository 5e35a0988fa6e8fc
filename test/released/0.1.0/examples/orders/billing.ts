// Charges each order exactly once, and passes on an invoice in the same transaction. It also runs a relay.
import { connect } from 'ackline';
import { inbox, outbox, startRelay } from 'ackline/postgres';
import { invoices, orders, pool, stopped } from './shared.js';

const CHARGE = 'INSERT INTO accounts VALUES ($1, $2) ON CONFLICT (customer) DO UPDATE SET owed = accounts.owed + $2';

const bus = await connect();
const relay = await startRelay(bus, pool);

await bus.subscribe(
  orders,
  'billing',
  inbox(pool, async ({ data: order }, tx) => {
    await tx.query(CHARGE, [order.customer, order.cents]);
    await outbox.publish(tx, invoices, order, { id: order.id, key: order.customer });
  }),
  // Each run holds one of the pool's ten clients, and the relay needs some too.
  { concurrency: 5 },
);

await stopped;
await relay.close();
await bus.close();
await pool.end();
