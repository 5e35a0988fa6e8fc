import { describe, test, vi } from 'vitest';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { inbox, outbox } from '../../src/postgres/index.js';
import { collect, drained, untilStats } from '../support/bus.js';
import { startChild, until } from '../support/index.js';
import { range, usePostgres } from './setup.js';

const { system } = usePostgres();
const INSERT = "INSERT INTO effects (name, n) VALUES ('billing', 1)";
const once = { retry: { attempts: 1 } };

describe.concurrent('the inbox', () => {
  test.for(['after the fetch', 'in the handler', 'between the commit and the ack'])(
    'commits one effect when the worker is killed %s',
    async (moment, context) => {
      const { db, bus, redis } = await system(context);
      await bus.publish('orders', 1);
      const worker = startChild(new URL('fixtures/worker.mjs', import.meta.url), { args: [redis.url, db.url, moment] });
      context.expect(await worker.exited).toMatchObject({ signal: 'SIGKILL' });
      context.expect(await db.effects('billing')).toEqual(moment.includes('commit') ? [1] : []);

      await bus.subscribe('orders', 'billing', db.record);
      await untilStats(bus, 'orders', 'billing', ({ handled }) => handled === 1);
      context.expect(await db.effects('billing')).toEqual([1]);
    },
  );

  test('commits one effect for each group when copies run at once, whatever their id', async (context) => {
    const { db, bus, redis } = await system(context);
    const record = inbox(db.pool, ({ group, data }, tx) =>
      tx.query('INSERT INTO effects (name, n) SELECT $1, $2 FROM pg_sleep(0.05)', [group, data]),
    );
    for (const group of ['billing', 'email']) await bus.subscribe('orders', group, record, once);
    const ids = ['plain', 'nul \0', range(3000).join()];
    for (const [n, id] of [...ids.entries()].flatMap((entry) => [entry, entry, entry])) {
      await redis.client.xadd('ackline:{orders:0}:log', '*', 'ackline', 1, 'id', id, 'data', n);
    }
    for (const group of ['billing', 'email']) {
      await untilStats(bus, 'orders', group, ({ handled }) => handled === 9);
      context.expect((await db.effects(group)).sort()).toEqual([0, 1, 2]);
    }
  });

  test.for([
    ['swallows an SQL error', (tx) => tx.query('SELECT 1 / 0').catch(() => {}), /returned after an SQL error/],
    ['rolls back by itself', (tx) => tx.query('ROLLBACK'), /ended the transaction itself/],
    ['commits by itself', (tx) => tx.query('COMMIT'), /ended the transaction itself/],
    ['starts the transaction again', (tx) => tx.query(`ROLLBACK; BEGIN; ${INSERT}`), /ended the transaction itself/],
    ['throws', () => Promise.reject(new DeadLetter('its own words')), /^its own words$/],
    ['loses its connection', (tx) => tx.query('SELECT pg_terminate_backend(pg_backend_pid())'), /is unavailable/],
    ['times out while idle', () => new Promise(() => {}), /did not finish/],
    ['times out in a statement', (tx) => tx.query('SELECT pg_sleep(600)'), /did not finish/],
  ])('neither acks nor keeps anything of a handler that %s', async ([how, misbehave, error], context) => {
    const { db, bus } = await system(context);
    let isFixed = false;
    const handler = inbox(db.pool, async (_, tx) => {
      await tx.query(INSERT);
      if (!isFixed) await misbehave(tx);
    });
    await bus.subscribe('orders', 'billing', handler, { ...once, timeout: how.startsWith('times out') ? '3s' : '5m' });
    await bus.publish('orders', 1);
    await untilStats(bus, 'orders', 'billing', ({ dead }) => dead === 1);
    context.expect((await collect(bus.admin.deadLetters('orders', 'billing')))[0].error.message).toMatch(error);
    await until(() => db.pool.idleCount === db.pool.totalCount, 'every client to be back in the pool');
    context.expect(await db.effects('billing')).toEqual([]);

    isFixed = true;
    await bus.admin.redrive('orders', 'billing');
    await untilStats(bus, 'orders', 'billing', ({ handled }) => handled === 1);
    context.expect(await db.effects('billing')).toEqual([1]);
  });

  test("bounds the transactions of a handler and of onDead by the subscription's timeout", async (context) => {
    const { db, bus } = await system(context);
    const limits = [];
    const noteLimit = inbox(db.pool, async (_, tx, failure) => {
      limits.push(...(await tx.query("SELECT current_setting('idle_in_transaction_session_timeout') AS idle")).rows);
      if (!failure) throw new DeadLetter('no');
    });
    await bus.subscribe('orders', 'billing', noteLimit, { timeout: '2m', onDead: noteLimit });
    await bus.publish('orders', 1);
    await until(() => limits.length === 2, 'onDead');
    context.expect(limits).toEqual([{ idle: '121s' }, { idle: '121s' }]);
  });

  test('keeps a chain of services exact through failures and a replay', async (context) => {
    const { db, bus, relay } = await system(context);
    const invoices = topic('invoices', { groups: ['email'] });
    const bill = inbox(db.pool, async ({ data, attempt }, tx) => {
      await outbox.publish(tx, invoices, data);
      if (attempt === 1 && data % 2) throw new Error('after publishing');
    });
    await bus.subscribe('orders', 'billing', bill, { retry: { base: 1 } });
    await bus.subscribe(invoices, 'email', db.record);
    await relay();
    await db.publishAll('orders', range(10));
    await db.untilStates({ delivered: 20 });

    await bus.admin.replay('orders', 'billing', 'start');
    await untilStats(bus, 'orders', 'billing', ({ handled }) => handled === 20);
    await db.untilStates({ delivered: 20 });
    context.expect((await db.effects('email')).sort()).toEqual(range(10));
  });
});

describe.concurrent('pruning', () => {
  const ids = async (db, table) => (await db.rows(`SELECT id FROM ackline.${table} ORDER BY 1`)).map(({ id }) => id);

  test('removes delivered rows, but not those of a discard, a dead letter or an id to remember', async (context) => {
    const { db, bus, relay } = await system(context);
    const brief = topic('orders', { dedupWindow: 1 });
    await bus.subscribe(brief, 'billing', ({ data }) => {
      if (data < 2) throw data === 0 ? new DeadLetter('no') : new Discard('no');
    });
    await bus.subscribe('other', 'billing', () => {});
    await db.publish('other', 1, { id: 'remembered' });
    await db.publishAll(brief, range(1050));
    await relay({ keepDelivered: 100 });
    await db.untilStates({ processing: 1, delivered: 2 });
    context.expect(await ids(db, 'outbox')).toEqual(['m0', 'm1', 'remembered']);
  });

  test('removes an inbox row only when its message cannot come again', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    const trimmed = topic('orders', { history: { bytes: 0 }, dedupWindow: 1 });
    const after = { dead: new DeadLetter('no'), discarded: new Discard('no'), retrying: new Error('no') };
    const failAfterCommit = (message) =>
      db.record(message).then(() => after[message.id] && Promise.reject(after[message.id]));
    await bus.subscribe(trimmed, 'billing', failAfterCommit, { retry: { base: '1h' } });
    await bus.subscribe(topic('replayable', { dedupWindow: 1 }), 'billing', db.record);
    await bus.publish('replayable', 1, { id: 'in history' });
    for (const id of ['done', ...Object.keys(after)]) await bus.publish(trimmed, 1, { id });
    await drained(bus, 'replayable', 'billing');
    await until(async () => (await redis.client.xlen('ackline:{orders:0}:log')) === 0, 'the history to be trimmed');
    await db.publish(trimmed, 1, { id: 'in the outbox', delay: '1h' });
    await db.rows(
      "INSERT INTO ackline.inbox VALUES ('orders', 'billing', 'in the outbox'), ('lost', 'billing', 'lost')",
    );
    await db.rows("INSERT INTO ackline.inbox SELECT 'orders', 'billing', generate_series(1, 2500)");

    await relay({ keepInbox: 200 });
    const kept = ['dead', 'discarded', 'in history', 'in the outbox', 'lost', 'retrying'];
    await until(async () => (await ids(db, 'inbox')).length <= kept.length, 'the pruning');
    await bus.admin.purge('orders', 'billing', {}, { confirm: true });
    await until(async () => !(await ids(db, 'inbox')).includes('dead'), 'the row of the purged letter to go');
    context.expect(await ids(db, 'inbox')).toEqual(kept.slice(1));
  });
});

test("prunes a deleted topic's inbox by the database's clock, however far behind the relay's is", async (context) => {
  const { db, bus, relay } = await system(context);
  await bus.publish('orders', 1);
  await bus.admin.deleteTopic('orders');
  await db.rows("INSERT INTO ackline.inbox VALUES ('orders', 'billing', 'o1')");
  const behind = vi.spyOn(Date, 'now').mockReturnValue(Date.now() - 600_000);
  context.onTestFinished(() => behind.mockRestore());

  await relay({ keepInbox: 200 });
  await until(async () => (await db.rows('SELECT FROM ackline.inbox')).length === 0, 'the pruning');
  context.expect(await db.rows('TABLE ackline.inbox')).toEqual([]);
});
