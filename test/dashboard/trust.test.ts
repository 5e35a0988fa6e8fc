import { beforeAll, describe, expect, test } from 'vitest';
import { createDashboard } from '../../src/dashboard/index.js';
import { DeadLetter, topic } from '../../src/index.js';
import { drained, uniqueName } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { BILLING_PAGE, useBrowser } from './browser.js';
import { billingStats, bury, listen, openDashboard, orders } from './support.js';

let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});
const open = useBrowser();
const viewport = { width: 1280, height: 800 };

async function withLetters(messages, query = '') {
  const { bus, url } = await openDashboard(redis);
  await bury(bus, messages);
  return { bus, url, ...(await open(`${url}${BILLING_PAGE}${query}`, { viewport })) };
}

describe('what is shown is live, or says that it is not', () => {
  test('a filtered list, and a search', async () => {
    const messages = orders(3).map((message) => ({ ...message, key: message.id }));
    const { bus, page, see, press, follow, enter } = await withLetters(messages, '&reviewed=no');
    await see('3 dead letters');
    await bus.admin.review('orders', 'billing', { id: 'order-0' });
    await see('Changed since');
    await press('Filter');
    await see('2 dead letters');
    await enter('Key', 'order-1 ');
    await see(/^1 dead letter$/);
    await press('Clear');
    await see('3 dead letters');
    await page.getByLabel('Error contains').fill('typed');
    await press('Clear');
    expect(await page.getByLabel('Error contains').inputValue()).toBe('');
    await enter('Failed from', '20000-01-01T00:00');
    expect(page.url()).not.toContain('since');

    await follow('order-1');
    await see('Last error');
    await press('Redrive…');
    await press('Redrive 1');
    await follow('See where the message is now');
    await see('Waiting');
    await enter('Message id', 'order-2');
    await see('Open the dead letter');
    await bus.admin.purge('orders', 'billing', {}, { confirm: true });
    await enter('Message id', 'order-2');
    await see('Handled or purged');
  });

  test("a group's status", async () => {
    const { bus, url } = await openDashboard(redis);
    await bus.admin.setThresholds({ deadLetters: false, unreviewed: 1 });
    await bus.subscribe('refunds', 'idle', ({ data }) => data.isBad && Promise.reject(new DeadLetter('no')));
    await bus.publishMany(
      'refunds',
      orders(3, (index) => ({ isBad: index === 0 })),
    );
    await drained(bus, 'refunds', 'idle');
    const retry = { attempts: 1000, base: 100, cap: 100 };
    await bus.subscribe('orders', 'billing', () => Promise.reject(new Error('No tax rate')), { retry });
    await bus.publish('orders', {});
    const { page, see } = await open(url);
    await page.getByRole('row', { name: /billing Failing/ }).waitFor();
    await page.getByRole('row', { name: /idle Unreviewed/ }).waitFor();

    // This alert belongs to no topic.
    const [meta] = await redis.client.keys('*:{refunds:0}:meta');
    await redis.client.hset(meta, { steppedAt: Date.now(), steppedBy: -600_000 });
    await see("Redis's clock stepped back by 10m");
  });

  test('an action whose process has died', async () => {
    const prefix = uniqueName('app');
    const { url } = await openDashboard(redis, {}, { prefix });
    const action = { by: 'ann', action: 'redrive', topic: 'orders', details: {}, count: 3, outcome: 'started' };
    await redis.client.zadd(`${prefix}:{actions}:order`, (Date.now() - 60_000) * 1000, 'killed');
    await redis.client.hset(`${prefix}:{actions}:records`, 'killed', JSON.stringify(action));
    const { page } = await open(`${url}#/record`);
    await page.getByRole('row', { name: /redrive orders 3 Interrupted ann/ }).waitFor();
  });
});

describe('nothing moves under the pointer', () => {
  test('among many groups, which can be filtered and returned to', async () => {
    const { bus, url } = await openDashboard(redis);
    const names = Array.from({ length: 30 }, (_, index) => `${'warehouse.inventory.'.repeat(4)}${index + 10}`);
    for (const name of names) await bus.publish(topic(name, { groups: ['billing'] }), {});
    await bus.admin.setThresholds({ noWorker: false });
    const { page, see } = await open(url, { viewport });
    const rows = page.getByRole('region', { name: 'Groups' }).locator('.row-link');
    const aimedAt = rows.filter({ hasText: names[2] });
    await aimedAt.hover();
    const { y } = await aimedAt.boundingBox();
    await bus.admin.pause(names[5], 'billing');
    await bus.admin.setThresholds({ noWorker: 1 });
    await see('30 firing');
    expect((await aimedAt.boundingBox()).y).toBeCloseTo(y, 0);
    await page.mouse.move(0, 0);
    await until(async () => (await rows.first().textContent()).includes(names[5]), 'the paused group to rise');

    await page.getByLabel('Filter by topic or group').fill('BILL inventory.3');
    await until(async () => (await rows.count()) === 10, 'the filter');
    await rows.last().hover();
    const top = await page.evaluate(() => scrollY);
    expect(top).toBeGreaterThan(100);
    await rows.last().click();
    await see('Past actions');
    await page.goBack();
    await until(
      async () => (await rows.count()) === 10 && (await page.evaluate(() => scrollY)) === top,
      'the old view',
    );
  });
});

describe('an action takes what was picked, once', () => {
  test('ticks last through paging, a look at a letter and a review, and no tick takes nothing', async () => {
    const { bus, page, see, press, follow } = await withLetters(orders(60));
    await page.getByRole('checkbox').nth(1).waitFor();
    expect(await page.getByRole('button', { name: 'Purge…' }).isDisabled()).toBe(true);
    await page.getByRole('checkbox').nth(1).check();
    await follow('Older');
    await see('1 selected (1 not on this page)');
    await follow(/^order-/);
    await follow(/^← orders/);
    await see('1 selected (1 not on this page)');
    await page.getByRole('checkbox').nth(1).check();
    await press('Review…');
    await press('Review 2');
    await see('Reviewed 2 of 2');
    await press('Purge…');
    await page.getByLabel('Type 2 to confirm').fill('2');
    await press('Purge 2');
    await see('Purged 2 of 2');
    expect(await billingStats(bus)).toMatchObject({ dead: 58, unreviewed: 58 });
  });

  test("a key's letters of other tenants are listed, and left alone", async () => {
    const messages = [{ id: 'plain' }, { id: 'theirs', tenant: 'acme', priority: 'high' }];
    const { page, see, press, enter } = await withLetters(
      messages.map((one) => ({ ...one, key: 'k', data: {} })),
      '&key=k',
    );
    await press('Select all 2');
    await press('Redrive…');
    await see('A key belongs to its tenant');
    await press('Redrive 1');
    await see('Redrove 1 of 1');
    await enter('Tenant', 'acme');
    await page.getByRole('row', { name: /theirs acme k high/ }).waitFor();
  });
});

describe('the page speaks plainly', () => {
  test('to a viewer who may only read, about text that runs right to left or on and on', async () => {
    const { bus } = await openDashboard(redis);
    await bury(bus, [{ id: 'a\u202Ebc', key: 'k'.repeat(1000), data: { שלום: 'עולם' } }]);
    await bus.admin.setThresholds({ deadLetters: null, oldestAge: 90_000 });
    const url = await listen(createDashboard(bus, { authorize: ({ method }) => method === 'GET' }).handler);
    const { page, see, follow } = await open(`${url}${BILLING_PAGE}`, { viewport });
    await follow('a\\u202ebc');
    const [name, value] = await Promise.all(
      ['שלום', 'עולם'].map((word) => page.locator('pre').getByText(word).boundingBox()),
    );
    expect([name.x < value.x, value.y < viewport.height]).toEqual([true, true]);
    await see('Read-only');
    expect(await page.getByRole('button', { name: /Redrive|Review|Purge/ }).count()).toBe(0);
    await follow('Actions');
    await see('dead letters back to its default · oldest age at 1.5m');
  });
});
