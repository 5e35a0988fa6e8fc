import { describe, expect, test } from 'vitest';
import { range, useRedis } from '../failure/support.js';
import { drained, uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { jobProcesses } from './support.js';

const shared = useRedis();

describe('steps and checkpoints', () => {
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
});
