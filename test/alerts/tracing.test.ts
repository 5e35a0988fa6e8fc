import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { DeadLetter, OptionError, topic } from '../../src/index.js';
import { enableTracing } from '../../src/otel/index.js';
import { drained, openBus, uniqueName } from '../support/bus.js';
import { startChild, startRedis, type TestRedis, until } from '../support/index.js';
import { many } from './support.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

let redis: TestRedis;
let stopTracing: () => void;
beforeAll(async () => {
  redis = await startRedis();
});
beforeEach(() => {
  exporter.reset();
  stopTracing = enableTracing();
});

const CARD = '4111111111111111';
const declined = ({ card }) => new DeadLetter('No charge', { cause: new Error(`Declined ${card}`) });
const open = () => openBus({ url: redis.url, prefix: uniqueName() });
const named = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);
const untilSpans = (name, count) => until(() => named(name).length === count && named(name), `${count} of ${name}`);
const idOf = (span) => span.spanContext().spanId;
const parentOf = (span) => span.parentSpanContext?.spanId;
const linksOf = (span) => span.links.map((link) => link.context.spanId);
const inSpan = (name, work) =>
  trace.getTracer('app').startActiveSpan(name, (span) => Promise.resolve(work()).finally(() => span.end()));

test('one trace runs through a publish, a retry, a dead letter and its redrive', async () => {
  const bus = await open();
  const errors = [new TypeError('flaky'), new DeadLetter('stop')];
  const handler = () => (errors.length > 0 ? Promise.reject(errors.shift()) : inSpan('charge', () => {}));
  await inSpan('start-up', () => bus.subscribe('orders', 'billing', handler, { retry: { base: 1 } }));
  const { id } = await inSpan('checkout', () => bus.publish('orders', {}));
  await drained(bus, 'orders', 'billing');
  await bus.admin.redrive('orders', 'billing');

  const runs = await untilSpans('process orders', 3);
  const [sent] = named('publish orders');
  const common = { 'messaging.system': 'ackline', 'messaging.destination.name': 'orders', 'messaging.message.id': id };
  expect([sent.kind, parentOf(sent)]).toEqual([SpanKind.PRODUCER, idOf(named('checkout')[0])]);
  expect(sent.attributes).toEqual({
    ...common,
    'messaging.operation.name': 'publish',
    'messaging.operation.type': 'send',
  });
  for (const run of runs) {
    expect([run.kind, parentOf(run), linksOf(run)]).toEqual([SpanKind.CONSUMER, idOf(sent), [idOf(sent)]]);
    expect(run.spanContext().traceId).toBe(sent.spanContext().traceId);
    expect(run.attributes).toMatchObject({
      ...common,
      'messaging.operation.type': 'process',
      'messaging.consumer.group.name': 'billing',
    });
  }
  expect(
    runs.map(({ attributes: a, status }) => [a['messaging.ackline.message.attempt'], a['error.type'], status.code]),
  ).toEqual([
    [1, 'TypeError', SpanStatusCode.ERROR],
    [2, 'DeadLetter', SpanStatusCode.ERROR],
    [1, undefined, SpanStatusCode.UNSET],
  ]);
  expect(parentOf(named('charge')[0])).toBe(idOf(runs[2]));
});

test('a batch links to each of its messages, and shows one that it failed', async () => {
  const bus = await open();
  await bus.publishMany('orders', many(2));
  await bus.publish('orders', {});
  const handler = (messages) => messages[2].fail(new DeadLetter('no'));
  await bus.subscribeBatch('orders', 'billing', handler, { size: 3, wait: '10s' });

  const [batch] = await untilSpans('process orders', 1);
  const [several, single] = named('publish orders');
  expect(several.attributes['messaging.batch.message_count']).toBe(2);
  expect(linksOf(batch)).toEqual([idOf(several), idOf(several), idOf(single)]);
  expect(parentOf(batch)).toBeUndefined();
  expect(batch.attributes).toMatchObject({ 'messaging.batch.message_count': 3, 'error.type': 'DeadLetter' });
  expect(await drained(bus, 'orders', 'billing')).toMatchObject({ handled: 2, dead: 1 });
});

test("a caller's headers are kept, and so is a trace that is already in them", async () => {
  const bus = await open();
  const seen = [];
  await bus.subscribe('orders', 'billing', ({ headers }) => seen.push(headers), { concurrency: 1 });
  const own = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` };
  await bus.publish('orders', {}, { headers: { tenant: 't1' } });
  await bus.publish('orders', {}, { headers: own });
  await untilSpans('process orders', 2);
  const [first, second] = named('publish orders');
  expect(seen).toEqual([{ tenant: 't1', traceparent: expect.stringContaining(idOf(first)) }, own]);
  expect([second.kind, linksOf(second)]).toEqual([SpanKind.CLIENT, ['b'.repeat(16)]]);
});

test('bad options are refused as ever, and the span says so', async () => {
  const bus = await open();
  for (const options of [{ headers: new Map() }, { headers: { n: 1 } }, { header: {} }, 'key']) {
    await expect(bus.publish('orders', {}, options)).rejects.toThrow(OptionError);
  }
  expect(named('publish orders').map((span) => span.attributes['error.type'])).toEqual(Array(4).fill('INVALID_OPTION'));
});

test('the span of a handler that never returns ends at its timeout', async () => {
  const bus = await open();
  await bus.subscribe('orders', 'billing', () => new Promise(() => {}), { timeout: 50, retry: { attempts: 1 } });
  await bus.publish('orders', {});
  expect((await untilSpans('process orders', 1))[0].attributes['error.type']).toBe('TIMEOUT');
});

test('switched off, it makes no span and adds no header', async () => {
  stopTracing();
  const bus = await open();
  const seen = [];
  await bus.subscribe('orders', 'billing', ({ headers }) => seen.push(headers));
  await inSpan('checkout', () => Promise.all([bus.publish('orders', {}), bus.publishMany('orders', many(1))]));
  await drained(bus, 'orders', 'billing');
  expect(seen).toEqual([{}, {}]);
  expect(exporter.getFinishedSpans().map(({ name }) => name)).toEqual(['checkout']);
});

test('the CommonJS entries work on a bus from the ESM one', async () => {
  await using child = startChild(new URL('fixtures/mixed-copies.mjs', import.meta.url), { args: [redis.url] });
  expect(await child.message()).toEqual({
    loadedEarly: [],
    metrics: expect.stringContaining('ackline_published_total{topic="mixed"} 1'),
    spans: ['publish mixed'],
  });
});

test("a failed span has the error's whole chain, and none of a plain object's other properties", async () => {
  const bus = await open();
  const cause = { name: 'HttpError', message: 'Forbidden', headers: { authorization: 'secret' } };
  await bus.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('No charge', { cause })));
  await bus.publish('orders', {});
  const [{ status, events }] = await untilSpans('process orders', 1);
  expect(status.message).toBe('No charge; caused by HttpError: Forbidden');
  expect(events[0].attributes['exception.stacktrace']).toMatch(/\nCaused by: HttpError: Forbidden$/);
});

test.for([
  ['subscribe', ({ data }) => Promise.reject(declined(data))],
  ['subscribeBatch', ([{ data }]) => Promise.reject(declined(data))],
  ['subscribeBatch', ([{ data, fail }]) => fail(declined(data))],
])("a failed span of %s hides the topic's redact paths", async ([subscribe, handler]) => {
  const bus = await open();
  bus.use({
    handle({ data }, next) {
      data.card = atob(data.card);
      return next();
    },
  });
  await bus.publish(topic('orders', { redact: ['card'] }), { card: btoa(CARD) });
  // The worker names the topic only, so the paths are the stored ones.
  await bus[subscribe]('orders', 'billing', handler);
  const [{ status, events }] = await untilSpans('process orders', 1);
  expect(status.message).toBe('No charge; caused by Error: Declined [redacted]');
  expect(events[0].attributes['exception.stacktrace']).toContain('Declined [redacted]');
  expect(JSON.stringify(events)).not.toContain(CARD);
});

test("a failed publish span hides the topic's redact paths", async () => {
  const [bus, orders] = [await open(), topic('orders', { redact: ['card'] })];
  bus.use({ publish: ({ data }) => Promise.reject(declined(data)) });
  await expect(bus.publish(orders, { card: CARD })).rejects.toThrow();
  await expect(bus.publishMany(orders, [{ data: { card: CARD } }])).rejects.toThrow();
  const told = named('publish orders').map(({ status, events }) => JSON.stringify([status, events]));
  expect(told).toEqual(Array(2).fill(expect.stringContaining('Declined [redacted]')));
  expect(told.join()).not.toContain(CARD);
});

test('both spans of a message name its tenant and its priority', async () => {
  const bus = await open();
  await bus.subscribe('orders', 'billing', () => {});
  await bus.publish('orders', {}, { tenant: 'acme', priority: 'high' });
  const spans = [...(await untilSpans('process orders', 1)), ...named('publish orders')];
  const turn = { 'messaging.ackline.message.tenant': 'acme', 'messaging.ackline.message.priority': 'high' };
  expect(spans.map(({ attributes }) => attributes)).toMatchObject([turn, turn]);
});
