import { expect, test } from 'vitest';
import { startChild, startRedis, until } from '../support/index.js';

const TOPICS = 'ackline:topics';

test.for(['the same bus', 'another bus'])(
  'a second thousand of topics that %s deletes leave nothing more in the heap or in Redis',
  { timeout: 240_000 },
  async (deleter) => {
    const { url, client } = await startRedis({ persistence: 'none' });
    const child = startChild(new URL('topic-churn.mjs', import.meta.url), {
      args: [url, deleter],
      execArgv: ['--expose-gc'],
    });
    const afterRound = async (round: number) => {
      const { heap } = await until(() => child.messages[round], 'the end of a round', { timeout: 120_000 });
      const keys = (await client.keys('*')).filter((key) => !key.includes(':interrupt:')).sort();
      const stored = { keys, marks: await client.hlen(TOPICS), bytes: await client.hstrlen(TOPICS, '#deletions') };
      child.send('go on');
      return { heap, stored };
    };
    const [first, second] = [await afterRound(0), await afterRound(1)];
    expect(second.stored).toEqual(first.stored);
    expect((second.heap - first.heap) / 1000).toBeLessThan(1000);
  },
);
