import { text } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { gate } from '../failure/support.js';
import { untilStats } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { BILLING_PAGE, ORDERS_PAGE, useBrowser } from './browser.js';
import { ONE_HOUR, openDashboard } from './support.js';

let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});
const open = useBrowser();

const CARD = '4242424242424242';

test('a test message is published once, and what cannot be published is explained', async () => {
  const { bus, url } = await openDashboard(redis);
  const handled = [];
  await bus.subscribe(topic('orders', { maxBytes: '256kb' }), 'billing', async (message) => void handled.push(message));
  const { page, see, press, follow } = await open(`${url}${ORDERS_PAGE}`);
  const publish = async (data, answer) => {
    await page.getByLabel('Data, as JSON').fill(data);
    await press('Publish');
    await see(answer);
  };
  await press('Publish…');
  await publish("{ cents: 'five' }", 'The data is not JSON');
  await publish('{ "order": 9007199254740993 }', 'The number 9007199254740993 has too many digits');
  await publish(JSON.stringify('x'.repeat(300_000)), /maxBytes/);
  await page.getByLabel('Delay').fill('soon');
  await publish('{}', 'The delay must be');
  await page.getByLabel('Delay').fill('');

  await page.getByRole('dialog').getByLabel('Tenant').fill('acme');
  await page.getByLabel('Priority').selectOption('High');
  await page.route('**/api/publish?*', (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await publish('{ "order": "9007199254740993" }', 'may or may not have been done');
  await press('Publish');
  await see('had already published it');
  await follow(/^test-/);
  await see('"order": "9007199254740993"');
  await until(() => handled.length > 0, 'the message');
  expect(handled).toMatchObject([{ tenant: 'acme', priority: 'high', data: { order: '9007199254740993' } }]);
  expect(await bus.admin.stats('orders')).toMatchObject({ published: 1 });
});

test('a hidden field reaches the browser only in an export that asks for it, and outlasts a correction', async () => {
  const { bus, url } = await openDashboard(redis);
  const orders = topic('orders', { redact: ['card'] });
  const handled = { billing: [], email: [] };
  const bill = async ({ data }) => {
    if (data.currency === 'CHF') throw new Error(`Cannot charge ${data.card}`);
    if (data.currency !== 'EUR') throw new DeadLetter(`Cannot charge ${data.card}`);
    handled.billing.push(data);
  };
  await bus.subscribe(orders, 'billing', bill, { retry: ONE_HOUR });
  await bus.subscribe(orders, 'email', async ({ data }) => void handled.email.push(data.currency));
  const order = (id, currency, more = {}) => ({ id, data: { card: CARD, currency }, ...more });
  const keyed = ['front', 'behind'].map((id) => order(id, 'CHF', { key: 'ada' }));
  await bus.publishMany(orders, [order('typo', 'ERU'), order('later', 'EUR', { delay: '1h' }), ...keyed]);
  await untilStats(bus, 'orders', 'billing', ({ dead, retrying, blocked }) => dead + retrying + blocked === 3);

  const { page, see, press, follow } = await open(url);
  const answers = [];
  page.on('response', (answer) => answer.url().includes('unredacted') || answers.push(answer.text().catch(() => '')));
  const saved = async (click) =>
    text(await (await Promise.all([page.waitForEvent('download'), click()]))[0].createReadStream());
  for (const view of [ORDERS_PAGE, '#/find?id=front', `${BILLING_PAGE}&tab=messages`]) {
    await page.goto(url + view);
    await see(/"card": ?"\[redacted\]"/);
  }
  await follow(/^front$/);
  await see('This topic hides some fields');
  await page.goto(`${url}${BILLING_PAGE}&tab=dead`);
  await follow('typo');
  await see('This topic hides some fields');
  expect(JSON.parse(await saved(() => follow('Export'))).data.card).toBe('[redacted]');
  await press('Export in full…');
  expect(JSON.parse(await saved(() => press('Export in full'))).data.card).toBe(CARD);

  await press('Correct…');
  const editor = page.getByLabel('Data, as JSON');
  await editor.fill((await editor.inputValue()).replace('ERU', 'EUR'));
  await press('Redrive corrected');
  await see('See where the message is now');
  await until(() => handled.billing.length === 1 && handled.email.length === 3, 'the corrected message');
  expect([handled.billing, handled.email.sort()]).toEqual([[{ card: CARD, currency: 'EUR' }], ['CHF', 'CHF', 'ERU']]);
  await follow('Actions');
  await page.getByRole('row', { name: /redrive corrected .* id “typo”/ }).waitFor();
  const seen = (await Promise.all(answers)).join();
  expect([seen.includes('Cannot charge [redacted]'), seen.includes(CARD)]).toEqual([true, false]);
});

test("a running job's checkpoint and a letter's steps are shown, and it is redriven with or without them", async () => {
  const { bus, url } = await openDashboard(redis);
  const [charged, released] = [[], gate()];
  const checkout = async (message) => {
    await message.step('charge', () => ({ receipt: `ch-${charged.push(message.id)}`, card: message.data.card }));
    await message.save({ page: 17 });
    await released.opened;
    throw new DeadLetter('Shipping refused');
  };
  await bus.subscribe(topic('orders', { redact: ['card'] }), 'billing', checkout);
  await bus.publish('orders', { card: CARD }, { id: 'order-1' });
  await until(async () => (await bus.admin.find('orders', 'order-1')).places[0].checkpoint, 'the checkpoint');

  const { page, see, press, follow } = await open(`${url}${BILLING_PAGE}&tab=messages`);
  await follow('order-1');
  await see('"page": 17');
  expect(await page.content()).not.toContain(CARD);
  released.open();
  for (const [round, choice] of ['Keep them in any case', 'Drop them, and start from the beginning'].entries()) {
    await untilStats(bus, 'orders', 'billing', ({ totals }) => totals.dead === round + 1);
    await follow('See where the message is now');
    await follow('Open the dead letter');
    await see('Last error');
    await see(/"receipt": "ch-1",\s+"card": "\[redacted\]"/);
    await press('Redrive…');
    await page.getByRole('combobox', { name: 'Finished steps' }).selectOption(choice);
    await press('Redrive 1');
  }
  await untilStats(bus, 'orders', 'billing', ({ totals }) => totals.dead === 3);
  expect(charged).toHaveLength(2);
});
