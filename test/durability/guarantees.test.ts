import { beforeAll, describe, expect, test } from 'vitest';
import { BackpressureError, DeadLetter, Discard, topic } from '../../src/index.js';
import { collect, drained, openBus, untilStats } from '../support/bus.js';
import { startCluster, startRedis, startSentinel, until } from '../support/index.js';
import { startHolder } from './holder.js';
import { fill, gather, range, sorted, Traffic } from './traffic.js';

/** Each gives the way to connect, its data servers, and `crash`, which kills the primary of a key and brings it back. */
const deployments = {
  async standalone() {
    const redis = await startRedis();
    return { connection: { url: redis.url }, servers: [redis], crash: () => redis.restart(), mayRepeat: false };
  },
  async Sentinel() {
    const set = await startSentinel({ persistence: 'none', downAfter: 2000 });
    const crash = async () => set.rejoin((await set.killPrimary()).killed);
    return { connection: set.connection, servers: set.servers, crash, mayRepeat: true };
  },
  async Cluster() {
    const cluster = await startCluster({ replicas: 1, persistence: 'none' });
    const crash = async (key: string) => {
      const primary = await cluster.ownerOf(key);
      await cluster.killPrimary(primary);
      await cluster.rejoin(primary);
    };
    return { connection: cluster.connection, servers: cluster.nodes, crash, mayRepeat: true };
  },
};

const partitioned = (name: string, options = {}) => topic(name, { partitions: 4, ...options });

describe.for(Object.keys(deployments))('on %s', { concurrent: true }, (kind) => {
  let deployment: Awaited<ReturnType<typeof deployments.Cluster>>;
  beforeAll(async () => {
    deployment = await deployments[kind]();
  });

  // The tests of one deployment share its servers, and so take turns.
  describe('the promises', { concurrent: false }, () => {
    test("every message ends accounted for, and one group's failures are invisible to another", async (context) => {
      const bus = await openBus(deployment.connection, context);
      const orders = partitioned('outcomes', { groups: ['calm'] });
      let isMended = false;
      const failures = [new Discard('Noise'), new DeadLetter('Hopeless'), new Error('Broken')];
      const handler = ({ data }) => {
        if (!isMended && failures[data.n % 4]) throw failures[data.n % 4];
      };
      await bus.subscribe(orders, 'troubled', handler, { retry: { attempts: 3, base: 1 } });
      await bus.publishMany(
        orders,
        range(40).map((n) => ({ data: { n } })),
      );
      expect(await drained(bus, orders, 'troubled')).toMatchObject({ handled: 10, discarded: 10, dead: 20 });
      expect(await collect(bus.admin.deadLetters(orders, 'troubled'))).toHaveLength(20);

      isMended = true;
      expect(await bus.admin.redrive(orders, 'troubled')).toBe(20);
      expect(await drained(bus, orders, 'troubled')).toMatchObject({ handled: 30, dead: 0 });
      const calm = await gather(bus, orders, 'calm');
      await drained(bus, orders, 'calm');
      expect(sorted(calm)).toEqual(range(40));
    });

    test('an id makes one message, a delay is kept, and a broadcast is heard', async (context) => {
      const bus = await openBus(deployment.connection, context);
      const orders = partitioned('ids');
      const items = range(20).map((n) => ({ data: { n }, id: `order-${n}` }));
      await bus.publishMany(orders, items);
      const again = await (await openBus(deployment.connection, context)).publishMany(orders, items);
      expect(again.filter(({ duplicate }) => duplicate)).toHaveLength(20);

      const numbers = await gather(bus, orders, 'billing', { rateLimit: { max: 1000, per: '1s' } });
      const due = Date.now() + 300;
      await bus.publish(orders, { n: 20 }, { at: new Date(due) });
      await until(() => numbers.includes(20), 'the delayed message');
      expect(Date.now()).toBeGreaterThanOrEqual(due);
      await drained(bus, orders, 'billing');
      expect(sorted(numbers)).toEqual(range(21));

      await bus.listen('news', (n: number) => numbers.push(n));
      await bus.broadcast('news', 99);
      await until(() => numbers.includes(99), 'the broadcast');
    });

    test('a full topic pushes back, and keeps all that it confirmed', async (context) => {
      const bus = await openBus(deployment.connection, context);
      const orders = partitioned('full', { maxBytes: '512kb', groups: ['stopped'] });
      const { error, expectIn } = await fill(bus, orders);
      expect(error).toBeInstanceOf(BackpressureError);
      const numbers = await gather(bus, orders, 'stopped');
      await drained(bus, orders, 'stopped');
      expectIn(numbers);
    });

    test("a killed worker's message is recovered before its lease ends, ahead of its key's next", async (context) => {
      const bus = await openBus(deployment.connection, context);
      const orders = partitioned('killed');
      await bus.publishMany(
        orders,
        range(3).map((n) => ({ data: { n }, key: 'customer' })),
      );
      const holder = await startHolder(deployment.connection, orders.name, { lease: '1h' });
      const numbers = await gather(bus, orders, 'work');
      await holder.kill();
      await untilStats(bus, orders, 'work', ({ handled }) => handled === 3);
      expect(numbers).toEqual([0, 1, 2]);
    });

    test('cut connections lose, repeat and reorder nothing', async (context) => {
      const traffic = await Traffic.start(await openBus(deployment.connection, context), partitioned('cut'));
      for (const _ of range(3)) {
        for (const { client } of deployment.servers) {
          const ids = String(await client.client('LIST')).matchAll(/^id=(\d+) .* name=ackline-2 /gm);
          await Promise.all([...ids].map(([, id]) => client.client('KILL', 'ID', id)));
        }
        await traffic.flowing();
      }
      await traffic.verify();
    });

    test('the death of a primary loses and reorders nothing', async (context) => {
      const traffic = await Traffic.start(await openBus(deployment.connection, context), partitioned('crash'));
      await deployment.crash('{crash:0}');
      await traffic.verify({ mayRepeat: deployment.mayRepeat });
    });
  });
});
