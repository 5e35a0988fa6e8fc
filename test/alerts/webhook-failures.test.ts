import { beforeAll, describe, expect, test } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.js';
import { writeOutboxReport } from '../../src/stats/outbox-report.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { runner } from '../cli/support.js';
import { ask } from '../dashboard/support.js';
import { openBus } from '../support/bus.js';
import { startRedis, type TestRedis, until } from '../support/index.js';
import { openMonitor, startWebhook, strand, untilEvent } from './support.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

const open = (context, webhook, prefix?) =>
  openMonitor({ url: redis.url, prefix, monitor: { webhook, interval: 200 } }, context);
const failing = async ({ admin }) => (await admin.alerts()).find(({ kind }) => kind === 'webhook-failing');

test('a webhook that keeps refusing shows in other processes, without its URL, until it takes a post', async (context) => {
  let refuses = true;
  const hook = await startWebhook(
    context,
    (response) => refuses && response.writeHead(400, { 'retry-after': 1 }).end(),
  );
  const bus = await open(context, hook.url, 'ackline');
  await strand(bus);
  await untilEvent(bus.events, 'firing', 'webhook-failing');
  const reader = await openBus({ url: redis.url, prefix: 'ackline' }, context);
  const dashboard = await serveDashboard(reader, { port: 0 });
  context.onTestFinished(dashboard.close);

  const summary = 'Alerts do not reach 127.0.0.1. The webhook answered 400.';
  for (const { stdout } of await Promise.all(['check', 'doctor'].map((command) => runner(redis)(command)))) {
    expect(stdout).toContain(summary);
    expect(stdout).not.toContain('s3cret');
  }
  expect((await ask(`${dashboard.url}api/overview`)).body.alerts).toContainEqual(expect.objectContaining({ summary }));
  expect(JSON.stringify(await redis.client.hgetall('ackline:{monitor}:state'))).not.toContain('s3cret');

  refuses = false;
  await untilEvent(hook.accepted, 'resolved', 'webhook-failing');
  expect(await failing(reader)).toBeUndefined();
  expect((await reader.admin.doctor()).map(({ check }) => check)).not.toContain('webhook');
});

describe.concurrent('a webhook', () => {
  test('that keeps failing stops showing once no process has it', async (context) => {
    const hook = await startWebhook(context, (response) => response.destroy());
    const bus = await open(context, hook.url);
    const other = await open(context, undefined, bus.prefix);
    await strand(bus);
    expect((await until(() => failing(other), 'the alert')).summary).toContain('The webhook did not answer');
    await bus.close();
    await until(async () => !(await failing(other)), 'the alert to clear');
  });

  test('is left alone by every process until its Retry-After date, by its own clock', async (context) => {
    const headers = { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:00:04 GMT' };
    const hook = await startWebhook(
      context,
      (response, count) => count === 1 && response.writeHead(429, headers).end(),
    );
    const bus = await open(context, hook.url);
    await strand(bus);
    await until(() => bus.logs.some(({ message }) => message.includes('could not be delivered')), 'the refusal');
    await bus.close();
    await open(context, hook.url, bus.prefix);
    await untilEvent(hook.accepted, 'firing', 'no-worker');
    expect(hook.requests[1].at - hook.requests[0].at).toBeGreaterThan(3900);
  });

  test("of Discord's gets every change within its limit, and users' text stays text", async (context) => {
    const hook = await startWebhook(context);
    const bus = await openBus({ url: redis.url, prefix: 'discord' }, context);
    await bus.admin.setThresholds({ outboxAge: 1 });
    const error = `\`\`\`@everyone ${'😀'.repeat(140)}`;
    for (let index = 0; index < 10; index++) {
      await bus.publish(`t${index}`, {});
      const report = { pending: 0, processing: 0, setAside: 1, oldestAgeMs: 0, error };
      await writeOutboxReport(await catalogOf(bus).find(`t${index}`), report);
    }
    await open(context, new URL('/api/webhooks/1/s3cret?thread_id=2', hook.url).href, 'discord');
    await until(() => hook.accepted.length === 10, 'ten alerts');

    const [{ path, body }] = hook.requests;
    expect(path).toBe('/api/webhooks/1/s3cret?thread_id=2&wait=true');
    expect(body.allowed_mentions).toEqual({ parse: [] });
    expect(body.content.length).toBeLessThanOrEqual(2000);
    expect(body.content.isWellFormed()).toBe(true);
    const [before, block, after] = body.content.split('```');
    expect([before, after]).toEqual(['', '']);
    expect(block.match(/CRITICAL: The relay of t\d is failing: '''@everyone/g)).toHaveLength(10);
  });
});
