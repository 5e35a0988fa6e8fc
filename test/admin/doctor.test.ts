import { execSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { collect, openBus } from '../support/bus.js';
import { startCluster, startRedis, startReplicated, until } from '../support/index.js';
import { failing, started, topicWithLetters } from './support.js';

const amiss = async (bus, options) => (await bus.admin.doctor(options)).filter(({ status }) => status !== 'ok');
const summaryOf = (findings) => findings.map(({ check, status }) => `${check} ${status}`);

describe.concurrent('doctor', () => {
  test('each fix that it gives cures its finding', async (context) => {
    const users = { app: 'on >secret ~ackline:* +@all -pubsub' };
    const args = ['--maxmemory-policy', 'allkeys-lru'];
    const redis = await started(startRedis({ persistence: 'none', users, args }), context);
    // With a small ballast, loading the scripts would pass the limit and have it evicted.
    await redis.client.setrange('ballast', 20_000_000, 'x');
    await redis.client.config('SET', 'maxmemory', Math.round(Number((await redis.info()).used_memory) * 1.15));
    const bus = await openBus({ url: redis.url, username: 'app', password: 'secret' }, context);

    const findings = await amiss(bus);
    expect(summaryOf(findings)).toEqual(['persistence problem', 'eviction problem', 'memory warning', 'acl warning']);
    expect(findings[3].detail).toContain('SUBSCRIBE, PUBLISH, PUBSUB|NUMSUB');
    for (const { fix } of findings) {
      const [, command] = fix.split(`redis-cli -h 127.0.0.1 -p ${redis.port} `);
      await redis.client.call(...command.replace('<user>', 'app').replaceAll("'", '').split(' '));
    }
    expect(await amiss(bus)).toEqual([]);
  });

  test('names a group that has no worker, and a replica that confirms still wait for', async (context) => {
    const redis = await started(startReplicated(), context);
    const bus = await openBus({ url: redis.url }, context);
    await bus.publish(topic('orders', { groups: ['gone'] }), 1);
    await bus.subscribe('orders', 'busy', () => {});
    expect(await amiss(bus)).toEqual([]);
    expect(await amiss(bus, { abandonedAfter: 0 })).toMatchObject([
      { subject: 'orders gone', fix: expect.stringContaining('ackline delete-group orders gone') },
    ]);

    await redis.replicas[0].kill();
    await until(async () => summaryOf(await amiss(bus)).join() === 'replicas problem', 'the replica to be missed');
  });

  test('names a topic that keeps its messages because no group reads it', async (context) => {
    const redis = await started(startRedis(), context);
    const bus = await openBus({ url: redis.url }, context);
    await bus.publish('odrers', 1);
    await bus.publish('later', 1, { delay: '1h' });
    expect(await amiss(bus)).toMatchObject([
      { subject: 'odrers', status: 'warning', fix: expect.stringContaining('ackline delete-topic odrers') },
    ]);

    await bus.subscribe('odrers', 'billing', () => {});
    expect(await amiss(bus)).toEqual([]);
  });

  test("names another program's group that pins an adopted stream, and none that keeps up", async (context) => {
    const redis = await started(startRedis(), context);
    const bus = await openBus({ url: redis.url }, context);
    await redis.client.xadd('events', '1-1', 'a', '1');
    for (const [name, from] of [
      ["ann's", '0'],
      ['done', '$'],
      ['busy', '0'],
    ]) {
      await redis.client.xgroup('CREATE', 'events', name, from);
    }
    await redis.client.xreadgroup('GROUP', 'busy', 'reader', 'STREAMS', 'events', '>');
    await bus.subscribe(topic('logins', { stream: 'events' }), 'audit', () => {});

    const findings = await amiss(bus);
    expect(findings).toMatchObject([{ subject: "logins ann's", status: 'warning' }]);
    execSync(findings[0].fix.split('run: ')[1]);
    expect(await amiss(bus)).toEqual([]);
  });

  test('in a Cluster, it checks every primary, and the other commands reach every partition', async (context) => {
    const cluster = await started(startCluster(), context);
    const bus = await openBus(cluster.connection, context);
    const orders = await topicWithLetters(bus, failing(30), { partitions: 6 });
    const [, , odd] = await cluster.primaries();
    await odd.client.config('SET', 'maxmemory-policy', 'allkeys-lfu');

    const findings = await amiss(bus);
    expect(findings.filter(({ check }) => check === 'replicas')).toHaveLength(3);
    expect(findings.filter(({ status }) => status === 'problem')).toMatchObject([{ subject: odd.address }]);
    expect((await bus.admin.find(orders, 'm7')).places).toMatchObject([{ state: 'dead' }]);
    expect(await collect(bus.admin.deadLetters(orders, 'billing'))).toHaveLength(30);
    expect(await bus.admin.redrive(orders, 'billing')).toBe(30);
    expect(await bus.admin.actions()).toMatchObject([{ action: 'redrive', count: 30 }]);
  });
});
