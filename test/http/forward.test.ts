import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { Webhook } from 'standardwebhooks';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { httpHandler } from '../../src/http/index.js';
import { topic } from '../../src/index.js';
import { collect, drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { certificate } from '../support/certificate.js';
import { startRedis, type TestRedis, until } from '../support/index.js';
import { AWKWARD, newSecret, serve, startService } from './support.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

async function forwardTo(url: string, { options = {}, subscription = {}, redact = undefined } = {}) {
  const [bus, name] = [await openBus({ url: redis.url }), uniqueName()];
  const settings = { retry: { attempts: 2, base: 1 }, ...subscription };
  await bus.subscribe(topic(name, { redact }), 'service', httpHandler(url, options), settings);
  return { bus, name, dead: () => collect(bus.admin.deadLetters(name, 'service')) };
}

/** What the handler throws for one response. */
async function failureFor(status: number, headers = {}) {
  const { url } = await startService((_, response) => {
    response.sendDate = false;
    response.writeHead(status, headers).end('why');
  });
  const message = { id: 'a', topic: 't', group: 'g', data: 1, headers: {}, signal: new AbortController().signal };
  return httpHandler(url)(message).catch((error) => error);
}

test('the standardwebhooks package verifies each attempt with either secret, under one webhook-id', async () => {
  const secret = [newSecret(), newSecret()];
  const { url, requests } = await startService(({ headers }, response) =>
    response.writeHead(headers['ackline-attempt'] === '1' ? 500 : 204).end(),
  );
  const { bus, name } = await forwardTo(url, { options: { secret } });
  const traceparent = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';
  const own = { authorization: 'theirs', baggage: AWKWARD, lone: '\ud800' };
  const names = { id: AWKWARD, key: AWKWARD, tenant: AWKWARD };
  await bus.publish(name, { text: 'é😀' }, { ...names, priority: 'high', headers: { traceparent, ...own } });
  expect(await drained(bus, name, 'service')).toMatchObject({ handled: 1 });

  expect(requests.map(({ headers }) => headers['ackline-attempt'])).toEqual(['1', '2']);
  for (const { body, headers } of requests) {
    for (const one of secret) expect(new Webhook(one).verify(body, headers)).toEqual({ text: 'é😀' });
    expect(() => new Webhook(newSecret()).verify(body, headers)).toThrow(/No matching signature/);
    for (const field in names) expect(decodeURIComponent(headers[`ackline-${field}`])).toBe(AWKWARD);
    expect(JSON.parse(decodeURIComponent(headers['ackline-headers']))).toEqual(own);
    expect(headers).toMatchObject({ traceparent, 'ackline-priority': 'high', 'content-type': 'application/json' });
    for (const absent of ['x-evil', 'authorization', 'baggage']) expect(headers).not.toHaveProperty(absent);
    const signed = ['topic', 'group', 'id', 'key', 'tenant'].map((field) => headers[`ackline-${field}`]).join(' ');
    expect(headers['webhook-id']).toBe(`msg_${createHash('sha256').update(signed).digest('hex').slice(0, 32)}`);
  }
});

test('bytes travel as bytes, and are signed as they are', async () => {
  const [secret, bytes] = [newSecret(), Buffer.from([0, 255, 10, 128])];
  const { url, requests } = await startService();
  const { bus, name } = await forwardTo(url, { options: { secret } });
  await bus.publish(name, bytes);

  const { body, headers } = await until(() => requests[0], 'the request');
  expect([body, headers['content-type']]).toEqual([bytes, 'application/octet-stream']);
  new Webhook(secret).verify(body, headers, { jsonParse: false });
});

test('the status decides the outcome, and the start of the response is the error', async () => {
  const { url, requests } = await startService(({ body }, response) =>
    response.writeHead(Number(body), { location: '/elsewhere' }).end(`Because ${'x'.repeat(1000)}`),
  );
  const { bus, name, dead } = await forwardTo(url);
  await bus.publishMany(
    name,
    [202, 410, 422, 302, 404, 500].map((data) => ({ data, key: 'one' })),
  );

  expect(await drained(bus, name, 'service')).toMatchObject({ handled: 1, discarded: 1, dead: 4 });
  expect(requests.map(({ body }) => Number(body))).toEqual([202, 410, 422, 302, 302, 404, 404, 500, 500]);
  expect(requests.filter((request) => request.url !== '/')).toEqual([]);
  const [rejected, redirected] = await dead();
  expect(rejected.error).toMatchObject({ name: 'DeadLetter' });
  expect(rejected.error.message).toMatch(/^The service answered 422: Because x{292}…$/);
  expect(redirected.error.message).toMatch(/^The service answered 302, and redirects are not followed/);
  const names = await Promise.all([501, 502, 503, 504, 505].map(async (status) => (await failureFor(status)).name));
  expect(names).toEqual(['Error', 'Unavailable', 'Unavailable', 'Unavailable', 'Error']);
});

test.each([
  ['120', undefined, 120_000],
  ['0', undefined, 1000],
  ['99999999999', undefined, 24 * 86_400_000],
  ['Sun, 06 Nov 1994 08:50:07 GMT', 'Sun, 06 Nov 1994 08:49:37 GMT', 30_000],
  ['Sunday, 06-Nov-94 08:50:07 GMT', 'Sun, 06 Nov 1994 08:49:37 GMT', 30_000],
  ['Sun Nov  6 08:50:07 1994', 'Sun, 06 Nov 1994 08:49:37 GMT', 30_000],
  ['Sun, 06 Nov 2094 08:50:07 GMT', undefined, 24 * 86_400_000],
  ['-5', 'Sun, 06 Nov 1994 08:49:37 GMT', undefined],
])('a 429 with Retry-After %j and Date %j waits %j ms', async (after, date, delay) => {
  const error = await failureFor(429, { 'retry-after': after, ...(date && { date }) });
  expect([error.name, error.delay]).toEqual([delay ? 'RetryLater' : 'Error', delay]);
});

test('a JSON answer is the result, and one that cannot be read fails nothing', async () => {
  const { url, requests } = await startService(({ body }, response) => {
    const [type, text] = JSON.parse(body);
    response.writeHead(200, { 'content-type': type });
    if (text !== 'endless') return response.end(text);
    const pour = () => response.write(Buffer.alloc(65_536, ' '), (error) => error || pour());
    pour();
  });
  const { bus, name } = await forwardTo(url);
  const ask = (type, text) => bus.request(name, 'service', [type, text]);

  expect(await ask('application/json; charset=utf-8', '[1.5,9007199254740993]')).toEqual([1.5, '9007199254740993']);
  expect(await ask('text/plain', '1')).toBeUndefined();
  expect(await ask('application/json', '')).toBeUndefined();
  await expect(ask('application/json', '{')).rejects.toThrow(/handled, but has no result.*not JSON/);
  await expect(ask('application/json', 'endless')).rejects.toThrow(/past the limit of 1mb/);
  await until(() => requests[4].response.destroyed, 'the endless response to be cut off');
  expect(await drained(bus, name, 'service')).toMatchObject({ handled: 5, totals: { retried: 0 } });
});

test('stale kept connections cost no attempt, but a service that resets new ones opens the breaker', async () => {
  const used = new WeakSet();
  let isDown = false;
  const { url, requests } = await startService(({ socket }, response) => {
    if (isDown || used.has(socket)) return socket.resetAndDestroy();
    used.add(socket);
    response.end();
  });
  const { bus, name } = await forwardTo(url, { subscription: { breaker: { failures: 2 } } });
  const publish = () => bus.publishMany(name, Array(30).fill({ data: 1 }));

  await publish();
  expect(await drained(bus, name, 'service')).toMatchObject({ handled: 30, breaker: 'closed', totals: { retried: 0 } });
  expect(requests.length).toBeGreaterThan(30);
  isDown = true;
  await publish();
  await untilStats(bus, name, 'service', ({ breaker }) => breaker === 'open');
});

test('a service that answers without reading a large body is heard, and keeps no connection waiting', async () => {
  const server = createTcpServer().listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const data = Buffer.alloc(64e6);
  const message = { id: 'a', topic: 't', group: 'g', data, headers: {}, signal: new AbortController().signal };
  const failure = httpHandler(`http://127.0.0.1:${server.address().port}`)(message).catch((error) => error);
  const [socket] = await once(server, 'connection');
  onTestFinished(() => void socket.destroy());
  socket.on('error', () => {}).write('HTTP/1.1 422 No\r\ncontent-length: 0\r\n\r\n');

  expect(await failure).toMatchObject({ name: 'DeadLetter' });
  socket.resume();
  await until(() => socket.destroyed || socket.bytesRead > data.length, 'the request to end');
  expect(socket.bytesRead).toBeLessThan(data.length);
});

test('a timeout ends the request', async () => {
  const server = createServer();
  const connecting = once(server, 'connection');
  const url = await serve(() => {}, server);
  const { bus, name, dead } = await forwardTo(url, { subscription: { timeout: 300, retry: { attempts: 1 } } });
  await bus.publish(name, 1);
  const [socket] = await connecting;
  await until(() => socket.destroyed, 'the connection to close');
  await drained(bus, name, 'service');
  expect(await dead()).toMatchObject([{ error: { name: 'TimeoutError' } }]);
});

test('credentials and hidden fields that a service repeats reach no dead letter and no log', async () => {
  const secret = newSecret();
  const { url, requests } = await startService(({ url, headers, body }, response) => {
    const { email, padding } = JSON.parse(body);
    const echo = `${url} ${headers.authorization} ${headers['x-api-key']} p@ssw0rd ${secret}`;
    // This is how Python writes JSON.
    const quoted = JSON.stringify(email).replace('ë', '\\u00eb');
    response.writeHead(422).end(`${padding ? 'x'.repeat(padding) : echo} ${quoted}`);
  });
  const address = `${url.replace('//', '//robot:p%40ssw0rd@')}/hooks/T0000000000000001?code=qu3ry&site=example`;
  // The hidden address has the site's name in it, and what stands on either side of that must go too.
  const options = { secret, headers: { 'X-Api-Key': 'k3y-k3y' } };
  const { bus, name, dead } = await forwardTo(address, { options, redact: ['email'] });
  await bus.publishMany(
    name,
    [0, 290].map((padding) => ({ data: { email: 'zoë.doe@example.com', padding }, key: 'k' })),
  );
  await drained(bus, name, 'service');

  expect(requests[0].headers.authorization).toBe(`Basic ${btoa('robot:p@ssw0rd')}`);
  const errors = (await dead()).map(({ data: _, json: __, ...rest }) => rest);
  expect(errors.map(({ error }) => error.message)).toEqual([
    'The service answered 422: /hooks/#?# # # # whsec_#= "#"'.replaceAll('#', '…[hidden]…'),
    `The service answered 422: ${'x'.repeat(290)} "…`,
  ]);
  expect(JSON.stringify([errors, bus.logs])).not.toMatch(/robot|ssw0rd|qu3ry|k3y|T000|zoë|doe|\.com/);
});

test('HTTPS checks the certificate, against the CA that is given', async () => {
  const { ca, keyFile } = certificate();
  const server = createTlsServer({ cert: ca, key: readFileSync(keyFile) });
  const url = (await serve((_, response) => response.end(), server)).replace('http', 'https');
  const untrusting = await forwardTo(url, { subscription: { retry: { attempts: 1 } } });
  const trusting = await forwardTo(url, { options: { tls: { ca } } });

  await expect(untrusting.bus.request(untrusting.name, 'service', 1)).rejects.toThrow(/Unavailable.*certificate/);
  expect(await trusting.bus.request(trusting.name, 'service', 1)).toBeUndefined();
});

test.each([
  ['ftp://u:hunter2@127.0.0.1', {}, /http:\/\//],
  ['http://u:hunter2@', {}, /must be valid/],
  ['http://u:hunter2%@127.0.0.1', {}, /percent-encoded/],
  ['http://u:hunter2@service.invalid', {}, /need a secret/],
  ['http://127.0.0.1', { secret: 'hunter2' }, /whsec_/],
  ['http://127.0.0.1', { secret: ['whsec_hunter2'] }, /24 to 64 bytes/],
  ['http://127.0.0.1', { secret: [] }, /whsec_/],
  ['http://127.0.0.1', { headers: { authorization: 'hunter2\n' } }, /printable/],
  ['http://127.0.0.1', { headers: { 'Webhook-Id': 'hunter2' } }, /Ackline controls/],
])('httpHandler(%j, %j) is refused without showing the credential', (url, options, problem) => {
  expect(() => httpHandler(url, options)).toThrow(problem);
  expect(() => httpHandler(url, options)).not.toThrow(/hunter2/);
});
