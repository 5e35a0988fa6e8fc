import { describe, test } from 'vitest';
import { topic } from '../../src/index.js';
import { openBus } from '../support/bus.js';
import { startChild, startCluster, startProxy, startReplicated, startSentinel, until } from '../support/index.js';
import { expectEachOnce, moreTicks, setUp, ticksIn, timesOf } from './support.js';

const DECLARER = new URL('./declarer.mjs', import.meta.url);

function startDeclarer(context, connect: object, schedule: object) {
  const child = startChild(DECLARER, { args: [JSON.stringify({ connect, schedule })] });
  context.onTestFinished(() => child.stop());
  return child;
}

describe.concurrent('each tick is published once', () => {
  test('by five processes that start, die and declare again at random', async (context) => {
    const { redis, ticks } = await setUp(context);
    const start = () => startDeclarer(context, { url: redis.url, durability: 'unchecked' }, { every: 100, data: 1 });
    const children = Array.from({ length: 5 }, start);
    await Promise.all(children.map((child) => child.message()));
    for (let round = 0; round < 12; round++) {
      const at = Math.floor(Math.random() * children.length);
      const othersAreUp = children.some((child, index) => index !== at && child.messages.length > 0);
      if (round % 2 === 0 && othersAreUp) {
        await children[at].kill(round % 4 === 0 ? 'SIGKILL' : 'SIGTERM');
        children[at] = start();
      } else {
        for (const child of children) child.send('declare');
      }
      await moreTicks(ticks, 2);
    }
    expectEachOnce(timesOf(await ticks()), 100);
  });

  test.for(['failover', 'killPrimary'])('through Sentinel and %s', async (fault, context) => {
    const set = await startSentinel({
      replicas: 2,
      persistence: 'none',
      downAfter: fault === 'failover' ? 5000 : 2000,
    });
    context.onTestFinished(() => set.stop());
    for (const bus of [await openBus(set.connection, context), await openBus(set.connection, context)]) {
      await bus.schedule('reports', 'tick', { every: 200, data: 1 });
    }
    const ticks = async () => ticksIn(await set.primary());
    const [first] = await moreTicks(ticks, 3);
    await set[fault]();
    const failedOverAt = Date.now();
    await until(async () => (await ticks()).at(-1).time > failedOverAt, 'ticks on the new primary');
    const times = timesOf(await ticks());
    context.expect(times[0]).toBe(first.time);
    expectEachOnce(times, 200);
  });

  test('in a Cluster, on the partition of its tenant, while that moves', async (context) => {
    const cluster = await startCluster({ persistence: 'none' });
    context.onTestFinished(() => cluster.stop());
    const bus = await openBus({ ...cluster.connection, durability: 'unchecked' }, context);
    const reports = topic('reports', { partitions: 4 });
    const seen = { a: [], b: [], c: [] };
    await bus.subscribe(reports, 'main', ({ tenant, scheduledAt }) => seen[tenant].push(+scheduledAt));
    for (const tenant of Object.keys(seen)) {
      await bus.schedule(reports, `of-${tenant}`, { every: 200, tenant, keep: tenant === 'c', data: 1 });
    }
    const partition = (await cluster.slotOf('a')) % 4;
    const key = `ackline:{reports:${partition}}:schedules`;
    context.expect(await (await cluster.ownerOf(key)).client.hkeys(key)).toContain('of-a');

    await cluster.moveSlot(key);
    const movedAt = Date.now();
    await until(() => Object.values(seen).every((times) => times.at(-1) > movedAt + 400), 'ticks after the move');
    for (const times of Object.values(seen)) expectEachOnce([...new Set(times)], 200);
    context.expect((await bus.admin.schedules(reports)).schedules).toHaveLength(3);
  });

  test('when a reply is lost, or a call arrives late', async (context) => {
    const { redis, open, ticks } = await setUp(context);
    const proxy = await startProxy(redis);
    context.onTestFinished(() => proxy.stop());
    const bus = await open({ url: proxy.url });
    // With so short a window, remembered ids cannot be what stops a second copy.
    await bus.schedule(topic('reports', { dedupWindow: 1 }), 'tick', { every: 100, data: 1 });
    await moreTicks(ticks, 1);
    await proxy.dropReply('"advances"');
    const late = await proxy.holdRequest('"advances"');
    await moreTicks(ticks, 2);
    await late.deliver();
    expectEachOnce(timesOf(await moreTicks(ticks, 2)), 100);
  });
});

describe.concurrent('a process', () => {
  test('that is killed gives way to the older one, and one that closes leaves nothing running', async (context) => {
    const { redis, open } = await setUp(context);
    const start = (every) => startDeclarer(context, { url: redis.url, durability: 'unchecked' }, { every, data: 1 });
    const { admin } = await open();
    const old = start('1h');
    await old.message();
    const fresh = start('2h');
    await fresh.message();
    context.expect(await admin.schedule('reports', 'tick')).toMatchObject({ everyMs: 7_200_000 });

    await fresh.kill();
    await until(async () => (await admin.schedule('reports', 'tick')).everyMs === 3_600_000, 'the older declaration');
    old.send('close');
    context.expect(await old.exited).toEqual({ code: 0, signal: null });
    context.expect(await admin.schedule('reports', 'tick')).toMatchObject({ declared: false });
  });

  test('holds ticks back while no replica can confirm them', async (context) => {
    const set = await startReplicated({ persistence: 'none' });
    context.onTestFinished(() => set.stop());
    const bus = await openBus({ url: set.url }, context);
    await bus.schedule('reports', 'tick', { every: 100, data: 1 });
    await moreTicks(() => ticksIn(set.primary), 2);

    set.link().refuse();
    set.link().cut();
    await until(() => /A confirm needs 1 replica/.test(bus.health().warnings[0]?.warning), 'the warning');
    await until(async () => (await bus.admin.stats('reports')).schedules.overdue?.forMs > 1000, 'ticks to wait');
    set.link().resume();
    const resumedAt = Date.now();
    await until(async () => (await ticksIn(set.replicas[0])).at(-1)?.time > resumedAt, 'the ticks on the replica');
    expectEachOnce(timesOf(await ticksIn(set.replicas[0])), 100);
  });
});
