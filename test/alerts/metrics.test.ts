import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Gauge, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { registerMetrics } from '../../src/metrics/index.js';
import { writeOutboxReport } from '../../src/stats/outbox-report.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { drained, openBus } from '../support/bus.js';
import { startChild, startRedis } from '../support/index.js';
import { many } from './support.js';

const RULES = 'prometheus/ackline.rules.yml';
const promtool = (args: string[], input?: string) => execFileSync('promtool', args, { input, encoding: 'utf8' });

async function openShop(url: string, options = {}) {
  const bus = await openBus({ url });
  const orders = topic('orders', { groups: ['email'] });
  await bus.subscribe(orders, 'billing', ({ data }) => data === 'bad' && Promise.reject(new DeadLetter('no')));
  await bus.publishMany(orders, [...many(5), ...many(2, 'bad')]);
  await drained(bus, orders, 'billing');
  const registry = new Registry();
  const unregister = registerMetrics(bus, { registry, ...options });
  return { bus, registry, unregister, scrape: async () => (await registry.metrics()).split('\n') };
}

test('a scrape has the figures of every group, and drops those that are deleted', async () => {
  await using redis = await startRedis();
  const { bus, registry, unregister, scrape } = await openShop(redis.url);
  await scrape();
  expect(await scrape()).toEqual(
    expect.arrayContaining([
      'ackline_up 1',
      '# TYPE ackline_handled_total counter',
      'ackline_published_total{topic="orders"} 7',
      'ackline_handled_total{topic="orders",group="billing"} 5',
      'ackline_dead_messages{topic="orders",group="billing"} 2',
      'ackline_workers{topic="orders",group="billing"} 1',
      'ackline_waiting_messages{topic="orders",group="email"} 7',
      'ackline_workers{topic="orders",group="email"} 0',
      expect.stringMatching(/^ackline_stalled_seconds{topic="orders",group="email",reason="no-worker"} /),
      expect.stringMatching(/^ackline_group_usage_bytes{topic="orders",group="billing",kind="failures"} [1-9]/),
    ]),
  );
  await bus.admin.deleteGroup('orders', 'email');
  expect((await scrape()).filter((line) => /"email"|^ackline_outbox/.test(line))).toEqual([]);
  unregister();
  expect(registry.getMetricsAsArray()).toEqual([]);
});

test("prom-client's cluster aggregator gives the true figures of two processes, and outlasts Redis", async () => {
  await using redis = await startRedis();
  const { scrape } = await openShop(redis.url);
  await using primary = startChild('test/alerts/fixtures/metrics-cluster.mjs', { args: [redis.url] });
  const aggregate = async () => {
    primary.messages.length = 0;
    primary.send('scrape');
    return (await primary.message()).text.split('\n');
  };
  // Ages move between two scrapes.
  const figures = (lines) => lines.filter((line) => /^\w/.test(line) && !/^ackline_(oldest|stalled)/.test(line)).sort();

  await primary.message();
  expect(figures(await aggregate())).toEqual(figures([...(await scrape()), 'processes 2']));
  await redis.kill();
  expect(figures(await aggregate())).toEqual(['ackline_up 0', 'processes 2']);
});

test("with Redis down, figures are absent and the application's own metrics still come", async () => {
  await using redis = await startRedis();
  const { registry, scrape } = await openShop(redis.url, { timeout: 200 });
  new Gauge({ name: 'own', help: 'own', registers: [registry] }).set(3);
  await scrape();
  await redis.kill();
  expect((await scrape()).filter((line) => /^\w/.test(line))).toEqual(['ackline_up 0', 'own 3']);
});

test("the metrics pass promtool's lint, and include every one that the rules name", async () => {
  await using redis = await startRedis();
  const { bus, scrape } = await openShop(redis.url);
  const report = { pending: 1, processing: 0, setAside: 0, oldestAgeMs: 5 };
  await writeOutboxReport(await catalogOf(bus).find('orders'), report);
  await redis.client.hset('ackline:{orders:0}:meta', { steppedAt: Date.now(), steppedBy: -5000 });
  await redis.client.xgroup('CREATE', 'ackline:{orders:0}:log', 'legacy', 0);
  const lines = await scrape();
  expect(lines).toContain('ackline_foreign_lag_messages{topic="orders",group="legacy"} 7');
  expect(lines).toContain('ackline_clock_step_seconds{topic="orders"} -5');
  promtool(['check', 'metrics'], lines.join('\n'));

  const named = [...new Set(readFileSync(RULES, 'utf8').match(/\backline_\w+/g))];
  expect(named.length).toBeGreaterThan(10);
  expect(lines.map((line) => /^\w+/.exec(line)?.[0])).toEqual(expect.arrayContaining(named));
});

test('the rules are valid, and each fires when it should and not before', () => {
  const cases = 'test/alerts/fixtures/rules.test.yml';
  expect(promtool(['check', 'rules', RULES])).toContain('SUCCESS: 17 rules found');
  expect(promtool(['test', 'rules', cases])).toContain('SUCCESS');
  for (const [, name] of readFileSync(RULES, 'utf8').matchAll(/alert: (\w+)/g)) {
    expect(readFileSync(cases, 'utf8')).toContain(`alertname="${name}"`);
  }
});
