import { connect } from 'ackline';

const bus = await connect(); // Uses REDIS_URL, or else 127.0.0.1:6379.

// This resolves once the order is on disk. Orders with the same key are handled in order.
await bus.publish('orders', { customer: 'c1', cents: 500 }, { key: 'c1' });

await bus.subscribe('orders', 'billing', async ({ data, attempt }) => {
  if (attempt === 1) throw new Error('A hiccup'); // A handler that throws is retried.
  console.log(`Charged ${data.customer} ${data.cents} cents on attempt ${attempt}`);
  bus.close(); // A real worker would keep running.
});
