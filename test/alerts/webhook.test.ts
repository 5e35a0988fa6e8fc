import { inspect } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect, OptionError } from '../../src/index.js';
import { writeOutboxReport } from '../../src/stats/outbox-report.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { openBus, uniqueName } from '../support/bus.js';
import { startChild, startRedis, type TestRedis, until } from '../support/index.js';
import { openMonitor, samples, startWebhook, strand, summarise, untilEvent } from './support.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

const fixture = new URL('fixtures/monitor.mjs', import.meta.url);
const open = (context, webhook, prefix?) =>
  openMonitor({ url: redis.url, prefix, monitor: { webhook, interval: 200 } }, context);

describe.concurrent('a webhook', () => {
  test("gets Slack's JSON, in which users' text stays text", async (context) => {
    const hook = await startWebhook(context);
    const bus = await open(context, hook.url);
    await bus.publish('orders', {});
    await bus.admin.setThresholds({ outboxAge: 1 });
    const report = { pending: 0, processing: 0, setAside: 0, oldestAgeMs: 0, error: '<!channel> & <http://x|*y*>' };
    await writeOutboxReport(await catalogOf(bus).find('orders'), report);
    await untilEvent(hook.accepted, 'firing', 'outbox-stalled');
    expect(hook.requests).toMatchObject([{ method: 'POST', type: 'application/json', body: { mrkdwn: false } }]);
    expect(hook.requests[0].body.text.split('\n')).toEqual([
      'CRITICAL: The relay of orders is failing: &lt;!channel&gt; &amp; &lt;http://x|*y*&gt;',
      'Fix what the relay reports. It then resumes by itself.',
      'ackline stats orders',
    ]);
  });

  test('is retried in order, as Retry-After says, and its URL is never logged or stored', async (context) => {
    const hook = await startWebhook(context, (response, count) => {
      if (count === 1) return response.destroy();
      return count === 2 && response.writeHead(429, { 'retry-after': '3' }).end();
    });
    const bus = await open(context, hook.url);
    await strand(bus);
    await untilEvent(bus.events, 'firing', 'no-worker');
    await bus.subscribe('orders', 'billing', () => {});
    await untilEvent(hook.accepted, 'resolved', 'no-worker');
    expect(summarise(hook.accepted)).toEqual(['firing no-worker', 'resolved no-worker']);
    expect(hook.requests[2].at - hook.requests[1].at).toBeGreaterThan(2900);
    expect(bus.logs.filter(({ message }) => message.includes('could not be delivered'))).toHaveLength(1);
    expect(inspect([bus.logs, await redis.client.hgetall(`${bus.prefix}:{monitor}:state`)])).not.toContain('s3cret');
  });

  test('that redirects has not been delivered to', async (context) => {
    const hook = await startWebhook(
      context,
      (response, count) => count === 1 && response.writeHead(302, { location: '/' }).end(),
    );
    await strand(await open(context, hook.url));
    await untilEvent(hook.accepted, 'firing', 'no-worker');
    expect(hook.requests.map(({ method }) => method)).toEqual(['POST', 'POST']);
  });

  test('gets an alert that was noticed before any process had a webhook', async (context) => {
    const noticer = await open(context, undefined);
    await strand(noticer);
    await untilEvent(noticer.events, 'firing', 'no-worker');
    await noticer.close();
    const hook = await startWebhook(context);
    await open(context, hook.url, noticer.prefix);
    await untilEvent(hook.accepted, 'firing', 'no-worker');
  });

  test('gets each alert once from the processes that share it, whatever other webhooks get', async (context) => {
    const prefix = uniqueName();
    const [shared, other, later] = await Promise.all([1, 2, 3].map(() => startWebhook(context)));
    const [bus] = await Promise.all([shared, shared, shared, other].map(({ url }) => open(context, url, prefix)));
    await samples(redis.client, prefix, 3);
    await strand(bus);
    await Promise.all([shared, other].map(({ accepted }) => untilEvent(accepted, 'firing', 'no-worker')));
    await samples(redis.client, prefix, 3);
    await open(context, later.url, prefix);
    await samples(redis.client, prefix, 3);
    await bus.subscribe('orders', 'billing', () => {});
    await Promise.all([shared, other, later].map(({ accepted }) => untilEvent(accepted, 'resolved', 'no-worker')));
    expect([shared, other, later].map(({ accepted }) => accepted.length)).toEqual([2, 2, 1]);
  });

  test.for(['is killed', 'closes'])(
    'gets an alert from another process if the sender %s mid-request',
    async (end, context) => {
      const prefix = uniqueName();
      const hook = await startWebhook(context, (_, count) => count === 1);
      await using sender = startChild(fixture, { args: [redis.url, prefix], env: { ACKLINE_WEBHOOK_URL: hook.url } });
      await strand(await openBus({ url: redis.url, prefix }, context));
      await until(() => hook.requests.length === 1, 'the request that hangs');
      if (end === 'is killed') await sender.kill();
      else {
        sender.send('close');
        // Its deadline is 1 s. Waiting for the request would take 5 s.
        expect((await sender.message()).closedIn).toBeLessThan(4000);
        expect((await sender.exited).code).toBe(0);
      }
      await open(context, hook.url, prefix);
      await untilEvent(hook.accepted, 'firing', 'no-worker');
    },
  );

  test.for(['127.0.0.1/s3cret', 'ftp://127.0.0.1/s3cret', 'http://me:s3cret@127.0.0.1/'])(
    'is refused, and not repeated, if it is %s',
    async (webhook) => {
      const error = await connect({ url: redis.url, monitor: { webhook } }).catch((error) => error);
      expect(error).toBeInstanceOf(OptionError);
      expect(error.message).toMatch(/^connect.monitor.webhook must be/);
      expect(inspect(error)).not.toContain('s3cret');
    },
  );
});
