import { BackpressureError, connect, topic } from 'ackline';

const orders = topic('orders', { maxBytes: '256mb', history: { age: '6h', bytes: '32mb' } });
const bus = await connect();

try {
  await bus.publish(orders, { cents: 500 }, { timeout: '5s' });
} catch (error) {
  if (!(error instanceof BackpressureError)) throw error;
  console.error(error.message); // Topic "orders" is full, at 256mb of 256mb. Group "billing" holds 255mb: …
}
