import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { BackpressureError, DeadLetter, RetryLater, topic } from '../../src/index.js';
import { topicStats } from '../../src/stats/stats.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { busOn, gate, numbered, QUICK, range, useRedis } from '../failure/support.js';
import { collect, drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startProxy, startReplicated, startSentinel, until } from '../support/index.js';
import { failureOf, jobProcesses, untilWaitedTwice } from './support.js';

const shared = useRedis();

/** Handles one message, and returns what the handler returned. */
async function inHandler(context, handler, options = {}) {
  const [bus, name] = [await shared.bus(context), uniqueName()];
  const outcome = new Promise((resolve, reject) => {
    bus.subscribe(name, 'main', (message) => handler(message).then(resolve, reject), options);
  });
  await bus.publish(name, 1);
  return outcome;
}

describe.concurrent('steps and checkpoints', () => {
  test('after a takeover a finished step stays done, and the one that was cut off has the same key', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    await bus.publish(name, 1);
    workers.supervise({ topic: name, job: 'diesInStep' });
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);

    const [charge, ship, , shipAgain] = workers.events();
    expect(workers.events().map(({ event }) => event)).toEqual(['charge', 'ship', 'died', 'ship']);
    expect(shipAgain).toMatchObject({ idempotencyKey: ship.idempotencyKey, charged: { cents: 500 } });
    expect(charge.idempotencyKey).not.toBe(ship.idempotencyKey);
  });

  test('a worker that stood still past its lease starts no further step', async (context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    const events = () => workers.events().map(({ event }) => event);
    const frozen = await workers.start({ topic: name, job: 'freezes' });
    await bus.publish(name, 1);
    await until(() => events().includes('frozen'), 'the worker to freeze');
    await workers.start({ topic: name, job: 'freezes' });
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);

    frozen.kill('SIGCONT');
    await until(() => events().filter((event) => event === 'ended').length === 2, 'both runs to end');
    expect(events()).toEqual(['frozen', 'charge', 'ended', 'ended']);
  });

  test('a retry and a redrive get the stored result, and a redrive without steps gets a new key', async (context) => {
    const [bus, name, keys, seen] = [await shared.bus(context), uniqueName(), [], []];
    const handler = async ({ step, save, checkpoint, isLastAttempt }) => {
      const value = await step('charge', ({ idempotencyKey }) => keys.push(idempotencyKey) && { at: new Date(0) });
      seen.push({ value, nothing: await step('log', () => {}), checkpoint, isLastAttempt });
      await save('charged');
      throw new Error('Out of stock');
    };
    await bus.subscribe(name, 'main', handler, { retry: { attempts: 2, ...QUICK } });
    const { id } = await bus.publish(name, 1);
    const deaths = (count) => untilStats(bus, name, 'main', ({ totals }) => totals.dead === count);
    await deaths(1);

    const value = { at: '1970-01-01T00:00:00.000Z' };
    expect(seen).toEqual([
      { value, isLastAttempt: false },
      { value, checkpoint: 'charged', isLastAttempt: true },
    ]);
    const [{ handle }] = await collect(bus.admin.deadLetters(name, 'main'));
    const saved = { checkpoint: 'charged', steps: { charge: value, log: undefined } };
    expect(await bus.admin.letter(name, 'main', handle)).toMatchObject(saved);
    expect((await bus.admin.find(name, id)).places).toMatchObject([saved]);

    await bus.admin.redrive(name, 'main');
    await deaths(2);
    expect(keys).toHaveLength(1);
    await bus.admin.redrive(name, 'main', {}, { steps: 'drop' });
    await deaths(3);
    expect(new Set(keys).size).toBe(2);
    expect(seen[4].checkpoint).toBeUndefined();

    await bus.admin.purge(name, 'main', {}, { confirm: true });
    expect((await drained(bus, name, 'main')).usage).toMatchObject({ steps: 0, failures: 0 });
    // Only the count of drops stays, so that a replay does not go back to the first key.
    expect(await shared.redis.client.hvals(`ackline:{${name}:0}:jobs:main`)).toEqual(['1']);
  });

  test.for([
    ['a step', ({ step }) => step('charge', () => 1)],
    ['a checkpoint', ({ save }) => save(1)],
  ])('a message that has saved %s is retried, though the retry is due after its expiry', async ([, work], context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const handler = async (message) => {
      // The second run saves nothing, so only what the first has stored can lift its expiry.
      if (message.attempt === 1) await work(message);
      throw new RetryLater(message.attempt === 1 ? 1 : '2h');
    };
    await bus.publish(name, 1, { expires: '1h' });
    await bus.subscribe(name, 'resumed', handler);
    await bus.subscribe(name, 'first', (message) => work(message).then(() => Promise.reject(new RetryLater('2h'))));
    for (const [group, runs] of Object.entries({ first: 1, resumed: 2 })) {
      const stats = await untilStats(bus, name, group, ({ totals, discarded }) => discarded || totals.retried === runs);
      expect(stats).toMatchObject({ discarded: 0, retrying: 1 });
    }
  });

  test('a message that has saved progress is taken up again after its expiry', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const handler = async ({ step, attempt }) => {
      await step('charge', () => bus.admin.pause(name, 'main'));
      if (attempt === 1) throw new RetryLater(1);
    };
    await bus.subscribe(name, 'main', handler);
    await bus.publish(name, 1, { expires: '8s' });
    const expiresAt = Date.now() + 8000;
    await untilStats(bus, name, 'main', ({ totals }) => totals.retried === 1);
    await until(() => Date.now() > expiresAt, 'its expiry');
    await bus.admin.resume(name, 'main');
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 1, discarded: 0 });
  });

  test('steps run in parallel, and one that outlasts a failing one is still stored', async (context) => {
    const [bus, name, runs] = [await shared.bus(context), uniqueName(), []];
    const failed = gate();
    const handler = ({ step, attempt }) =>
      Promise.all([
        step('slow', () => runs.push('slow') && failed.opened.then(() => sleep(50))),
        step('failing', () => {
          runs.push('failing');
          failed.open();
          if (attempt === 1) throw new Error('Not this time');
        }),
      ]);
    await bus.subscribe(name, 'main', handler, { retry: QUICK });
    await bus.publish(name, 1);
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);
    expect(runs).toEqual(['slow', 'failing', 'failing']);
  });

  test.for([
    ['one name twice', ({ step }) => step('a', () => 1).then(() => step('a', () => 2)), /used twice/],
    ['a name that is no text', ({ step }) => step('', () => 1), /name of a step/],
    ['what JSON would lose', ({ step }) => step('a', () => ({ rows: new Map() })), /"a" cannot be stored.*rows/],
    ['a large result', ({ step }) => step('a', () => 'é'.repeat(150_000)), /past the limit of 256/],
    ['a large checkpoint', ({ save }) => save('x'.repeat(70_000)), /past the limit of 64/],
    ['no checkpoint', ({ save }) => save(undefined), /checkpoint cannot be stored/],
    [
      'too much in all',
      ({ step }) => Promise.all(range(5).map((n) => step(`${n}`, () => 'x'.repeat(250_000)))),
      /past 1/,
    ],
    ['too many steps', ({ step }) => Promise.all(range(1001).map((n) => step(`${n}`, async () => n))), /at most 1000/],
  ])('refuses %s', async ([, handler, problem], context) => {
    expect((await failureOf(inHandler(context, handler))).message).toMatch(problem);
  });

  test('a thousand steps come back, and are all deleted', async (context) => {
    const [bus, name, runs] = [await shared.bus(context), uniqueName(), []];
    const handler = async ({ step, attempt }) => {
      const values = await Promise.all(range(1000).map((n) => step(`${n}`, () => runs.push(n) && n)));
      if (attempt === 1) throw new Error('Not this time');
      return values;
    };
    await bus.subscribe(name, 'main', handler, { retry: QUICK });
    expect(await bus.request(name, 'main', 1)).toEqual(range(1000));
    expect(runs).toHaveLength(1000);
    expect((await drained(bus, name, 'main')).usage.steps).toBe(0);
    expect(await shared.redis.client.hlen(`ackline:{${name}:0}:jobs:main`)).toBe(1);
  });

  test('progress restarts the timeout, and a run that has timed out can save nothing', async (context) => {
    const handler = async ({ save, signal }) => {
      for (const page of range(8)) await sleep(250).then(() => save(page));
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
      return failureOf(save('late'));
    };
    expect(await inHandler(context, handler, { timeout: '1500ms' })).toMatchObject({ code: 'TIMEOUT' });
  });

  test('a worker that has lost its lease cannot save', async (context) => {
    const [proxy, bus, name] = [await startProxy(shared.redis), await shared.bus(context), uniqueName()];
    const [cutOff, errors, seen] = [gate(), [], []];
    const stale = async ({ save }) => {
      await save('first');
      proxy.stall();
      cutOff.open();
      errors.push(await failureOf(save('stale')));
      throw errors[0];
    };
    await (await busOn(proxy, context)).subscribe(name, 'main', stale, { lease: '1s', concurrency: 1 });
    const { id } = await bus.publish(name, 1, { track: '1h' });
    await cutOff.opened;
    await bus.subscribe(name, 'main', ({ checkpoint }) => seen.push(checkpoint) && gate().opened);
    await until(() => seen.length === 1, 'the takeover');
    proxy.resume();

    await until(() => errors.length === 1, 'the refusal');
    expect(errors[0]).toMatchObject({ code: 'LEASE_LOST' });
    expect(await bus.status(name, 'main', id)).toMatchObject({ state: 'running', checkpoint: 'first' });
  });

  test('nor can one whose message was taken from it', async (context) => {
    const handler = async ({ topic, save, signal }) => {
      const [held] = await shared.redis.client.keys(`ackline:{${topic}:0}:held:*`);
      await shared.redis.client.del(held);
      const { code } = await failureOf(save(1));
      return [code, signal.aborted, await shared.redis.client.exists(`ackline:{${topic}:0}:jobs:main`)];
    };
    expect(await inHandler(context, handler)).toEqual(['LEASE_LOST', true, 0]);
  });

  test.for(['cutBefore', 'dropReply'])('a step runs and counts once after %s', async (fault, context) => {
    const [proxy, name, runs] = [await startProxy(shared.redis), uniqueName(), []];
    const bus = await busOn(proxy, context);
    const cut = proxy[fault]('"noFurther"');
    await bus.subscribe(name, 'main', ({ step }) => step('charge', () => runs.push(1)));
    await bus.publish(name, 1);
    await cut;
    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 1, bytes: 0 });
    expect(runs).toHaveLength(1);
  });

  test("a step waits for the topic's replicas", async (context) => {
    const set = await startReplicated({ persistence: 'none' });
    const [bus, events] = [await openBus({ url: set.primary.url }, context), []];
    await bus.publish('orders', 1);
    set.replicas[0].freeze();
    const worker = await busOn(set.primary, context);
    await worker.subscribe('orders', 'main', ({ step }) =>
      step('a', () => events.push('ran')).then(() => events.push('done')),
    );
    await untilWaitedTwice(set.primary, () => events.includes('done'));
    expect(events).toEqual(['ran']);
    set.replicas[0].thaw();
    await drained(bus, 'orders', 'main');
    expect(events).toEqual(['ran', 'done']);
  });

  test('a step on a topic with no replica level waits for a replica while there is one', async (context) => {
    await using set = await startReplicated({ persistence: 'none' });
    const [bus, events] = [await openBus({ url: set.url }, context), []];
    // Like the relay, a plain XADD sets no level.
    const add = (data) => set.primary.client.xadd('ackline:{orders:0}:log', '*', 'ackline', 1, 'data', data);
    await bus.subscribe('orders', 'main', async ({ data, step }) => {
      await step('a', () => data === 1 && set.link().stall());
      events.push(data);
    });
    await add(1);
    await until(async () => events.length > 0 || (await set.primary.info('commandstats')).cmdstat_wait, 'a WAIT');
    expect(events).toEqual([]);
    set.link().resume();
    await until(() => events.length === 1, 'the step to reach the replica');

    set.replicas[0].freeze();
    await add(2);
    expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 2, totals: { retried: 0 } });
    set.replicas[0].thaw();
  });

  test('a step on such a topic goes on where WAIT is not allowed', async (context) => {
    await using set = await startReplicated({ persistence: 'none' });
    const bus = await openBus({ url: set.url }, context);
    await set.primary.client.acl('SETUSER', 'default', '-wait');
    await bus.subscribe('orders', 'main', ({ step }) => step('a', () => 1));
    await set.primary.client.xadd('ackline:{orders:0}:log', '*', 'ackline', 1, 'data', 1);
    expect(await drained(bus, 'orders', 'main')).toMatchObject({ handled: 1, totals: { retried: 0 } });
  });

  test.for(['failover', 'killPrimary'])(
    'no finished step runs again after a Sentinel %s',
    { timeout: 120_000 },
    async (fault, context) => {
      const set = await startSentinel({ persistence: 'none', downAfter: 3000 });
      const bus = await openBus(set.connection, context);
      const [finished, repeated] = [new Set(), []];
      let isOver = false;
      const handler = async ({ data, step, attempt }) => {
        for (let n = 0; n < 900 && !isOver; n++) {
          const name = `${data} ${n}`;
          await step(name, () => (finished.has(name) ? repeated.push(name) : sleep(20)));
          finished.add(name);
        }
        // The retry reads every step back from the new primary.
        if (attempt === 1) throw new Error('Once more');
        for (const name of finished) if (name.startsWith(`${data} `)) await step(name, () => repeated.push(name));
      };
      await bus.publishMany('orders', numbered(5));
      await bus.subscribe('orders', 'main', handler, { retry: QUICK });
      await until(() => finished.size > 50, 'some steps');
      const [old] = set.servers;
      await set[fault]();
      // A step waits for a replica, as a publish does.
      if (!old.running) await set.rejoin(old);
      const before = finished.size;
      await until(() => finished.size > before + 20, 'steps on the new primary');
      isOver = true;
      expect(await drained(bus, 'orders', 'main', 60_000)).toMatchObject({ handled: 5, usage: { steps: 0 } });
      expect(repeated).toEqual([]);
    },
  );

  test('steps count toward maxBytes, and the error names them', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { maxBytes: '200kb' })];
    await bus.subscribe(orders, 'main', async ({ step }) => {
      await step('large', () => 'x'.repeat(200_000));
      throw new DeadLetter('No');
    });
    await bus.publish(orders, 1);
    const { usage } = await untilStats(bus, orders, 'main', ({ dead }) => dead === 1);
    expect(usage.steps).toBeGreaterThan(200_000);
    const error = await failureOf(bus.publish(orders, 2, { timeout: '2s' }));
    expect(error).toBeInstanceOf(BackpressureError);
    expect(error.message).toContain('of saved steps');
    await bus.admin.deleteGroup(orders, 'main');
    expect((await bus.admin.stats(orders)).usage.groups).toBe(0);
  });

  test('a job that keeps saving is neither old nor stalled, and one that stops is', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const published = Date.now() - 3_600_000;
    let isSaving = true;
    await bus.subscribe(name, 'main', async ({ save, signal }) => {
      for (let page = 0; !signal.aborted; await sleep(20)) if (isSaving) await save(page++);
    });
    await shared.redis.client.xadd(
      `ackline:{${name}:0}:log`,
      '*',
      'ackline',
      1,
      'id',
      'old',
      'data',
      1,
      'published',
      published,
    );
    await until(
      async () => (await bus.admin.find(name, 'old')).places[0].checkpoint > 120,
      'over two seconds of pages',
    );

    const read = async () => (await topicStats(await catalogOf(bus).find(name), 2000)).groups.main;
    expect(await read()).toMatchObject({ inFlight: 1, stalled: null });
    expect((await bus.admin.alerts()).filter((alert) => alert.topic === name)).toEqual([]);
    isSaving = false;
    const stopped = await until(async () => (await read()).stalled && read(), 'it to stall');
    expect(stopped.oldestAgeMs).toBeGreaterThanOrEqual(2000);
  });

  test("steps keep a tenant's limit and a key's strict order", async (context) => {
    const [bus, name, events] = [await shared.bus(context), uniqueName(), []];
    let [running, most, isFixed] = [0, 0, false];
    const handler = async ({ data, step }) => {
      most = Math.max(most, ++running);
      for (const part of ['a', 'b']) await step(part, () => data < 2 && events.push(`${data}${part}`));
      running--;
      if (data === 0 && !isFixed) throw new DeadLetter('No');
    };
    await bus.publishMany(
      name,
      numbered(20, (n) => ({ tenant: 'acme', key: `k${Math.max(n, 1)}` })),
    );
    await bus.subscribe(name, 'main', handler, { ordered: 'strict', perTenant: { concurrency: 2 } });
    await untilStats(bus, name, 'main', ({ handled, dead }) => handled === 18 && dead === 1);
    expect(events).toEqual(['0a', '0b']);
    isFixed = true;
    await bus.admin.redrive(name, 'main');
    await untilStats(bus, name, 'main', ({ handled }) => handled === 20);
    expect({ events, most }).toEqual({ events: ['0a', '0b', '1a', '1b'], most: 2 });
  });

  test('a batch that is run again in halves repeats no step, and gives each message its result', async (context) => {
    const [bus, name, runs] = [await shared.bus(context), uniqueName(), []];
    const receipts = await bus.publishMany(
      name,
      numbered(4, () => ({ track: '1h' })),
    );
    await bus.subscribeBatch(name, 'main', async (messages) => {
      const results = await Promise.all(
        messages.map(({ step, data }) => step('a', () => runs.push(data) && data * 10)),
      );
      if (messages.some(({ data }) => data === 3)) throw new DeadLetter('No');
      return results;
    });
    await drained(bus, name, 'main');
    expect(runs).toEqual([0, 1, 2, 3]);
    const statuses = await Promise.all(receipts.map(({ id }) => bus.status(name, 'main', id)));
    expect(statuses.map(({ state, result }) => result ?? state)).toEqual([0, 10, 20, 'dead']);
  });
});
