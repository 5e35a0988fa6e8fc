import type { Bus, Handler } from 'ackline';

declare const bus: Bus;
declare const charge: Handler;

bus.on('breaker', ({ topic, group, state }) => console.log(`The breaker of ${topic}/${group} is ${state}`));
await bus.subscribe('orders', 'billing', charge, { breaker: { failures: 20, probe: '10s' } });

const { groups } = await bus.admin.stats('orders');
console.log(groups.billing?.breaker); // 'open' or 'closed'
