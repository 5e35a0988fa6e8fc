// A program whose event loop is blocked at a bad moment, as by a large synchronous start-up.
import { subscribe } from 'node:diagnostics_channel';
import { connect } from 'ackline';

const [moment, options] = process.argv.slice(2);
const block = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);

/** Blocks once, after the next socket has begun to connect and before the event loop can learn that it has. */
function blockWhileOpening(milliseconds) {
  let hasBlocked = false;
  subscribe('net.client.socket', () => {
    if (hasBlocked) return;
    hasBlocked = true;
    // By then ioredis has set its timers.
    setImmediate(block, milliseconds);
  });
}

if (moment === 'connect') blockWhileOpening(2500);
const bus = await connect({ ...JSON.parse(options), timeout: '2s' });
if (moment === 'socket') blockWhileOpening(5500);
await bus.publish('orders', 1);
if (moment === 'confirm') {
  const confirm = bus.publish('orders', 2, { timeout: '1s' });
  setImmediate(block, 4000);
  await confirm;
}
console.log('done');
