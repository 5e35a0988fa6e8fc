import express from 'express';
import { beforeAll, describe, expect, test } from 'vitest';
import { createDashboard, serveDashboard } from '../../src/dashboard/index.js';
import { startRedis, until } from '../support/index.js';
import { ask, BILLING, billingStats, bury, listen, openDashboard, orders, TOKEN } from './support.js';

let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});

const bearer = { authorization: `Bearer ${TOKEN}` };
const statusOf = async (url, options = {}) => (await ask(url, options)).status;

describe('a server of its own', () => {
  test('listens on loopback, and needs a token for any other address or name', async () => {
    const { bus, url } = await openDashboard(redis);
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/$/);
    for (const options of [{ host: '0.0.0.0' }, { host: '::' }, { hosts: ['ops.example.com'] }]) {
      await expect(serveDashboard(bus, { port: 0, ...options })).rejects.toThrow(/needs a token/);
    }
    await expect(serveDashboard(bus, { token: 'hunter2' })).rejects.toThrow(/^(?!.*hunter2).*16 to 512/);
    await expect(serveDashboard(bus, { port: Number(new URL(url).port) })).rejects.toThrow(/EADDRINUSE.*another port/);
  });

  test('answers only to its own host names', async () => {
    const { url } = await openDashboard(redis);
    for (const host of ['localhost:9000', '127.0.0.1', '[::1]:80']) {
      expect(await statusOf(`${url}api/overview`, { headers: { host } }), host).toBe(200);
    }
    for (const host of ['other.example', 'localhost.other.example', '127.0.0.1.other.example', '192.0.2.1']) {
      for (const path of ['', 'api/overview'])
        expect(await statusOf(url + path, { headers: { host } }), host).toBe(403);
    }

    const named = await openDashboard(redis, { token: TOKEN, hosts: ['Ops.example.com'] });
    const as = (host) => ask(`${named.url}api/overview`, { headers: { host, ...bearer } });
    expect((await as('ops.example.com')).status).toBe(200);
    expect((await as('192.0.2.1:7379')).status).toBe(200);
    expect(await as('other.example')).toMatchObject({
      status: 403,
      body: { error: expect.stringContaining('--allow-host') },
    });
  });

  test('refuses a request that came through a proxy, unless it has a token', async () => {
    const headers = { 'x-forwarded-for': '192.0.2.1', ...bearer };
    const [open, guarded] = [await openDashboard(redis), await openDashboard(redis, { token: TOKEN })];
    for (const path of ['', 'api/overview']) {
      expect(await ask(open.url + path, { headers })).toMatchObject({
        status: 403,
        body: { error: expect.stringContaining('ACKLINE_DASHBOARD_TOKEN') },
      });
      expect(await statusOf(guarded.url + path, { headers })).toBe(200);
    }
  });

  test('refuses requests from other sites, but lets a link open the page', async () => {
    const { bus, url } = await openDashboard(redis);
    await bury(bus, orders(1));
    const foreign = [
      { 'sec-fetch-site': 'cross-site' },
      { 'sec-fetch-site': 'same-site' },
      { origin: 'http://other.example' },
      { origin: 'http://127.0.0.1:1' },
      { origin: 'null' },
    ];
    for (const headers of foreign) {
      expect(await statusOf(`${url}api/pause?${BILLING}`, { headers, body: {} })).toBe(403);
      expect(await statusOf(`${url}api/export?${BILLING}`, { headers })).toBe(403);
      expect(await statusOf(url, { headers })).toBe(200);
    }
    expect(await statusOf(`${url}api/pause?${BILLING}`)).toBe(404);
    expect((await billingStats(bus)).paused).toBe(false);

    await ask(`${url}api/pause?${BILLING}`, { headers: { origin: new URL(url).origin }, body: {} });
    expect((await billingStats(bus)).paused).toBe(true);
  });

  test('takes its token, or the cookie that it gives for it', async () => {
    const { url } = await openDashboard(redis, { token: TOKEN, readOnly: true });
    for (const headers of [{}, { authorization: 'Bearer wrong' }, { cookie: `ackline${new URL(url).port}=x` }]) {
      expect(await statusOf(`${url}api/overview`, { headers })).toBe(401);
      expect(await statusOf(`${url}api/session`, { headers, body: {} })).toBe(401);
    }
    const [cookie] = (await ask(`${url}api/session`, { headers: bearer, body: {} })).headers['set-cookie'];
    expect(cookie).toMatch(/; HttpOnly; SameSite=Strict$/);
    expect(cookie).not.toContain(TOKEN);
    expect(await statusOf(`${url}api/overview`, { headers: { cookie: cookie.split(';')[0] } })).toBe(200);
  });

  test('changes nothing when it is read-only', async () => {
    const { bus, url } = await openDashboard(redis, { readOnly: true });
    await bury(bus, orders(2));
    for (const path of ['pause', 'resume', 'jobs', 'jobs/', 'jobs/1/cancel']) {
      const answer = await ask(`${url}api/${path}?${BILLING}`, { body: { action: 'purge', limit: 2, confirm: true } });
      expect(answer).toMatchObject({ status: 403, body: { error: 'This dashboard is read-only.' } });
    }
    expect((await ask(`${url}api/letters?${BILLING}`)).body.letters).toHaveLength(2);
    expect(await bus.admin.actions()).toEqual([]);
  });

  test('bounds bodies, with or without a stated length', async () => {
    const { url } = await openDashboard(redis);
    for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
      expect(await statusOf(`${url}api/jobs?${BILLING}`, { headers, body: { note: 'x'.repeat(20_000) } })).toBe(413);
    }
    expect(await statusOf(`${url}api/jobs?${BILLING}`, { body: '{"action":' })).toBe(400);
  });

  test("allows a larger body for a message's data, with or without a stated length", async () => {
    const { bus, url } = await openDashboard(redis);
    await bus.publish('orders', {});
    for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
      const publish = (length) =>
        statusOf(`${url}api/publish?topic=orders`, { headers, body: { data: JSON.stringify('x'.repeat(length)) } });
      expect([await publish(20_000), await publish(2 ** 20)]).toEqual([200, 413]);
    }
  });

  test('lets the page run its own script and nothing else', async () => {
    const { headers } = await ask((await openDashboard(redis)).url);
    expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+';/);
    expect(headers['content-security-policy']).toContain("frame-ancestors 'none'");
    expect(headers['content-security-policy']).not.toContain('unsafe');
  });

  test('sends its headers with refusals too, and none that binds the rest of the host', async () => {
    const { url } = await openDashboard(redis, { token: TOKEN });
    for (const path of ['', 'api/overview', 'nothing']) {
      const { headers } = await ask(url + path);
      expect(headers, path).toMatchObject({
        'cache-control': 'no-store',
        'content-security-policy': expect.stringContaining("require-trusted-types-for 'script'"),
        'cross-origin-resource-policy': 'same-origin',
        'referrer-policy': 'same-origin',
        'x-content-type-options': 'nosniff',
      });
      expect(headers).not.toHaveProperty('strict-transport-security');
    }
  });
});

describe('mounted', () => {
  test('it must be told who may use it', async () => {
    const { bus } = await openDashboard(redis);
    expect(() => createDashboard(bus, { path: '/queues' })).toThrow(/needs a token or an authorize function/);
    expect(() => createDashboard(bus, { token: TOKEN, readonly: true })).toThrow(/no option "readonly"/);
  });

  test('in node:http, it keeps to its path and leaves the globals alone', async () => {
    const globals = [Request, Response];
    const { bus } = await openDashboard(redis);
    const url = await listen(createDashboard(bus, { path: '/ops/queues/', token: TOKEN }).handler);
    for (const path of ['ops/queues', 'ops/queues/']) expect((await ask(url + path)).body).toContain('<title>Ackline');
    expect(await statusOf(`${url}ops/queues/api/overview`)).toBe(401);
    expect(await statusOf(`${url}ops/queues/api/overview`, { headers: bearer })).toBe(200);
    expect(await statusOf(`${url}api/overview`, { headers: bearer })).toBe(404);
    expect([Request, Response]).toEqual(globals);
  });

  test.for([undefined, '/queues'])('in Express, behind its body parser, with the path %s', async (path) => {
    const { bus } = await openDashboard(redis);
    await bury(bus, orders(3));
    const authorize = (request) => request.headers.get('x-user') ?? false;
    const url = await listen(
      express().use(express.json()).use('/queues', createDashboard(bus, { path, authorize }).handler),
    );
    const { snapshot } = (await bus.admin.preview('orders', 'billing')).filter;
    const review = (headers) =>
      ask(`${url}queues/api/jobs?${BILLING}`, {
        headers: { 'content-type': 'application/json', ...headers },
        body: { action: 'review', limit: 3, snapshot },
      });
    expect(await statusOf(`${url}queues`)).toBe(200);
    expect((await review({})).status).toBe(403);
    expect((await review({ 'x-user': 'on-call' })).status).toBe(200);
    await until(async () => (await bus.admin.actions())[0].count === 3, 'the review to be recorded');
    expect(await bus.admin.actions()).toMatchObject([{ action: 'review', by: 'on-call' }]);
  });

  test('as a fetch handler, it answers to the names that it was given, and only a clear yes lets one in', async () => {
    const { bus } = await openDashboard(redis);
    const statusWith = async (verdict, host) => {
      const { fetch } = createDashboard(bus, {
        path: '/q',
        hosts: ['ops.example.com'],
        authorize: async () => verdict,
      });
      return (await fetch(new Request(`https://${host}/q/api/overview`))).status;
    };
    expect(await statusWith(true, 'ops.example.com')).toBe(200);
    expect(await statusWith(true, 'other.example')).toBe(403);
    for (const verdict of [false, undefined, '', {}]) expect(await statusWith(verdict, 'ops.example.com')).toBe(403);
  });
});
