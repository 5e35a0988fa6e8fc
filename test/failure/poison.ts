import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { collect, uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { drainedAtLast, numbered, workerProcesses } from './support.js';

/** Good messages, with one at position `at` that ends the process. */
export const withPoison = (good: number, at: number, describe = (_n) => ({})) =>
  numbered(good + 1, (n) => ({ data: { n, exit: n === at }, ...describe(n) }));

/** Waits for the group to drain, and checks that the poison alone is dead and that nobody else used an attempt. */
export async function expectIsolated(bus, name, good: number, at: number, timeout = 100_000) {
  const stats = await drainedAtLast(bus, name, 'main', timeout);
  expect(stats).toMatchObject({ handled: good, dead: 1, discarded: 0, totals: { retried: 0 } });
  const letters = await collect(bus.admin.deadLetters(name, 'main'));
  expect(letters).toMatchObject([{ reason: 'crashed', data: { n: at } }]);
  return letters[0];
}

/** Starts a worker process, and kills it once `count` more runs have started. */
export async function killInMidRun(workers, plan, count: number) {
  const starts = () => workers.events().filter(({ event }) => event === 'start').length;
  const before = starts();
  const doomed = await workers.start({ work: 600_000, ...plan });
  await until(() => starts() >= before + count, `${count} runs`);
  await doomed.kill();
}

export async function expectSuspectsToClear(shared, context, kills: number) {
  const [bus, workers] = [await shared.bus(context), workerProcesses(shared.redis, context)];
  const [slow, other] = [uniqueName(), uniqueName()];
  await bus.publishMany(
    slow,
    numbered(200, (n) => ({ data: { n, work: 5000 } })),
  );
  const plan = { topics: [other, slow], options: { concurrency: 200 } };
  // The last two kills come 2 s into the suspects' runs, when a few have started.
  for (const running of [200, 200, 4, 4].slice(0, kills)) await killInMidRun(workers, plan, running);

  await workers.start({ ...plan, work: 0 });
  const startedAt = Date.now();
  const isDone = async () => (await bus.admin.stats(slow)).groups.main.handled === 200;
  let published = 0;
  // One at a time, they would take 1,000 s.
  for (; !(await isDone()) && Date.now() - startedAt < 90_000; await sleep(250)) {
    await bus.publish(other, { n: Date.now() });
    published++;
  }
  await context.annotate(`All handled ${Date.now() - startedAt} ms after the last start`);
  expect((await bus.admin.stats(slow)).groups.main).toMatchObject({ handled: 200, dead: 0, suspects: 0 });
  expect(await drainedAtLast(bus, other, 'main')).toMatchObject({ handled: published });
  const waits = workers.events().flatMap(({ topic, at, n }) => (topic === other ? at - n : []));
  // A message that had to wait for a suspect's run would wait for most of its 5 s.
  expect(Math.max(...waits)).toBeLessThan(4000);
}
