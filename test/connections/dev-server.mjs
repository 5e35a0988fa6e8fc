// Evaluates a route again and again, as hot reload does, and then reports what is left of the old copies.
import { connect } from 'ackline';

const countListeners = () => process.eventNames().flatMap((name) => process.listeners(name)).length;
const copies = [];

async function evaluateRoute() {
  const bus = await connect({ url: process.argv[2] });
  // A bus stays in memory until the timeouts of its calls have passed, and the default would only lengthen the test.
  const timeout = '10s';
  await bus.publish('reloads', 1, { timeout });
  await bus.publish('reminders', 1, { delay: '1d', timeout });
  await bus.request('questions', 'answerers', 20, { timeout });
  // Every socket and timer of a bus leads to its deployment, so none is left once that has been collected.
  copies.push(new WeakRef(bus[Symbol.for('ackline.catalog')].redis));
  return bus;
}

let current = await evaluateRoute();
const listeners = countListeners();
for (let reload = 0; reload < 10; reload++) current = await evaluateRoute();
const newListeners = countListeners() - listeners;

const timer = setInterval(async () => {
  globalThis.gc();
  const left = copies.filter((copy) => copy.deref()).length;
  if (left > 1) return;
  clearInterval(timer);
  const answer = await current.request('questions', 'answerers', 1);
  process.send({ left, answer, newListeners });
}, 500);
