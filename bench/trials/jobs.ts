import assert from 'node:assert/strict';
import { Queue, QueueEvents, Worker } from 'bullmq';
import { topic } from '../../dist/esm/index.js';
import { connectTo, unacked } from '../systems/ackline.js';
import { HOST, type Item, type Server } from '../systems/system.js';
import {
  cpuTimes,
  type Figures,
  fill,
  idleLatency,
  itemOf,
  time,
  timeCalls,
  timeDrain,
  warmUpAndMeasure,
} from './load.js';

export type JobSystem = 'Ackline' | 'BullMQ';

/** One queue of one system. */
interface Jobs {
  fill(items: Item[]): Promise<unknown>;
  /** Starts a worker that stores three results, one after another, for each message. */
  runSteps(handled: () => void): Promise<unknown>;
  /** Starts a worker that answers requests. */
  serve(): Promise<unknown>;
  request(data: object): Promise<unknown>;
  unacked(): Promise<number>;
  close(): Promise<unknown>;
}

const STEPS = ['reserve', 'charge', 'ship'];
const RESULT = { ok: true };
const concurrency = 100;

async function openAckline(server: Server, name: string): Promise<Jobs> {
  const [bus, queue] = [await connectTo(server), topic(name, { groups: ['bench'] })];
  return {
    fill: (items) => bus.publishMany(queue, items),
    runSteps: (handled) =>
      bus.subscribe(
        queue,
        'bench',
        async (message) => {
          for (const step of STEPS) await message.step(step, async () => RESULT);
          handled();
        },
        { concurrency },
      ),
    serve: () => bus.subscribe(queue, 'bench', async () => RESULT, { concurrency }),
    request: (data) => bus.request(queue, 'bench', data),
    unacked: () => unacked(bus, name),
    close: () => bus.close(),
  };
}

async function openBullMQ({ port }: Server, name: string): Promise<Jobs> {
  const connection = { host: HOST, port };
  const queue = new Queue(name, { connection });
  let [worker, events]: [Worker?, QueueEvents?] = [];
  return {
    fill: (items) => queue.addBulk(items.map(({ data }) => ({ name: 'job', data }))),
    runSteps(handled) {
      const options = { connection, concurrency, removeOnComplete: { count: 0 } };
      worker = new Worker(
        name,
        async (job) => {
          for (const step of STEPS) await job.updateData({ ...job.data, [step]: RESULT });
          handled();
        },
        options,
      );
      return worker.waitUntilReady();
    },
    // `waitUntilFinished` fails for a job that has been removed, so finished jobs stay for a minute, as Ackline's do.
    serve() {
      worker = new Worker(name, async () => RESULT, { connection, concurrency, removeOnComplete: { age: 60 } });
      events = new QueueEvents(name, { connection, lastEventId: '0' });
      return Promise.all([worker.waitUntilReady(), events.waitUntilReady()]);
    },
    request: async (data) => (await queue.add('job', data)).waitUntilFinished(events as QueueEvents),
    unacked: () => queue.getJobCountByTypes('waiting', 'active', 'delayed', 'failed'),
    close: () => Promise.all([worker?.close(), events?.close(), queue.close()]),
  };
}

async function withJobs<T>(
  server: Server,
  system: JobSystem,
  name: string,
  work: (jobs: Jobs) => Promise<T>,
): Promise<T> {
  const jobs = await (system === 'Ackline' ? openAckline : openBullMQ)(server, name);
  return work(jobs).finally(() => jobs.close());
}

/** A rate, and the CPU time for each message, which a busy machine disturbs far less. */
async function withCosts(
  server: Server,
  system: JobSystem,
  prepare: (jobs: Jobs, count: number) => Promise<unknown>,
  measure: (jobs: Jobs, count: number) => Promise<number>,
): Promise<Figures> {
  let costs: Figures = {};
  const figures = await warmUpAndMeasure((name, count) =>
    withJobs(server, system, name, async (jobs) => {
      await prepare(jobs, count);
      const before = await cpuTimes(server);
      const rate = await measure(jobs, count);
      const after = await cpuTimes(server);
      costs = { redis: (after[0] - before[0]) / count, node: (after[1] - before[1]) / count };
      return rate;
    }),
  );
  return { ...figures, ...costs };
}

export function steps(server: Server, { system }: { system: JobSystem }): Promise<Figures> {
  return withCosts(
    server,
    system,
    (jobs, count) => fill(jobs.fill, count),
    (jobs, count) => timeDrain(count, jobs.runSteps, jobs.unacked),
  );
}

export function requests(server: Server, { system }: { system: JobSystem }): Promise<Figures> {
  const { data } = itemOf(0);
  return withCosts(
    server,
    system,
    (jobs) => jobs.serve(),
    (jobs, count) => timeCalls(count, async () => assert(((await jobs.request(data)) as typeof RESULT).ok)),
  );
}

export function requestLatency(server: Server, { system }: { system: JobSystem }): Promise<Figures> {
  return withJobs(server, system, 'latency', async (jobs) => {
    await jobs.serve();
    return idleLatency(() => time(() => jobs.request(itemOf(0).data)));
  });
}

/** DBOS keeps its steps in PostgreSQL. Its workflows are called directly, which is faster than through its queues. */
export async function dbosSteps(_: Server, { url }: { url: string }): Promise<Figures> {
  const { DBOS } = await import('@dbos-inc/dbos-sdk');
  const workflow = DBOS.registerWorkflow(
    async (_data: object) => {
      for (const name of STEPS) await DBOS.runStep(async () => RESULT, { name });
    },
    { name: 'checkout' },
  );
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl: url, logLevel: 'error' });
  await DBOS.launch();
  const { data } = itemOf(0);
  await timeCalls(500, () => workflow(data));
  const rate = await timeCalls(1500, () => workflow(data));
  await DBOS.shutdown();
  return { rate };
}
