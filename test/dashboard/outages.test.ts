import { once } from 'node:events';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { topic } from '../../src/index.js';
import { untilStats } from '../support/bus.js';
import { startProxy, startRedis, until } from '../support/index.js';
import { BILLING_PAGE, useBrowser } from './browser.js';
import { ask, BILLING, bury, openDashboard, orders } from './support.js';

// Each test spends most of its time waiting for a timeout, so they all do that at once.
vi.setConfig({ maxConcurrency: 10 });

let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});
const open = useBrowser();

describe.concurrent('while something does not answer', () => {
  test('the API says that Redis has gone silent before a call would give up, and recovers', async (context) => {
    await using proxy = await startProxy(redis);
    const { url } = await openDashboard(proxy, {}, {}, context);
    proxy.stall();
    expect(await ask(`${url}api/overview`)).toMatchObject({
      status: 503,
      body: { error: 'Redis has stopped answering' },
    });
    proxy.resume();
    await until(async () => (await ask(`${url}api/overview`)).status === 200, 'the overview');
  });

  test('a redrive that an outage ends is recorded as failed once Redis is back', async (context) => {
    await using proxy = await startProxy(redis);
    const { bus } = await openDashboard(proxy, {}, {}, context);
    await bury(bus, orders(20));
    const cut = () => [proxy.refuse(), proxy.cut()];
    await expect(bus.admin.redrive('orders', 'billing', {}, { rate: 10, onProgress: cut })).rejects.toThrow('Gave up');
    // The last attempt that the redrive itself made may still be under way.
    const { refused } = proxy;
    await until(() => proxy.refused > refused + 2, 'further attempts to save the record');
    proxy.resume();
    await until(async () => (await bus.admin.actions())[0].outcome === 'failed', 'the record');
  });

  test('the history marks the time for which Redis was out of reach, so that no line crosses it', async (context) => {
    await using proxy = await startProxy(redis);
    const { bus, url } = await openDashboard(proxy, {}, { monitor: { interval: 200 } }, context);
    await bus.publish(topic('orders', { groups: ['billing'] }), {});
    const gaps = async () =>
      (await ask(`${url}api/history?${BILLING}`)).body.slice(1).filter((point) => point.afterGap);
    await until(async () => (await bus.admin.history('orders', 'billing')).length > 1, 'a first sample');
    expect(await gaps()).toEqual([]);
    proxy.refuse();
    proxy.cut();
    await expect(bus.admin.topics()).rejects.toThrow('Gave up after 10s');
    proxy.resume();
    await until(async () => (await gaps()).length === 1, 'the gap');
  });

  test('the page says that Redis is unreachable, and recovers by itself', async (context) => {
    await using proxy = await startProxy(redis);
    const { bus, url } = await openDashboard(proxy, {}, {}, context);
    const { page, see } = await open(url, {}, context);
    await see('No topics yet');
    proxy.refuse();
    proxy.cut();
    await see('Redis is unreachable');
    proxy.resume();
    await bus.publish('orders', {});
    await see('Nothing has subscribed yet');
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test('a stalled group says why, with its key as text, also on a phone', async (context) => {
    const { bus, url } = await openDashboard(redis, {}, {}, context);
    const key = `<b>${'wide'.repeat(12)}</b>`;
    await bus.subscribe('orders', 'billing', ({ signal }) => once(signal, 'abort'), { concurrency: 1 });
    await bus.publishMany('orders', [{ key, data: {} }, { data: {} }]);
    // Opened after the stall began, the page would otherwise list the messages, and so show the key twice.
    const { page, see } = await open(
      `${url}${BILLING_PAGE}&tab=dead`,
      { viewport: { width: 360, height: 740 } },
      context,
    );
    const showsKey = async (words) => {
      await see(words);
      expect(await page.getByText(key).count()).toBe(1);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    };
    await page.getByText('Stalled', { exact: true }).waitFor();
    await showsKey('has not moved for');
    await bus.admin.setThresholds({ stalled: 1 });
    await showsKey('This group is stalled');
  });

  test('the numbers under a chart are live, and the page says when a request hangs', async (context) => {
    const { bus, url } = await openDashboard(redis, {}, {}, context);
    await bury(bus, orders(1));
    const { page, see } = await open(`${url}${BILLING_PAGE}`, {}, context);
    const waiting = page.locator('.u-series', { hasText: 'Waiting' }).locator('.u-value');
    await waiting.getByText('0').waitFor();
    await bus.publishMany('orders', Array(7).fill({ data: {} }));
    await waiting.getByText('7').waitFor();

    await page.route('**/api/{history,overview}*', () => {});
    await see('Offline');
    await see('Not updated since');
    await page.unroute('**/api/{history,overview}*');
    await see('Live');
    await page.getByText('Not updated since').waitFor({ state: 'detached' });
  });

  test('an action happens once, after a lost answer, a closed tab, a double click and an outage', async (context) => {
    await using proxy = await startProxy(redis);
    const { bus, url } = await openDashboard(proxy, {}, {}, context);
    await bury(bus, orders(1000));
    const { page, see, press, enter } = await open(`${url}${BILLING_PAGE}`, {}, context);
    await page.route('**/api/jobs?*', (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await press('Select all 1,000');
    await press('Review…');
    await press('Review 1,000');
    await see('may or may not have been done');
    await press('Review 1,000');
    await see('Reviewed 1,000 of 1,000');
    await press('Purge…');
    await enter('Type 1,000 to confirm', '1,000');
    await see('No dead letters');
    await page.reload();
    await see('Purged 1,000 of 1,000');

    await page.getByRole('button', { name: 'Pause…' }).dblclick();
    proxy.refuse();
    proxy.cut();
    await press('Pause');
    await see('Waiting for an answer');
    await see('Gave up after');
    proxy.resume();
    await see('may or may not have been done');
    await page.getByRole('button', { name: 'Pause', exact: true }).dblclick();
    await untilStats(bus, 'orders', 'billing', ({ paused }) => paused);
    await see('Resume…');
    expect((await bus.admin.actions()).filter(({ action }) => action !== 'pause')).toMatchObject([
      { action: 'purge' },
      { action: 'review' },
    ]);
  });
});
