import { startPostgres, stopAll } from '../test/support/index.js';
import type { Case } from './report.js';
import { withServer } from './server.js';
import type { JobSystem } from './trials/jobs.js';
import type { Figures } from './trials/load.js';

const DURABLE = { isDurable: true };
const COSTS = { redis: 'µs of Redis CPU each', node: 'µs of Node CPU each' };

function compare(trial: 'steps' | 'requests' | 'requestLatency'): Case['variants'] {
  const measure = (system: JobSystem): Promise<Figures> => withServer(DURABLE, (run) => run(trial, { system }));
  return { Ackline: () => measure('Ackline'), BullMQ: () => measure('BullMQ') };
}

async function stepsOnDbos(): Promise<Figures> {
  try {
    const url = await (await startPostgres({ settings: { fsync: 'on' } })).createDatabase();
    return await withServer({}, (run) => run('dbosSteps', { url }));
  } finally {
    await stopAll();
  }
}

export const JOB_CASES: Case[] = [
  {
    name: 'steps',
    title: 'Messages with three steps, against three updateData calls, concurrency 100, fsync always',
    units: { rate: 'messages/s', ...COSTS },
    variants: { ...compare('steps'), DBOS: stepsOnDbos },
  },
  {
    name: 'requests',
    title: 'Requests, against waitUntilFinished, 100 in flight, appendfsync always',
    units: { rate: 'requests/s', ...COSTS },
    variants: compare('requests'),
  },
  {
    name: 'request-latency',
    title: 'Idle latency of a request, appendfsync always',
    units: { median: 'ms median', p99: 'ms p99' },
    variants: compare('requestLatency'),
  },
];
