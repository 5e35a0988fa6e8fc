import { expect } from 'vitest';
import { topic } from '../../src/index.js';
import { drained, openBus } from '../support/bus.js';
import { startRedis } from '../support/index.js';
import { fill, kilobytes, range } from './traffic.js';

export async function start(context, maxmemory?: string) {
  const redis = await startRedis({ persistence: 'none', maxmemory });
  return openBus({ url: redis.url, durability: 'unchecked' }, context);
}

/** Starts a worker on each topic, which passes a smaller message to the next. Returns the numbers that reach the end. */
export async function startStages(bus, topics) {
  const arrived: number[] = [];
  for (const [index, stage] of topics.entries()) {
    const next = topics[index + 1];
    await bus.subscribe(stage, 'work', ({ data }) =>
      next ? bus.publish(next, { n: data.n, padding: data.padding.slice(100) }) : void arrived.push(data.n),
    );
  }
  return arrived;
}

export async function expectAllHandled(bus, topics) {
  for (const stage of topics) {
    const { handled, totals } = await drained(bus, stage, 'work');
    expect({ handled, retried: totals.retried }).toEqual({
      handled: (await bus.admin.stats(stage)).published,
      retried: 0,
    });
  }
}

/** Fills a server with the first two stages of a pipeline, and expects every message to reach the last. */
export async function expectPipelineDrains({ stages, partitions, make = kilobytes }, context) {
  const bus = await start(context, '25mb');
  const topics = range(stages).map((n) => topic(`stage-${n}`, { partitions }));
  // Each topic is first written while the server is empty, and then pushed to its limit from outside.
  for (const stage of topics) await bus.publishMany(stage, kilobytes(partitions, -partitions));
  const { expectIn } = await fill(bus, topics[0], undefined, 0, make);
  await fill(bus, topics[1], 20_000, -100_000, make);

  const arrived = await startStages(bus, topics);
  await expectAllHandled(bus, topics);
  expectIn(arrived.filter((n) => n >= 0));
}
