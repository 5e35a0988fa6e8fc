import { describe, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { outbox } from '../../src/postgres/index.js';
import { collect, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { range, transaction, usePostgres } from './setup.js';

const { system, database } = usePostgres();

describe.concurrent("a row's tenant and priority", () => {
  test('reach the handler, in the partition of a direct publish', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    const hooks = topic('hooks', { partitions: 4 });
    await relay();
    await bus.publish(hooks, 'direct', { tenant: 'acme' });
    for (const n of range(8)) await db.publish(hooks, n, { tenant: 'acme', key: `k${n}`, priority: 'low' });
    await db.untilStates({ processing: 8 });
    const lengths = await Promise.all(range(4).map((index) => redis.client.xlen(`ackline:{hooks:${index}}:log`)));
    context.expect(lengths.toSorted()).toEqual([0, 0, 0, 9]);

    const got = [];
    await bus.subscribe(
      hooks,
      'main',
      ({ data, tenant, priority }) => data !== 'direct' && got.push([tenant, priority]),
    );
    await db.untilStates({ delivered: 8 });
    context.expect(got).toEqual(range(8).map(() => ['acme', 'low']));
  });

  test('come back after a loss, on a row and on a dead letter', async (context) => {
    const { db, bus, redis, relay } = await system(context);
    const hooks = topic('hooks', { groups: ['failing', 'offline'] });
    await relay();
    await bus.subscribe(hooks, 'failing', () => Promise.reject(new DeadLetter('no')));
    await db.publish(hooks, 1, { id: 'm', tenant: 'acme', priority: 'high' });
    await db.untilStatus(hooks, 'm', { state: 'processing', groups: { failing: 'dead', offline: 'waiting' } });

    await redis.client.flushall();
    await until(() => redis.client.xlen('ackline:{hooks:0}:log'), 'the row to be back');
    const got = await collect(bus.admin.deadLetters(hooks, 'failing'));
    await bus.subscribe(hooks, 'offline', (message) => got.push(message));
    await until(() => got.length === 2, 'the message');
    context.expect(got).toMatchObject(range(2).map(() => ({ id: 'm', tenant: 'acme', priority: 'high' })));
  });

  test("a row waits behind due rows of its own tenant's key only", async (context) => {
    const db = await database(context);
    // Both tenants and the key have one slot, since they share a hash tag.
    await db.publish('hooks', 0, { tenant: '{t}a', key: '{t}', delay: '1h' });
    await db.rows('UPDATE ackline.outbox SET due_at = now()');
    for (const tenant of ['{t}a', '{t}b', undefined]) await db.publish('hooks', 1, { tenant, key: '{t}' });
    const rows = await db.rows("SELECT state FROM ackline.outbox WHERE data = '1' ORDER BY seq");
    context.expect(rows.map(({ state }) => state)).toEqual(['scheduled', 'pending', 'pending']);
  });

  test('a tenant with U+0000 is refused before the transaction is spoiled', async (context) => {
    const db = await database(context);
    await transaction(db.pool, async (tx) => {
      await context.expect(outbox.publish(tx, 'hooks', 1, { tenant: 'a\0' })).rejects.toThrow('cannot hold');
      await outbox.publish(tx, 'hooks', 2);
    });
    await db.untilStates({ pending: 1 });
  });
});

test.concurrent('after a loss, every dead letter is back before the first row', async (context) => {
  const { db, bus, redis, relay } = await system(context);
  const hooks = topic('hooks', { groups: ['main', 'offline'] });
  const first = await relay();
  // The letters lie in the second and third batch of the republishing.
  const dying = [1200, 2100];
  const worker = await bus.subscribe(
    hooks,
    'main',
    ({ data }) => dying.includes(data) && Promise.reject(new DeadLetter('no')),
  );
  await db.publishAll(hooks, range(2101));
  const dead = "SELECT FROM ackline.outbox WHERE outcomes->>'main' = 'dead'";
  await until(async () => (await db.rows(dead)).length === 2, 'the letters to be recorded');
  await Promise.all([first.close(), worker.close()]);

  await redis.client.flushall();
  const writes = [];
  const monitor = await redis.client.monitor();
  context.onTestFinished(() => monitor.disconnect());
  monitor.on('monitor', (_, [command, key]) => {
    if (command === 'ZADD' && key.endsWith(':dead:main')) writes.push('letter');
    if (command === 'XADD' && key.endsWith(':log')) writes.push('row');
  });
  await relay();
  await until(() => writes.length === 2103, 'the rows to be back');
  context.expect(writes.slice(0, 3)).toEqual(['letter', 'letter', 'row']);
});

test.concurrent('after a loss, a dead letter holds its key again under strict order, and a redrive runs it first', async (context) => {
  const { db, bus, redis, relay } = await system(context);
  const [hooks, runs] = [topic('hooks'), []];
  let isBroken = true;
  await relay();
  const handle = ({ data }) => (isBroken && data === 0 ? Promise.reject(new DeadLetter('no')) : runs.push(data));
  await bus.subscribe(hooks, 'main', handle, { ordered: 'strict' });
  for (const n of range(3)) await db.publish(hooks, n, { id: `m${n}`, tenant: 'acme', key: 'k' });
  await db.untilStatus(hooks, 'm0', { state: 'processing', groups: { main: 'dead' } });

  await redis.client.flushall();
  await untilStats(bus, hooks, 'main', ({ blocked, heldKeys, workers }) => blocked === 2 && heldKeys && workers[0]);
  context.expect(runs).toEqual([]);
  isBroken = false;
  await bus.admin.redrive(hooks, 'main');
  await db.untilStates({ delivered: 3 });
  context.expect(runs).toEqual([0, 1, 2]);
});
