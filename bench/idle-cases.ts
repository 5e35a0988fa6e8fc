import type { Case } from './report.js';
import { withServer } from './server.js';
import type { Figures } from './trials/load.js';

/** Each arrangement is a trial of its own, so that none runs on code that an earlier one has optimised. */
async function latencies(system: 'Ackline' | 'BullMQ'): Promise<Figures> {
  const measure = (queues: number, busy: number): Promise<Figures> =>
    withServer({}, (run) => run('latencyAmong', { system, queues, busy }));
  const figures: Figures = {};
  for (const [name, queues, busy] of [
    ['alone', 1, 1],
    ['oneOfTen', 10, 1],
    ['inTurn', 10, 10],
  ] as const) {
    const { median, p99 } = await measure(queues, busy);
    Object.assign(figures, { [name]: median, [`${name}P99`]: p99 });
  }
  return figures;
}

export const IDLE_CASES: Case[] = [
  {
    name: 'latency-subscriptions',
    title: 'Idle latency with one subscription and with ten, against as many workers on as many queues',
    units: {
      alone: 'ms median, 1 alone',
      oneOfTen: 'ms median, 1 of 10',
      inTurn: 'ms median, 10 in turn',
      aloneP99: 'ms p99, 1 alone',
      oneOfTenP99: 'ms p99, 1 of 10',
      inTurnP99: 'ms p99, 10 in turn',
    },
    variants: { Ackline: () => latencies('Ackline'), BullMQ: () => latencies('BullMQ') },
  },
  {
    name: 'idle-writes',
    title: 'What 50 idle subscriptions add to the append-only file',
    units: { bytes: 'bytes/s' },
    variants: { Ackline: () => withServer({ isDurable: true }, (run) => run('idleWrites')) },
    rounds: 1,
    isCounted: true,
  },
  {
    name: 'idle-workers',
    title: 'What one message of 10 KB costs among 200 idle workers, each on a bus of its own',
    units: {
      calls: 'script calls',
      bytes: 'bytes sent to clients',
      idleCalls: 'calls/s when idle',
      idleBytes: 'bytes/s when idle',
    },
    variants: { Ackline: () => withServer({}, (run) => run('wakeWorkers')) },
    rounds: 1,
    isCounted: true,
  },
];
