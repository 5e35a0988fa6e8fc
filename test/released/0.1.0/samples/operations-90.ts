import { connect } from 'ackline';

const bus = await connect({ monitor: { webhook: process.env.SLACK_WEBHOOK_URL } });
bus.on('alert', ({ state, kind, summary }) => console.log(state, kind, summary));
