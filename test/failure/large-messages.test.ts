import { describe, expect, it } from 'vitest';
import { topic } from '../../src/index.js';
import { drained, uniqueName } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { busOn, gate, range, useRedis, workerProcesses } from './support.js';

const KB = 1024;
const MB = 1024 * KB;
const shared = useRedis();

describe('large messages', () => {
  it('fill only a part of the heap of a worker with 100 slots, and do not stop its other subscription', async (context) => {
    const [bus, workers] = [await shared.bus(context), workerProcesses(shared.redis, context)];
    const [large, small] = [uniqueName(), uniqueName()];
    const padding = 'x'.repeat(2 * MB);
    for (const n of range(30)) await bus.publish(large, { n, padding, work: 600_000 });
    const plan = { topics: [large, small], options: { concurrency: 100 }, execArgv: ['--max-old-space-size=128'] };
    const worker = await workers.start(plan);

    // By the time that these have gone one by one, the worker has had every chance to fetch the rest.
    for (const n of range(200)) await bus.publish(small, { n }, { key: 'one' });
    await drained(bus, small, 'main');
    const { inFlight } = (await bus.admin.stats(large)).groups.main;
    expect(worker.running).toBe(true);
    expect(inFlight).toBeGreaterThan(1);
    expect(inFlight).toBeLessThan(10);
    await bus.admin.deleteTopic(large);
  });

  it.for([
    ['that Ackline has not noticed yet', false],
    ['that it has, after small ones', true],
  ])('from another client %s come a few at a time', async ([, isNoticed], context) => {
    const [bus, name, release] = [await shared.bus(context), uniqueName(), gate()];
    const events = topic(name, { stream: name, groups: ['main'] });
    await bus.publish(events, 0);
    const add = (count, bytes) =>
      Promise.all(range(count).map(() => shared.redis.client.xadd(name, '*', 'body', 'x'.repeat(bytes))));
    await add(100, 200 * KB);
    if (isNoticed) await add(40, 10).then(() => bus.admin.stats(events));

    const batches = [];
    const handle = (batch) => batches.push(batch.length) && release.opened;
    await bus.subscribeBatch(events, 'main', handle, { size: 500, wait: 0, concurrency: 1 });
    await until(() => batches.length > 0, 'the first batch');
    // With no wait, a batch is one fetch, whose limit is 2 MB.
    expect(batches[0]).toBeLessThanOrEqual(12);
    release.open();
    expect(await drained(bus, events, 'main')).toMatchObject({ handled: isNoticed ? 141 : 101 });
    await shared.redis.client.unlink(name);
  });
});

describe.concurrent('a server that drops clients with over 1 MB of replies', () => {
  async function withMessages(context, count: number, bytes: number) {
    const redis = await startRedis({ persistence: 'none', args: ['--client-output-buffer-limit', 'normal 1mb 0 0'] });
    const bus = await busOn(redis, context);
    await Promise.all(range(count).map(() => bus.publish('files', 'x'.repeat(bytes))));
    return { bus, subscription: await bus.subscribe('files', 'main', () => {}) };
  }

  it('gets smaller fetches', async (context) => {
    const { bus, subscription } = await withMessages(context, 30, 300 * KB);
    expect(await drained(bus, 'files', 'main')).toMatchObject({ handled: 30, totals: { retried: 0 } });
    expect(subscription.trouble).toBeUndefined();
  });

  it('is named, if one message is too much for it', async (context) => {
    const { bus, subscription } = await withMessages(context, 1, 2 * MB);
    await until(() => subscription.trouble?.includes('client-output-buffer-limit'), 'the limit to be named');
    expect(bus.logs.filter(({ error }) => error?.includes('client-output-buffer-limit'))).toHaveLength(1);
  });
});
