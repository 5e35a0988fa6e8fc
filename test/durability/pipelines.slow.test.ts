import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { until } from '../support/index.js';
import { expectAllHandled, expectPipelineDrains, start, startStages } from './pipelines.js';
import { fill, kilobytes, range, sorted } from './traffic.js';

describe('a pipeline on a full server', () => {
  test.for([
    { stages: 2, partitions: 1 },
    { stages: 3, partitions: 1 },
    { stages: 2, partitions: 16 },
  ])('drains, with $stages stages of $partitions partitions', (shape, context) => expectPipelineDrains(shape, context));

  test.for([1, 4])('drains with fewer keys than handlers, on %i partitions', async (partitions, context) => {
    const bus = await start(context, '25mb');
    const first = topic('first', { partitions });
    const items = kilobytes(200).map((item, n) => ({ ...item, key: `key-${n % 4}` }));
    const isRefused = () =>
      bus.publishMany(first, items, { timeout: '1s' }).then(
        () => false,
        ({ message }) => message.includes('near its maxmemory'),
      );
    await until(isRefused, 'the server to be full');
    await startStages(bus, [first, 'second']);
    await expectAllHandled(bus, [first, 'second']);
  });

  test('drains while an outside producer keeps pushing on the same bus, and that producer gets its turn', async (context) => {
    const bus = await start(context, '25mb');
    const topics = ['first', 'second'];
    const { expectIn } = await fill(bus, 'first');
    const pushing = topics.map(async (name, index) => {
      for (const round of range(20)) await bus.publishMany(name, kilobytes(250, -(index * 20 + round + 1) * 250));
    });

    const arrived = await startStages(bus, topics);
    await Promise.all(pushing);
    await expectAllHandled(bus, topics);
    expectIn(arrived.filter((n) => n >= 0));
    expect(sorted(arrived.filter((n) => n < 0))).toEqual(range(10_000, -10_000));
  });
});
