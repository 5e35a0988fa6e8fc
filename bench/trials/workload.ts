// A service of the kind that users run: one process publishes to several topics while it handles them.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { type Topic, topic } from '../../dist/esm/index.js';
import { silentLogger } from '../../src/util/logger.js';
import { connectTo, unacked } from '../systems/ackline.js';
import { HOST, type Server } from '../systems/system.js';
import { cpuTimes, type Figures, names, timeCalls, timeDrain, warmUpAndMeasure } from './load.js';

const TOPICS = 4;
const KEYS = 4000;
const TENANTS = 100;
const WORK = 5;
const FAIL_EVERY = 50;
/** Longer than other cases, so that the wait for the last retries is a small part of the time. */
const SECONDS = 4;
const concurrency = 50;

interface Order {
  index: number;
  key: string;
  tenant: string;
}

type Handle = (order: Order, attempt: number) => Promise<void>;

/** The queues of one system, each with a running worker. */
interface Service {
  publish(queue: number, order: Order): Promise<unknown>;
  unacked(): Promise<number[]>;
  close(): Promise<unknown>;
}

async function openAckline(server: Server, queues: string[], handle: Handle): Promise<Service> {
  const bus = await connectTo(server, silentLogger);
  // BullMQ removes finished jobs, so Ackline keeps no history and pays for removing them too.
  const topics = queues.map((name) => topic<Order>(name, { history: { bytes: 0 } }));
  const options = { concurrency, retry: { attempts: 2, base: 10 } };
  for (const queue of topics)
    await bus.subscribe(queue, 'bench', ({ data, attempt }) => handle(data, attempt), options);
  return {
    publish: (queue, order) =>
      bus.publish(topics[queue] as Topic<Order>, order, { key: order.key, tenant: order.tenant }),
    unacked: () => Promise.all(queues.map((name) => unacked(bus, name))),
    close: () => bus.close(),
  };
}

/** It keeps no order and takes no turns. A failed job goes straight back, which costs it less than a backoff. */
async function openBullMQ({ port }: Server, queues: string[], handle: Handle): Promise<Service> {
  const connection = { host: HOST, port };
  const options = { connection, concurrency, removeOnComplete: { count: 0 } };
  const producers = queues.map((name) => new Queue(name, { connection, streams: { events: { maxLen: 100 } } }));
  const workers = queues.map((name) => new Worker(name, (job) => handle(job.data, job.attemptsMade + 1), options));
  await Promise.all([...producers, ...workers].map((client) => client.waitUntilReady()));
  return {
    publish: (queue, order) => (producers[queue] as Queue).add('job', order, { attempts: 2 }),
    unacked: () =>
      Promise.all(producers.map((queue) => queue.getJobCountByTypes('waiting', 'active', 'delayed', 'failed'))),
    close: () => Promise.all([...workers, ...producers].map((client) => client.close())),
  };
}

/** Steps of the golden ratio spread messages evenly over the keys, and keep failures from falling on the same ones. */
function orderOf(index: number): [queue: number, order: Order] {
  const key = Math.floor((((index * (1 + Math.sqrt(5))) / 2) % 1) * KEYS);
  const order = { index, key: `key-${key}`, tenant: `tenant-${Math.floor(key / TOPICS) % TENANTS}`, note: '' };
  order.note = 'x'.repeat(1024 - JSON.stringify(order).length);
  return [key % TOPICS, order];
}

/** From the first publish until the last ack is stored. The CPU times cover publishing and handling both. */
export async function workload(server: Server, { system }: { system: 'Ackline' | 'BullMQ' }): Promise<Figures> {
  let costs: Figures = {};
  const figures = await warmUpAndMeasure(async (name, count) => {
    const orders = Array.from({ length: count }, (_, index) => orderOf(index));
    const [done, lastOfKey] = [new Set<number>(), new Map<string, number>()];
    let [failures, overtaken, handled] = [0, 0, (): void => {}];
    const handle: Handle = async ({ index, key }, attempt) => {
      await sleep(WORK);
      if (attempt === 1 && index % FAIL_EVERY === 0) {
        failures++;
        throw new Error('Once');
      }
      if (index < (lastOfKey.get(key) ?? 0)) overtaken++;
      lastOfKey.set(key, index);
      done.add(index);
      handled();
    };
    const service = await (system === 'Ackline' ? openAckline : openBullMQ)(server, names(name, TOPICS), handle);
    const publishAll = (onHandled: () => void): Promise<unknown> => {
      handled = onHandled;
      let sent = 0;
      return timeCalls(count, () => service.publish(...(orders[sent++] as [number, Order])));
    };

    const before = await cpuTimes(server);
    const rate = await timeDrain(count, publishAll, async () => Math.max(...(await service.unacked())));
    const after = await cpuTimes(server);
    await service.close();
    assert.equal(done.size, count, 'Every message is handled');
    assert.equal(failures, Math.ceil(count / FAIL_EVERY), 'One message in fifty fails once');
    if (system === 'Ackline') assert.equal(overtaken, 0, 'Every key is handled in order');
    costs = { redis: (after[0] - before[0]) / count, node: (after[1] - before[1]) / count };
    return rate;
  }, SECONDS);
  return { ...figures, ...costs };
}
