import type { Bus } from 'ackline';

declare const bus: Bus;

await bus.publish('reminders', { cart: 'c1' }, { delay: '30m' });
await bus.publish('reminders', { cart: 'c2' }, { at: new Date('2040-01-01T09:00:00Z') });
