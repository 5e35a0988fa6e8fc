import { describe, expect, it } from 'vitest';
import { uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { expectIsolated, expectSuspectsToClear, killInMidRun } from './poison.js';
import { drainedAtLast, numbered, range, useRedis, workerProcesses } from './support.js';

const shared = useRedis();

describe.concurrent('a message that ends its process', () => {
  it('is found too if it runs for 10 s first, beside others that take longer', {
    timeout: 150_000,
  }, async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), workerProcesses(shared.redis, context)];
    const work = (n) => (n === 0 ? 10_000 : n === 1 ? 11_000 : 100);
    await bus.publishMany(
      name,
      numbered(20, (n) => ({ data: { n, exit: n === 0, work: work(n) } })),
    );
    workers.supervise({ topics: [name] });
    await expectIsolated(bus, name, 19, 0, 140_000);
  });
});

describe.concurrent('suspects', () => {
  it('that 4 kills made of 200 slow messages are soon handled, and stop no other topic', (context) =>
    expectSuspectsToClear(shared, context, 4));

  it('are not blamed for the poison of another topic that keeps killing their process', {
    timeout: 120_000,
  }, async (context) => {
    const [bus, workers] = [await shared.bus(context), workerProcesses(shared.redis, context)];
    const [innocent, poisoned] = [uniqueName(), uniqueName()];
    await bus.publish(innocent, { n: 'innocent', work: 3000 });
    for (const _ of range(2)) await killInMidRun(workers, { topics: [innocent] }, 1);

    // Twice, a poison message that nobody suspects yet strikes while the innocent one is the only suspect running.
    workers.supervise({ topics: [innocent, poisoned] });
    for (const round of [1, 2]) {
      const starts = () => workers.events().filter(({ event, n }) => event === 'start' && n === 'innocent').length;
      await until(() => starts() === 2 + round, 'the innocent message to run', { timeout: 50_000 });
      await bus.publish(poisoned, { n: round, exit: true });
    }
    expect(await drainedAtLast(bus, innocent, 'main', 90_000)).toMatchObject({ handled: 1, dead: 0 });
    expect(await drainedAtLast(bus, poisoned, 'main', 90_000)).toMatchObject({ handled: 0, dead: 2 });
  });
});
