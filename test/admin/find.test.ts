import { describe, expect, test } from 'vitest';
import { DeadLetter, Discard, RetryLater, topic } from '../../src/index.js';
import { collect, drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { failing, idsOf, sharedRedis, topicWithLetters } from './support.js';

const redis = sharedRedis();
const statesOf = (found) => found.places.map(({ group, state }) => `${group} ${state}`);
const filler = (count, options = {}) => Array.from({ length: count }, (_, n) => ({ data: n, ...options }));

describe.concurrent('find', () => {
  test('says where one message is in each group', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = topic(uniqueName(), { partitions: 2, groups: ['offline'] });
    await bus.publishMany(orders, [
      { data: 1, id: 'first', key: 'k' },
      { data: 2, id: 'second', key: 'k' },
    ]);
    const throwing = (error) => () => Promise.reject(error);
    await bus.subscribe(orders, 'busy', ({ signal }) => new Promise((end) => signal.addEventListener('abort', end)));
    await bus.subscribe(orders, 'done', () => {});
    await bus.subscribe(orders, 'failing', throwing(new DeadLetter('no')));
    await bus.subscribe(orders, 'picky', throwing(new Discard('no')));
    await bus.subscribe(orders, 'waiting', throwing(new RetryLater('1h')));
    for (const group of ['done', 'failing', 'picky']) await drained(bus, orders, group);
    await untilStats(bus, orders, 'waiting', ({ retrying }) => retrying === 1);
    const { workers } = await untilStats(bus, orders, 'busy', ({ inFlight, blocked }) => inFlight && blocked);

    const { message, places } = await bus.admin.find(orders, 'first');
    expect(message).toMatchObject({ id: 'first', key: 'k', data: 1 });
    expect(places).toMatchObject([
      { group: 'busy', state: 'in-flight', worker: workers[0].id },
      { group: 'done', state: 'settled' },
      { group: 'failing', state: 'dead', attempts: [{ error: { message: 'no' } }] },
      { group: 'offline', state: 'unread' },
      { group: 'picky', state: 'discarded' },
      { group: 'waiting', state: 'retrying', attempts: [{ error: { name: 'RetryLater' } }] },
    ]);
    expect(places[5].dueAt - Date.now()).toBeGreaterThan(3_000_000);
    expect((await bus.admin.letter(orders, 'failing', places[2].handle)).id).toBe('first');
    expect(statesOf(await bus.admin.find(orders, 'second'))).toEqual(
      expect.arrayContaining(['busy blocked', 'waiting blocked']),
    );
    expect(await bus.admin.find(orders, 'firs')).toBeUndefined();
  });

  test('looks past thousands of other messages, and can be stopped', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = topic(uniqueName(), { groups: ['billing'] });
    const at = new Date('2999-01-01');
    await bus.publish(orders, 'soon', { id: 'soon', at });
    await bus.publishMany(orders, [...filler(1200), ...filler(1200, { at }), { data: 'last', id: 'last' }]);

    expect(statesOf(await bus.admin.find(orders, 'last'))).toEqual(['billing unread']);
    expect((await bus.admin.find(orders, 'soon')).places).toMatchObject([{ state: 'delayed', dueAt: at }]);
    await expect(bus.admin.find(orders, 'x', { signal: AbortSignal.abort() })).rejects.toMatchObject({
      code: 'ABORTED',
    });
  });

  test('finds a redriven message that history no longer has, and both places of a replayed one', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(700), {}, 100);
    await bus.admin.replay(orders, 'billing');
    expect(statesOf(await bus.admin.find(orders, 'm1')).sort()).toEqual(['billing dead', 'billing unread']);

    await bus.admin.redrive(orders, 'billing');
    await redis.client.xtrim(`ackline:{${orders}:0}:log`, 'MAXLEN', 0);
    for (const n of [0, 350, 699]) {
      expect(await bus.admin.find(orders, `m${n}`)).toMatchObject({
        message: { data: { n } },
        places: [{ state: 'waiting', attempts: [{}] }],
      });
    }
  });
});

describe.concurrent('tail', () => {
  test('follows new messages on every partition, and no group notices', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = topic(uniqueName(), { partitions: 2, groups: ['billing'] });
    await bus.publish(orders, 'before');
    const [stop, seen] = [new AbortController(), []];
    const onReady = () => bus.publishMany(orders, filler(1500));
    for await (const { data } of bus.admin.tail(orders, { signal: stop.signal, onReady })) {
      if (seen.push(data) === 1500) stop.abort();
    }

    expect(seen.sort((a, b) => a - b)).toEqual(filler(1500).map(({ data }) => data));
    const { groups } = await bus.admin.stats(orders);
    expect(groups).toEqual({ billing: expect.objectContaining({ waiting: 1501, inFlight: 0 }) });
  });

  test('starts in history if asked, and ends when the bus closes', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(3));
    let isReady = false;
    const messages = collect(bus.admin.tail(orders, { from: 'start', onReady: () => (isReady = true) }));
    await until(() => isReady, 'the tail to start');
    await bus.close();
    expect(idsOf(await messages)).toEqual(['m0', 'm1', 'm2']);
  });
});

test('tells a handled message from one that the group never got, or that may have been purged', async () => {
  const bus = await openBus({ url: redis.url });
  const orders = await topicWithLetters(bus, failing(1));
  await bus.subscribe(orders, 'done', () => {});
  await bus.subscribe(orders, 'late', () => {}, { from: 'now' });
  await drained(bus, orders, 'done');
  await bus.admin.purge(orders, 'billing', {}, { confirm: true });
  const ends = async () =>
    (await bus.admin.find(orders, 'm0')).places.map(({ state, settledAs }) => settledAs ?? state);
  expect(await ends()).toEqual(['handled-or-purged', 'settled', 'never-received']);

  await bus.admin.replay(orders, 'late');
  await drained(bus, orders, 'late');
  expect(await ends()).toEqual(['handled-or-purged', 'settled', 'settled']);
});
