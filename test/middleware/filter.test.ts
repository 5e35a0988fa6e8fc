import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { topic } from '../../src/index.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { ONCE, useRedis } from './support.js';

const { open } = useRedis();
const filter = ({ data }) => typeof data === 'number';
const rateLimit = { max: 3, per: '1h' };

describe.concurrent.for(['no middleware', 'middleware'])('a filter, with %s', (kind) => {
  const setUp = async (context) => {
    const bus = await open(context);
    if (kind === 'middleware') bus.use({ handle: (_, next) => next() });
    return { bus, name: uniqueName() };
  };

  test.for([
    ['subscribe', { rateLimit }],
    ['subscribeBatch', { rateLimit, wait: 0 }],
    ['subscribe', { perTenant: { rateLimit } }],
  ])('frees keys and spends no rate on what it passes over: %s %j', async ([subscribe, limit], context) => {
    const { bus, name } = await setUp(context);
    const tenant = limit.perTenant && 'acme';
    const items = [...'abcdefgh', 1, ...'ijklmnop', 2, 3, 4].map((data) => ({ data, key: 'k', tenant }));
    await bus.publishMany(name, items);
    const seen = [];
    const handler = (given) => void seen.push(...[given].flat().map(({ data }) => data));
    await bus[subscribe](topic(name, { schema: z.number() }), 'main', handler, { filter, ...limit });

    const stats = await untilStats(bus, name, 'main', ({ handled, inFlight }) => handled >= 3 && inFlight === 0);
    expect(stats).toMatchObject({ waiting: 1, totals: { filtered: 16, retried: 0 } });
    expect(seen).toEqual([1, 2, 3]);
  });

  test('answers a request, and gives a tracked message a status', async (context) => {
    const { bus, name } = await setUp(context);
    await bus.subscribe(name, 'main', () => {}, { filter });
    await expect(bus.request(name, 'main', 'a', { id: 'm' })).rejects.toMatchObject({ code: 'DISCARDED' });
    expect(await bus.status(name, 'main', 'm')).toMatchObject({ state: 'discarded', error: { name: 'Filtered' } });
    expect(bus.failures).toEqual([]);
  });

  test('makes a dead letter of a message that is halfway through its steps', async (context) => {
    const { bus, name } = await setUp(context);
    const [undone, retry] = [[], { base: 1 }];
    let isNarrowed = false;
    const handler = async ({ step }) => {
      await step('charge', () => 5);
      isNarrowed = true;
      throw new Error('Not this time');
    };
    await bus.publish(name, 1);
    await bus.subscribe(name, 'main', handler, {
      retry,
      filter: () => !isNarrowed,
      onDead: ({ steps }) => undone.push(steps),
    });
    expect(await drained(bus, name, 'main')).toMatchObject({ dead: 1, totals: { filtered: 0 } });
    await untilStats(bus, name, 'main', ({ onDeadPending }) => onDeadPending === 0);
    expect(undone).toEqual([{ charge: 5 }]);
  });

  test('drops nothing if it throws or gives no boolean', async (context) => {
    const { bus, name } = await setUp(context);
    const answers = [() => undefined, async () => false, () => JSON.parse('{')];
    await bus.publishMany(name, [{ data: 0 }, { data: 1 }, { data: 2 }]);
    await bus.subscribe(name, 'main', () => {}, { ...ONCE, filter: ({ data }) => answers[data]() });
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 0, dead: 3, totals: { filtered: 0 } });
  });
});
