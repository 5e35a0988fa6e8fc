import { describe, expect, test } from 'vitest';
import { started } from '../admin/support.js';
import { openBus } from '../support/bus.js';
import { startSentinel, until } from '../support/index.js';
import { startReplicated, startSlowSync } from '../support/replication.js';
import { range, refusal } from './traffic.js';

const LOG = 'ackline:{orders:0}:log';
const TWO_REPLICAS = { replicas: 2, persistence: 'none', downAfter: 30_000, stockPeriods: true } as const;

const untilReplicas = (primary, count: number) =>
  until(async () => (await primary.info()).connected_slaves === String(count), `${count} replicas`);

/** Publishes just after a replica was promoted, and expects that replica to have all that was confirmed. */
async function expectNoLoss(set, bus) {
  const promoted = await set.startFailover();
  const before = await promoted.client.xlen(LOG);
  for (const n of range(20)) await bus.publish('orders', n, { timeout: '30s' });
  expect((await promoted.client.xlen(LOG)) - before).toBe(20);
}

describe.concurrent('a confirm under Sentinel', () => {
  test.for(['partialConnection', 'restrictedConnection'])(
    'survives a planned failover that a producer with a %s starts in',
    async (connection, context) => {
      const set = await started(startSentinel(TWO_REPLICAS), context);
      const bus = await openBus(set[connection], context);
      await bus.subscribe('orders', 'billing', () => {});
      await expectNoLoss(set, bus);
    },
  );

  test('survives the promotion of a replica that came back while the producer was quiet', async (context) => {
    const set = await started(startSentinel({ ...TWO_REPLICAS, stockPeriods: false }), context);
    const [primary, steady, returning] = set.servers;
    await steady.client.config('SET', 'replica-priority', 0);
    await returning.kill();
    await untilReplicas(primary, 1);
    const bus = await openBus(set.restrictedConnection, context);
    await bus.publish('orders', 'first');
    await set.rejoin(returning);
    await expectNoLoss(set, bus);
  });

  test('waits, and says why, when a Sentinel has died just after promoting a replica', async (context) => {
    const set = await started(startSentinel(TWO_REPLICAS), context);
    const [primary, promoted] = set.servers;
    const bus = await openBus(set.connection, context);
    await bus.publish('orders', 1);
    await set.sentinels[0].process.stop('SIGKILL');
    await promoted.client.replicaof('NO', 'ONE');
    await untilReplicas(primary, 1);

    const error = await refusal(bus.publish('orders', 2, { timeout: '4s' }));
    expect(error.code).toBe('DURABILITY');
    expect(error.message).toContain(`${promoted.address} has become a primary`);
    expect(error.message).toContain(`127.0.0.1:${set.sentinels[0].port}`);

    await promoted.client.replicaof('127.0.0.1', primary.port);
    await bus.publish('orders', 3);
  });

  test('needs one Sentinel while every replica is there, and most of them once one is lost', async (context) => {
    const set = await started(startSentinel({ ...TWO_REPLICAS, stockPeriods: false }), context);
    const [primary, , lost] = set.servers;
    for (const { process } of set.sentinels.slice(0, 2)) await process.stop('SIGKILL');
    const bus = await openBus(set.partialConnection, context);
    await bus.publish('orders', 1);

    await lost.kill();
    await untilReplicas(primary, 1);
    const error = await refusal(bus.publish('orders', 2, { timeout: '5s' }));
    expect(error).toMatchObject({ code: 'DURABILITY', message: expect.stringContaining(lost.address) });
    expect(await bus.admin.doctor()).toContainEqual(expect.objectContaining({ check: 'replicas', status: 'problem' }));
  });

  test('goes on while one of two replicas loads a full copy, and survives its promotion afterwards', async (context) => {
    const set = await started(startSentinel({ ...TWO_REPLICAS, stockPeriods: false }), context);
    const [primary, steady, loading] = set.servers;
    await steady.client.config('SET', 'replica-priority', 0);
    const bus = await openBus(set.restrictedConnection, context);
    await bus.publish('orders', 1);

    const sync = await startSlowSync(primary, loading);
    await bus.publish('orders', 2, { timeout: '10s' });
    expect(await steady.client.xlen(LOG)).toBe(2);
    expect(await loading.info()).toMatchObject({ loading: '1' });

    await sync.finish();
    await set.settled();
    await expectNoLoss(set, bus);
  });

  test('goes on after hosts were replaced, though an old Sentinel still lists them', async (context) => {
    const set = await started(startSentinel({ ...TWO_REPLICAS, stockPeriods: false }), context);
    const [primary, ...replicas] = set.servers;
    const [, ...sentinels] = set.sentinels;
    for (const n of range(2)) await set.replaceHost(replicas[n], sentinels[n]);

    const bus = await openBus(set.connection, context);
    await bus.publish('orders', 1, { timeout: '10s' });
    for (const { client } of [primary, ...set.servers.slice(-2)]) expect(await client.xlen(LOG)).toBe(1);
  });

  test('waits for a silent replica that one Sentinel still hears, though the others do not list it', async (context) => {
    const set = await started(startSentinel({ ...TWO_REPLICAS, sentinels: 4, stockPeriods: false }), context);
    const [primary, promoted] = set.servers;
    const [leader, , ...forgetful] = set.sentinels;
    await leader.process.stop('SIGKILL');
    // It goes on answering the Sentinels' pings, but tells the producer nothing.
    await promoted.client.acl('SETUSER', 'default', '-info');
    await promoted.client.replicaof('NO', 'ONE');
    await untilReplicas(primary, 1);
    for (const { client } of forgetful) await client.call('SENTINEL', 'RESET', '*');

    const bus = await openBus(set.connection, context);
    const error = await refusal(bus.publish('orders', 1, { timeout: '4s' }));
    expect(error).toMatchObject({ code: 'DURABILITY', message: expect.stringContaining(promoted.address) });
  });

  test('that times out says how many replicas it waited for', async (context) => {
    const set = await started(startSentinel({ replicas: 2, persistence: 'none', downAfter: 30_000 }), context);
    const bus = await openBus(set.connection, context);
    await bus.publish('orders', 1);
    set.servers[2].freeze();
    const error = await refusal(bus.publish('orders', 2, { timeout: 1800 }));
    set.servers[2].thaw();
    expect(error.message).toContain('A confirm needs 2 replicas');
  });

  test("names the command that the Sentinels' user lacks", async (context) => {
    const set = await started(startSentinel({ sentinels: 1, persistence: 'none', downAfter: 5000 }), context);
    await set.sentinels[0].client.acl('SETUSER', 'restricted', '-sentinel|master');
    const bus = await openBus(set.restrictedConnection, context);
    const error = await refusal(bus.publish('orders', 1, { timeout: '2s' }));
    expect(error).toMatchObject({ code: 'DURABILITY', message: expect.stringContaining('sentinel|master') });
  });
});

test("'auto' waits for an only replica that is loading, and does not settle for the disk", async (context) => {
  const set = await startReplicated({ persistence: 'always' });
  const sync = await startSlowSync(set.primary, set.replicas[0]);
  const bus = await openBus({ url: set.url, durability: 'auto' }, context);
  expect(await refusal(bus.publish('orders', 1, { timeout: '2s' }))).toMatchObject({ code: 'DURABILITY' });

  await sync.finish();
  await bus.publish('orders', 2);
  expect(await set.replicas[0].client.xlen(LOG)).toBe(await set.primary.client.xlen(LOG));
});
