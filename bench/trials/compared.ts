import assert from 'node:assert/strict';
import { type Queue, type Server, SYSTEMS, type SystemName } from '../systems/system.js';
import {
  type Figures,
  fill,
  idleLatency,
  infoFigure,
  itemOf,
  names,
  type Shape,
  timeCalls,
  timeDrain,
  warmUpAndMeasure,
  withRedis,
} from './load.js';

async function withQueue<T>(
  server: Server,
  system: SystemName,
  name: string,
  work: (queue: Queue) => Promise<T>,
  partitions?: number,
): Promise<T> {
  const queue = await (await SYSTEMS[system]()).open(server, name, partitions);
  return work(queue).finally(() => queue.close());
}

async function fillAndDrain(queue: Queue, count: number, concurrency: number, shape: Shape): Promise<number> {
  await fill(queue.fill, count, shape);
  return timeDrain(count, (handled) => queue.consume(concurrency, async () => handled()), queue.unacked);
}

export async function drain(
  server: Server,
  options: { system: SystemName; concurrency: number; keys?: number; tenants?: number },
): Promise<Figures> {
  const { system, concurrency, keys, tenants } = options;
  return warmUpAndMeasure((name, count) =>
    withQueue(server, system, name, (queue) => fillAndDrain(queue, count, concurrency, { keys, tenants })),
  );
}

export function drainPartitions(
  server: Server,
  { keys, partitions }: { keys: number; partitions: number },
): Promise<Figures> {
  return warmUpAndMeasure((name, count) =>
    withQueue(server, 'Ackline', name, (queue) => fillAndDrain(queue, count, 100, { keys }), partitions),
  );
}

export function publish(server: Server, { system }: { system: SystemName }): Promise<Figures> {
  const item = itemOf(0);
  return warmUpAndMeasure((name, count) =>
    withQueue(server, system, name, async (queue) => {
      const rate = await timeCalls(count, () => queue.publish(item));
      assert.equal(await queue.unacked(), count, 'Every publish is stored exactly once');
      return rate;
    }),
  );
}

/** The time from a publish to its handler. The first `busy` queues take turns. */
async function timeArrivals(queues: Queue[], busy: number): Promise<Figures> {
  let arrive = (_at: number): void => {};
  for (const queue of queues) await queue.consume(10, async () => arrive(performance.now()));
  const item = itemOf(0);
  return idleLatency(async (sent) => {
    const queue = queues[sent % busy] as Queue;
    const arrival = new Promise<number>((resolve) => {
      arrive = resolve;
    });
    const start = performance.now();
    const [end] = await Promise.all([arrival, queue.publish(item)]);
    return end - start;
  });
}

export function latency(server: Server, { system }: { system: SystemName }): Promise<Figures> {
  return withQueue(server, system, 'latency', (queue) => timeArrivals([queue], 1));
}

/** Each queue has one worker, and all of them are in this process. */
export async function latencyAmong(
  server: Server,
  { system, queues, busy }: { system: 'Ackline' | 'BullMQ'; queues: number; busy: number },
): Promise<Figures> {
  const opened = await (await SYSTEMS[system]()).openSeveral(server, names('latency', queues));
  return timeArrivals(opened, busy).finally(() => Promise.all(opened.map((queue) => queue.close())));
}

export function memory(server: Server, { system }: { system: SystemName }): Promise<Figures> {
  const count = 50_000;
  return withRedis(server, async (redis) => {
    const used = (): Promise<number> => infoFigure(redis, 'memory', 'used_memory');
    // Each queue is closed before the reading, so that neither scripts nor clients' buffers count.
    await withQueue(server, system, 'first', (queue) => fill(queue.fill, 1000));
    const before = await used();
    await withQueue(server, system, 'orders', (queue) => fill(queue.fill, count));
    return { bytes: ((await used()) - before) / count };
  });
}
