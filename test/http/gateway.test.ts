import { once } from 'node:events';
import { request } from 'node:http';
import express from 'express';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { ROUTES } from '../../src/http/gateway/routes.js';
import { createGateway, serveGateway } from '../../src/http/index.js';
import { DeadLetter, topic } from '../../src/index.js';
import { messagesIn } from '../cli/support.js';
import { drained, openBus, uniqueName } from '../support/bus.js';
import { startProxy, startRedis, type TestRedis, until } from '../support/index.js';
import { AWKWARD, BATCH, call, openapi, resolved, runProgram, serve, TOKEN } from './support.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

async function start(settings = {}, options = {}, url = redis.url) {
  const [bus, name] = [await openBus({ url }), uniqueName('shop/é')];
  const topics = [topic(name, { groups: ['billing'], ...settings })];
  const gateway = await serveGateway(bus, { topics, port: 0, ...options });
  onTestFinished(() => gateway.close({ timeout: 0 }));
  const path = `topics/${encodeURIComponent(name)}`;
  return {
    bus,
    name,
    gateway,
    messagesUrl: `${gateway.url}${path}/messages`,
    ask: (target, init?) => call(gateway.url, `${path}/${target}`, init),
    publish: (body, query = {}, headers = {}) =>
      call(gateway.url, `${path}/messages?${new URLSearchParams(query)}`, { body, headers }),
    stored: () => messagesIn(bus, name),
  };
}

test('the OpenAPI file has exactly the routes and their parameters', () => {
  const described = Object.entries(resolved(openapi.paths)).flatMap(([path, operations]) =>
    Object.entries(operations).map(([method, { parameters }]) => [
      `${method.toUpperCase()} ${path}`,
      parameters.filter((parameter) => parameter.in === 'query').map(({ name }) => name),
    ]),
  );
  expect(described).toEqual(
    Object.entries(ROUTES).map(([path, route]) => [`${route.method} ${path}`, route.parameters]),
  );
});

test('JSON and bytes are published with their options, and any text arrives as it was', async () => {
  const { publish, stored } = await start();
  const query = { key: AWKWARD, tenant: AWKWARD, priority: 'low', 'header.__proto__': AWKWARD };
  const headers = { 'idempotency-key': encodeURIComponent(AWKWARD), traceparent: '00-1-2-01' };

  expect(await publish({ cents: 5 }, query, headers)).toEqual({ status: 200, id: AWKWARD, duplicate: false });
  expect(await publish({ cents: 5 }, { id: AWKWARD, key: AWKWARD, tenant: AWKWARD })).toMatchObject({
    duplicate: true,
  });
  const asBytes = { 'content-type': 'application/octet-stream', 'idempotency-key': '"quoted"' };
  await publish(Uint8Array.of(0, 255), {}, asBytes);
  await publish('[9007199254740993, 0.1]', { quoteNumbers: true });

  const [first, bytes, numbers] = await stored();
  expect(first).toMatchObject({ data: { cents: 5 }, key: AWKWARD, tenant: AWKWARD, priority: 'low' });
  expect(Object.entries(first.headers)).toEqual([
    ['traceparent', '00-1-2-01'],
    ['__proto__', AWKWARD],
  ]);
  expect([bytes.id, ...bytes.data]).toEqual(['quoted', 0, 255]);
  expect(numbers.data).toEqual(['9007199254740993', 0.1]);
});

test('what cannot be published as it was meant is refused', async () => {
  const { ask, publish, stored } = await start({ schema: z.number(), maxMessageBytes: '1kb' });
  await publish(1);
  const refusals = [
    [publish('9007199254740993'), 400, /would arrive as 9007199254740992/],
    [publish('1e999'), 400, /would arrive as Infinity/],
    [publish('{"card": 4111 x}'), 400, /^The body is not valid JSON at position 14\.$/],
    [publish(''), 400, /empty/],
    [publish('[NaN]'), 400, /unexpected 'N'/],
    [publish(Uint8Array.of(34, 0xe9, 34)), 400, /not valid UTF-8/],
    [publish('"text"'), 400, /number/],
    [publish(`[${'['.repeat(9e4)}${']'.repeat(9e4)}]`, {}, BATCH), 400, /must be an object/],
    [publish(`[{"data":${'['.repeat(9e4)}${']'.repeat(9e4)}}]`, {}, BATCH), 400, /Message 0 failed/],
    [publish(1, { dealy: '1s' }), 400, /no parameter "dealy"/],
    [publish(1, { key: '' }), 400, /key/],
    [publish(1, { at: '2030-01-01T10:00' }), 400, /with its zone/],
    [publish(1, { timeout: '1h' }), 400, /timeout/],
    [publish(1, { id: 'a' }, { 'idempotency-key': 'a' }), 400, /not both/],
    [publish(1, {}, { 'idempotency-key': 'é' }), 400, /percent-encoded/],
    [ask('messages?key=%E9', { body: 1 }), 400, /percent-encoded/],
    [ask('messages?key=a&key=b', { body: 1 }), 400, /twice/],
    [publish({}, {}, BATCH), 400, /must be an array/],
    [publish(Array(1001).fill({ data: 1 }), {}, BATCH), 413, /1,000 messages/],
    [publish('1'.padEnd(1025)), 413, /limit of 1kb/],
    [publish(1, {}, { 'content-type': 'text/plain' }), 415, /application\/json/],
    [publish(1, {}, { 'content-encoding': 'gzip' }), 415, /Content-Encoding/],
  ];
  expect(await Promise.all(refusals.map(([answer]) => answer))).toMatchObject(
    refusals.map(([, status, error]) => ({ status, error: expect.stringMatching(error) })),
  );
  expect(await stored()).toHaveLength(1);
});

test('a batch reports each message, fails if any does, and can be sent again whole', async () => {
  const { publish, stored } = await start();
  const good = [
    { data: null, id: null },
    { base64: 'AP8=', key: 'own', id: 'mine', headers: { b: '2' } },
  ];
  const bad = [{ data: 1, priority: 'top' }, { data: 1, timeout: 1 }, { base64: '?' }, {}];
  const send = (items) => publish(items, { key: 'shared', 'header.a': '1' }, { ...BATCH, 'idempotency-key': 'run' });

  expect(await send([...good, ...bad])).toMatchObject({
    status: 400,
    error: expect.stringMatching(/^2 of 6 messages were confirmed. Message 2 failed/),
    results: [
      { status: 200, id: 'run:0', duplicate: false },
      { status: 200, id: 'mine', duplicate: false },
      ...bad.map(() => ({ status: 400, mayHaveBeenWritten: false })),
    ],
  });
  expect(await send(good)).toMatchObject({ status: 200, results: [{ duplicate: true }, { duplicate: true }] });
  expect(await stored()).toMatchObject([
    { data: null, key: 'shared', headers: { a: '1' } },
    { data: Uint8Array.of(0, 255), key: 'own', headers: { a: '1', b: '2' } },
  ]);
});

test('a large body is refused before it is read, and real clients see the refusal', async () => {
  const { messagesUrl } = await start({ maxMessageBytes: '1kb' });
  const headers = { 'content-type': 'application/octet-stream' };
  // Neither of these requests ever ends.
  for (const [length, sent] of [
    [{ 'content-length': 1e12 }, ''],
    [{}, 'x'.repeat(2000)],
  ]) {
    const pending = request(messagesUrl, { method: 'POST', headers: { ...headers, ...length } });
    pending.on('error', () => {}).write(sent);
    expect((await once(pending, 'response'))[0].statusCode).toBe(413);
    pending.destroy();
  }

  const curl = ['-s', '-o', '/dev/null', '-w', '%{http_code} %{size_upload}', '--expect100-timeout', '30'];
  const upload = ['-H', 'content-type: application/octet-stream', '-H', 'expect: 100-continue', '--data-binary', '@-'];
  const withCurl = (size) => runProgram('curl', [...curl, ...upload, messagesUrl], { input: 'x'.repeat(size) });
  expect([await withCurl(2000), await withCurl(1000)]).toEqual(['413 0', '200 1000']);
  const python = `
import sys, urllib.request as u
try: u.urlopen(u.Request(sys.argv[1], bytes(20_000_000), ${JSON.stringify(headers)}))
except u.HTTPError as error: print(error.code)`;
  expect(await runProgram('python3', ['-c', python, messagesUrl])).toBe('413\n');
});

test('a full topic answers 429', async () => {
  const { publish } = await start({ maxBytes: '4kb' });
  const refusal = async () => {
    const answer = await publish(['x'.repeat(1500)], { timeout: 200 });
    return answer.code === 'BACKPRESSURE' && answer;
  };
  expect(await until(refusal, 'the topic to fill')).toMatchObject({ status: 429, mayHaveBeenWritten: false });
});

test('an unconfirmed publish answers with its id, at its timeout or when the gateway closes', async () => {
  await using proxy = await startProxy(redis);
  const { bus, publish, gateway, name } = await start({}, {}, proxy.url);
  const direct = await openBus({ url: redis.url });
  await publish(0);

  proxy.refuse();
  proxy.dropReply('unheard');
  const timedOut = await publish('"unheard"', { timeout: '1s' });
  expect(timedOut).toMatchObject({ status: 503, code: 'TIMEOUT', id: expect.any(String), mayHaveBeenWritten: true });
  const publishes = vi.spyOn(bus, 'publish');
  const waiting = publish(2, { timeout: '1m', id: 'last' });
  await until(() => publishes.mock.calls.length, 'the gateway to take the request');
  await gateway.close({ timeout: 0 });
  expect(await waiting).toMatchObject({ status: 503, id: 'last', mayHaveBeenWritten: false });

  const next = await serveGateway(direct, { topics: [name], port: 0 });
  onTestFinished(() => next.close());
  const again = { body: '"unheard"', headers: { 'idempotency-key': encodeURIComponent(timedOut.id) } };
  expect(await call(next.url, `topics/${encodeURIComponent(name)}/messages`, again)).toMatchObject({ duplicate: true });
});

test('a timer is cancelled, and a tracked message has a status', async () => {
  const { bus, name, ask, publish } = await start({ result: z.coerce.bigint() });
  const timer = { timer: AWKWARD, key: 'k', tenant: 't' };
  const cancel = () => ask(`cancel?${new URLSearchParams(timer)}`, { method: 'POST' });
  await publish(0, { ...timer, at: '2999-01-01T00:00:00+01:00', maxDelay: '1h', expires: 5000 });
  expect([await cancel(), await cancel()]).toMatchObject([{ cancelled: true }, { cancelled: false }]);

  const status = (id, group = 'billing') => ask(`groups/${group}/status?${new URLSearchParams({ id })}`);
  await publish(21, { id: '..', track: '1m' });
  await publish(0, { id: 'zero', track: '1m' });
  expect(await status('..')).toEqual({ status: 200, state: 'waiting' });
  await bus.subscribe(name, 'billing', async ({ data }) => data * 2 || Promise.reject(new DeadLetter('Zero')));
  await drained(bus, name, 'billing');
  expect(await status('..')).toEqual({ status: 200, state: 'handled', result: 42 });
  expect(await status('zero')).toMatchObject({ state: 'dead', reason: 'rejected', error: { message: 'Zero' } });
  expect(await status('other')).toEqual({ status: 200, state: 'unknown' });
  expect(await status('..', 'nobody')).toMatchObject({ status: 404 });
});

test('the backlog counts what comes due with no worker or publisher running, and polls share a reading', async () => {
  const { bus, name, ask } = await start();
  const publisher = await openBus({ url: redis.url });
  const items = [{ data: 1 }, { data: 2, delay: 300 }, { data: 3, delay: '1h' }];
  await publisher.publishMany(topic(name, { groups: ['billing'] }), items);
  await publisher.close();
  const backlog = () => ask('groups/billing/backlog');
  const figures = await until(async () => (await backlog()).backlog === 2 && backlog(), 'two to be due');
  expect(figures).toMatchObject({ waiting: 2, inFlight: 0, workers: 0 });
  expect(figures.oldestAgeMs).toBeGreaterThan(0);

  const [stats, since] = [vi.spyOn(bus.admin, 'stats'), performance.now()];
  await Promise.all(Array.from({ length: 30 }, backlog));
  expect(stats.mock.calls.length).toBeLessThanOrEqual(1 + (performance.now() - since) / 1000);
  expect(await ask('groups/constructor/backlog')).toMatchObject({ status: 404 });
});

test('a web page cannot publish to a loopback gateway, and nobody can to a topic that is not listed', async () => {
  const { bus, name, gateway, messagesUrl, publish, stored } = await start();
  await publish(1);
  for (const headers of [{ origin: 'http://evil.invalid' }, { origin: 'null' }, { 'sec-fetch-site': 'same-site' }]) {
    expect(await publish(1, {}, headers)).toMatchObject({ status: 403 });
  }
  const rebound = await runProgram('curl', ['-s', '-H', 'host: evil.invalid', '-d', '1', messagesUrl]);
  expect(rebound).toContain('does not answer to evil.invalid');
  expect(await call(gateway.url, 'topics/other/messages', { body: 1 })).toMatchObject({ status: 403 });
  expect((await fetch(messagesUrl, { method: 'OPTIONS' })).headers.get('allow')).toBe('POST');
  expect((await fetch(gateway.url)).status).toBe(404);
  expect(await stored()).toHaveLength(1);

  for (const options of [{ host: '0.0.0.0' }, { hosts: ['queue.invalid'] }]) {
    await expect(serveGateway(bus, { topics: [name], port: 0, ...options })).rejects.toThrow(/needs a token/);
  }
  await expect(serveGateway(bus, { topics: [], port: 0 })).rejects.toThrow(/list of the topics/);
});

test('a request that a proxy has passed on is refused unless the gateway has a token', async () => {
  const [open, guarded] = [await start(), await start({}, { token: TOKEN })];
  for (const name of ['forwarded', 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'x-real-ip', 'via']) {
    expect(await open.publish(1, {}, { [name]: 'proxy.invalid' })).toMatchObject({
      status: 403,
      error: expect.stringMatching(new RegExp(`header ${name}\\. Set ACKLINE_GATEWAY_TOKEN`)),
    });
  }
  expect(await open.bus.admin.topics()).not.toContain(open.name);
  const headers = { 'x-forwarded-for': '192.0.2.1', authorization: `Bearer ${TOKEN}` };
  expect(await guarded.publish(1, {}, headers)).toMatchObject({ status: 200 });
});

test('a token guards every route', async () => {
  const { ask, publish } = await start({}, { token: TOKEN });
  expect(await publish(1, {}, { authorization: `Bearer ${TOKEN}` })).toMatchObject({ status: 200 });
  for (const [path, { method }] of Object.entries(ROUTES)) {
    const target = path.replace('/topics/{topic}/', '').replace('{group}', 'billing');
    expect(await ask(target, { method, headers: { authorization: `Bearer ${TOKEN}x` } })).toMatchObject({
      status: 401,
    });
  }
});

test('it mounts in Express and as a fetch handler, behind a check of your own', async () => {
  const [bus, name] = [await openBus({ url: redis.url }), uniqueName()];
  const topics = [topic(name, { maxMessageBytes: 100 })];
  expect(() => createGateway(bus, { topics })).toThrow(/needs a token or an authorize function/);
  const authorize = async ({ headers }) => headers.get('x-user') ?? false;
  const [stripped, whole] = [
    createGateway(bus, { topics, authorize }),
    createGateway(bus, { topics, authorize, path: '/b' }),
  ];
  const app = express().use('/a', stripped.handler).use('/b', whole.handler);
  const origin = await serve(app);
  const target = `topics/${name}/messages`;
  const post = (mount, headers = { 'x-user': 'ann' }) => call(`${origin}/${mount}/`, target, { body: [1], headers });

  expect(await Promise.all([post('a'), post('b'), post('a', {})])).toMatchObject([
    { status: 200 },
    { status: 200 },
    { status: 403 },
  ]);
  const headers = { 'x-user': 'ann', 'content-type': 'application/json' };
  const direct = (body) =>
    whole.fetch(new Request(`http://localhost/b/${target}?id=a`, { method: 'POST', headers, body }));
  expect(await (await direct('2')).json()).toEqual({ id: 'a', duplicate: false });
  expect((await direct('2'.padEnd(101))).status).toBe(413);
});

describe('behind middleware that touches the body', () => {
  const LONG = '[9007199254740993]';
  const REFUSED = { status: 500, error: expect.stringContaining('before any body parser'), mayHaveBeenWritten: false };

  async function mounted() {
    const [bus, name] = [await openBus({ url: redis.url }), uniqueName()];
    const gateway = createGateway(bus, { topics: [name], authorize: () => true });
    return { gateway, target: `topics/${name}/messages?quoteNumbers=true`, stored: () => messagesIn(bus, name) };
  }
  const after = (step) => async (request, _, next) => {
    await step(request);
    next();
  };

  test.each([
    ['parses JSON', express.json()],
    ['reads text', express.text({ type: '*/*' })],
    ['reads the first bytes', after((request) => once(request, 'readable').then(() => request.read(1)))],
    ['sets an encoding', after((request) => request.setEncoding('latin1'))],
  ])('it refuses the request if that %s', async (_, middleware) => {
    const { gateway, target } = await mounted();
    expect(await call(await serve(express().use(middleware, gateway.handler)), target, { body: LONG })).toMatchObject(
      REFUSED,
    );
  });

  test.each([
    ['keeps the bytes as the body', express.raw({ type: '*/*' })],
    ['keeps them as rawBody', express.json({ verify: (request, _, rawBody) => Object.assign(request, { rawBody }) })],
    ['parses only another type', express.urlencoded()],
    ['pauses the request', after((request) => request.pause())],
  ])('it publishes every digit if that %s', async (_, middleware) => {
    const { gateway, target, stored } = await mounted();
    await call(await serve(express().use(middleware, gateway.handler)), target, { body: LONG });
    expect(await stored()).toMatchObject([{ data: ['9007199254740993'] }]);
  });

  test('it refuses a Request whose body has been used', async () => {
    const { gateway, target } = await mounted();
    const headers = { 'content-type': 'application/json' };
    const used = new Request(`http://localhost/${target}`, { method: 'POST', headers, body: LONG });
    await used.json();
    const response = await gateway.fetch(used);
    expect({ status: response.status, ...(await response.json()) }).toMatchObject(REFUSED);
  });

  test('its handler ends if the client has gone before the body is read', async () => {
    const { gateway, target } = await mounted();
    let hasEnded = false;
    const origin = await serve(async (incoming, response) => {
      client.destroy();
      await new Promise((resolve) => incoming.on('close', resolve));
      await gateway.handler(incoming, response);
      hasEnded = true;
    });
    const client = request(`${origin}/${target}`, { method: 'POST', headers: { 'content-type': 'application/json' } });
    client.on('error', () => {}).write('[1');
    expect(await until(() => hasEnded, 'the handler to end')).toBe(true);
  });
});
