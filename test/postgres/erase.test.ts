import { describe, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { outbox } from '../../src/postgres/index.js';
import { keysWith } from '../admin/erase-support.js';
import { gate } from '../failure/support.js';
import { untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { openPool, range, transaction, usePostgres } from './setup.js';

const { system, database } = usePostgres();
const orders = topic('orders', { groups: ['billing'] });
const confirm = true;

/** A pool that, once, stops a relay at a statement: before it is sent, or when its rows have come. */
function stoppingPool(db, context, { before = (_text, _values) => false, after = (_text, _rows) => false }) {
  const [pool, reached, release] = [openPool(db.url, context), gate(), gate()];
  let isArmed = true;
  const stop = () => {
    isArmed = false;
    reached.open();
    return release.opened;
  };
  pool.on('connect', (client) => {
    const query = client.query.bind(client);
    client.query = async (text, values) => {
      if (isArmed && before(text, values)) await stop();
      const result = await query(text, values);
      if (
        isArmed &&
        after(
          text,
          [result].flat().flatMap(({ rows }) => rows),
        )
      )
        await stop();
      return result;
    };
  });
  context.onTestFinished(release.open);
  return { pool, reached: reached.opened, release: release.open };
}

const hasSecret = (rows) => rows.some(({ key }) => key === 'secret');
const failSecret = ({ key }) => key === 'secret' && Promise.reject(new DeadLetter('No such secret'));

describe.concurrent('erase, with an outbox', () => {
  test('needs the database, and removes rows in every state, their receipts and the inbox', async (context) => {
    const { expect } = context;
    const { db, bus, redis, relay } = await system(context);
    const first = await relay();
    const publish = (id, data, options = {}) => db.publish(orders, data, { id, key: 'secret', ...options });
    await bus.subscribe(orders, 'billing', (message) => (message.data < 0 ? failSecret(message) : db.record(message)));
    await publish('delivered', 1);
    await publish('dead', -1);
    await publish('kept', 2, { tenant: 'acme', key: 'other' });
    await db.untilStatus(orders, 'dead', { state: 'processing', groups: { billing: 'dead' } });
    await bus.admin.pause(orders, 'billing');
    await publish('receipt', -2);
    await db.untilStates({ delivered: 2, processing: 2 });
    await first.close();
    await bus.admin.resume(orders, 'billing');
    await untilStats(bus, orders, 'billing', ({ dead }) => dead === 2);
    await publish('cancelled', 3, { timer: 't', delay: '1h' });
    await publish('scheduled', 4, { timer: 't', delay: '1h' });
    await publish('pending', 5);

    const erase = (database) => bus.admin.erase(orders, { key: 'secret' }, { confirm, database });
    await expect(erase(false)).rejects.toThrow('came from an outbox');
    await expect(erase((await database(context)).pool)).rejects.toThrow('whose ackline.identity is');
    await expect(transaction(db.pool, erase)).rejects.toThrow('part of a transaction');
    expect(await bus.admin.previewErase(orders, { key: 'secret' }, { database: db.pool })).toMatchObject({
      count: 6,
      places: { outbox: 6, stream: 3, dead: 2, receipts: expect.any(Number) },
      outboxRows: 3,
    });

    // The erase has to wait for this transaction, which has locked the timer's row.
    let erasing: Promise<number>;
    await transaction(db.pool, async (tx) => {
      await outbox.cancel(tx, orders, 't');
      erasing = erase(db.pool);
      await db.untilStates({ delivered: 1, scheduled: 1 });
    });
    expect(await erasing).toBe(6);
    expect(await keysWith(redis, 'secret')).toEqual([]);
    expect(await db.rows('SELECT id FROM ackline.outbox UNION ALL SELECT id FROM ackline.inbox')).toEqual([
      { id: 'kept' },
      { id: 'kept' },
    ]);

    await relay();
    await publish('later', 6, { key: 'other' });
    await db.untilStates({ delivered: 2 });
    await until(async () => (await bus.admin.stats(orders)).usage.receipts === 0, 'the receipts to be collected');
    expect((await bus.admin.stats(orders)).loss).toBeNull();
  });

  test('is refused without each database of the topic, even if Redis has none of the rows', async (context) => {
    const { expect } = context;
    const { db, bus, relay } = await system(context);
    const other = await database(context);
    await db.publish(orders, 1, { key: 'secret', delay: '1h' });
    await db.publish(orders, 2, { key: 'other' });
    await relay();
    await db.untilStates({ scheduled: 1, processing: 1 });
    const erase = async (database) => {
      await bus.publish(orders, 3, { key: 'secret', id: 'direct' });
      return bus.admin.erase(orders, { key: 'secret' }, { confirm, database });
    };

    await expect(erase(undefined)).rejects.toThrow(/has an outbox.*database: false/);
    await expect(erase([])).rejects.toThrow('has an outbox');
    await expect(erase(other.pool)).rejects.toThrow(/has an outbox.*whose ackline.identity is/);
    expect((await bus.admin.previewErase(orders, { key: 'secret' }, { database: false })).count).toBe(1);
    expect([await erase(false), await erase([other.pool, false]), await erase(db.pool)]).toEqual([1, 1, 2]);
  });

  async function expectOnlyOthers({ db, bus, redis }, context, count) {
    await db.publish(orders, 0, { key: 'other' });
    await db.untilStates({ processing: count + 1 });
    await until(async () => (await bus.admin.stats(orders)).entries > count, 'the other rows to be in Redis');
    context.expect(await keysWith(redis, 'secret')).toEqual([]);
    return bus.admin.stats(orders);
  }

  const races = {
    'a batch that a relay has read': { after: (_text, rows) => hasSecret(rows) },
    'a step that Redis has and PostgreSQL has not': {
      before: (text, values) => text.includes('marked AS') && values[10].includes(','),
    },
  };

  test.for(Object.keys(races))('is not undone by %s, and reports no loss', async (race, context) => {
    const parts = await system(context);
    const { db, bus, relay } = parts;
    const stopping = stoppingPool(db, context, races[race]);
    await relay({}, stopping.pool);
    // A topic's first step takes no rows in any case.
    await db.publish(orders, 0);
    await db.untilStates({ processing: 1 });
    await transaction(db.pool, async (tx) => {
      for (const key of ['secret', 'other']) await outbox.publish(tx, orders, 1, { key });
    });
    await stopping.reached;
    context.expect(await bus.admin.erase(orders, { key: 'secret' }, { confirm, database: db.pool })).toBe(1);

    if (races[race].after) stopping.release();
    else await relay();
    context.expect(await expectOnlyOthers(parts, context, 2)).toMatchObject({ entries: 3, loss: null });
  });

  test('does not hide that a restored database has given the number of a row to another', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    await transaction(db.pool, async (tx) => {
      for (const key of ['secret', 'other']) await outbox.publish(tx, orders, 1, { key });
    });
    const stopping = stoppingPool(db, context, races['a step that Redis has and PostgreSQL has not']);
    await relay({}, stopping.pool);
    await stopping.reached;
    await db.rows("UPDATE ackline.outbox SET id = 'newer', created_at = created_at + '1 ms' WHERE key = 'other'");
    await bus.admin.erase(orders, { key: 'secret' }, { confirm, database: db.pool });
    await relay();
    await db.untilStates({ processing: 1 });
    context.expect(await keysWith(redis, 'newer')).toEqual(['ackline:{orders:0}:log']);
  });

  test('is not undone by rows that one relay has read ahead while another passes the fence', async (context) => {
    const parts = await system(context);
    const { db, bus, relay } = parts;
    await db.publishAll(orders, range(1000));
    await db.publish(orders, 1, { key: 'secret' });
    let hasSent = false;
    const before = (text, values) => {
      hasSent ||= text.includes('marked AS') && values[10] !== '{}';
      return hasSent && text.includes('isSweeping');
    };
    const stopping = stoppingPool(db, context, { before });
    await relay({}, stopping.pool);
    await stopping.reached;
    await bus.admin.erase(orders, { key: 'secret' }, { confirm, database: db.pool });

    const step = async () => (await db.rows('SELECT step FROM ackline.checkpoints'))[0].step;
    const [first, other] = [await step(), await relay()];
    await until(async () => (await step()) !== first, 'the other relay to take a step');
    await other.close();
    await db.publish(orders, 2, { key: 'other' });
    stopping.release();
    await expectOnlyOthers(parts, context, 1001);
  });

  const readings = { 'lost letters': 'letters IS NOT NULL ORDER BY', 'lost rows': "' ORDER BY position LIMIT" };

  test.for(Object.keys(readings))('is not undone by a recovery that has read %s', async (reading, context) => {
    const parts = await system(context);
    const { db, bus, redis, relay } = parts;
    const after = (text, rows) => hasSecret(rows) && text.includes(readings[reading]);
    const stopping = stoppingPool(db, context, { after });
    await relay({}, stopping.pool);
    const subscription = await bus.subscribe(orders, 'billing', failSecret);
    await db.publish(orders, 1, { key: 'secret', id: 'dead' });
    await db.untilStatus(orders, 'dead', { state: 'processing', groups: { billing: 'dead' } });
    await subscription.close();
    await db.publish(orders, 2, { key: 'other' });
    await db.untilStates({ processing: 2 });

    await redis.client.flushall();
    await stopping.reached;
    await bus.admin.erase(orders, { key: 'secret' }, { confirm, database: db.pool });
    stopping.release();
    context.expect((await expectOnlyOthers(parts, context, 1)).groups.billing.dead).toBe(0);
  });
});
