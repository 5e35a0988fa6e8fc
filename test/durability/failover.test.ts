import { describe, expect, test } from 'vitest';
import { drained, openBus, untilStats } from '../support/bus.js';
import { startProxy, startReplicated, until } from '../support/index.js';
import { gather, range, Traffic } from './traffic.js';

/** A primary and its replica behind one address, as a managed service has them. */
async function startService(context) {
  const set = await startReplicated({ persistence: 'none' });
  const address = await startProxy(set.primary);
  return { set, address, bus: await openBus({ url: address.url }, context) };
}

describe.concurrent('a failover behind one address', () => {
  test('to a stalled replica loses none of 1,000 publishes', async (context) => {
    const { set, address, bus } = await startService(context);
    await bus.publish('orders', { n: 0 });
    const old = set.primary;
    set.link().stall();

    let confirmed = 0;
    const publishes = Promise.all(range(1000, 1).map((n) => bus.publish('orders', { n }).then(() => confirmed++)));
    await until(async () => (await bus.admin.stats('orders')).entries === 1001, 'the old primary to take them');
    await old.kill();
    expect(confirmed).toBe(0);

    address.target = await set.promote();
    await old.restart();
    await set.attach(old);
    await publishes;
    const numbers = await gather(bus, 'orders', 'billing', { concurrency: 1 });
    await drained(bus, 'orders', 'billing');
    expect(numbers).toEqual(range(1001));
  });

  test('to a stalled replica keeps the order of keys, though workers ran ahead of it', async (context) => {
    const { set, address, bus } = await startService(context);
    const traffic = await Traffic.start(bus, 'orders');
    const old = set.primary;
    set.link().stall();
    await until(() => traffic.handled.some((n) => !traffic.confirmed.has(n)) && traffic.unconfirmed > 100, 'a gap');

    await old.kill();
    address.target = await set.promote();
    await old.restart();
    await set.attach(old);
    await traffic.verify({ mayRepeat: true });
  });

  test('that is planned, and leaves the old primary taking writes, loses nothing', async (context) => {
    const { set, address, bus } = await startService(context);
    const traffic = await Traffic.start(bus, 'orders');
    const old = set.primary;
    address.target = await set.promote();
    await until(() => traffic.unconfirmed > 100, 'confirms to stop');
    await set.attach(old);
    await traffic.verify({ mayRepeat: true });
  });

  test('that demotes the primary during a blocking read moves every socket of an idle worker', async (context) => {
    const { set, address, bus } = await startService(context);
    const numbers = await gather(bus, 'orders', 'billing');
    const old = set.primary;
    await until(async () => (await old.info('clients')).blocked_clients === '1', 'the worker to block');
    await set.inSync();

    address.target = await set.promote();
    await set.attach(old);
    const producer = await openBus({ url: address.url }, context);
    await producer.publish('orders', { n: 1 });
    await untilStats(producer, 'orders', 'billing', ({ handled, workers }) => handled === 1 && workers.length === 1);
    expect(numbers).toEqual([1]);
    // Left behind, the worker's subscription could not show the new primary that it was killed.
    const channels = () => set.primary.client.pubsub('CHANNELS', 'ackline:worker:*');
    await until(async () => (await channels()).length === 1, 'the subscription to move');
  });
});
