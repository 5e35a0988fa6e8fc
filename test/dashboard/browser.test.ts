import { text } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { createDashboard } from '../../src/dashboard/index.js';
import { collect, untilStats } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { BILLING_PAGE, useBrowser } from './browser.js';
import { billingStats, bury, listen, openDashboard, orders, TOKEN } from './support.js';

let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});
const open = useBrowser();

test('an incident: an alert fires, the cause is found, the messages are redriven, the alert resolves', async () => {
  const { bus, url } = await openDashboard(redis, {}, { monitor: { interval: 200 } });
  const announced = [];
  bus.on('alert', ({ kind, state }) => announced.push(`${kind} ${state}`));
  const taxRates = { EUR: 0.2 };
  const billed = new Set();
  const bill = async ({ id, data }) => {
    if (data.declined) throw new Error('Card declined');
    if (!taxRates[data.currency]) throw new RangeError(`No tax rate for ${data.currency}`);
    billed.add(id);
  };
  await bus.subscribe('orders', 'billing', bill, { retry: { attempts: 2, base: 10 } });
  await bus.subscribe('orders', 'analytics', async () => {});
  const { page, see, press, follow } = await open(url);
  await see('No alert is firing');

  const dataOf = (index) => ({ currency: index < 60 ? 'CHF' : 'EUR', declined: index >= 78 });
  await bus.publishMany('orders', orders(80, dataOf));
  await untilStats(bus, 'orders', 'billing', (stats) => stats.dead === 62);
  await page.getByRole('row', { name: /billing Failing .* 62 / }).waitFor();
  await until(() => announced.includes('dead-letter-rate firing'), 'the alert');
  await until(async () => (await page.locator('.chart canvas').count()) === 3, 'the charts');

  await follow('See dead letters');
  await follow('RangeError: No tax rate for CHF');
  await page.reload();
  await see(/^60 dead letters/);
  await follow(/^order-/);
  await see('"currency": "CHF"');
  expect(await page.getByRole('row', { name: /No tax rate for CHF/ }).count()).toBe(2);

  taxRates.CHF = 0.081;
  await follow('All with this cause');
  await press('Select all 60');
  await press('Redrive…');
  await see('Redrive 60 dead letters');
  await press('Redrive 60');
  await see('Redrove 60 of 60');
  await until(() => billed.size === 78, 'every good order to be billed');

  await follow('Overview');
  await see('No alert is firing');
  await until(() => announced.includes('dead-letter-rate resolved'), 'the alert to resolve');
  expect((await bus.admin.stats('orders')).groups).toMatchObject({ billing: { dead: 2 }, analytics: { handled: 80 } });
  await follow('Actions');
  await page.getByRole('row', { name: /redrive orders \/ billing 60 Done dashboard .*CHF/ }).waitFor();
});

test('under a path and behind a token: review, export, cancel a redrive, purge and pause', async () => {
  const { bus } = await openDashboard(redis);
  await bury(bus, orders(300));
  const url = await listen(createDashboard(bus, { path: '/queues', token: TOKEN }).handler);
  const { page, see, press, follow, enter } = await open(`${url}queues${BILLING_PAGE}`);
  await enter('token', 'wrong');
  await see('That is not the token');
  await enter('token', TOKEN);

  await page.getByRole('checkbox').nth(1).check();
  await press('Review…');
  await enter('Note', 'Refunded by hand');
  await see('Reviewed 1 of 1');
  await page.getByRole('combobox', { name: 'Review' }).selectOption('Reviewed');
  await press('Filter');
  await see(/^1 dead letter$/);
  await press('Select all 1');
  const [download] = await Promise.all([page.waitForEvent('download'), follow('Export')]);
  expect(JSON.parse(await text(await download.createReadStream())).review.note).toBe('Refunded by hand');

  await press('Clear');
  await press('Select all 300');
  await press('Redrive…');
  await enter('per second', '2');
  await press('Cancel');
  await see('then cancelled');
  const { dead, waiting } = await billingStats(bus);
  expect(waiting).toBeLessThan(300);

  await press(`Select all ${dead}`);
  await press('Purge…');
  await enter(`Type ${dead} to confirm`, '1');
  await enter(`Type ${dead} to confirm`, `${dead}`);
  await see('No dead letters');
  await press('Pause…');
  await press('Pause');
  await see('Resume');
  expect(await billingStats(bus)).toMatchObject({ dead: 0, waiting, paused: true });
  expect((await bus.admin.actions()).map(({ action }) => action)).toEqual(['pause', 'purge', 'redrive', 'review']);
});

test('a purge takes the letters that its dialog showed, though older ones are reviewed meanwhile', async () => {
  const { bus, url } = await openDashboard(redis);
  await bury(bus, orders(4));
  const stored = async () => (await collect(bus.admin.deadLetters('orders', 'billing'))).map(({ id }) => id);
  const ids = await stored();
  await bus.admin.review('orders', 'billing', { ids: ids.slice(2) });
  const { page, see, press } = await open(`${url}${BILLING_PAGE}&reviewed=yes`);
  await press('Select all 2');
  await press('Purge…');
  await page.getByLabel('Type 2 to confirm').fill('2');
  await bus.admin.review('orders', 'billing');

  await press('Purge 2');
  await see('Purged 2 of 2');
  expect(await stored()).toEqual(ids.slice(0, 2));
});

test('on a dark phone, by keyboard and read-only, it shows markup as text and nothing overflows', async () => {
  const { bus, url } = await openDashboard(redis, { readOnly: true });
  const markup = `<img src=x onerror=alert(1)><b>${'wide'.repeat(30)}</b>`;
  await bury(bus, [{ id: markup, key: markup, headers: { note: markup }, data: { error: markup } }]);
  const { page, see } = await open(url, { viewport: { width: 360, height: 740 }, colorScheme: 'dark' });
  const arriveAt = async (words, ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
    await see(words);
    expect(await page.locator('body img, body b').count()).toBe(0);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    expect(await page.getByRole('button', { name: /Redrive|Review|Purge|Pause/ }).count()).toBe(0);
  };
  await arriveAt('billing');
  await see('Read-only');
  await page.keyboard.press('j');
  await page.keyboard.press('Enter');
  await page.getByRole('list', { name: 'Causes' }).waitFor();
  await page.getByRole('checkbox').first().waitFor();
  await arriveAt(markup);
  await arriveAt(`note: ${markup}`, 'j', 'j', 'Enter');
  await page.keyboard.press('/');
  await page.keyboard.insertText(markup);
  await arriveAt('Open the dead letter', 'Enter');
});
