import { describe, expect, test } from 'vitest';
import { openBus, uniqueName, untilStats } from '../support/bus.js';
import { startChild, startRedis, until } from '../support/index.js';
import { failing, idsOf, sharedRedis, topicWithLetters } from './support.js';

const redis = sharedRedis();

describe.concurrent('the record of actions', () => {
  test('says who did what to how many, and outlives the topic', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(4));
    const by = 'ann';
    await bus.admin.pause(orders, 'billing', { by });
    await bus.admin.review(orders, 'billing', { ids: idsOf(failing(12)) }, { by, note: 'seen' });
    await bus.admin.purge(orders, 'billing', { id: 'm0' }, { by, confirm: true });
    await bus.admin.redrive(orders, 'billing', { id: 'm1' }, { by });
    expect(await bus.admin.previewReplay(orders, 'billing', new Date('2999-01-01'))).toBe(0);
    expect(await bus.admin.replay(orders, 'billing', 'start', { by })).toBe(4);
    await bus.admin.resume(orders, 'billing', { by });
    await bus.admin.deleteGroup(orders, 'billing', { by });
    await bus.admin.deleteTopic(orders);

    const actions = (await bus.admin.actions({ topic: orders })).reverse();
    expect(actions.map(({ action, count }) => `${action} ${count ?? '-'}`).join(', ')).toBe(
      'pause -, review 4, purge 1, redrive 1, replay 4, resume -, delete-group 7, delete-topic 4',
    );
    expect(actions[1]).toMatchObject({ by, group: 'billing', outcome: 'done', details: { note: 'seen' } });
    expect(actions[1].details.filter.ids.at(-1)).toBe('and 2 more');
    expect(Math.abs(actions[0].at - Date.now())).toBeLessThan(60_000);
    expect(actions.at(-1).by).toContain('@');
  });

  test('shows an action as interrupted once its killed process has been silent for 30 seconds', async (context) => {
    await using own = await startRedis();
    const bus = await openBus({ url: own.url }, context);
    const orders = await topicWithLetters(bus, failing(2));
    const [order, heartbeats] = ['order', 'heartbeats'].map((name) => `ackline:{actions}:${name}`);
    const outcome = async () => (await bus.admin.actions())[0].outcome;
    await using child = startChild('test/admin/fixtures/slow-redrive.mjs', { args: [own.url, orders] });
    await until(async () => (await bus.admin.actions())[0]?.count === 1, 'the first dead letter');

    // In place of waiting, the stored times are moved back. A process that is alive makes up for that.
    const [id] = await own.client.zrange(order, 0, 0);
    await own.client.zincrby(order, -3_600_000_000, id);
    await own.client.hincrby(heartbeats, id, -30_000);
    await until(async () => (await outcome()) === 'started', 'the next heartbeat');
    await child.kill();
    expect(await outcome()).toBe('started');
    await own.client.hincrby(heartbeats, id, -30_000);
    expect(await bus.admin.actions()).toMatchObject([{ action: 'redrive', count: 1, outcome: 'interrupted' }]);

    await bus.admin.pause(orders, 'billing');
    expect(await own.client.hkeys(heartbeats)).toEqual([id]);
  });

  test('reads the entries of 0.1.0, which have no heartbeat', async (context) => {
    const prefix = uniqueName('prefix');
    const bus = await openBus({ url: redis.url, prefix }, context);
    for (const [id, ago, outcome] of [
      ['new', 0, 'started'],
      ['killed', 60_000, 'started'],
      ['ended', 120_000, 'done'],
    ]) {
      const json = JSON.stringify({ by: id, action: 'redrive', topic: 'orders', details: {}, count: 3, outcome });
      await redis.client.zadd(`${prefix}:{actions}:order`, (Date.now() - ago) * 1000, id);
      await redis.client.hset(`${prefix}:{actions}:records`, id, json);
    }
    expect((await bus.admin.actions()).map(({ outcome }) => outcome)).toEqual(['started', 'interrupted', 'done']);
  });

  test('does not get an erased name back from an action that was running', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const messages = failing(2).map((message) => ({ ...message, tenant: 'lovelace' }));
    const orders = await topicWithLetters(bus, messages);
    const cancel = new AbortController();
    const redriving = bus.admin.redrive(
      orders,
      'billing',
      { tenant: 'lovelace' },
      { rate: 0.01, signal: cancel.signal },
    );
    await untilStats(bus, orders, 'billing', ({ dead }) => dead === 1);
    await bus.admin.erase(orders, { tenant: 'lovelace' }, { confirm: true });
    cancel.abort();
    await redriving;

    const actions = await bus.admin.actions({ topic: orders });
    expect(actions).toMatchObject([{ action: 'erase' }, { action: 'redrive', count: 1, outcome: 'cancelled' }]);
    expect(JSON.stringify(actions)).not.toContain('lovelace');
  });

  test('keeps the last thousand', async (context) => {
    const prefix = uniqueName('prefix');
    const bus = await openBus({ url: redis.url, prefix }, context);
    const orders = await topicWithLetters(bus, failing(1));
    await bus.admin.pause(orders, 'billing');
    for (let round = 0; round < 10; round++) {
      await Promise.all(Array.from({ length: 100 }, () => bus.admin.setThresholds({ discards: 5 })));
    }

    const actions = await bus.admin.actions({ limit: 1000 });
    expect(actions.map(({ action }) => action)).toEqual(Array(1000).fill('thresholds'));
    expect(await redis.client.hlen(`${prefix}:{actions}:records`)).toBe(1000);
  });
});
