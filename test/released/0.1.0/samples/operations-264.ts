import { connect } from 'ackline';
import { pino } from 'pino';

await using bus = await connect({ logger: pino().child({ component: 'ackline' }) });
await bus.publish('orders', { cents: 500 });
