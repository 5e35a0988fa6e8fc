import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { findLoan } from '../../src/publish/shared-reserve.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { commandsOf } from '../cost/support.js';
import { openBus, untilStats } from '../support/bus.js';
import { startChild, startRedis, until } from '../support/index.js';
import { expectAllHandled, expectPipelineDrains, start } from './pipelines.js';
import { fill, fillWithLarge, KB, kilobytes, large } from './traffic.js';

describe('a pipeline on a full server', () => {
  test('drains, with 3 stages', (context) => expectPipelineDrains({ stages: 3, partitions: 1, make: large }, context));

  test('drains when a handler publishes more at once than is kept for it', async (context) => {
    const bus = await start(context, '25mb');
    await fillWithLarge(bus, 'first');
    await bus.subscribe('second', 'work', () => {});
    const forward = (messages) =>
      bus.publishMany(
        'second',
        messages.map(({ data }) => ({ data })),
      );
    await bus.subscribeBatch('first', 'work', forward, { size: 64, concurrency: 4 });
    await expectAllHandled(bus, ['first', 'second']);
  });
});

describe.concurrent('a topic that feeds itself', () => {
  const feed = (bus, steps, options = {}) =>
    bus.subscribe(
      steps,
      'work',
      ({ data, key }) => data.isLast || bus.publish(steps, { ...data, isLast: true }, { key }),
      options,
    );

  test.for([1, 4])('drains from its maxBytes on %i partitions, while more is pushed', async (partitions, context) => {
    const bus = await start(context);
    // Each partition keeps a tenth of its own share for handlers, and their publishes fall on them unevenly.
    const steps = topic('steps', { maxBytes: partitions * 512 * KB, partitions });
    await fill(bus, steps);
    const before = (await bus.admin.stats(steps)).published;
    const pushing = bus.publishMany(steps, kilobytes(500), { timeout: '2m' });

    await feed(bus, steps);
    await pushing;
    await expectAllHandled(bus, [steps]);
    expect((await bus.admin.stats(steps)).published).toBe(2 * (before + 500));
  });

  test('lends a partition the room that the others keep for handlers, and no more', async (context) => {
    const bus = await start(context);
    const steps = topic('steps', { maxBytes: '1mb', partitions: 4 });
    await fill(bus, steps);
    const [counts, followUp] = [[], kilobytes(1)[0].data];
    const fanOut = async () => {
      let count = 0;
      const publish = () => bus.publish(steps, followUp, { key: 'one', timeout: '3s' }).catch((error) => error);
      while (counts.length === 0 && (await publish()).code !== 'BACKPRESSURE') count++;
      counts.push(count);
    };
    // Only a process that has published beside a worker can tell a handler's publishes from others.
    await bus.subscribe('other', 'work', () => {});
    await bus.publish('other', 1);
    await bus.subscribe(steps, 'work', fanOut, { concurrency: 1 });
    await until(() => counts.length > 0, 'the room to run out');
    // Each partition keeps 25 KB, and may have had room for one more batch of 16 KB.
    expect(counts[0]).toBeGreaterThan(80);
    expect(counts[0]).toBeLessThan(130);
  });

  test('asks its partitions once what they can lend, and lends it once, however many of them want it', async (context) => {
    const redis = await startRedis({ persistence: 'none' });
    const bus = await openBus({ url: redis.url, durability: 'unchecked', monitor: false }, context);
    const full = topic('full', { partitions: 16, groups: ['stopped'], maxBytes: '1mb' });
    await fill(bus, full);
    const { partitions } = await catalogOf(bus).find('full');
    let loans: number[] = [];
    const commands = await commandsOf(redis, async () => {
      loans = await Promise.all(partitions.map((partition) => findLoan(partition, 16 * KB)));
    });
    const trims = commands.filter(([name, kind]) => name === 'XINFO' && kind === 'GROUPS');
    expect(trims.length).toBeLessThan(4 * partitions.length);
    expect(loans.reduce((sum, loan) => sum + loan)).toBeCloseTo(partitions.length);
  });

  test('is not filled for good by the outside messages that its handlers take along', async (context) => {
    const bus = await start(context);
    const steps = topic('steps', { maxBytes: '1mb' });
    const keyed = (count) => kilobytes(count).map((item, n) => ({ ...item, key: `key-${n % 4}` }));
    await bus.publishMany(steps, keyed(800));
    const pushing = bus.publishMany(steps, keyed(1000), { timeout: '2s' }).catch((error) => error);

    await feed(bus, steps);
    expect(await pushing).toMatchObject({ code: 'BACKPRESSURE' });
    await expectAllHandled(bus, [steps]);
  });

  test('opens its breaker, and makes no dead letter, when fan-out has used up the rest', async (context) => {
    const bus = await start(context);
    const steps = topic('steps', { maxBytes: 256 * KB });
    await fill(bus, steps);
    await bus.subscribe(steps, 'work', () => bus.publishMany(steps, kilobytes(50), { timeout: 200 }));
    const { dead } = await untilStats(bus, steps, 'work', ({ breaker }) => breaker === 'open');
    expect(dead).toBe(0);
  });
});

test('a stage whose first publish meets a full topic drains with no retry', async (context) => {
  const redis = await startRedis({ persistence: 'none' });
  const bus = await openBus({ url: redis.url, durability: 'unchecked' }, context);
  await fill(bus, topic('second', { maxBytes: '512kb', groups: ['work'] }));
  // A batch is refused whole, so there may still be room for single messages.
  const publishOne = () => bus.publish('second', kilobytes(1)[0], { timeout: 500 }).catch((error) => error);
  await until(async () => (await publishOne()).code === 'BACKPRESSURE', 'the topic to be full', { interval: 0 });
  await bus.publishMany('first', kilobytes(50));
  await using _stage = startChild(new URL('./stage.mjs', import.meta.url), { args: [redis.url] });

  await expectAllHandled(bus, ['first']);
});
