import type { Case } from './report.js';
import { withServer } from './server.js';
import type { Figures } from './trials/load.js';

const settled = (bytes: number) => (): Promise<Figures> => withServer({}, (run) => run('settledMessage', { bytes }));
const grouped = (groups: number) => (): Promise<Figures> => withServer({}, (run) => run('statsOfGroups', { groups }));

/** Costs that could grow with the size of a message, a call or a deployment. */
export const COST_CASES: Case[] = [
  {
    name: 'settled-message',
    title: 'Ten idle groups with one settled message, a large one against a small one',
    units: { cpu: '% of a core, Redis', stats: 'ms for stats' },
    variants: { '8 MB': settled(8_000_000), '100 B': settled(100) },
    rounds: 1,
  },
  {
    name: 'stats-groups',
    title: 'The stats of a topic with many groups',
    units: { stats: 'ms', each: 'µs for each group' },
    variants: { '400 groups': grouped(400), '200 groups': grouped(200), '20 groups': grouped(20) },
    rounds: 2,
  },
  {
    name: 'publish-many',
    title: 'One publishMany of 1,000,000, to a topic with room and to one that fills',
    units: { blocked: 'ms, longest block', rss: 'MB more memory', seconds: 's', late: 'ms past the timeout' },
    variants: {
      'with room': () => withServer({}, (run) => run('publishMillion')),
      'timing out': () => withServer({}, (run) => run('publishMillionTooLate')),
    },
    rounds: 1,
  },
  {
    name: 'topic-churn',
    title: 'What stays after topics have been created, used and deleted',
    units: {
      heap1000: 'KB of heap, 1,000',
      heap2000: 'KB of heap, 2,000',
      keys1000: 'Redis keys, 1,000',
      keys2000: 'Redis keys, 2,000',
      stored1000: 'KB in Redis, 1,000',
      stored2000: 'KB in Redis, 2,000',
    },
    variants: { Ackline: () => withServer({}, (run) => run('churnTopics')) },
    rounds: 1,
    isCounted: true,
  },
];
