import { workerProcesses } from '../failure/support.js';
import { collect, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';

export const jobProcesses = (redis, context) =>
  workerProcesses(redis, context, new URL('./worker.mjs', import.meta.url));

/** Waits until a tracked message of the group 'main' is in a state, and returns its status. */
export const untilState = (bus, topic, id, state, timeout = 30_000) =>
  until(
    async () => {
      const status = await bus.status(topic, 'main', id);
      return status.state === state && status;
    },
    `the message to be ${state}`,
    { timeout },
  );

export const lettersOf = (bus, name) => collect(bus.admin.deadLetters(name, 'main'));

/** Waits until so many messages have died, and `onDead` has ended for each. */
export const undone = (bus, name, count = 1, timeout = 60_000) =>
  untilStats(bus, name, 'main', ({ dead, onDeadPending }) => dead === count && onDeadPending === 0, timeout);

/** The error that a promise rejects with. */
export const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    (value) => Promise.reject(new Error(`It resolved with ${JSON.stringify(value)}`)),
    (error) => error,
  );

/** Waits until a worker of `orders` has tried twice more to reach the replicas, or `hasGoneOn` says that it gave up. */
export async function untilWaitedTwice(primary, hasGoneOn: () => boolean) {
  // Each try begins with a write that takes a new serial number.
  const serials = new Set();
  const look = async () => serials.add(await primary.client.hget('ackline:{orders:0}:meta', 'serial')).size > 2;
  await until(async () => hasGoneOn() || (await look()), 'two waits for replicas');
}
