import type { Case } from './report.js';
import { type RunTrial, withServer } from './server.js';
import type { Figures } from './trials/load.js';

const durable = (work: (run: RunTrial) => Promise<Figures>) => (): Promise<Figures> =>
  withServer({ isDurable: true }, work);

const timeShare = (partitions: number, slowWork: number, weight: number): (() => Promise<Figures>) =>
  durable((run) => run('timeShare', { partitions, slowWork, weight }));

/** All of these run with appendfsync always and 50 slots. */
export const TENANT_CASES: Case[] = [
  {
    name: 'tenant-flood',
    title: '200 tenants beside an import of 100,000',
    units: { p99: "ms, the others' p99", importer: '% of slots for import' },
    variants: { Ackline: durable((run) => run('flood')) },
    rounds: 2,
  },
  {
    name: 'tenant-cold',
    title: "A second tenant's first message, behind a cold backlog of 1,000,000",
    units: { seconds: 's' },
    variants: { Ackline: durable((run) => run('coldBacklog')) },
    rounds: 2,
  },
  {
    name: 'tenant-time',
    title: 'A tenant with 10 ms handlers beside one with 200 ms handlers',
    units: { share: '% of the slot time', busy: '% of slots in use' },
    variants: { together: timeShare(1, 200, 1), apart: timeShare(4, 200, 1) },
    rounds: 1,
  },
  {
    name: 'tenant-weight',
    title: 'A tenant of weight 3 beside one of weight 1',
    units: { share: '% of the slot time', busy: '% of slots in use' },
    variants: { together: timeShare(1, 10, 3), apart: timeShare(4, 10, 3) },
    rounds: 1,
  },
  {
    name: 'tenant-failures',
    title: '200 tenants beside 20 that refuse connections and 20 that hang',
    units: {
      p99: "ms, the others' p99",
      opened: 'group breaker events',
      refusing: 's to resume, refusing',
      hanging: 's to resume, hanging',
    },
    variants: { Ackline: durable((run) => run('failingTenants')) },
    rounds: 2,
  },
  {
    name: 'tenant-outage',
    title: '10,000 tenants share an outage of 20 s',
    units: { calls: 'calls' },
    variants: {
      'at start': durable((run) => run('sharedOutage', { healthy: 0 })),
      'at speed': durable((run) => run('sharedOutage', { healthy: 50_000 })),
    },
    rounds: 1,
  },
  {
    name: 'tenant-held',
    title: 'Other tenants beside one that is held back with 500,000 waiting',
    units: { p99: 'ms p99', rate: 'messages/s' },
    variants: {
      paused: durable((run) => run('heldTenant', { waiting: 500_000, by: 'pause' })),
      limited: durable((run) => run('heldTenant', { waiting: 500_000, by: 'limit' })),
      'none held': durable((run) => run('heldTenant', { waiting: 0, by: 'pause' })),
    },
    rounds: 2,
  },
  {
    name: 'priorities',
    title: 'High messages behind 100,000 low ones, and then all three at once',
    units: { longest: 'ms, longest of 50', high: 'high for each low', normal: 'normal for each low' },
    variants: { Ackline: durable((run) => run('priorities')) },
    rounds: 2,
  },
  {
    name: 'tenant-memory',
    title: 'Redis memory for a waiting message that has been read ahead, 1,000 tenants',
    units: { bytes: 'bytes' },
    variants: { Ackline: () => withServer({}, (run) => run('tenantMemory')) },
    rounds: 1,
    isCounted: true,
  },
];
