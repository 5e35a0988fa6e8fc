import { describe, test } from 'vitest';
import { aboutSchedules, commandsOfThreeLooks, expectCostOfOne } from './cost.js';
import { setUp } from './support.js';

describe.runIf(process.platform === 'linux').concurrent('between ticks', () => {
  test('a topic with no schedules costs a subscriber one command a second', async (context) => {
    const { redis, open } = await setUp(context);
    const bus = await open({ monitor: false });
    for (const group of ['a', 'b']) await bus.subscribe('reports', group, () => {});
    context.expect(aboutSchedules(await commandsOfThreeLooks(redis))).toEqual(['hget', 'hget', 'hget']);
  });

  test('1,000 kept schedules cost the same commands as one', (context) => expectCostOfOne(context, 1000, 300));
});
