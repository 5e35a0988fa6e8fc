// A serverless function: it connects once, and publishes at each call.
import { connect } from 'ackline';

const bus = await connect({ url: process.argv[2] });

process.on('message', async (call) => {
  // Sent on a silent socket, this would log an outage once that was given up.
  await bus.publish(process.argv[3], call);
  await bus.broadcast('calls', call);
  process.send({ call });
});
