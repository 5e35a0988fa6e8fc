import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { serveDashboard } from '../../src/dashboard/index.js';
import { topic } from '../../src/index.js';
import { openBus, uniqueName } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { ask, BILLING, billingStats, bury, openDashboard, orders } from './support.js';

let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await startRedis();
});

async function withLetters(messages) {
  const { bus, url, close } = await openDashboard(redis);
  await bury(bus, messages);
  const read = async (path, query = '') => (await ask(`${url}api/${path}?${BILLING}&${query}`)).body;
  const start = async (body, query = '') => {
    const { snapshot } = await read('preview', query);
    return ask(`${url}api/jobs?${BILLING}&${query}`, { body: { snapshot, ...body } });
  };
  const untilJob = (id, holds) =>
    until(async () => (await read('overview')).jobs.find((job) => job.id === id && holds(job)), `${holds}`);
  const run = async (body, query = '') => untilJob((await start(body, query)).body.id, (job) => job.state === 'done');
  return { bus, url, close, read, start, untilJob, run };
}

const mixed = orders(120, (index) => ({ error: index % 4 ? 'Card declined' : `No account ${index}` }));

test('groups letters by cause, and pages, filters and exports them', async () => {
  const { read } = await withLetters(mixed);
  const { count, causes } = await read('causes');
  expect([count, ...causes.map((cause) => cause.count)]).toEqual([120, 90, 30]);

  const ids = [];
  for (let query = ''; query !== undefined; ) {
    const { letters, next } = await read('letters', query);
    expect(letters.length).toBeLessThanOrEqual(50);
    ids.push(...letters.map(({ id }) => id));
    query = next && `cursor=${encodeURIComponent(next)}`;
  }
  expect(ids.sort()).toEqual(mixed.map(({ id }) => id).sort());

  const lines = (await read('export', `cause=${encodeURIComponent(causes[1].cause)}`)).trimEnd().split('\n');
  expect(lines.map((line) => JSON.parse(line).data.error.slice(0, 10))).toEqual(Array(30).fill('No account'));
});

test('reviews and purges only what is picked, and records both', async () => {
  const { bus, read, start, run } = await withLetters(mixed);
  expect(await run({ action: 'review', limit: 120, note: 'Known' }, 'error=account')).toMatchObject({ count: 30 });
  expect((await start({ action: 'purge', limit: 120 })).status).toBe(400);
  expect(await run({ action: 'purge', limit: 120, confirm: true }, 'reviewed=yes')).toMatchObject({ count: 30 });
  expect(await billingStats(bus)).toMatchObject({ dead: 90, unreviewed: 90 });
  expect(await read('actions')).toMatchObject([
    { action: 'purge', by: 'dashboard', count: 30 },
    { action: 'review', details: { note: 'Known' } },
  ]);
});

test('one server purges the letters that another previewed, and no others', async () => {
  const prefix = uniqueName('app');
  const { bus, url } = await openDashboard(redis, {}, { prefix, monitor: false });
  const other = await serveDashboard(await openBus({ url: redis.url, prefix, monitor: false }), { port: 0 });
  onTestFinished(other.close);
  const messages = orders(210, (index) => ({ error: index < 10 ? 'Keep' : 'Card declined' }));
  await bury(bus, messages, topic('orders', { partitions: 4 }));
  await bus.admin.review('orders', 'billing', { cause: 'DeadLetter: Card declined' });
  const { count, snapshot } = (await ask(`${url}api/preview?${BILLING}&reviewed=yes`)).body;
  await bus.admin.review('orders', 'billing');

  const body = { action: 'purge', limit: count, snapshot, confirm: true };
  expect([count, (await ask(`${other.url}api/jobs?${BILLING}&reviewed=yes`, { body })).status]).toEqual([200, 200]);
  const isDone = async () => (await ask(`${other.url}api/overview`)).body.jobs[0].state === 'done';
  await until(isDone, 'the purge');
  expect(await bus.admin.causes('orders', 'billing')).toEqual([{ cause: 'DeadLetter: Keep', count: 10 }]);
});

test('refuses a filter that it does not understand, where dropping it would take every letter', async () => {
  const { bus, url, read, start } = await withLetters(orders(3));
  const purge = { action: 'purge', limit: 3, confirm: true, snapshot: (await read('preview')).snapshot };
  for (const query of ['eror=x', 'key=', 'handles=', 'since=yesterday', 'reviewed=true', 'kind=all', 'cursor=1']) {
    expect((await start(purge, query)).status, query).toBe(400);
  }
  expect((await start({ ...purge, snapshot: undefined })).status).toBe(400);
  expect((await billingStats(bus)).dead).toBe(3);
  expect((await ask(`${url}api/export?topic=orders&group=nobody`)).status).toBe(404);
});

test('a throttled redrive outlasts its request, and stops when it is cancelled or the server closes', async () => {
  const { bus, url, close, start, untilJob } = await withLetters(orders(500));
  const slowly = async () => {
    const { id } = (await start({ action: 'redrive', limit: 500, rate: 5 })).body;
    return untilJob(id, (job) => job.count > 0);
  };
  const { id } = await slowly();
  await ask(`${url}api/jobs/${id}/cancel`, { body: {} });
  const { count } = await untilJob(id, (job) => job.state === 'cancelled');
  expect(await billingStats(bus)).toMatchObject({ waiting: count, dead: 500 - count });

  await slowly();
  await close();
  expect(await bus.admin.actions()).toMatchObject([{ outcome: 'cancelled' }, { outcome: 'cancelled', count }]);
});

test('truncates a huge payload wherever it is shown, and exports it whole', async () => {
  const data = { scan: 'x'.repeat(900_000) };
  const { read } = await withLetters([{ id: 'huge', data }]);
  const page = await read('letters');
  const letter = await read(`letters/${page.letters[0].handle}`);
  const found = await read('find', 'id=huge');
  for (const answer of [page, letter, found]) expect(JSON.stringify(answer).length).toBeLessThan(40_000);
  expect(letter.message.data.length).toBeGreaterThan(900_000);
  expect(found[0].places).toMatchObject([{ group: 'billing', state: 'dead' }]);
  expect(JSON.parse(await read('export')).data).toEqual(data);
});

test('an export that loses Redis midway fails, and does not pass for a whole one', async () => {
  // More than the sockets can buffer, so that the export waits for its reader.
  const { bus, url } = await withLetters(orders(60, () => ({ scan: 'x'.repeat(500_000) })));
  using logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  const response = await fetch(`${url}api/export?${BILLING}`);
  await bus.close();
  expect(response.status).toBe(200);
  await expect(response.text()).rejects.toThrow();
  expect(logged).toHaveBeenCalledWith(expect.objectContaining({ code: 'CLOSED' }));
});

test('shows bytes as base64', async () => {
  const { read } = await withLetters([{ id: 'bytes', data: Uint8Array.of(0, 255) }]);
  expect((await read('find', 'id=bytes'))[0].message).toMatchObject({ format: 'base64', data: { text: 'AP8=' } });
});

test('a request for an action that is sent twice starts it once', async () => {
  const { bus, read, start } = await withLetters(orders(100));
  const body = { id: 'one-dialog', action: 'redrive', limit: 100, rate: 1 };
  await start(body);
  expect(await start(body)).toMatchObject({ status: 200, body: { id: 'one-dialog', state: 'running' } });
  expect([(await read('overview')).jobs.length, (await bus.admin.actions()).length]).toEqual([1, 1]);
});

test("a second review keeps the first one's note, and a cause's own text finds its letters", async () => {
  const { read, run } = await withLetters(orders(1, () => ({ error: 'No account 17' })));
  const handles = `handles=${(await read('letters')).letters[0].handle}`;
  await run({ action: 'review', limit: 1, note: 'Refunded' }, handles);
  await run({ action: 'review', limit: 1 }, handles);
  expect(JSON.parse(await read('export')).review.note).toBe('Refunded');

  const [{ cause }] = (await read('causes')).causes;
  expect((await read('letters', `error=${encodeURIComponent(cause)}`)).letters).toHaveLength(1);
});

test("refuses a link that is cut short or mistyped in the page's words", async () => {
  const { url } = await withLetters(orders(1));
  const letters = `letters?${BILLING}`;
  for (const path of [
    'find',
    'history?topic=orders',
    `${letters}&since=%2B020000-01-01`,
    `${letters}&key=${'k'.repeat(2000)}`,
  ]) {
    const { status, body } = await ask(`${url}api/${path}`);
    expect([status, body.error]).toEqual([400, expect.not.stringMatching(/query|filter\.|Date/)]);
  }
});

test('shows the bytes of a plain entry as base64', async () => {
  const { bus, url } = await openDashboard(redis);
  const stream = uniqueName('events');
  const id = await redis.client.xadd(stream, '*', 'photo', Buffer.of(255));
  await bus.subscribe(topic('logins', { stream }), 'audit', () => {});
  const [{ message }] = (await ask(`${url}api/find?id=${id}`)).body;
  expect(JSON.parse(message.data.text)).toEqual({ photo: { base64: '/w==' } });
});
