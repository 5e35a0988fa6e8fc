import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { drain } from '../../src/testing/index.js';
import { busOn, endLingering, gate, numbered, QUICK, range, sorted, useRedis } from '../failure/support.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { startProxy, until } from '../support/index.js';
import { jobProcesses, lettersOf, undone } from './support.js';

const shared = useRedis();
const reject = () => Promise.reject(new DeadLetter('No'));

describe.concurrent('onDead', () => {
  test('runs for exhausted, rejected, timed-out, invalid and undecodable messages, and no others', async (context) => {
    const [bus, name, calls] = [await shared.bus(context), uniqueName(), []];
    await bus.publish(name, 'rejected');
    const older = await bus.subscribe(name, 'main', reject);
    await untilStats(bus, name, 'main', ({ dead }) => dead === 1);
    await older.close();

    const handlers = {
      exhausted: () => Promise.reject(new Error('No')),
      rejected: reject,
      slow: () => gate().opened,
      discarded: () => Promise.reject(new Discard('No')),
      fine: () => {},
    };
    const onDead = ({ data, steps }, { reason, error, isDataValid }) =>
      calls.push([data, reason, error.name, isDataValid, steps]);
    const handler = ({ data, step }) => step('charge', () => 5).then(handlers[data]);
    const options = { onDead, timeout: '1s', retry: { attempts: 1 } };
    await bus.subscribe(topic(name, { schema: z.string() }), 'main', handler, options);
    await bus.publishMany(
      name,
      [...Object.keys(handlers), 42].map((data) => ({ data })),
    );
    await shared.redis.client.xadd(`ackline:{${name}:0}:log`, '*', 'ackline', 1, 'data', '{');

    await undone(bus, name, 6);
    expect(calls.sort()).toEqual([
      [undefined, 'undecodable', 'MessageError', false, {}],
      [42, 'invalid', 'MessageError', false, {}],
      ['exhausted', 'exhausted', 'Error', true, { charge: 5 }],
      ['rejected', 'rejected', 'DeadLetter', true, { charge: 5 }],
      ['slow', 'exhausted', 'TimeoutError', true, { charge: 5 }],
    ]);
    const states = (await lettersOf(bus, name)).map((letter) => letter.onDead?.state);
    expect(states).toEqual([undefined, 'done', 'done', 'done', 'done', 'done']);
  });

  test.for([
    ['for a message that kills its process', 'poison', 'crashed'],
    ['when its own worker dies in between', 'diesInOnDead', 'rejected'],
  ])('runs %s', { timeout: 120_000 }, async ([, job, reason], context) => {
    const [bus, name, workers] = [await shared.bus(context), uniqueName(), jobProcesses(shared.redis, context)];
    await bus.publish(name, 1);
    workers.supervise({ topic: name, job });
    await undone(bus, name, 1, 100_000);
    expect(workers.events().filter(({ event }) => event !== 'died')).toMatchObject([
      { event: 'charge' },
      { event: 'refund', reason, steps: { charge: { cents: 500 } } },
    ]);
  });

  test('is retried ten times, which drain waits for, and a redrive then keeps the steps', async (context) => {
    const [bus, name, attempts, charges] = [await shared.bus(context), uniqueName(), [], []];
    const onDead = ({ attempt, isLastAttempt, save }) => attempts.push([attempt, isLastAttempt]) && save(1);
    await bus.subscribe(name, 'main', ({ step }) => step('charge', () => charges.push(1)).then(reject), { onDead });
    await bus.publish(name, 1);
    await drain(bus, name, 'main', { timeout: '20s' });
    expect(attempts).toEqual(range(10).map((n) => [n + 1, n === 9]));
    const [letter] = await lettersOf(bus, name);
    expect(letter.onDead).toMatchObject({
      state: 'failed',
      error: { message: expect.stringContaining('onDead cannot') },
    });
    await bus.admin.redrive(name, 'main');
    await drain(bus, name, 'main', { timeout: '20s' });
    expect([attempts.length, charges.length]).toEqual([20, 1]);
  });

  test('holds a redrive back, which then drops the steps', async (context) => {
    const [bus, name, refunded, events] = [await shared.bus(context), uniqueName(), gate(), []];
    const handler = async ({ step }) => {
      await step('charge', ({ idempotencyKey }) => events.push(idempotencyKey));
      if (events.length === 1) await reject();
    };
    const onDead = () => events.push('refunding') && refunded.opened.then(() => events.push('refunded'));
    await bus.subscribe(name, 'main', handler, { onDead });
    await bus.publish(name, 1);
    await until(() => events.length === 2, 'onDead to start');
    expect(await bus.admin.redrive(name, 'main')).toBe(1);
    expect(await lettersOf(bus, name)).toMatchObject([{ onDead: { state: 'pending', isRedriveWaiting: true } }]);
    refunded.open();
    await untilStats(bus, name, 'main', ({ handled, usage }) => handled === 1 && usage.steps + usage.failures === 0);
    expect(events.slice(1, 3)).toEqual(['refunding', 'refunded']);
    expect(new Set(events).size).toBe(4);
  });

  test('runs once for each message of a batch, on every partition, within the concurrency', async (context) => {
    const [bus, orders, calls] = [await shared.bus(context), topic(uniqueName(), { partitions: 4 }), []];
    let [running, most] = [0, 0];
    const onDead = async ({ data }) => {
      most = Math.max(most, ++running);
      await bus.publish(`${orders.name}-refunds`, calls.push(data));
      running--;
    };
    const handler = (messages) => messages.map((message) => message.fail(new DeadLetter('No')));
    await bus.subscribeBatch(orders, 'main', handler, { onDead, concurrency: 3 });
    await bus.publishMany(orders, numbered(300));
    await undone(bus, orders, 300);
    expect(sorted(calls)).toEqual(range(300));
    expect(most).toBeLessThanOrEqual(3);
  });

  test.for(['"ended":[]', '"ended":[{'])('runs once when the reply to %s is lost', async (request, context) => {
    const [proxy, name, attempts] = [await startProxy(shared.redis), uniqueName(), []];
    const [bus, cut] = [await busOn(proxy, context), proxy.dropReply(request)];
    await bus.subscribe(name, 'main', reject, { onDead: ({ attempt }) => attempts.push(attempt) });
    await bus.publish(name, 1);
    await cut;
    await undone(bus, name);
    expect(attempts).toEqual([1]);
  });

  test('uses no attempt in a deploy, and is aborted when its letter is purged', async (context) => {
    const [bus, name, runs] = [await shared.bus(context), uniqueName(), []];
    const options = { onDead: (message) => runs.push(message) && gate().opened, retry: QUICK };
    const first = await bus.subscribe(name, 'main', reject, options);
    await bus.publish(name, 1);
    await until(() => runs.length === 1, 'the first run');
    await first.close({ timeout: '2s' });
    await bus.subscribe(name, 'main', reject, options);
    await until(() => runs.length === 2, 'the second run');
    expect(runs.map(({ attempt, signal }) => [attempt, signal.aborted])).toEqual([
      [1, true],
      [1, false],
    ]);
    await bus.admin.purge(name, 'main', {}, { confirm: true });
    await until(() => runs[1].signal.aborted, 'the abort');
    expect(await drained(bus, name, 'main')).toMatchObject({ onDeadPending: 0, bytes: 0 });
  });

  test('is given up once the code no longer has one, so that a redrive can go on', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    const first = await bus.subscribe(name, 'main', reject, { onDead: reject, retry: { base: '1h' } });
    await bus.publish(name, 1);
    await until(async () => (await lettersOf(bus, name))[0].onDead.error, 'onDead to fail');
    await bus.admin.redrive(name, 'main');
    await first.close();
    await bus.subscribe(name, 'main', () => {});
    await endLingering(shared.redis, name);
    expect(await untilStats(bus, name, 'main', ({ handled }) => handled === 1)).toMatchObject({ onDeadPending: 0 });
  });
});
