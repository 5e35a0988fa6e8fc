import { connect } from 'ackline';

const bus = await connect(); // REDIS_URL, or 127.0.0.1:6379

// Resolves once the order is on disk. Orders with one key are handled in turn.
await bus.publish('orders', { customer: 'c1', cents: 500 }, { key: 'c1' });

await bus.subscribe('orders', 'billing', async ({ data, attempt }) => {
  if (attempt === 1) throw new Error('A hiccup'); // To throw is to retry, with backoff.
  console.log(`Charged ${data.customer} ${data.cents} cents on attempt ${attempt}`);
  bus.close(); // A real worker runs on. This waits for the handler and its ack.
});
