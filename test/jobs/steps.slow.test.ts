import { describe, expect, test } from 'vitest';
import { range, useRedis } from '../failure/support.js';
import { drained, uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { jobProcesses, untilState } from './support.js';

const shared = useRedis();

describe.concurrent('steps and checkpoints', () => {
  test('a job that gets further each time is not taken for poison, however often it is killed', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    await bus.publish(name, 1);
    for (const _ of range(5)) {
      const worker = await workers.start({ topic: name, job: 'export' });
      await until(() => workers.events().filter(({ pid }) => pid === worker.pid).length >= 3, 'three pages');
      await worker.kill();
    }
    await workers.start({ topic: name, job: 'export' });
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 1, dead: 0 });
  }, 120_000);

  test('200 pages finish through three deploys and three kills, with at most one repeated for each', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    const { id } = await bus.publish(name, 1, { track: '1h' });
    for (const signal of ['SIGKILL', 'SIGTERM', 'SIGKILL', 'SIGTERM', 'SIGKILL', 'SIGTERM']) {
      const worker = await workers.start({ topic: name, job: 'export' });
      await until(() => workers.events().filter(({ pid }) => pid === worker.pid).length >= 3, 'three pages');
      await worker.kill(signal);
    }
    await workers.start({ topic: name, job: 'export' });

    expect(await untilState(bus, name, id, 'handled')).toEqual({ state: 'handled', result: 'exported' });
    const pages = workers.events().map(({ page }) => page);
    expect([...new Set(pages)]).toEqual(range(200));
    expect(new Set(workers.events().map(({ pid }) => pid)).size).toBe(7);
    expect(pages.length).toBeLessThanOrEqual(206);
    expect(await drained(bus, name, 'main')).toMatchObject({ dead: 0, totals: { retried: 0 }, usage: { steps: 0 } });
  }, 120_000);
});
