import { once } from 'node:events';
import { Registry } from 'prom-client';
import { describe, expect, test } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.js';
import { RetryLater, topic } from '../../src/index.js';
import { registerMetrics } from '../../src/metrics/index.js';
import { started } from '../admin/support.js';
import { startWebhook, summarise, untilEvent } from '../alerts/support.js';
import { openBus, untilStats } from '../support/bus.js';
import { startCluster, startRedis, until } from '../support/index.js';
import { inProcess } from './in-process.js';
import { start } from './support.js';

describe.concurrent('finding a cause', () => {
  test('stats says what retries fail with, and lists the topics after a misspelt one', async (context) => {
    const redis = await started(startRedis(), context);
    const bus = await openBus({ url: redis.url }, context);
    await bus.subscribe('orders', 'billing', () => Promise.reject(new RetryLater('1h', 'The bank is shut')));
    await bus.publish('orders', {});
    await untilStats(bus, 'orders', 'billing', (stats) => stats.retrying === 1);

    const [stats, misspelt] = await Promise.all(['stats', 'stats odrers'].map((line) => inProcess(redis)(line)));
    // On a busy machine the group may count as stalled by now, which is worded differently.
    expect(stats.stdout).toMatch(/billing: .*retrying.* RetryLater: The bank is shut/);
    expect(misspelt.stderr).toContain('Topics: orders');
  });

  test('stats and check say why a group is not moving, and show its key as text', async (context) => {
    const redis = await started(startRedis(), context);
    const bus = await openBus({ url: redis.url }, context);
    await bus.subscribe('orders', 'billing', ({ data, signal }) => data && once(signal, 'abort'), { concurrency: 1 });
    await bus.publishMany('orders', [{ data: 0 }, { data: 1, key: 'evil\u202e\u009b2J' }, { data: 2 }]);
    await inProcess(redis)('thresholds --stalled 1s');
    await untilStats(bus, 'orders', 'billing', ({ stalled }) => stalled?.reason === 'stuck-slots');

    const [stats, check] = await Promise.all(['stats orders', 'check'].map((line) => inProcess(redis)(line)));
    expect(stats.stdout).toMatch(/billing: not moving for \S+ \(stuck-slots\).*Group billing holds: backlog/s);
    expect(check.code).toBe(2);
    for (const { stdout } of [stats, check]) expect(stdout).toContain('key "evil\\u202e\\u009b2J"');
  });

  test('every flag of thresholds takes effect', async (context) => {
    const ackline = inProcess(await started(startRedis(), context));
    const flags = (await ackline('thresholds')).stdout.match(/^--\S+/gm);
    const { stdout } = await ackline(`thresholds --json ${flags.join(' off ')} off`);
    expect(new Set(Object.values(JSON.parse(stdout)))).toEqual(new Set([false]));
  });

  test('a topic of a newer format is reported everywhere, beside the others', async (context) => {
    const redis = await started(startRedis(), context);
    const bus = await openBus({ url: redis.url }, context);
    for (const name of ['newer', 'orders']) await bus.publish(topic(name, { groups: ['billing'] }), {});
    await redis.client.hset('ackline:{newer:0}:meta', 'format', 99);

    const [stats, check, doctor] = await Promise.all(
      ['stats', 'check', 'doctor'].map((line) => inProcess(redis)(line)),
    );
    expect([stats.code, check.code, doctor.code]).toEqual([1, 2, 1]);
    expect(stats.stdout).toMatch(/^newer: CANNOT BE READ.*format 99.*orders: 1 published/s);
    expect(doctor.stdout).toMatch(/persistence.*format 99/s);

    const dashboard = await serveDashboard(bus, { port: 0 });
    context.onTestFinished(dashboard.close);
    expect(await (await fetch(`${dashboard.url}api/overview`)).json()).toMatchObject({
      alerts: [{ kind: 'topic-unreadable', topic: 'newer' }],
      topics: [{ topic: 'orders' }],
    });

    const registry = new Registry();
    registerMetrics(bus, { registry });
    expect((await registry.metrics()).match(/^ackline_(up|topic_up|published_total).*/gm)).toEqual([
      'ackline_up 0',
      'ackline_topic_up{topic="newer"} 0',
      'ackline_topic_up{topic="orders"} 1',
      'ackline_published_total{topic="orders"} 1',
    ]);
  });

  test.for([false, true])(
    "with a Cluster node down (the monitor's: %s), other topics still show",
    async (isMonitors, context) => {
      const cluster = await started(startCluster(), context);
      const bus = await openBus({ ...cluster.connection, prefix: 'shop' }, context);
      const names = [...'abcdefghijkl'];
      await Promise.all(names.map((name) => bus.publish(name, {})));
      const owners = await Promise.all(names.map((name) => cluster.ownerOf(`{${name}:0}`)));
      const [registry, monitors] = await Promise.all(['shop:topics', '{monitor}'].map((key) => cluster.ownerOf(key)));
      const victim = isMonitors ? monitors : owners.find((owner) => owner !== registry && owner !== monitors);
      expect(victim).not.toBe(registry);
      for (const node of await cluster.primaries())
        await node.client.config('SET', 'cluster-require-full-coverage', 'no');
      await victim.kill();

      const [{ topics }, alerts] = await Promise.all([bus.admin.survey(), bus.admin.alerts()]);
      expect(topics.map(({ topic }) => topic)).toEqual(names.filter((_, at) => owners[at] !== victim));
      expect(alerts.some(({ kind }) => kind === 'redis-unreachable')).toBe(isMonitors);
      expect(alerts.flatMap(({ topic }) => topic ?? [])).toEqual(names.filter((_, at) => owners[at] === victim));
    },
  );

  test('serve starts with Redis down, and tells its page and its webhook until Redis is back', async (context) => {
    const [redis, hook] = await Promise.all([started(startRedis(), context), startWebhook(context)]);
    await redis.kill();
    const serve = start(['serve', '--port', '0', '--webhook', hook.url], { url: redis.url });
    context.onTestFinished(() => void serve.child.kill('SIGKILL'));
    let output = '';
    serve.child.stdout.on('data', (text) => {
      output += text;
    });
    const [url] = await until(() => /http:\S+\//.exec(output), 'its address');
    const status = async () => (await fetch(`${url}api/overview`)).status;
    expect(await status()).toBe(503);
    await untilEvent(hook.accepted, 'firing', 'redis-unreachable');

    await redis.restart();
    await untilEvent(hook.accepted, 'resolved', 'redis-unreachable');
    expect(await status()).toBe(200);
    expect(summarise(hook.accepted)).toEqual(['firing redis-unreachable', 'resolved redis-unreachable']);
    serve.child.kill('SIGTERM');
    expect((await serve.ended).code).toBe(0);
  });
});
