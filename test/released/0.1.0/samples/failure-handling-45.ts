import type { Bus, Handler } from 'ackline';

declare const bus: Bus;
declare const sendReceipt: Handler;
declare class BouncedAddress extends Error {}

await bus.subscribe('orders', 'receipts', sendReceipt, {
  retry: { attempts: 5, base: '10s', cap: '10m' },
  classify: (error) => (error instanceof BouncedAddress ? 'discard' : undefined),
});
