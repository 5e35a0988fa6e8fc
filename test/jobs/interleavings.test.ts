import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { DeadLetter, RetryLater, topic } from '../../src/index.js';
import { keysWith } from '../admin/erase-support.js';
import { busOn, gate, QUICK, startVolatileRedis, useRedis } from '../failure/support.js';
import { failureOf } from '../jobs/support.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startProxy, startReplicated, until } from '../support/index.js';
import { untilWaitedTwice } from './support.js';

const shared = useRedis();

describe.concurrent('steps', () => {
  test.for([{}, { tenant: 'acme' }, { priority: 'high' }])(
    'survive a graceful deploy with %o',
    async (how, context) => {
      const [bus, name, charges, saved] = [await shared.bus(context), uniqueName(), [], gate()];
      const old = await bus.subscribe(name, 'main', async ({ step, signal }) => {
        await step('charge', () => charges.push('old'));
        saved.open();
        await once(signal, 'abort');
      });
      await bus.publish(name, 1, how);
      await saved.opened;
      await old.close({ timeout: '1s' });
      await bus.subscribe(name, 'main', ({ step }) => step('charge', () => charges.push('new')));
      await untilStats(bus, name, 'main', ({ handled }) => handled === 1);
      expect(charges).toEqual(['old']);
    },
  );

  test.for(['skip', 'erase'])('cannot be saved after the %s of their message', async (action, context) => {
    // Every key of the server is read, so no other test may be changing them.
    const redis = await startVolatileRedis();
    const [bus, name, secret] = [await busOn(redis, context), uniqueName(), uniqueName('secret')];
    const [started, removed, ended, ran] = [gate(), gate(), gate(), []];
    const job = async ({ step }) => {
      await step('look up', () => removed.opened.then(() => secret));
      await step('ship', () => ran.push('ship'));
    };
    const handler = (message) => {
      started.open();
      return job(message).finally(ended.open);
    };
    await bus.subscribe(name, 'main', handler, { concurrency: 1 });
    const { id } = await bus.publish(name, 1);
    await started.opened;
    if (action === 'skip') await bus.admin.skip(name, 'main', { id });
    else await bus.admin.erase(name, { id }, { confirm: true });
    removed.open();
    await ended.opened;
    const { usage } = await drained(bus, name, 'main');
    const left = await keysWith(redis, secret);
    expect({ ran, left, bytes: usage.steps }).toEqual({ ran: [], left: [], bytes: 0 });
  });

  test('that onDead has undone do not count as finished after a failover', async (context) => {
    const set = await startReplicated({ persistence: 'none' });
    const [bus, events] = [await openBus({ url: set.primary.url }, context), []];
    await bus.publish('orders', 1);
    const dies = async ({ step }) => {
      await step('charge', () => events.push('charge'));
      set.link().stall();
      throw new DeadLetter('The carrier said no');
    };
    await bus.subscribe('orders', 'main', dies, { onDead: () => events.push('refund'), lease: '1s' });
    await untilStats(bus, 'orders', 'main', ({ dead }) => dead === 1);
    await untilWaitedTwice(set.primary, () => events.includes('refund'));
    await bus.close({ timeout: 200 });

    const old = set.primary;
    const next = await busOn(await set.promote(), context);
    await set.attach(old);
    await next.subscribe('orders', 'main', async ({ step }) => {
      await step('charge', () => events.push('charge'));
      await step('ship', () => events.push('ship'));
    });
    await untilStats(next, 'orders', 'main', ({ handled }) => handled === 1);
    expect(events).toEqual(['charge', 'ship']);
  });

  test('that only the old primary stored do not count as finished where an earlier fetch is still held', async (context) => {
    const set = await startReplicated({ persistence: 'none' });
    const proxy = await startProxy(set.primary);
    const [bus, results, refetched, failedOver] = [await openBus({ url: proxy.url }, context), [], gate(), gate()];
    await bus.publish('orders', 1);
    let runs = 0;
    const handler = async ({ step }) => {
      const run = ++runs;
      if (run === 1) await set.inSync().then(() => set.promote());
      if (run === 2) await Promise.all([refetched.open(), failedOver.opened]);
      results.push(await step('charge', () => run));
      if (results.length === 1) throw new RetryLater(1);
    };
    const old = set.primary;
    await bus.subscribe('orders', 'main', handler, { timeout: '3s' });
    await refetched.opened;
    proxy.target = set.primary;
    proxy.cut();
    await set.attach(old);
    failedOver.open();
    await untilStats(bus, 'orders', 'main', ({ handled }) => handled === 1);
    expect(results).toEqual([results[0], results[0]]);
  });

  test('that a cut-off run stored do not count as finished until they are replicated', async (context) => {
    const set = await startReplicated({ persistence: 'none' });
    const [bus, runs] = [await openBus({ url: set.primary.url }, context), []];
    await bus.publish('orders', 1);
    set.link().stall();
    const handler = async ({ step }) => {
      runs.push('start');
      await step('charge', () => 5);
      runs.push('charged');
    };
    await bus.subscribe('orders', 'main', handler, { timeout: '1s' });
    await until(() => runs.length === 3, 'the run after the one that was handed back');
    expect(runs).toEqual(['start', 'start', 'start']);
  });

  test('that onDead has undone get a new idempotency key in a replay', async (context) => {
    const [bus, name, keys] = [await shared.bus(context), uniqueName(), []];
    const handler = async ({ step }) => {
      await step('charge', ({ idempotencyKey }) => keys.push(idempotencyKey));
      if (keys.length === 1) throw new DeadLetter('A bad deploy');
    };
    await bus.subscribe(name, 'main', handler, { onDead() {} });
    await bus.publish(name, 1);
    await untilStats(bus, name, 'main', ({ dead, onDeadPending }) => dead === 1 && !onDeadPending);
    await bus.admin.replay(name, 'main', 'start');
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);
    expect(keys[1]).not.toBe(keys[0]);
  });
});

describe.concurrent('results', () => {
  test('a replay does not turn an answered request into an expired one', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.subscribe(name, 'main', () => 'paid');
    await bus.request(name, 'main', 1, { id: 'p1', timeout: '2s' });
    const startBy = Date.now() + 2100;
    await until(() => Date.now() > startBy, 'its timeout to pass');
    await bus.admin.replay(name, 'main', 'start');
    await drained(bus, name, 'main');
    expect(await bus.status(name, 'main', 'p1')).toEqual({ state: 'handled', result: 'paid' });
  });

  test('a repeat of a request is not reported as expired while the first can still run', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    const first = bus.request(orders, 'main', 1, { id: 'p1', timeout: '1m' });
    await until(
      () =>
        bus.status(orders, 'main', 'p1').then(
          ({ state }) => state === 'waiting',
          () => false,
        ),
      'the first',
    );
    const error = await failureOf(bus.request(orders, 'main', 1, { id: 'p1', timeout: '1s' }));
    await bus.subscribe(orders, 'main', () => 'paid');
    expect([await first, error.code]).toEqual(['paid', 'TIMEOUT']);
  });

  test('a message that was skipped before it was read is dead', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    const { id } = await bus.publish(orders, 1, { track: '1h' });
    expect(await bus.admin.skip(orders, 'main', { id })).toBe(1);
    expect(await bus.status(orders, 'main', id)).toMatchObject({ state: 'dead', reason: 'skipped' });
  });

  test('a retrying message does not show the result of an older one with its id', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const reports = topic(name, { dedupWindow: '1s', history: { age: '1s' } });
    await bus.subscribe(reports, 'main', ({ data }) => (data === 1 ? 'old' : Promise.reject(new RetryLater('1h'))));
    const publish = (data) => bus.publish(reports, data, { id: 'report', track: '1h' });
    await publish(1);
    await until(async () => !(await publish(2)).duplicate, 'the id to be forgotten', { interval: 200 });
    await untilStats(bus, name, 'main', ({ retrying }) => retrying === 1);
    await until(async () => !(await shared.redis.client.exists(`ackline:{${name}:0}:tracked`)), 'a trim', {
      timeout: 30_000,
    });
    expect(await bus.status(reports, 'main', 'report')).toMatchObject({ state: 'retrying' });
  });
});

// The asker has half a second to find out that its request expired, so no other test may keep the event loop busy.
test('a request that was reported as expired does not run after an old schema refuses it', async (context) => {
  const [bus, name, ran] = [await shared.bus(context), uniqueName(), []];
  const error = await failureOf(bus.request(topic(name, { groups: ['main'] }), 'main', 1, { timeout: '2s' }));
  expect(error.code).toBe('EXPIRED');
  const retry = { ...QUICK, attempts: 10_000 };
  const old = await bus.subscribe(topic(name, { schema: z.string() }), 'main', () => {}, { retry });
  await untilStats(bus, name, 'main', ({ totals }) => totals.retried + totals.discarded > 0);
  await old.close();
  await bus.subscribe(name, 'main', ({ data }) => ran.push(data));
  await drained(bus, name, 'main');
  expect(ran).toEqual([]);
});
