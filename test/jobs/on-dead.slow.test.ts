import { describe, expect, test } from 'vitest';
import { useRedis } from '../failure/support.js';
import { uniqueName } from '../support/bus.js';
import { jobProcesses, lettersOf, undone } from './support.js';

const shared = useRedis();

describe.concurrent('onDead', () => {
  test('is given up and noted on the letter if it keeps killing its process', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    await bus.publish(name, 1);
    workers.supervise({ topic: name, job: 'poisonOnDead' });
    await undone(bus, name, 1, 100_000);
    expect(await lettersOf(bus, name)).toMatchObject([
      { onDead: { state: 'failed', attempts: 10, error: { name: 'Crashed' } } },
    ]);
  }, 120_000);

  test('runs without middleware that keeps killing its process', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    await bus.publish(name, 1);
    workers.supervise({ topic: name, job: 'poisonMiddleware' });
    await undone(bus, name, 1, 100_000);
    expect(workers.events()).toMatchObject([{ event: 'refund' }]);
    expect(await lettersOf(bus, name)).toMatchObject([{ onDead: { state: 'done', attempts: 10 } }]);
  }, 120_000);
});
