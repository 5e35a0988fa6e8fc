// One stage of a pipeline, in a process that has never published.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'ackline';

const bus = await connect({ url: process.argv[2], durability: 'unchecked' });

await bus.subscribe('first', 'work', async ({ data }) => {
  await sleep(1);
  await bus.publish('second', data.padding.slice(0, 200));
});
