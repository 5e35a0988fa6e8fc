import { once } from 'node:events';
import { describe, it } from 'vitest';
import { DeadLetter, Discard, RetryLater, topic } from '../../src/index.js';
import { gate, numbered, QUICK, range, sorted, startVolatileRedis, useRedis } from '../failure/support.js';
import { collect, drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startCluster, startProxy, startReplicated, until } from '../support/index.js';
import { keysWith } from './erase-support.js';

const shared = useRedis();
const confirm = true;

describe.concurrent('erase', () => {
  it('leaves nothing of a tenant that a client can read, and all of the others', async (context) => {
    const { expect } = context;
    const redis = await startVolatileRedis();
    context.onTestFinished(() => redis.stop());
    const bus = await openBus({ url: redis.url, durability: 'unchecked', monitor: { interval: 100 } }, context);
    const { admin } = bus;
    const orders = topic('orders', { partitions: 2, groups: ['offline'] });
    const [runs, aborted] = [[], []];
    const handle = async ({ data: { fate, tenant }, signal }) => {
      runs.push(tenant);
      if (fate === 'dead') throw new DeadLetter(`No account for ${tenant}`);
      if (fate === 'discard') throw new Discard(`No use for ${tenant}`);
      if (fate === 'retry') throw new RetryLater('1h', `Later for ${tenant}`);
      if (fate === 'run') await once(signal, 'abort').then(() => aborted.push(tenant));
    };
    await bus.subscribe(orders, 'main', handle, { ordered: 'strict', idempotency: {} });
    for (const tenant of ['secret', 'other']) {
      await admin.pause(orders, 'main', { tenant, key: 'paused' });
      await admin.setTenant(orders, 'main', tenant, { weight: 2, rateLimit: { max: 1000, per: '1h' } });
      const fates = ['done', 'dead', 'dead', 'discard', 'retry', 'retry', 'run', 'run', 'paused'];
      await bus.publishMany(
        orders,
        fates.map((fate, n) => ({ data: { fate, tenant }, tenant, key: fate, id: `${tenant}-${n}` })),
      );
      await bus.publish(orders, { tenant }, { tenant, delay: '1h' });
      await bus.publish(orders, { tenant }, { tenant, delay: '1h', timer: 'reminder' });
      await bus.schedule(orders, `${tenant}-report`, { cron: '0 0 1 7 *', tenant, keep: true, data: { tenant } });
    }
    await untilStats(bus, orders, 'main', (g) => g.blocked === 8 && g.inFlight === 2 && g.retrying + g.dead === 4);
    await admin.skip(orders, 'offline', { id: 'secret-0' });
    await admin.review(orders, 'main', { tenant: 'secret' }, { note: 'Called secret' });
    await admin.pause(orders, 'main', { tenant: 'secret' });
    await admin.setThresholds({ oldestAge: 1 });
    await until(async () => (await keysWith(redis, 'secret')).includes('ackline:{monitor}:events'), 'an alert');

    expect(await admin.previewErase(orders, { tenant: 'secret' })).toEqual({
      count: 11,
      places: { delayed: 2, stream: 9, retries: 1, dead: 2, discarded: 1, schedules: 1 },
      outboxRows: 0,
    });
    const [before, ran] = [await admin.previewErase(orders, { tenant: 'other' }), runs.length];
    expect(await admin.erase(orders, { tenant: 'secret' }, { confirm, by: 'ann' })).toBe(11);

    await until(() => aborted.length > 0, 'the handler to be aborted');
    let left: string[];
    const isClean = async () => {
      left = await keysWith(redis, 'secret');
      return left.length === 0;
    };
    await until(isClean, () => `nothing to be left, but ${left}`);
    expect([aborted, runs.length]).toEqual([['secret'], ran]);
    expect(await admin.previewErase(orders, { tenant: 'other' })).toEqual(before);
    expect(await admin.stats(orders)).toMatchObject({
      entries: 9,
      delayed: 2,
      loss: null,
      groups: {
        main: { waiting: 4, inFlight: 1, retrying: 1, dead: 1, discarded: 1, pausedKeys: 1, heldKeys: { count: 1 } },
        offline: { waiting: 9, dead: 0 },
      },
    });
    const actions = await admin.actions();
    expect(actions[0]).toMatchObject({ action: 'erase', by: 'ann', count: 11, details: { selector: 'tenant' } });
    expect(actions.filter(({ details }) => details.tenant === 'other')).toHaveLength(2);

    await admin.erase(orders, { tenant: 'other' }, { confirm });
    await until(async () => {
      const { usage } = await admin.stats(orders);
      return usage.groups === 0;
    }, 'the groups to hold no bytes');
    expect((await admin.stats(orders)).usage).toMatchObject({ stream: 0, delayed: 0, schedules: 0 });
  });

  it("tells a tenant's key from a key with no tenant, and frees a key whose letter it erases", async (context) => {
    const { expect } = context;
    const [bus, orders, runs] = [await shared.bus(context), topic(uniqueName()), []];
    const handle = ({ id }) => (id.endsWith('1') ? Promise.reject(new DeadLetter('No')) : runs.push(id));
    await bus.subscribe(orders, 'main', handle, { ordered: 'strict' });
    for (const tenant of [undefined, 'a', 'b']) {
      await bus.publishMany(
        orders,
        numbered(2, (n) => ({ tenant, key: 'k', id: `${tenant}${n + 1}` })),
      );
    }
    await untilStats(bus, orders, 'main', ({ dead }) => dead === 3);
    expect(await bus.admin.erase(orders, { key: 'k' }, { confirm })).toBe(2);
    expect(await bus.admin.erase(orders, { key: 'k', tenant: 'a' }, { confirm })).toBe(2);
    expect(await bus.admin.erase(orders, { id: 'b1' }, { confirm })).toBe(1);
    await drained(bus, orders, 'main');
    expect(await bus.admin.replay(orders, 'main')).toBe(1);
    await drained(bus, orders, 'main');
    expect([runs, await bus.admin.causes(orders, 'main')]).toEqual([['b2', 'b2'], []]);
  });

  it('keeps the backlog and its bytes right for groups at any position', async (context) => {
    const { expect } = context;
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['start'] })];
    const publish = () =>
      bus.publishMany(
        orders,
        numbered(1200, (n) => (n % 3 === 0 ? { key: 'gone', data: 'x'.repeat(2000) } : {})),
      );
    const middle = await bus.subscribe(orders, 'middle', () => {});
    await publish();
    await drained(bus, orders, 'middle');
    await middle.close();
    await publish();

    const progress = [];
    const onProgress = (count) => progress.push(count);
    expect(await bus.admin.erase(orders, { key: 'gone' }, { confirm, onProgress })).toBe(800);
    expect([progress.length > 1, progress.at(-1)]).toEqual([true, 800]);
    const { groups, entries, usage } = await bus.admin.stats(orders);
    expect([entries, groups.start.waiting, groups.middle.waiting]).toEqual([1600, 1600, 800]);
    expect(usage.stream / entries).toSatisfy((bytes) => bytes > 50 && bytes < 70);
    expect(groups.middle.usage.backlog / 800).toSatisfy((bytes) => bytes > 50 && bytes < 70);

    for (const group of ['start', 'middle']) await bus.subscribe(orders, group, () => {});
    expect((await drained(bus, orders, 'start')).handled).toBe(1600);
    expect((await drained(bus, orders, 'middle')).handled).toBe(2000);
    expect((await bus.admin.stats(orders)).loss).toBeNull();
  });

  it('catches messages that are moving, on a Cluster', async (context) => {
    const { expect } = context;
    const cluster = await startCluster({ persistence: 'none' });
    context.onTestFinished(() => cluster.stop());
    const [bus, orders] = [
      await openBus({ ...cluster.connection, durability: 'unchecked' }, context),
      topic('orders', { partitions: 3 }),
    ];
    const runs = { ordered: [], unordered: [] };
    const busy = gate();
    for (const group of Object.keys(runs)) {
      const handle = ({ data, tenant }) => {
        if (tenant !== 'gone') return runs[group].push(data);
        busy.open();
        throw new Error('Fails');
      };
      const options = { ordered: group === 'ordered', retry: { ...QUICK, attempts: 3 } };
      await bus.subscribe(orders, group, handle, options);
    }
    const describeOne = (n) => ({
      tenant: n % 2 ? 'gone' : `t${n % 10}`,
      key: `k${n % 50}`,
      delay: n % 7 ? 0 : n / 10,
    });
    await bus.publishMany(orders, numbered(800, describeOne));
    await busy.opened;

    expect(await bus.admin.erase(orders, { tenant: 'gone' }, { confirm })).toBe(400);
    expect((await bus.admin.previewErase(orders, { tenant: 'gone' })).count).toBe(0);
    for (const group of Object.keys(runs)) {
      await untilStats(bus, orders, group, ({ handled }) => handled === 400);
      expect(await drained(bus, orders, group)).toMatchObject({ dead: 0, blocked: 0, totals: { lost: 0 } });
      expect(sorted(runs[group])).toEqual(range(400).map((n) => 2 * n));
    }
    await until(async () => (await bus.admin.stats(orders)).usage.groups === 0, 'the groups to hold no bytes');
  });

  it('stops when it is aborted, and gives up on a publisher that goes on', async (context) => {
    const { expect } = context;
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.publishMany(
      orders,
      numbered(1200, () => ({ key: 'k' })),
    );
    const stop = new AbortController();
    const options = { confirm, signal: stop.signal, onProgress: () => stop.abort() };
    const count = await bus.admin.erase(orders, { key: 'k' }, options);
    expect([count > 0, (await bus.admin.stats(orders)).entries]).toEqual([true, 1200 - count]);
    expect(await bus.admin.actions({ topic: orders.name })).toMatchObject([{ outcome: 'cancelled', count }]);

    const log = `ackline:{${orders.name}:0}:log`;
    const onProgress = () => shared.redis.client.xadd(log, '*', 'ackline', 1, 'key', 'k', 'data', 1);
    await expect(bus.admin.erase(orders, { key: 'k' }, { confirm, onProgress })).rejects.toThrow('keep arriving');
  });

  async function withStaleReplica(context, durability = 'auto') {
    const set = await startReplicated({ persistence: 'none', replicas: 2 });
    const proxy = await startProxy(set.primary);
    context.onTestFinished(() => Promise.all([proxy.stop(), set.stop()]));
    await (await openBus({ url: proxy.url, durability }, context)).publish('orders', 'secret', { key: 'k' });
    const { admin } = await openBus({ url: proxy.url }, context);
    await set.inSync();
    for (const replica of set.replicas) set.link(replica).stall();
    return { set, proxy, erase: () => admin.erase('orders', { key: 'k' }, { confirm }) };
  }

  // A relay, like an unchecked publish, waits for no replica.
  it.for(['auto', 'unchecked'])(
    'outlasts a failover to a replica that lacks it, after an %s publish',
    async (level, context) => {
      const { set, proxy, erase } = await withStaleReplica(context, level);
      const erasing = erase();
      const isWaiting = async () => /flags=b.*cmd=wait/.test(await set.primary.client.client('LIST'));
      await Promise.race([erasing, until(isWaiting, 'the erase to wait for the replica')]);
      await set.primary.kill();
      proxy.target = await set.promote();
      context.expect([await erasing, await keysWith(set.primary, 'secret')]).toEqual([1, []]);
    },
  );

  it('fails while the replica does not answer, and resolves once that has it', async (context) => {
    const { set, erase } = await withStaleReplica(context);
    await context
      .expect(erase())
      .rejects.toMatchObject({ code: 'DURABILITY', message: context.expect.stringContaining('erase again') });
    set.link().resume();
    context.expect([await erase(), await keysWith(set.replicas[0], 'secret')]).toEqual([0, []]);
  });

  it('refuses what is unconfirmed or unclear', async (context) => {
    const { expect } = context;
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.publish(orders, 1, { key: 'k' });
    await expect(bus.admin.erase(orders, { key: 'k' }, {})).rejects.toThrow('confirm: true');
    for (const selector of [undefined, {}, { key: undefined }, { key: '' }, { key: 'k', id: 'x' }, { keys: 'k' }]) {
      await expect(bus.admin.erase(orders, selector, { confirm })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    }
    await expect(bus.admin.erase(orders, { key: 'k' }, { confirm, database: 'url' })).rejects.toThrow('a pg client');
    expect([(await bus.admin.stats(orders)).entries, await bus.admin.actions({ topic: orders.name })]).toEqual([1, []]);
  });

  it('erases what an adopted group has yet to take over from its old consumer', async (context) => {
    const [bus, name, { client }] = [await shared.bus(context), uniqueName(), shared.redis];
    const [events, runs] = [topic(name, { stream: name, groups: ['main'] }), []];
    const ids = [await client.xadd(name, '*', 'n', 0), await client.xadd(name, '*', 'n', 1)];
    await client.xgroup('CREATE', name, 'main', 0);
    await client.xreadgroup('GROUP', 'main', 'old', 'STREAMS', name, '>');
    await bus.publish(events, { n: '2' });
    context.expect(await bus.admin.erase(events, { id: ids[0] }, { confirm })).toBe(1);
    await bus.subscribe(events, 'main', ({ data }) => runs.push(data.n));
    const { totals } = await drained(bus, events, 'main');
    context
      .expect([runs.sort(), totals.lost, await collect(bus.admin.deadLetters(events, 'main'))])
      .toEqual([['1', '2'], 0, []]);
  });
});
