import type { Bus } from 'ackline';

declare const bus: Bus, signal: AbortSignal;

const filter = { error: 'gateway' };
const { count, until } = await bus.admin.preview('orders', 'billing', filter);
if (count > 0) {
  await bus.admin.redrive('orders', 'billing', { ...filter, until }, { limit: count, rate: 50, signal, by: 'ann' });
}
