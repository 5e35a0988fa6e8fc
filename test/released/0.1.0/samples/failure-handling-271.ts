import type { Bus } from 'ackline';

declare const bus: Bus;
declare const badDeployAt: Date;

await bus.admin.pause('orders', 'search');
await bus.admin.replay('orders', 'search', badDeployAt);
await bus.admin.resume('orders', 'search');
