import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectOptions } from 'ackline';
import {
  startCluster,
  startRedis,
  startSentinel,
  type TestClock,
  type TestRedis,
  until,
} from '../test/support/index.js';
import type { SentinelRedis } from '../test/support/sentinel.js';
import type { Effect } from './ledger.js';
import { memoryFaults } from './memory-faults.js';
import type { Random } from './random.js';
import type { Faults } from './schedule.js';

/** A Redis deployment, and the ways in which it can fail. */
export interface Servers {
  connection: ConnectOptions;
  ports: number[];
  /** A primary that holds some of the topic. */
  primary(random: Random): Promise<TestRedis>;
  ownerOf(key: string): Promise<TestRedis>;
  faults: Faults;
  /** Under Sentinel, a planned failover that calls back as soon as a replica has been promoted. */
  failOver?(onPromotion: () => void): Promise<Effect>;
}

const FAILOVER: Effect = { kind: 'failover' };

/** One server. With `'always'`, none of its faults may cost even a duplicate. */
export async function standalone(persistence: 'always' | 'none', clock?: TestClock): Promise<Servers> {
  const redis = await startRedis({ persistence, env: clock?.env });
  return {
    connection: { url: redis.url, durability: persistence === 'none' ? 'unchecked' : 'auto' },
    ports: [redis.port],
    primary: async () => redis,
    ownerOf: async () => redis,
    faults: {
      ...memoryFaults(async () => [redis, 'ballast']),
      async 'kill-redis'(random) {
        await redis.kill();
        await sleep(random.between(0, 1500));
        await redis.restart();
      },
      async 'freeze-redis'(random) {
        redis.freeze();
        await sleep(random.between(500, 4000));
        redis.thaw();
      },
    },
  };
}

/** A primary and a replica with no persistence, so that only replication keeps a message. */
export async function sentinel(clock?: TestClock): Promise<Servers> {
  const set = await startSentinel({ persistence: 'none', downAfter: 1500, env: clock?.env });
  return underSentinel(set, set.connection.sentinel);
}

/**
 * The hardest Sentinel set-up for a client. With stock periods, a second replica goes on confirming for a deposed
 * primary. Clients know only a Sentinel that leads no planned failover, and their user may not subscribe to it.
 */
export async function stockSentinel(clock?: TestClock): Promise<Servers> {
  const set = await startSentinel({
    persistence: 'none',
    downAfter: 3000,
    replicas: 2,
    stockPeriods: true,
    env: clock?.env,
  });
  const { name, nodes } = set.restrictedConnection.sentinel;
  return underSentinel(set, { name, nodes: nodes.slice(-1) });
}

function underSentinel(set: SentinelRedis, sentinel: ConnectOptions['sentinel']): Servers {
  const failOver = async (onPromotion?: () => void): Promise<Effect> => {
    const promoted = await set.startFailover();
    onPromotion?.();
    await until(async () => (await set.primary()) === promoted, 'the Sentinels to name the promoted replica');
    await set.settled();
    return FAILOVER;
  };
  return {
    connection: { sentinel, durability: 'auto' },
    failOver,
    ports: [...set.servers, ...set.sentinels].map(({ port }) => port),
    primary: () => set.primary(),
    ownerOf: () => set.primary(),
    faults: {
      ...memoryFaults(async () => [await set.primary(), 'ballast']),
      async 'kill-replica'() {
        const primary = await set.primary();
        await set.rejoin(set.servers.find((server) => server !== primary) as TestRedis);
      },
      'planned-failover': () => failOver(),
      async 'kill-primary'() {
        await set.rejoin((await set.killPrimary()).killed);
        return FAILOVER;
      },
      async 'freeze-primary'() {
        const old = await set.primary();
        old.freeze();
        await until(async () => (await set.primary()) !== old, 'a successor to the frozen primary');
        old.thaw();
        await set.settled();
        return FAILOVER;
      },
    },
  };
}

/** Three primaries with a replica each, and no persistence. `hashTags` are those of the topic's partitions. */
export async function cluster(hashTags: string[], clock?: TestClock): Promise<Servers> {
  const nodes = await startCluster({ persistence: 'none', replicas: 1, env: clock?.env });
  const primary = (random: Random): Promise<TestRedis> => nodes.ownerOf(random.pick(hashTags));
  return {
    connection: { ...nodes.connection, durability: 'auto' },
    ports: nodes.nodes.map(({ port }) => port),
    primary,
    ownerOf: (key) => nodes.ownerOf(key),
    faults: {
      ...memoryFaults(async (random) => {
        const tag = random.pick(hashTags);
        return [await nodes.ownerOf(tag), `ballast:${tag}`];
      }),
      async 'move-slot'(random) {
        const tag = random.pick(hashTags);
        const owner = await nodes.ownerOf(tag);
        const to = random.pick((await nodes.primaries()).filter((node) => node !== owner));
        await nodes.moveSlot(tag, { to, afterEachKey: () => sleep(random.between(0, 40)) });
      },
      async 'kill-replica'(random) {
        await nodes.rejoin(random.pick(await nodes.replicasOf(await primary(random))));
      },
      // The primary stops taking writes until its replica has them all, so this one excuses nothing.
      async 'planned-failover'(random) {
        await nodes.failover(await primary(random));
      },
      async 'kill-primary'(random) {
        const old = await primary(random);
        await nodes.killPrimary(old);
        await nodes.rejoin(old);
        return FAILOVER;
      },
      async 'freeze-primary'(random) {
        const old = await primary(random);
        const replica = random.pick(await nodes.replicasOf(old));
        old.freeze();
        await until(async () => (await replica.info('replication')).role === 'master', 'the replica to take over');
        old.thaw();
        await nodes.settled();
        return FAILOVER;
      },
    },
  };
}
