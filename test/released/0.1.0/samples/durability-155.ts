import { connect, topic } from 'ackline';

const bus = await connect({ cluster: ['10.0.0.1:6379', '10.0.0.2:6379', '10.0.0.3:6379'] });
const orders = topic('orders', { partitions: 24 });
await bus.publish(orders, { cents: 500 }, { key: 'customer-1' });
