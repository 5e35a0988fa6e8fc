import { describe, expect, test } from 'vitest';
import { started } from '../admin/support.js';
import { openBus } from '../support/bus.js';
import { startSentinel, until } from '../support/index.js';
import { gather, Traffic } from './traffic.js';

describe.concurrent('Sentinel', () => {
  // With two, the replica that is not promoted goes on following the old primary for a moment.
  test.for([1, 2])('a planned failover with %i replicas loses nothing', async (replicas, context) => {
    const set = await started(startSentinel({ replicas, persistence: 'none', downAfter: 5000 }), context);
    const traffic = await Traffic.start(await openBus(set.connection, context), 'orders');
    await set.failover();
    await traffic.verify({ mayRepeat: true });
  });

  test('publishing goes on when one of two replicas hangs, and a Sentinel is dead', async (context) => {
    const set = await started(
      startSentinel({ replicas: 2, persistence: 'none', password: 'secret', downAfter: 5000 }),
      context,
    );
    const traffic = await Traffic.start(await openBus({ ...set.connection, password: 'secret' }, context), 'orders');
    await set.sentinels[0].process.stop('SIGKILL');
    set.servers[2].freeze();
    await traffic.verify();
  });

  test('workers take nothing new from a primary whose replica may have just been promoted', async (context) => {
    const set = await started(startSentinel({ persistence: 'none', downAfter: 5000 }), context);
    const [primary, replica] = set.servers;
    const bus = await openBus(set.connection, context);
    const startedAt = [];
    await bus.subscribe('orders', 'billing', () => startedAt.push(Date.now()));
    await bus.publish('orders', 1);
    await until(() => startedAt.length === 1, 'the first message');

    const leftAt = Date.now();
    await replica.client.replicaof('NO', 'ONE');
    await until(async () => (await primary.info()).connected_slaves === '0' && Date.now() > leftAt + 50, 'it to leave');
    await primary.client.xadd('ackline:{orders:0}:log', '*', 'n', 2);
    await until(() => startedAt.length === 2, 'the worker to go on');
    expect(startedAt[1] - leftAt).toBeGreaterThanOrEqual(5000);
  });

  test('a closed bus leaves no connection to a Sentinel', async (context) => {
    const set = await started(startSentinel({ sentinels: 1, persistence: 'none', downAfter: 5000 }), context);
    const clients = async () =>
      String(await set.sentinels[0].client.client('LIST'))
        .trim()
        .split('\n').length;
    const before = await clients();
    const bus = await openBus(set.connection, context);
    await gather(bus, 'orders', 'billing');
    await bus.publish('orders', { n: 1 });
    expect(await clients()).toBeGreaterThan(before);
    await bus.close();
    await until(async () => (await clients()) === before, 'the connections to end');
  });
});
