import { once } from 'node:events';
import { createServer } from 'node:http';
import { transform } from 'esbuild';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { topic } from '../../src/index.js';
import { drain, runNextTick } from '../../src/testing/index.js';
import { collect, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startRedis, type TestRedis, until } from '../support/index.js';
import { freePort } from '../support/ports.js';
import { root, samplesOf, userFolder } from './support.js';

const PAGE = 'docs/recipes.md';
const PATIENT = { timeout: '60s' };

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

const newBus = (prefix = uniqueName()) => openBus({ url: redis.url, prefix });

/** Runs a section's sample, with `declared` as the names that it leaves to the application. Returns its exports. */
async function cook(heading: string, declared = {}, page = PAGE) {
  const globals = { ...declared, bus: declared.bus ?? (await newBus()) };
  for (const [name, value] of Object.entries(globals)) vi.stubGlobal(name, value);
  onTestFinished(() => void vi.unstubAllGlobals());
  const [sample] = samplesOf(page, 'ts', heading);
  const file = userFolder().save('sample.ts', sample.replace("'ackline'", `'${root}src/index.js'`));
  return { ...(await import(file)), bus: globals.bus };
}

test('webhooks reach a healthy customer while another is down, and a refusal becomes a dead letter', async () => {
  const statuses = { '/healthy': 204, '/down': 503, '/refusing': 400 };
  const server = createServer((request, response) => response.writeHead(statuses[request.url]).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { bus, sendWebhook } = await cook('Webhooks for many customers');

  for (const customer of [...Array(30).fill('down'), 'refusing', ...Array(5).fill('healthy')]) {
    await sendWebhook(customer, `http://127.0.0.1:${server.address().port}/${customer}`, { type: 'paid' });
  }

  const stats = await untilStats(bus, 'webhooks', 'sender', (now) => now.handled === 5 && now.openTenantBreakers === 1);
  expect(stats).toMatchObject({ dead: 1, breaker: 'closed' });
});

test('the nightly job runs for the day of its tick', async () => {
  const sendReport = vi.fn();
  const { bus } = await cook('A nightly job', { sendReport });

  const { scheduledAt } = await runNextTick(bus, 'reports', 'nightly');
  await drain(bus, 'reports', 'mailer', PATIENT);

  expect(sendReport.mock.calls).toEqual([[scheduledAt.toISOString().slice(0, 10)]]);
});

test('only the cart that was not checked out gets a reminder', async () => {
  const sendReminder = vi.fn();
  const { bus, cartChanged, checkedOut } = await cook('A reminder that is cancelled', { sendReminder });

  for (const cart of ['left', 'bought', 'left']) await cartChanged(cart);
  expect(await checkedOut('bought')).toBe(true);
  await drain(bus, 'reminders', 'mailer', PATIENT);

  expect(sendReminder.mock.calls).toEqual([['left']]);
});

test('a burst of edits is indexed once, at its last version', async () => {
  const reindex = vi.fn();
  const { bus, edited } = await cook('A debounce', { reindex });

  await Promise.all([1, 2, 3].map((version) => edited('doc', version)));
  await drain(bus, 'edits', 'search', PATIENT);

  expect(reindex.mock.calls).toEqual([['doc', 3]]);
});

test('an export that fails goes on from its last page', async () => {
  const pages = [];
  const writePage = (_file, page) => {
    if (pages.push(page) === 3) throw new Error('The disk is full');
  };
  const { bus, startExport, progressOf } = await cook('A long export', { writePage });

  const { id } = await startExport({ file: 'sales.csv', pages: 4 });
  await drain(bus, 'exports', 'exporter', PATIENT);

  expect(pages).toEqual([0, 1, 2, 2, 3]);
  expect(await progressOf(id)).toMatchObject({ state: 'handled', result: { file: 'sales.csv' } });
});

test('an order that cannot be shipped is charged once and refunded', async () => {
  const [charge, refund] = [vi.fn(async () => 'charge-1'), vi.fn()];
  const ship = () => Promise.reject(new Error('Out of stock'));
  const { bus } = await cook('A checkout with compensation', { charge, ship, refund });

  await bus.publish('orders', { order: 'o1', cents: 500 });
  expect(await drain(bus, 'orders', 'checkout', PATIENT)).toMatchObject({ dead: 1, totals: { retried: 9 } });

  expect(charge).toHaveBeenCalledOnce();
  expect(refund.mock.calls).toEqual([['charge-1']]);
});

test('a new event type waits in its place for a new worker', async () => {
  const prefix = uniqueName();
  const [old, bus, record] = [await newBus(prefix), await newBus(prefix), vi.fn()];
  const { z } = await import('zod');
  await old.subscribe(topic('order-events', { schema: z.object({ type: z.literal('placed') }) }), 'ledger', () => {});
  await bus.publish('order-events', { type: 'refunded', order: 'o1', cents: 500 }, { key: 'o1' });
  await bus.publish('order-events', { type: 'placed', order: 'o1' }, { key: 'o1' });
  await untilStats(bus, 'order-events', 'ledger', ({ retrying }) => retrying === 1);

  await old.close();
  await cook('A new event type in a rolling deploy', { bus, record });

  expect(await drain(bus, 'order-events', 'ledger', PATIENT)).toMatchObject({ handled: 2, dead: 0 });
  expect(record.mock.calls.map(([type]) => type)).toEqual(['refunded', 'placed']);
});

test('Sentry gets a failure with the id of the request that published it', async () => {
  const Sentry = await import('@sentry/node');
  const events = [];
  // Returning null drops the event, so nothing is sent.
  const beforeSend = (event) => events.push(event) && null;
  Sentry.init({ dsn: 'http://key@127.0.0.1:1/1', defaultIntegrations: false, sendClientReports: false, beforeSend });
  const { bus, requestId } = await cook('Error tracking and request context');
  const fail = () => Promise.reject(new Error(`Declined in ${requestId.getStore()}`));
  await bus.subscribe('orders', 'billing', fail, { retry: { attempts: 1 } });

  await requestId.run('request-7', () => bus.publish('orders', {}));

  expect(await until(() => events[0], 'an event')).toMatchObject({
    level: 'error',
    tags: { topic: 'orders', outcome: 'dead', requestId: 'request-7' },
    exception: { values: [{ value: 'Declined in request-7' }] },
  });
});

test("an address is hidden from operators, and a person's messages can be erased", async () => {
  const { bus, signedUp, forget } = await cook('Personal data');
  for (const user of ['u1', 'u2']) await signedUp(user, { email: `${user}@example.com`, plan: 'free' });

  expect(await forget('u1')).toBe(1);

  expect((await bus.admin.redacted.messages('signups', 'crm')).messages).toMatchObject([
    { key: 'u2', data: { email: '[redacted]', plan: 'free' } },
  ]);
});

test('a Python service handles what curl publishes', async () => {
  const { save, start } = userFolder();
  const ports = { 7380: await freePort(), 8000: await freePort() };
  const local = (text: string) => text.replace(/7380|8000/g, (port) => ports[port]);
  const [commands, curl] = samplesOf(PAGE, 'sh', 'Another language');
  const [gateway, forward] = commands.trim().split('\n');
  const env = { REDIS_URL: redis.url, ACKLINE_PREFIX: uniqueName() };

  const service = start(`python3 ${save('billing.py', local(samplesOf(PAGE, 'python')[0]))}`);
  start(local(forward), env);
  await start(local(`${gateway} --port 7380`), env).printed('http://');

  expect((await start(local(curl)).ended).output).toContain('"duplicate":false');
  await service.printed('Billing 500');
});

test("the manifests' probe and scaler get their answers, and SIGTERM lets a handler finish", async () => {
  const { save, start } = userFolder();
  const [worker, gateway, service, , scaler] = parseAllDocuments(samplesOf(PAGE, 'yaml')[0]).map((one) => one.toJS());
  const containerOf = ({ spec }) => spec.template.spec.containers[0];
  const env = { REDIS_URL: redis.url, ACKLINE_GATEWAY_TOKEN: 'a-token-of-some-length' };
  const bus = await openBus({ url: redis.url });
  await bus.publish('orders', { cents: 500 });

  const { command, livenessProbe } = containerOf(worker);
  const port = await freePort();
  const [sample] = samplesOf(PAGE, 'ts', 'Kubernetes with autoscaling');
  const { code } = await transform(sample.replace(livenessProbe.httpGet.port, `${port}, '127.0.0.1'`), {
    loader: 'ts',
  });
  const charge = "const charge = () => new Promise((done) => process.once('SIGTERM', done, console.log('Charging')));";
  save(command[1], `${charge}\n${code}`);
  const running = start(command.join(' '), env);
  await running.printed('Charging');
  await until(async () => (await fetch(`http://127.0.0.1:${port}${livenessProbe.httpGet.path}`)).ok, 'a healthy probe');

  const args = containerOf(gateway).args.join(' ').replace('0.0.0.0', '127.0.0.1');
  const [, address] = await start(`ackline ${args} --port 0`, env).printed(/http:\/\/(127\.0\.0\.1:\d+)/);
  const { url, valueLocation } = scaler.spec.triggers[0].metadata;
  const { host, pathname } = new URL(url);
  expect(host).toBe(`${service.metadata.name}.default:${service.spec.ports[0].port}`);
  const headers = `-H 'Host: ${host}' -H "Authorization: Bearer $ACKLINE_GATEWAY_TOKEN"`;
  const { output } = await start(`curl -s ${headers} http://${address}${pathname}`, env).ended;
  expect(JSON.parse(output)[valueLocation]).toBe(1);

  expect(await running.stop()).toMatchObject({ code: 0 });
  expect((await bus.admin.stats('orders')).groups.billing).toMatchObject({ handled: 1, waiting: 0 });
});

test("the BullMQ guide's queue renders a report, and declares its cron job", async () => {
  vi.stubEnv('REDIS_URL', redis.url);
  onTestFinished(() => void vi.unstubAllEnvs());
  const once = vi.spyOn(process, 'once');
  const render = vi.fn(async (report) => `${report}.pdf`);
  const { bus } = await cook('From BullMQ', { render, bus: await openBus({ url: redis.url }) }, 'docs/migrating.md');
  const [, close] = once.mock.calls.find(([event]) => event === 'SIGTERM');
  process.off('SIGTERM', close);
  onTestFinished(close);

  await runNextTick(bus, 'reports', 'nightly');
  await drain(bus, 'reports', 'renderer', PATIENT);

  expect(render.mock.calls.flat().sort()).toEqual(['daily', 'sales']);
  expect(await collect(bus.admin.deadLetters('reports', 'renderer'))).toEqual([]);
});
