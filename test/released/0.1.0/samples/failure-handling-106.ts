import type { Bus } from 'ackline';

declare const bus: Bus;

for await (const letter of bus.admin.deadLetters('orders', 'billing')) console.log(letter.id, letter.cause);
await bus.admin.redrive('orders', 'billing', { error: 'answered 402' });
