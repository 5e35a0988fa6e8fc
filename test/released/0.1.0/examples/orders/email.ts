// Sends each invoice, here by printing it. No transaction can cover an email, so after a crash one may go out twice.
// Give the message's id to your provider as an idempotency key, and it will not.
import { connect } from 'ackline';
import { invoices, pool, stopped } from './shared.js';

const bus = await connect();
await bus.subscribe(invoices, 'email', ({ id, data }) => {
  console.log(`To ${data.customer}: invoice ${id}, for ${(data.cents / 100).toFixed(2)}`);
});

await stopped;
await bus.close();
await pool.end();
