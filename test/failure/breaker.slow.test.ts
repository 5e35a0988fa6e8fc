import { it } from 'vitest';
import { outage } from './breaker.js';
import { useRedis } from './support.js';

const shared = useRedis();

it.concurrent.for([
  ['they arrive at once, and calls fail at once', { bursts: 1, refusesIn: 0 }],
  ['they have 20 keys', { keys: 20 }],
  ['four workers share four partitions', { workers: 4, partitions: 4 }],
])('the breaker spends at most 100 calls on a 20 s outage, and then handles all 2,000, when %s', ([, shape], context) =>
  outage(shared, context, shape),
);
