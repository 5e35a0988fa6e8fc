import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.js';
import { DeadLetter } from '../../src/index.js';
import { usePostgres } from '../postgres/setup.js';
import { untilStats } from '../support/bus.js';
import { certificate } from '../support/certificate.js';
import { startRedis } from '../support/index.js';
import { BILLING_PAGE, ORDERS_PAGE, useBrowser } from './browser.js';
import { ask, billingStats, bury, openDashboard, orders, TOKEN } from './support.js';

const open = useBrowser();
const { system } = usePostgres();

/** Ends TLS, and strips `/queues` from each path. It passes `Host` on or, like nginx by default, rewrites it. */
async function startTlsProxy(target: string, keepsHost: boolean) {
  const { ca, keyFile } = certificate();
  const proxy = createServer({ cert: ca, key: readFileSync(keyFile) }, (incoming, outgoing) => {
    const headers = { ...incoming.headers, ...(!keepsHost && { host: new URL(target).host }) };
    const path = incoming.url.replace(/^\/queues\/?/, '/');
    const passed = request(target, { path, method: incoming.method, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(passed.on('error', () => outgoing.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close().closeAllConnections());
  return `https://127.0.0.1:${proxy.address().port}/queues`;
}

test.each([true, false])('sign in, act and sign out behind a TLS proxy (keeps Host: %s)', async (keepsHost) => {
  await using redis = await startRedis();
  const { bus, url } = await openDashboard(redis, { token: TOKEN });
  await bury(bus, orders(1));
  const front = await startTlsProxy(url, keepsHost);
  const { page, see, press, enter } = await open(`${front}${BILLING_PAGE}`, { ignoreHTTPSErrors: true });
  await enter('token', TOKEN);
  await press('Pause…');
  await press('Pause');
  await see('Resume…');
  expect(await page.context().cookies()).toMatchObject([{ secure: true, httpOnly: true, path: '/queues/api' }]);

  await press('Sign out');
  await see("This dashboard's token");
  expect(await page.context().cookies()).toEqual([]);
});

test('letters that came through the outbox are redriven and purged, and their rows follow', async (context) => {
  const { db, bus, relay } = await system(context);
  let isFixed = false;
  await bus.subscribe('orders', 'billing', () => isFixed || Promise.reject(new DeadLetter('No tax rate')));
  await relay();
  await db.publishAll('orders', [1, 2]);
  await db.untilStatus('orders', 'm2', { state: 'processing', groups: { billing: 'dead' } });
  const { url, close } = await serveDashboard(bus, { port: 0 });
  onTestFinished(close);
  const { page, see, press, follow, enter } = await open(url);
  await see('No row is waiting');

  await follow('orders / billing');
  isFixed = true;
  await page.getByLabel('Select m1').check();
  await press('Redrive…');
  await press('Redrive 1');
  await db.untilStates({ delivered: 1, processing: 1 });
  await press('Select all 1');
  await press('Purge…');
  await enter('Type 1 to confirm', '1');
  await db.untilStates({ delivered: 2 });
});

test("a customer is erased, with no URL naming them, once the dashboard has the outbox's database", async (context) => {
  const { db, bus, relay } = await system(context);
  await relay();
  await bus.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('Card declined')));
  for (const tenant of ['lovelace', 'lovelace', 'acme']) await db.publish('orders', {}, { tenant });
  await untilStats(bus, 'orders', 'billing', ({ dead }) => dead === 3);
  const [without, having] = await Promise.all(
    [{}, { database: db.pool }].map((options) => serveDashboard(bus, { port: 0, ...options })),
  );
  for (const { close } of [without, having]) onTestFinished(close);

  const refused = await open(`${without.url}${ORDERS_PAGE}&tab=erase`);
  await refused.press('Erase…');
  await refused.see('Type a tenant, a key or both');
  await refused.enter('Tenant', 'lovelace');
  await refused.see('was not given its database');
  expect(await refused.page.getByRole('button', { name: 'Erase for good' }).count()).toBe(0);

  const { page, see, follow, enter } = await open(`${having.url}${ORDERS_PAGE}&tab=erase`);
  const addresses = [];
  page.on('request', (sent) => addresses.push(sent.url(), page.url()));
  await enter('Tenant', 'lovelace');
  await see('Erase 2 messages');
  await see('Outbox rows');
  await enter('Type erase to confirm', 'yes');
  await enter('Type erase to confirm', 'erase');
  await see('Erased 2 messages');
  expect(await page.getByLabel('Tenant').inputValue()).toBe('');
  await follow('Actions');
  await page.getByRole('row', { name: /erase orders 2 Done dashboard by tenant/ }).waitFor();
  expect([...addresses, JSON.stringify(await ask(`${having.url}api/overview`))].join()).not.toContain('lovelace');
  expect((await db.pool.query('SELECT tenant FROM ackline.outbox')).rows).toEqual([{ tenant: 'acme' }]);
  expect(await billingStats(bus)).toMatchObject({ dead: 1 });
});
