import { type Bus, TimeoutError } from 'ackline';

declare const bus: Bus;
declare const order: { customer: string; cents: number };

try {
  await bus.publish('orders', order, { key: order.customer, timeout: '5s' });
} catch (error) {
  if (!(error instanceof TimeoutError)) throw error;
  await bus.publish('orders', order, { key: order.customer, id: error.id });
}
