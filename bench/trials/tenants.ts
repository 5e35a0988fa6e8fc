// How tenants and priorities share a group. Handlers wait on timers, as they would on a network.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Bus, type Handler, type MessageOptions, topic, Unavailable } from '../../dist/esm/index.js';
import { silentLogger } from '../../src/util/logger.js';
import { p99Of } from '../report.js';
import { connectTo } from '../systems/ackline.js';
import type { Server } from '../systems/system.js';
import { type Figures, fill, infoFigure, itemOf, withRedis } from './load.js';

const HOOKS = topic('hooks', { groups: ['bench'] });
const SLOTS = { concurrency: 50 };
const WORK = 20;

async function withBus(server: Server, work: (bus: Bus) => Promise<Figures>): Promise<Figures> {
  const bus = await connectTo(server, silentLogger);
  return work(bus).finally(() => bus.close({ timeout: 500 }));
}

function store(bus: Bus, count: number, options: (index: number) => MessageOptions, to = HOOKS): Promise<void> {
  let index = 0;
  return fill(
    (items) =>
      bus.publishMany(
        to,
        items.map((item) => ({ ...item, ...options(index++) })),
      ),
    count,
  );
}

/** Times messages from before their publish until their handler starts. */
class Stopwatch {
  readonly #waiting = new Map<string, () => void>();

  async time(bus: Bus, options: MessageOptions): Promise<number> {
    const [id, start] = [crypto.randomUUID(), performance.now()];
    const started = new Promise<number>((resolve) => this.#waiting.set(id, () => resolve(performance.now())));
    await bus.publish(HOOKS, itemOf(0).data, { ...options, id });
    return (await started) - start;
  }

  /** 200 tenants send 50 messages a second in all. Every one is waited for, so none is left out of the figure. */
  async trickle(bus: Bus, seconds: number): Promise<number> {
    const [times, start] = [[] as Promise<number>[], performance.now()];
    for (let sent = 0; sent < 50 * seconds; sent++) {
      await sleep(Math.max(start + 20 * sent - performance.now(), 0));
      times.push(this.time(bus, { tenant: `small-${sent % 200}` }));
    }
    return p99Of(await Promise.all(times));
  }

  around(handler: Handler): Handler {
    return (message) => {
      this.#waiting.get(message.id)?.();
      return handler(message);
    };
  }
}

export function flood(server: Server): Promise<Figures> {
  return withBus(server, async (bus) => {
    const watch = new Stopwatch();
    let importerTime = 0;
    const handle: Handler = async ({ tenant }) => {
      const start = performance.now();
      await sleep(WORK);
      if (tenant === 'importer') importerTime += performance.now() - start;
    };
    await bus.subscribe(HOOKS, 'bench', watch.around(handle), SLOTS);
    await store(bus, 100_000, () => ({ tenant: 'importer' }));
    await sleep(2000);
    const [start, before] = [performance.now(), importerTime];
    const p99 = await watch.trickle(bus, 10);
    return { p99, importer: (100 * (importerTime - before)) / (performance.now() - start) / SLOTS.concurrency };
  });
}

export function coldBacklog(server: Server): Promise<Figures> {
  return withBus(server, async (bus) => {
    await store(bus, 1_000_001, (index) => ({ tenant: index < 1_000_000 ? 'importer' : 'second' }));
    const start = performance.now();
    await new Promise<void>((resolve, reject) => {
      bus
        .subscribe(HOOKS, 'bench', ({ tenant }) => (tenant === 'second' ? resolve() : sleep(WORK)), SLOTS)
        .catch(reject);
    });
    return { seconds: (performance.now() - start) / 1000 };
  });
}

/** The tenants `a` and `b` lie on different partitions of four. Returns a's part of the slot time. */
export function timeShare(
  server: Server,
  { partitions, slowWork, weight }: { partitions: number; slowWork: number; weight: number },
): Promise<Figures> {
  return withBus(server, async (bus) => {
    const shared = topic('shared', { groups: ['bench'], partitions });
    await store(bus, 120_000, (index) => ({ tenant: index % 2 ? 'a' : 'b' }), shared);
    await bus.admin.setTenant(shared, 'bench', 'a', { weight });
    const time = { a: 0, b: 0 };
    const handle: Handler = async ({ tenant }) => {
      const start = performance.now();
      await sleep(tenant === 'a' ? 10 : slowWork);
      time[tenant as 'a' | 'b'] += performance.now() - start;
    };
    await bus.subscribe(shared, 'bench', handle, SLOTS);
    await sleep(6000);
    return { share: (100 * time.a) / (time.a + time.b), busy: (100 * (time.a + time.b)) / 6000 / SLOTS.concurrency };
  });
}

export function failingTenants(server: Server): Promise<Figures> {
  return withBus(server, async (bus) => {
    const watch = new Stopwatch();
    let [opened, back, resumed] = [0, '', (): void => {}];
    let handledSinceReturn = 0;
    const handle: Handler = ({ tenant = '', signal }) => {
      if (tenant === back && ++handledSinceReturn === 10) resumed();
      if (tenant === back || tenant.startsWith('small')) return sleep(WORK);
      return tenant.startsWith('hanging')
        ? sleep(60_000, undefined, { signal })
        : Promise.reject(new Unavailable('Refused'));
    };
    bus.on('breaker', () => opened++);
    await bus.subscribe(HOOKS, 'bench', watch.around(handle), { ...SLOTS, timeout: '2s' });
    await store(bus, 40_000, (index) => ({ tenant: `${index % 2 ? 'hanging' : 'refusing'}-${index % 40}` }));
    await watch.trickle(bus, 3);
    const p99 = await watch.trickle(bus, 25);

    const resume = async (tenant: string): Promise<number> => {
      const start = performance.now();
      [back, handledSinceReturn] = [tenant, 0];
      await new Promise<void>((resolve) => {
        resumed = resolve;
      });
      return (performance.now() - start) / 1000;
    };
    return { p99, opened, refusing: await resume('refusing-0'), hanging: await resume('hanging-1') };
  });
}

/** The outage begins once `healthy` messages have been handled. */
export function sharedOutage(server: Server, { healthy }: { healthy: number }): Promise<Figures> {
  return withBus(server, async (bus) => {
    await store(bus, 200_000, (index) => ({ tenant: `tenant-${index % 10_000}` }));
    let calls = -healthy;
    await new Promise<void>((resolve, reject) => {
      const handle = async (): Promise<void> => {
        if (++calls <= 0) return;
        resolve();
        await sleep(1);
        throw new Unavailable('Refused');
      };
      bus.subscribe(HOOKS, 'bench', handle, SLOTS).catch(reject);
    });
    await sleep(20_000);
    return { calls };
  });
}

/** The others are timed, and then drain a backlog, beside a tenant that has `waiting` messages and may not run them. */
export function heldTenant(
  server: Server,
  { waiting, by }: { waiting: number; by: 'pause' | 'limit' },
): Promise<Figures> {
  return withBus(server, async (bus) => {
    const watch = new Stopwatch();
    let left = 100_000;
    let drained = (): void => {};
    const handle: Handler = async ({ tenant }) => tenant?.startsWith('tenant') && --left === 0 && drained();
    await bus.subscribe(HOOKS, 'bench', watch.around(handle), SLOTS);
    if (by === 'pause') await bus.admin.pause(HOOKS, 'bench', { tenant: 'held' });
    else await bus.admin.setTenant(HOOKS, 'bench', 'held', { rateLimit: { max: 10, per: '1s' } });
    await store(bus, waiting, () => ({ tenant: 'held' }));
    await sleep(2000);
    const p99 = await watch.trickle(bus, 4);

    await bus.admin.pause(HOOKS, 'bench');
    await store(bus, 100_000, (index) => ({ tenant: `tenant-${index % 100}` }));
    const start = performance.now();
    await new Promise<void>((resolve, reject) => {
      drained = resolve;
      bus.admin.resume(HOOKS, 'bench').catch(reject);
    });
    return { p99, rate: 100_000 / ((performance.now() - start) / 1000) };
  });
}

export function priorities(server: Server): Promise<Figures> {
  return withBus(server, async (bus) => {
    const watch = new Stopwatch();
    const counts = { high: 0, normal: 0, low: 0 };
    await bus.subscribe(
      HOOKS,
      'bench',
      watch.around(({ priority }) => sleep(WORK, counts[priority]++)),
      SLOTS,
    );
    await store(bus, 100_000, () => ({ priority: 'low' }));
    await sleep(2000);
    const waits: number[] = [];
    while (waits.length < 50) waits.push(await watch.time(bus, { priority: 'high' }));

    await store(bus, 40_000, (index) => ({ priority: index % 2 ? 'high' : 'normal' }));
    const before = { ...counts };
    await sleep(4000);
    const low = counts.low - before.low;
    return {
      longest: Math.max(...waits),
      high: (counts.high - before.high) / low,
      normal: (counts.normal - before.normal) / low,
    };
  });
}

/** What a message takes once the group has read ahead to it, which is its most. */
export function tenantMemory(server: Server): Promise<Figures> {
  const count = 200_000;
  return withRedis(server, async (redis) => {
    const load = (name: string, messages: number): Promise<Figures> =>
      withBus(server, async (bus) => {
        const stored = topic(name, { groups: ['bench'] });
        await store(bus, messages, (index) => ({ tenant: `tenant-${index % 1000}` }), stored);
        await bus.subscribe(stored, 'bench', ({ signal }) => sleep(60_000, undefined, { signal }), { concurrency: 1 });
        const pending = async (): Promise<unknown> => (await redis.xpending(`ackline:{${name}:0}:log`, 'bench'))[0];
        while ((await pending()) !== messages) await sleep(10);
        assert.equal((await bus.admin.stats(stored)).groups.bench?.waiting, messages - 1);
        return {};
      });
    const used = (): Promise<number> => infoFigure(redis, 'memory', 'used_memory');
    await load('first', 10);
    const before = await used();
    await load('orders', count);
    return { bytes: ((await used()) - before) / count };
  });
}
