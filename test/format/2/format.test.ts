// What format 2 stored must open whole in every later release. Once it is released, neither this file nor its fixture
// may change.
import { describe, expect, test } from 'vitest';
import { DeadLetter } from '../../../src/index.js';
import { inbox, migrate, outbox, startRelay } from '../../../src/postgres/index.js';
import { drain } from '../../../src/testing/index.js';
import { usePostgres } from '../../postgres/setup.js';
import { collect, openBus } from '../../support/bus.js';
import { startRedis, until } from '../../support/index.js';
import { transaction } from '../../support/transaction.js';
import { loadPostgres, loadRedis } from '../fixture.js';

const { server } = usePostgres();

async function restored(context, isEmpty = false) {
  const { client, url } = await startRedis({ persistence: 'none' });
  if (!isEmpty) await loadRedis(2, () => client);
  return openBus({ url, durability: 'unchecked', monitor: false }, context);
}

async function idsHandled(bus, name: string, group: string, options = {}) {
  const ids = [];
  await bus.subscribe(name, group, ({ id, data }) => void ids.push(name === 'wide' ? data : id), options);
  await drain(bus, name, group, { timeout: '90s' });
  return ids;
}

describe.concurrent('data stored in format 2', () => {
  test('shows its figures, letters and settings', async (context) => {
    const { admin } = await restored(context);
    const { delayed, loss, groups } = await admin.stats('orders');
    const letters = await collect(admin.deadLetters('orders', 'billing'));

    const { topics, unreadable } = await admin.survey();
    expect([topics.length, unreadable]).toEqual([32, []]);
    expect([delayed, loss, groups.offline.waiting, groups.paused.paused]).toEqual([1, null, 11, true]);
    expect(groups.billing).toMatchObject({ waiting: 4, blocked: 2, inFlight: 1, retrying: 1, dead: 3, discarded: 1 });
    expect(letters.map(({ id, reason, review }) => [id, reason, review?.note]).sort()).toEqual([
      ['dead', 'rejected', undefined],
      ['dead-reviewed', 'rejected', 'Refunded'],
      ['undecodable', 'undecodable', undefined],
    ]);
    expect((await admin.thresholds({ topic: 'orders' })).oldestAge).toBe(90_000);
    expect(await admin.actions({ topic: 'orders' })).toHaveLength(4);
    expect(await admin.stats('wide')).toMatchObject({ partitions: 3, maxBytes: 30 * 2 ** 20 });
  });

  test('delivers every unsettled message, in order, and remembers what was handled', async (context) => {
    const bus = await restored(context);
    expect((await bus.publish('orders', {}, { id: 'handled' })).duplicate).toBe(true);
    await bus.publish('orders', { job: 'handled' }, { id: 'twin-of-handled' });

    const ids = await idsHandled(bus, 'orders', 'billing', { idempotency: { key: ({ data }) => data.job } });
    expect(ids.toSorted()).toEqual(['blocked', 'dead-redriven', 'delayed', 'held', 'retrying', 'unread']);
    expect(ids.filter((id) => id === 'retrying' || id === 'blocked')).toEqual(['retrying', 'blocked']);
    expect((await idsHandled(bus, 'wide', 'reader')).sort()).toEqual([0, 1, 2, 3, 4, 5]);
    expect(await idsHandled(bus, 'adopted', 'audit')).toHaveLength(2);
    expect((await idsHandled(bus, 'risky', 'runner')).sort()).toEqual(['held-long', 'held-suspect']);
  });

  test("keeps tenants' settings, pauses, priorities and limits, and hides what is redacted", async (context) => {
    const bus = await restored(context);
    const { admin } = bus;
    const tenant = (name: string) => admin.tenant('hooks', 'sender', name);
    expect(await tenant('acme')).toMatchObject({ weight: 3, concurrency: 2, rateLimit: { max: 500 } });
    expect(await tenant('failing')).toMatchObject({ heldBy: 'paused', breaker: 'open', waiting: 3 });
    expect(await collect(admin.redacted.deadLetters('hooks', 'sender'))).toMatchObject([
      { id: 'dead-private', tenant: 'acme', key: 'k', priority: 'low', data: { card: '[redacted]' } },
    ]);

    const runs = [];
    const idsOf = (...names: string[]) => runs.filter(({ tenant }) => names.includes(tenant)).map(({ id }) => id);
    await bus.subscribe('hooks', 'sender', (message) => void runs.push(message), { concurrency: 1 });
    await until(() => idsOf('bulk', 'acme').length === 61, 'all that is not held back');
    expect(idsOf('bulk').sort()).toEqual(Array.from({ length: 60 }, (_, n) => `bulk-${n}`).sort());
    expect(runs.filter(({ priority }) => priority !== 'low' && priority !== 'normal')).toMatchObject([
      { id: 'held-high' },
    ]);
    expect(idsOf('acme', 'failing')).toEqual(['held-high']);

    await admin.resume('hooks', 'sender', { key: 'frozen', tenant: 'acme' });
    await admin.resume('hooks', 'sender', { tenant: 'failing' });
    await admin.setTenant('hooks', 'sender', 'limited', null);
    await drain(bus, 'hooks', 'sender', { timeout: '90s' });
    expect(idsOf('acme', 'failing', 'limited').sort().join()).toBe('down-1,down-2,down-3,frozen,held-high,limited-2');
    expect(await idsHandled(bus, 'slow', 'sender')).toHaveLength(9);
  });

  test('keeps steps, checkpoints and results, and runs the onDead that was pending', async (context) => {
    const bus = await restored(context);
    const status = (id: string) => bus.status('jobs', 'runner', id);
    expect(await status('tracked')).toMatchObject({ state: 'handled', result: { file: 'report.pdf' } });
    expect(await status('retrying-job')).toMatchObject({ state: 'retrying', checkpoint: { page: 7 } });
    expect(await status('dead-undone')).toMatchObject({ state: 'dead', reason: 'rejected' });
    expect(await status('filtered')).toMatchObject({ state: 'discarded', error: { name: 'Filtered' } });
    expect(await status('tracked-delayed')).toMatchObject({ state: 'waiting' });

    const [runs, undone] = [{}, {}];
    const noteIn = (seen) => (message) => {
      seen[message.id] = { steps: { ...message.steps }, checkpoint: message.checkpoint };
    };
    await bus.subscribe('jobs', 'runner', noteIn(runs), { onDead: noteIn(undone) });
    await drain(bus, 'jobs', 'runner', { timeout: '90s' });
    const saved = { steps: { charge: { cents: 500 }, render: 'x'.repeat(1100) }, checkpoint: { page: 7 } };
    expect(undone).toEqual({ 'dead-pending': saved });
    // The redrive dropped the steps that onDead had undone, and the request was too old to start.
    expect(runs).toEqual({ 'retrying-job': saved, 'dead-redriven': { steps: {} }, 'tracked-delayed': { steps: {} } });
    expect(await status('asked')).toMatchObject({ state: 'expired' });
  });

  test('keeps timers and schedules', async (context) => {
    const bus = await restored(context);
    const { admin } = bus;
    expect((await admin.delayed('reminders')).messages).toMatchObject([
      {
        timer: 'cart',
        tenant: 'acme',
        data: 'replacement',
        dueAt: new Date('2999-01-01'),
        expiresAt: expect.any(Date),
      },
    ]);
    expect(await bus.cancel('reminders', 'cart', { tenant: 'acme' })).toBe(true);

    const yearly = { cron: '30 2 1 3 *', timeZone: 'Europe/Berlin', missed: 'skip' };
    expect((await admin.schedules('reports')).schedules).toMatchObject([
      { name: 'declared', keep: false, ...yearly },
      { name: 'kept', keep: true, tenant: 'acme', ...yearly },
      { name: 'paused', paused: true, last: expect.any(Date) },
    ]);
    const runs = [];
    await bus.subscribe('reports', 'mailer', (message) => void runs.push(message));
    await admin.runSchedule('reports', 'kept');
    await drain(bus, 'reports', 'mailer', { timeout: '90s' });
    expect(runs[0]).toMatchObject({ data: 'paused', scheduledAt: expect.any(Date) });
    expect(runs.at(-1)).toMatchObject({ data: 'kept', tenant: 'acme', headers: { a: 'b' } });

    const keysOf = async (name: string) => (await admin.schedules(name)).schedules.map(({ key }) => key).join();
    expect([await keysOf('moved'), (await keysOf('moving')).length]).toEqual(['b', 3]);
    await bus.subscribe('moving', 'main', () => {});
    await until(async () => (await keysOf('moving')) === 'b', 'the move to be finished');
  });

  test('keeps the key that a dead letter holds, and goes on turning order on', async (context) => {
    const bus = await restored(context);
    const ids = await idsHandled(bus, 'strict', 'ledger', { ordered: 'strict' });
    expect([ids, (await bus.admin.stats('strict')).groups.ledger.heldKeys]).toMatchObject([[], { key: 'c1' }]);
    await bus.admin.redrive('strict', 'ledger');
    await drain(bus, 'strict', 'ledger', { timeout: '90s' });
    expect(ids).toEqual(['dead-first', 'second', 'third']);

    await bus.admin.resume('reordered', 'begun');
    expect(await idsHandled(bus, 'reordered', 'begun')).toEqual(['retrying-1', 'retrying-2', 'dead-3']);
    expect(await idsHandled(bus, 'reordered', 'done')).toEqual(['retrying-1', 'retrying-2']);
  });

  test('keeps a suspect with its crashes, an open breaker and a late success', async (context) => {
    const bus = await restored(context);
    expect((await bus.admin.stats('poison')).groups['lost-4']).toMatchObject({ suspects: 1, paused: true });
    expect((await bus.admin.stats('outage')).groups.main).toMatchObject({ breaker: 'open' });
    await bus.admin.resume('poison', 'lost-4');
    await bus.admin.resume('late', 'main');

    // Its last crash has yet to be judged, and other tests in this process can make that come out either way.
    await bus.subscribe('poison', 'lost-4', () => Promise.reject(new DeadLetter('It has run again')));
    await drain(bus, 'poison', 'lost-4', { timeout: '90s' });
    const [{ attempts }] = await collect(bus.admin.deadLetters('poison', 'lost-4'));
    expect(attempts.filter(({ error }) => error.name === 'Crashed')).toHaveLength(4);
    expect(await idsHandled(bus, 'outage', 'main')).toHaveLength(6);
    expect(await idsHandled(bus, 'late', 'main')).toEqual([]);
    expect(await bus.status('late', 'main', 'late')).toMatchObject({ state: 'handled', result: 'done' });
  });

  test('finishes skips, a replay and a takeover, and remembers losses', async (context) => {
    const bus = await restored(context);
    const expected = [
      ['skipped', 'main', ['kept']],
      ['shelved', 'main', [expect.stringMatching(/^held-/)]],
      ['replayed', 'again', ['first', 'second']],
      ['files', 'unread', ['held-large']],
      ['files', 'running', ['held-large']],
      ['stepped', 'main', expect.arrayContaining(['before', 'after'])],
      ['emptied', 'main', ['kept']],
      ['inherited', 'audit', [expect.any(String), expect.any(String)]],
    ];
    const handled = expected.map(async ([name, group]) => [name, group, await idsHandled(bus, name, group)]);
    expect(await Promise.all(handled)).toEqual(expected);
    expect((await bus.admin.stats('replayed')).groups.behind).toMatchObject({ waiting: 2, totals: { lost: 1 } });
    await expect(bus.admin.stats('gone')).rejects.toThrow('no topic');
  });

  test.for(['the Redis of the time', 'an empty Redis'])('relays its outbox to %s', async (which, context) => {
    const isEmpty = which === 'an empty Redis';
    const bus = await restored(context, isEmpty);
    const pool = await loadPostgres(2, await server().createDatabase(), context);
    const isDelivered = async (topic: string, id: string) =>
      (await outbox.status(pool, topic, id)).state === 'delivered';
    await migrate(pool);

    const ids = { payments: [], refunds: [] };
    await using _relay = await startRelay(bus, pool);
    for (const topic of ['payments', 'refunds']) {
      const handler = inbox(pool, ({ id }) => void ids[topic].push(id));
      await bus.subscribe(topic, 'ledger', handler);
    }
    await until(async () => (await isDelivered('payments', 'pending')) && isDelivered('refunds', 'unreported'), 'both');

    expect(ids).toEqual({ payments: ['processing', 'pending'], refunds: isEmpty ? ['unreported'] : [] });
    expect((await collect(bus.admin.deadLetters('payments', 'ledger'))).map(({ id }) => id)).toEqual(['dead']);
    expect((await outbox.stats(pool)).tiny.setAside).toBe(1);

    const invoices = [];
    await bus.subscribe('invoices', 'ledger', (message) => void invoices.push(message));
    await until(
      async () => (await isDelivered('invoices', 'urgent')) && isDelivered('invoices', 'dead-redriven'),
      'both',
    );
    expect(invoices.sort((a, b) => a.id.localeCompare(b.id))).toMatchObject([
      { id: 'dead-redriven' },
      { id: 'urgent', tenant: 'acme', priority: 'high' },
    ]);
    expect((await outbox.status(pool, 'invoices', 'replaced')).state).toBe('cancelled');
    expect(await transaction(pool, (tx) => outbox.cancel(tx, 'invoices', 'reminder'))).toBe(true);
    // This row was published again after a loss, for the one group that had not handled it.
    expect(await idsHandled(bus, 'restored', 'late')).toEqual(['republished']);
    expect(await idsHandled(bus, 'restored', 'early')).toEqual([]);
  });
});
