import { expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { outbox, startRelay } from '../../src/postgres/index.js';
import { range, usePostgres } from '../postgres/setup.js';
import { openBus } from '../support/bus.js';
import { until } from '../support/index.js';
import { transaction } from '../support/transaction.js';
import { imitate, PROFILES } from './profiles.js';

const { database } = usePostgres();

test('the outbox delivers through the most restricted service', async (context) => {
  const db = await database(context);
  const bus = await openBus((await imitate(PROFILES['Amazon ElastiCache Serverless'])).options, context);
  await bus.subscribe('orders', 'billing', db.record);
  const relay = await startRelay(bus, db.pool);
  context.onTestFinished(() => relay.close());

  await db.publishAll('orders', range(20));
  await db.untilStates({ delivered: 20 });
  expect((await db.effects('billing')).sort((a, b) => a - b)).toEqual(range(20));
});

test('the relay stops at a maxmemory that the server hides', async (context) => {
  const db = await database(context);
  const rules = { blockedInScripts: ['info'], hiddenInfo: ['maxmemory'] };
  const { redis, url } = await imitate({ server: { maxmemory: '12mb' }, ...rules });
  const bus = await openBus({ url, durability: 'unchecked' }, context);
  const orders = topic('orders', { groups: ['billing'] });
  const rows = range(120).map(() => ({ data: 'x'.repeat(200_000) }));
  await transaction(db.pool, (tx) => outbox.publishMany(tx, orders, rows));
  const relay = await startRelay(bus, db.pool);
  context.onTestFinished(() => relay.close());

  const sent = () => redis.client.xlen('ackline:{orders:0}:log');
  const isWaiting = () => bus.logs.some(({ reason }) => reason?.includes('near its maxmemory'));
  await until(async () => isWaiting() || (await sent()) === rows.length, 'the relay to stop');
  expect(await sent()).toBeLessThan(90);
});
