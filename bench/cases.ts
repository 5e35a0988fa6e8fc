import { COST_CASES } from './cost-cases.js';
import { HTTP_CASES } from './http-cases.js';
import { IDLE_CASES } from './idle-cases.js';
import { JOB_CASES } from './job-cases.js';
import type { Case } from './report.js';
import { natsServer, type RunTrial, type Setting, withServer } from './server.js';
import type { SystemName } from './systems/system.js';
import { TENANT_CASES } from './tenant-cases.js';
import type { Figures } from './trials/load.js';
import type { Backlog } from './trials/scaling.js';

const RATE = { rate: 'messages/s' };
const ON_REDIS: SystemName[] = ['Ackline', 'BullMQ', 'Bee-Queue', 'bare loop'];
const ALL: SystemName[] = natsServer ? [...ON_REDIS, 'JetStream'] : ON_REDIS;
const DURABLE = { isDurable: true };

function among(
  systems: SystemName[],
  setting: Setting,
  work: (run: RunTrial, system: SystemName) => Promise<Figures>,
): Case['variants'] {
  const measure = (system: SystemName): Promise<Figures> =>
    withServer({ ...setting, server: system === 'JetStream' ? 'nats' : 'redis' }, (run) => work(run, system));
  const variants: SystemName[] = process.env.BENCH_BASELINE ? ['Ackline', 'baseline'] : systems;
  return Object.fromEntries(variants.map((system) => [system, () => measure(system)]));
}

const drains = (systems: SystemName[], setting: Setting, concurrency: number, keys?: number): Case['variants'] =>
  among(systems, setting, (run, system) => run('drain', { system, concurrency, keys }));

const each = (
  trial: 'publish' | 'latency' | 'memory',
  systems: SystemName[],
  setting: Setting = {},
): Case['variants'] => among(systems, setting, (run, system) => run(trial, { system }));

function backlogs(variants: Record<string, Backlog>): Case['variants'] {
  const measure = (backlog: Backlog): Promise<Figures> =>
    withServer({}, (run) => run('buildBacklog', backlog).then(() => run('drainBacklog', backlog)));
  return Object.fromEntries(Object.entries(variants).map(([label, backlog]) => [label, () => measure(backlog)]));
}

function partitioned(keys: number, setting: Setting = {}): Case['variants'] {
  const measure = (partitions: number): Promise<Figures> =>
    withServer(setting, (run) => run('drainPartitions', { keys, partitions }));
  return { '16 partitions': () => measure(16), '1 partition': () => measure(1) };
}

export const CASES: Case[] = [
  {
    name: 'drain-durable',
    title: 'Drain, concurrency 100, appendfsync always',
    units: RATE,
    variants: drains([...ON_REDIS, 'bare, bulk'], DURABLE, 100),
  },
  {
    name: 'publish-durable',
    title: 'Single publishes, 100 in flight, appendfsync always',
    units: RATE,
    variants: each('publish', ON_REDIS, DURABLE),
  },
  {
    name: 'drain',
    title: 'Drain, concurrency 100, no persistence',
    units: RATE,
    variants: drains([...ALL, 'bare, bulk'], {}, 100),
  },
  {
    name: 'publish',
    title: 'Single publishes, 100 in flight, no persistence',
    units: RATE,
    variants: each('publish', ALL),
  },
  {
    name: 'keyed',
    title: 'Drain in key order, 1,000 keys, concurrency 100',
    units: RATE,
    variants: drains(['Ackline', 'GroupMQ'], {}, 100, 1000),
  },
  {
    name: 'drain-tenants',
    title: 'Drain of 1,000 tenants, against priorities, concurrency 100, appendfsync always',
    units: RATE,
    variants: among(['Ackline', 'BullMQ'], DURABLE, (run, system) =>
      run('drain', { system, concurrency: 100, tenants: 1000 }),
    ),
  },
  {
    name: 'workload',
    title: 'Four topics with keys and tenants, 1 KB, 5 ms handlers, 2% fail once, appendfsync always',
    units: { ...RATE, node: 'µs of Node CPU each', redis: 'µs of Redis CPU each' },
    variants: {
      Ackline: () => withServer(DURABLE, (run) => run('workload', { system: 'Ackline' })),
      BullMQ: () => withServer(DURABLE, (run) => run('workload', { system: 'BullMQ' })),
    },
  },
  {
    name: 'serial',
    title: 'Drain, concurrency 1',
    units: RATE,
    variants: drains(['Ackline', 'BullMQ', 'Bee-Queue'], {}, 1),
  },
  {
    name: 'latency',
    title: 'Idle latency from publish to handler',
    units: { median: 'ms median', p99: 'ms p99' },
    variants: each('latency', ALL),
  },
  {
    name: 'memory',
    title: 'Redis memory for a waiting message',
    units: { bytes: 'bytes' },
    variants: each('memory', ON_REDIS),
    rounds: 1,
    isCounted: true,
  },
  {
    name: 'drain-remote',
    title: 'Drain, concurrency 100, 2 ms round trip',
    units: RATE,
    variants: drains(['Ackline', 'BullMQ'], { roundTrip: 2 }, 100),
  },
  {
    name: 'publish-remote',
    title: 'Single publishes, 100 in flight, 2 ms round trip',
    units: RATE,
    variants: each('publish', ['Ackline', 'BullMQ', 'Bee-Queue'], { roundTrip: 2 }),
  },
  {
    name: 'backlog',
    title: 'A large backlog against a small one',
    units: { ...RATE, rss: 'MB peak worker memory' },
    variants: backlogs({ '2,000,000': { count: 2_000_000 }, '200,000': { count: 200_000 } }),
  },
  {
    name: 'groups',
    title: 'Ten groups against one, counting deliveries',
    units: RATE,
    variants: backlogs({ '10 groups': { count: 50_000, groups: 10 }, '1 group': { count: 500_000 } }),
  },
  {
    name: 'topics',
    title: 'A hundred topics against ten',
    units: RATE,
    variants: backlogs({ '100 topics': { count: 5000, topics: 100 }, '10 topics': { count: 50_000, topics: 10 } }),
  },
  {
    name: 'partitions-few-keys',
    title: 'Drain of 16 keys by one worker, on 16 partitions against one',
    units: RATE,
    variants: partitioned(16),
  },
  {
    name: 'partitions-many-keys',
    title: 'Drain of 1,000 keys by one worker, on 16 partitions against one',
    units: RATE,
    variants: partitioned(1000),
  },
  {
    name: 'partitions-remote',
    title: 'Drain of 1,000 keys by one worker, on 16 partitions against one, 10 ms round trip',
    units: RATE,
    variants: partitioned(1000, { roundTrip: 10 }),
  },
  {
    name: 'size',
    title: 'Large messages against small ones',
    units: { ...RATE, megabytes: 'MB/s' },
    variants: backlogs({ '100 KB': { count: 5000, bytes: 102_400 }, '100 B': { count: 500_000 } }),
  },
  {
    name: 'failures',
    title: 'One message in ten fails once',
    units: RATE,
    variants: backlogs({ '10% fail': { count: 500_000, failEvery: 10 }, 'none fail': { count: 500_000 } }),
  },
  {
    name: 'idle',
    title: 'An idle process with 100 subscriptions',
    units: {
      connections: 'connections',
      commands: 'commands/s',
      inScripts: 'with those in scripts',
      cpu: '% of a core',
    },
    variants: { Ackline: () => withServer({}, (run) => run('idle')) },
    rounds: 1,
  },
  {
    name: 'slowlog',
    title: 'The longest call in SLOWLOG, in ms',
    units: {
      publish: 'publish',
      drain: 'drain',
      trim: 'trim',
      keyed: '20 keys',
      retry: 'mass retry',
      redrive: 'redrive',
      tenants: 'tenants, priorities',
      kilobyte: '1 KB messages',
      mixed: '1 KB, keys, tenants',
      steps: 'steps',
      delayed: 'all due at once',
      deletion: 'deleting the topics',
      longest: 'the longest of all',
    },
    variants: { Ackline: () => withServer({}, (run) => run('longestCalls')) },
    rounds: 2,
  },
  {
    name: 'live',
    title: "An operator's calls on a group with 1,000,000 messages",
    units: {
      first: 'ms, first page',
      slowest: 'ms, slowest page',
      blockers: 'ms, blockers',
      rare: 'ms to find the last',
      skip: 'ms to skip 10,000',
      longest: 'ms, longest call',
    },
    variants: {
      blocked: () => withServer({}, (run) => run('lookIntoGroup', { isRead: true })),
      unread: () => withServer({}, (run) => run('lookIntoGroup', { isRead: false })),
    },
    rounds: 2,
  },
  ...IDLE_CASES,
  ...COST_CASES,
  ...TENANT_CASES,
  ...JOB_CASES,
  ...HTTP_CASES,
];
