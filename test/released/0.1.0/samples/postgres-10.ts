import { connect, topic } from 'ackline';
import { inbox, migrate, outbox, startRelay } from 'ackline/postgres';
import pg from 'pg';

const orders = topic<{ customer: string; cents: number }>('orders', { groups: ['billing'] });
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 20 });
await migrate(pool);

const bus = await connect();
const relay = await startRelay(bus, pool);
await bus.subscribe(
  orders,
  'billing',
  inbox(pool, async ({ data }, tx) => {
    await tx.query('UPDATE accounts SET owed = owed + $1 WHERE customer = $2', [data.cents, data.customer]);
  }),
);

const tx = await pool.connect();
try {
  await tx.query('BEGIN');
  await tx.query('INSERT INTO orders (customer, cents) VALUES ($1, $2)', ['c1', 500]);
  await outbox.publish(tx, orders, { customer: 'c1', cents: 500 }, { key: 'c1' });
  await tx.query('COMMIT');
} catch (error) {
  await tx.query('ROLLBACK');
  throw error;
} finally {
  tx.release();
}

await relay.close();
await bus.close();
