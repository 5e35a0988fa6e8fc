import { connect, topic } from 'ackline';
import { z } from 'zod';

declare function charge(cents: number, options: { signal: AbortSignal }): Promise<void>;

const orders = topic('orders', { schema: z.object({ customer: z.string(), cents: z.number() }), groups: ['billing'] });
const bus = await connect({ url: 'redis://127.0.0.1:6379' });

await bus.subscribe(orders, 'billing', ({ data, signal }) => charge(data.cents, { signal }), { concurrency: 50 });
await bus.publish(orders, { customer: 'c1', cents: 500 }, { key: 'c1', id: 'order-17' });

process.once('SIGTERM', () => bus.close());
