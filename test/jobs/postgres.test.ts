import { describe, expect, test } from 'vitest';
import { DeadLetter } from '../../src/index.js';
import { inbox } from '../../src/postgres/index.js';
import { QUICK } from '../failure/support.js';
import { usePostgres } from '../postgres/setup.js';
import { untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { failureOf, undone, untilState } from './support.js';

const { system } = usePostgres();
const INSERT = 'INSERT INTO effects (name, n) VALUES ($1, $2)';

/** An outbox message that has been charged and has died, and whose letter has come back after a loss. */
async function restoredLetter(context, options) {
  const { db, redis, connect, bus, relay } = await system(context);
  const keys = [];
  const handler = async ({ step }) => {
    await step('charge', ({ idempotencyKey }) => keys.push(idempotencyKey));
    if (keys.length === 1) throw new DeadLetter('No');
  };
  const worker = await bus.subscribe('orders', 'main', handler, { ...options, retry: { base: '1h', cap: '1h' } });
  await relay();
  await db.publish('orders', 1, { id: 'm1', track: '1h' });
  await db.untilStatus('orders', 'm1', { state: 'processing', groups: { main: 'dead' } });
  await worker.close();
  await redis.client.flushall();
  await until(async () => (await redis.client.xlen('ackline:{orders:0}:log')) === 1, 'the row to be back');
  return { bus: await connect(), keys, handler };
}

describe.concurrent('jobs with PostgreSQL', () => {
  test('track goes through the outbox, with a delay or a timer too', async (context) => {
    const { db, bus, relay } = await system(context);
    await bus.subscribe('orders', 'main', ({ data }) => data * 2);
    await relay();
    for (const [n, timing] of [{}, { delay: 10 }, { delay: 10, timer: 't' }].entries()) {
      const { id } = await db.publish('orders', n, { track: '1h', ...timing });
      expect(await untilState(bus, 'orders', id, 'handled')).toMatchObject({ result: n * 2 });
    }
  });

  test('steps and saves are refused inside an inbox transaction, and allowed around it', async (context) => {
    const { db, bus } = await system(context);
    const errors = [];
    const record = inbox(db.pool, async ({ step, save }) => {
      errors.push(await failureOf(step('inside', () => 1)), await failureOf(save(1)));
    });
    await bus.subscribe('orders', 'main', async (message) => {
      await message.step('record', () => record(message));
      return message.step('after', () => 2);
    });
    expect(await bus.request('orders', 'main', 1)).toBe(2);
    expect(errors.map(({ message }) => /inside an inbox transaction/.test(message))).toEqual([true, true]);
  });

  test('onDead has an inbox identity of its own, once for each death', async (context) => {
    const { db, bus } = await system(context);
    const charge = inbox(db.pool, (_, tx) => tx.query(INSERT, ['charge', 1]));
    const refund = inbox(db.pool, (_, tx, failure) => tx.query(INSERT, ['refund', failure.attempts.length]));
    const onDead = async (message, failure) => {
      await refund(message, failure);
      if (message.attempt === 1) throw new Error('After the commit');
    };
    const handler = (message) => charge(message).then(() => Promise.reject(new DeadLetter('No')));
    await bus.subscribe('orders', 'main', handler, { onDead, retry: QUICK });
    await bus.publish('orders', 1);
    for (const deaths of [1, 2]) {
      await untilStats(bus, 'orders', 'main', ({ totals, onDeadPending }) => totals.dead === deaths && !onDeadPending);
      if (deaths === 1) await bus.admin.redrive('orders', 'main');
    }
    expect([await db.effects('charge'), await db.effects('refund')]).toEqual([[1], [1, 2]]);
  });

  test('the inbox commits an onDead for the second death of a replayed message', async (context) => {
    const { db, bus } = await system(context);
    const handler = async ({ step }) => {
      await step('charge', async () => void (await db.rows(INSERT, ['charge', 1])));
      throw new DeadLetter('No');
    };
    await bus.subscribe('orders', 'main', handler, {
      onDead: inbox(db.pool, (_, tx) => tx.query(INSERT, ['refund', 1])),
    });
    await bus.publish('orders', 1);
    await undone(bus, 'orders', 1);
    await bus.admin.replay('orders', 'main', 'start');
    await undone(bus, 'orders', 2);
    expect(await db.effects('refund')).toEqual(await db.effects('charge'));
  });

  test('a restored letter whose onDead never saw its steps keeps their idempotency keys', async (context) => {
    const { bus, keys, handler } = await restoredLetter(context, { onDead: () => Promise.reject(new Error('Down')) });
    const refunds = [];
    await bus.subscribe('orders', 'main', handler, { onDead: ({ steps }) => 'charge' in steps && refunds.push(1) });
    await undone(bus, 'orders', 1);
    await bus.admin.redrive('orders', 'main');
    await until(() => keys.length === 2, 'the second run');
    expect(new Set(keys).size - refunds.length).toBe(1);
  });

  test('a restored letter has its status', async (context) => {
    const { bus, handler } = await restoredLetter(context, {});
    await bus.subscribe('orders', 'main', handler);
    await untilStats(bus, 'orders', 'main', ({ dead, waiting }) => dead === 1 && waiting === 0);
    expect(await bus.status('orders', 'main', 'm1')).toMatchObject({ state: 'dead' });
  });
});
