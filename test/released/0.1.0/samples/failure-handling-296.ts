import type { Bus } from 'ackline';

declare const bus: Bus;
declare const cache: Map<string, unknown>;

await bus.listen<{ product: string }>('product-changed', ({ product }) => cache.delete(product));
await bus.broadcast('product-changed', { product: 'p1' });
