import { setTimeout as sleep } from 'node:timers/promises';
import { describe, test } from 'vitest';
import { topic } from '../../src/index.js';
import { replicate } from '../../src/publish/replicate.js';
import { responsiveReplicas } from '../../src/redis/info.js';
import { replicasCatchUp } from '../../src/redis/lagging-replicas.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startReplicated, startSentinel, until } from '../support/index.js';

/** Like the relay, this sets no replica level. */
const openFeeder = (url: string, context) => openBus({ url, durability: 'unchecked' }, context);

describe.concurrent('a replica that is steadily over a second behind', () => {
  async function startLagging(context) {
    const set = await startReplicated({ persistence: 'none' });
    context.onTestFinished(() => set.stop());
    set.link().latency = 700;
    return set;
  }

  test('confirms a publish once it has the message, and then a step', async (context) => {
    const set = await startLagging(context);
    const bus = await openBus({ url: set.url }, context);
    await bus.subscribe('orders', 'main', ({ step }) => step('a', () => 1));

    await bus.publish('orders', 1);

    context.expect(await set.replicas[0].client.xlen('ackline:{orders:0}:log')).toBe(1);
    context.expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 1, totals: { retried: 0 } });
  });

  test('confirms the publishes of many partitions, and is asked by WAIT again once it has caught up', async (context) => {
    const set = await startLagging(context);
    const [bus, orders] = [await openBus({ url: set.url }, context), topic('orders', { partitions: 64 })];
    const publishes = [];
    // Each comes in a turn of its own, and so would get a WAIT of its own.
    for (let n = 0; n < 64; n++) await sleep(5, publishes.push(bus.publish(orders, n, { key: `k${n}` })));
    context.expect(await Promise.all(publishes)).toHaveLength(64);

    set.link().latency = 0;
    await set.primary.client.config('RESETSTAT');
    const usesWait = async () =>
      (await bus.publish(orders, 0)) && (await set.primary.info('commandstats')).cmdstat_wait;
    await until(usesWait, 'a publish that is confirmed by WAIT');
  });

  test('confirms a publish on a server with no other writes, though it is seconds behind', async (context) => {
    const set = await startLagging(context);
    const bus = await openBus({ url: set.url }, context);
    // Redis's own pings would move the replica's offset, as other writes do.
    await set.primary.client.config('SET', 'repl-ping-replica-period', 50);
    await bus.publish('orders', 1);
    set.link().latency = 2500;

    await bus.publish('orders', 2);

    context.expect(await set.replicas[0].client.xlen('ackline:{orders:0}:log')).toBe(2);
  });

  test('lets steps and onDead go on where only the outbox feeds the topic', async (context) => {
    const set = await startLagging(context);
    const [bus, undone] = [await openBus({ url: set.url }, context), []];
    const chargeAndFail = ({ step }) => step('charge', () => 1).then(() => Promise.reject(new Error('No stock')));
    const onDead = ({ steps }) => undone.push(steps);
    await bus.subscribe('orders', 'main', chargeAndFail, { retry: { attempts: 1 }, onDead });

    await (await openFeeder(set.url, context)).publish('orders', 1);

    context.expect(await until(() => undone[0], 'onDead')).toEqual({ charge: 1 });
  });
});

test.concurrent.for([400, 700])(
  "many partitions' steps let publishes pass a replica that is %i ms away",
  async (latency, context) => {
    await using set = await startReplicated({ persistence: 'none' });
    const [bus, orders] = [await openBus({ url: set.url }, context), topic('orders', { partitions: 64 })];
    const finishers = [];
    const handler = ({ step }) => step('a', () => new Promise((resolve) => finishers.push(resolve)));
    await bus.subscribe(orders, 'main', handler, { concurrency: 128 });
    const items = Array.from({ length: 64 }, (_, n) => ({ data: n, key: `k${n}` }));
    await bus.publishMany(orders, items);
    await until(() => finishers.length === 64, 'every job to start');

    // WAIT is slow at the one distance, and fails at the other.
    set.link().latency = latency;
    // Each ends in a turn of its own, and so would get a WAIT of its own.
    for (const finish of finishers) await sleep(5, finish(1));

    await bus.publish(orders, 64, { delay: '1h', timeout: '20s' });
    context.expect(await untilStats(bus, 'orders', 'main', ({ handled }) => handled === 64)).toMatchObject({ dead: 0 });
  },
);

test('a replica that catches up counts, whatever lag the primary reports for it', async (context) => {
  await using set = await startReplicated({ persistence: 'none' });
  await set.primary.client.set('a', 1);
  const readInfo = async () => {
    const info = await set.primary.info('replication');
    // This is what a primary reports just after its clock was set back.
    return { ...info, slave0: info.slave0.replace(/lag=\d+/, 'lag=-40') };
  };
  await set.primary.client.wait(1, 0);
  await set.primary.client.set('a', 2);

  context.expect(await replicasCatchUp('primary', 1, readInfo, () => true)).toBe(true);
});

test.concurrent('a replica that answers and never moves is given up on after 8 s', async (context) => {
  let polls = 0;
  const stuck = { master_repl_offset: '9', slave0: 'ip=h,port=1,state=online,offset=1,lag=0' };
  const readInfo = async () => ++polls && stuck;

  context.expect(await replicasCatchUp('stuck', 1, readInfo, () => true)).toBe(false);
  // Polls are 100 ms apart, and a busy machine only makes them fewer.
  context.expect(polls).toBeLessThan(90);
});

test.concurrent('a topic that has gone does not fail the wait that it shares with another', async (context) => {
  await using set = await startReplicated({ persistence: 'none' });
  const bus = await openBus({ url: set.url }, context);
  const catalog = catalogOf(bus);
  for (const name of ['gone', 'orders']) await bus.publish(name, 1);
  const partitions = await Promise.all(
    ['gone', 'orders'].map(async (name) => (await catalog.find(name)).partitions[0]),
  );
  const { runId } = await partitions[0].connection();
  await set.primary.client.del('ackline:{gone:0}:meta');

  const waits = await Promise.allSettled(partitions.map((partition) => replicate(catalog, partition, runId, 1)));

  context.expect(waits).toMatchObject([{ reason: { code: 'NOT_FOUND' } }, { status: 'fulfilled' }]);
});

test('a step is not confirmed by a primary that has been demoted meanwhile', async (context) => {
  await using set = await startReplicated({ persistence: 'none' });
  const bus = await openBus({ url: set.url }, context);
  let isStored = false;
  await bus.subscribe('orders', 'main', async ({ step }) => {
    await step('a', () => set.link().stall());
    isStored = true;
  });
  await (await openFeeder(set.url, context)).publish('orders', 1);
  await until(async () => (await set.primary.info('commandstats')).cmdstat_wait, 'a WAIT');

  await Promise.all([
    set.replicas[0].client.replicaof('no', 'one'),
    set.primary.client.replicaof('127.0.0.1', set.replicas[0].port),
  ]);

  await until(() => !bus.health().ok, 'the worker to notice');
  context.expect(isStored).toBe(false);
});

describe.concurrent('under Sentinel, on a topic that only the outbox feeds,', () => {
  test("the steps of many partitions that wait for a lost replica do not hold up the bus's publishes", async (context) => {
    await using set = await startSentinel({ persistence: 'none', replicas: 2 });
    const [bus, orders] = [await openBus(set.connection, context), topic('orders', { partitions: 64 })];
    let started = 0;
    const handler = async ({ step }) => {
      await step('a', () => 1);
      started++;
      await until(() => !set.servers[2].running, 'the replica to be lost');
      await step('b', () => 1);
    };
    await bus.subscribe(orders, 'main', handler, { concurrency: 64 });
    const items = Array.from({ length: 64 }, (_, n) => ({ data: n, key: `k${n}` }));
    await (await openFeeder(set.servers[0].url, context)).publishMany(orders, items);
    await until(() => started === 64, 'every job to start');
    await set.servers[0].client.config('RESETSTAT');

    await set.servers[2].kill();
    await until(async () => (await set.servers[0].info('commandstats')).cmdstat_wait, 'a WAIT');

    // A WAIT of a second for each partition would outlast this publish.
    await bus.publish('other', 1, { timeout: '20s' });
    context.expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 64 });
  });

  test('a step that ends during a planned failover is not lost with the old primary', async (context) => {
    await using set = await startSentinel({ persistence: 'none' });
    const bus = await openBus(set.connection, context);
    const [old, replica] = set.servers;
    let runs = 0;
    let storedOn = [];
    await bus.subscribe('orders', 'main', async ({ step }) => {
      await step('a', () => 1);
      await step('b', async () => {
        if (runs++ > 0) return;
        await set.startFailover();
        await until(async () => (await old.info('replication')).connected_slaves === '0', 'the promotion');
      });
      storedOn = await replica.client.hvals('ackline:{orders:0}:jobs:main');
    });

    await (await openFeeder(old.url, context)).publish('orders', 1);
    await untilStats(bus, 'orders', 'main', ({ handled }) => handled === 1);

    context.expect(storedOn.join()).toContain('"b"');
  });

  test("a worker's first step is not confirmed by a replica that still follows the old primary", async (context) => {
    await using set = await startSentinel({ persistence: 'none', replicas: 2, stockPeriods: true });
    const bus = await openBus(set.connection, context);
    const [old] = set.servers;
    let promoted: (typeof set.servers)[number];
    let storedOn = [];
    await bus.subscribe('orders', 'main', async ({ step }) => {
      await step('a', async () => {
        promoted ??= await set.startFailover();
        await until(async () => (await old.info('replication')).connected_slaves !== '2', 'the promotion');
      });
      storedOn = await promoted.client.hvals('ackline:{orders:0}:jobs:main');
    });

    await (await openFeeder(old.url, context)).publish('orders', 1);
    await untilStats(bus, 'orders', 'main', ({ handled }) => handled === 1);

    context.expect(storedOn.join()).toContain('"a"');
  });

  test('a step that waits because no Sentinel answers says so once, and goes on when they are back', async (context) => {
    await using set = await startSentinel({ persistence: 'none' });
    const bus = await openBus(set.connection, context);
    const allowSentinels = (rule) =>
      Promise.all(set.sentinels.map(({ client }) => client.acl('SETUSER', 'default', rule)));
    const warnings = () => bus.logs.filter((line) => JSON.stringify(line).includes('Steps wait'));
    let isStored = false;
    await bus.subscribe('orders', 'main', async ({ step }) => {
      await step('a', () => allowSentinels('-sentinel|master').then(() => 1));
      isStored = true;
    });
    await (await openFeeder(set.servers[0].url, context)).publish('orders', 1);

    await until(() => warnings().length > 0, 'the warning');
    context.expect(isStored).toBe(false);
    await allowSentinels('+sentinel|master');

    context.expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 1, totals: { retried: 0 } });
    context.expect(warnings()).toHaveLength(1);
  });

  test('steps go on without the Sentinels once a replica that fell silent answers again', async (context) => {
    await using set = await startSentinel({ persistence: 'none', replicas: 2 });
    const bus = await openBus(set.connection, context);
    const [primary, replica] = set.servers;
    const fallSilent = async () => {
      await Promise.all(set.sentinels.map(({ client }) => client.acl('SETUSER', 'default', '-sentinel|master')));
      replica.freeze();
      await until(async () => responsiveReplicas(await primary.info('replication')) === 1, 'the replica to be missed');
    };
    await bus.subscribe('orders', 'main', async ({ step }) => {
      await step('a', () => 1);
      await step('b', fallSilent);
    });
    await (await openFeeder(primary.url, context)).publish('orders', 1);

    await until(() => bus.logs.some(({ message }) => message.includes('Steps wait')), 'the warning');
    replica.thaw();

    context.expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 1, totals: { retried: 0 } });
  });
});

test('closing a bus ends its questions to the Sentinels', async (context) => {
  await using set = await startSentinel({ persistence: 'none' });
  const bus = await openBus(set.connection, context);
  const info = await set.servers[0].info();
  for (const { process: sentinel } of set.sentinels) process.kill(sentinel.pid, 'SIGSTOP');

  const asking = catalogOf(bus).redis.findFailoverRisk(info);
  catalogOf(bus).redis.close();
  const { reason } = await asking;
  for (const { process: sentinel } of set.sentinels) process.kill(sentinel.pid, 'SIGCONT');

  context.expect(reason.match(/aborted/g)).toHaveLength(3);
});
