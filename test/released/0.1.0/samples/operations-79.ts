import { connect } from 'ackline';

await using bus = await connect();
await bus.admin.setThresholds({ unreviewed: '4h' });
await bus.admin.setThresholds({ oldestAge: '30s', deadLetters: 1 }, { topic: 'orders' });
await bus.admin.setThresholds({ oldestAge: '6h', noWorker: false }, { topic: 'orders', group: 'nightly-report' });
