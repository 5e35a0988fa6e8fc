import { test } from 'vitest';
import { expectCostOfOne } from './cost.js';

test.runIf(process.platform === 'linux')(
  '100,000 kept schedules cost the same commands as one',
  { timeout: 240_000 },
  (context) => expectCostOfOne(context, 100_000, 1000),
);
