import { connect } from 'ackline';

const bus = await connect({
  sentinel: { name: 'main', nodes: ['10.0.0.1:26379', '10.0.0.2:26379', '10.0.0.3:26379'] },
  password: process.env.REDIS_PASSWORD,
});
