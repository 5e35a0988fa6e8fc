import { connect } from 'ackline';

const bus = await connect({ url: 'redis://127.0.0.1:6379', durability: 'replica' });
await bus.publish('orders', { cents: 500 }); // resolves once a replica has it
