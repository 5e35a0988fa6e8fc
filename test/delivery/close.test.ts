import { describe, expect } from 'vitest';
import { ClosedError } from '../../src/index.js';
import { drained } from '../support/bus.js';
import { startChild, startRedis, until } from '../support/index.js';
import {
  complaintsOf,
  dataOf,
  fixture,
  gate,
  numbered,
  range,
  record,
  rejectionOf,
  sorted,
  storedData,
  test,
} from './harness.js';

/** What a busy machine may add to a deadline. A deadline that was ignored would give way to one of 8 s or more. */
const SLACK = 3500;
const CLEAN_EXIT = { code: 0, signal: null };
const groupOf = async (bus, subject: string) => (await bus.admin.stats(subject)).groups.g;

describe.concurrent('close', () => {
  test('lets running handlers finish, and starts no more', async ({ bus, subject }) => {
    await bus.publishMany(subject, numbered(10));
    const running = gate();
    const runs = [];
    const subscription = await bus.subscribe(subject, 'g', (run) => runs.push(run) && running.opened, {
      concurrency: 3,
    });
    await until(() => runs.length === 3, 'three runs');
    const closing = subscription.close();
    expect(await groupOf(bus, subject)).toMatchObject({ inFlight: 3 });
    running.open();
    await closing;

    expect(await groupOf(bus, subject)).toMatchObject({ handled: 3, waiting: 7, inFlight: 0, workers: [] });
    expect(runs.map(({ signal }) => signal.aborted)).toEqual([false, false, false]);
    expect(complaintsOf(bus)).toEqual([]);
  });

  test('at full speed hands back what was fetched ahead, so that nothing runs twice', async ({
    bus,
    open,
    subject,
  }) => {
    await bus.publishMany(subject, numbered(5000));
    const runs = [];
    for (const stopAt of [1000, 2500, 4000]) {
      const worker = await open();
      const reached = gate();
      await worker.subscribe(subject, 'g', (run) => runs.push(run) >= stopAt && reached.open());
      await reached.opened;
      await worker.close();
      expect(await groupOf(bus, subject)).toMatchObject({ handled: runs.length, inFlight: 0, workers: [] });
    }
    const rest = await record(bus, subject);
    await drained(bus, subject, 'g');
    expect(sorted(dataOf([...runs, ...rest]))).toEqual(range(5000));
  });

  test('cuts short a handler that outlives it, and uses no attempt however often', async ({ bus, open, subject }) => {
    await bus.publish(subject, 1);
    const untilAborted = ({ signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject));
    for (const _ of range(3)) {
      const worker = await open();
      const runs = await record(worker, subject, 'g', untilAborted, { retry: { attempts: 1 } });
      await until(() => runs.length === 1, 'the run');
      await worker.close({ timeout: '1s' });
      expect(runs[0].attempt).toBe(1);
      expect(runs[0].signal.reason).toBeInstanceOf(ClosedError);
    }
    await until(async () => (await groupOf(bus, subject)).inFlight === 0, 'the message to be back');
    expect(await groupOf(bus, subject)).toMatchObject({ waiting: 1, dead: 0, totals: { retried: 0 } });
  });

  test('with no time at all still hands back', async ({ bus, open, subject }) => {
    await bus.publish(subject, 1);
    const worker = await open();
    const runs = await record(worker, subject, 'g', () => gate().opened);
    await until(() => runs.length === 1, 'the run');
    await worker.close({ timeout: 0 });
    const next = await record(bus, subject);
    await drained(bus, subject, 'g');
    expect(next).toMatchObject([{ attempt: 1 }]);
  });

  test('waits for publishes, also those of a handler that is finishing', async ({ redis, bus, subject }) => {
    const running = gate();
    const runs = await record(bus, subject, 'g', () =>
      running.opened.then(() => bus.publish(`${subject}-out`, 'result')),
    );
    await bus.publish(subject, 1);
    await until(() => runs.length === 1, 'the run');
    const publishing = range(1500).map((n) => bus.publish(`${subject}-many`, n));
    const closing = bus.close();
    running.open();
    await Promise.all([closing, ...publishing]);
    expect(await storedData(redis, `${subject}-out`)).toEqual(['result']);
    expect(await storedData(redis, `${subject}-many`)).toEqual(range(1500));
  });

  test('may be repeated, and refuses what comes after it', async ({ proxy, open, subject }) => {
    const bus = await open({ url: proxy.url });
    const subscription = await bus.subscribe(subject, 'g', () => {});
    await Promise.all([bus.close(), bus.close(), subscription.close()]);
    const calls = [
      bus.publish(subject, 1),
      bus.publishMany(subject, numbered(1)),
      record(bus, subject),
      bus.admin.stats(subject),
    ];
    for (const error of await Promise.all(calls.map(rejectionOf))) expect(error).toBeInstanceOf(ClosedError);
    expect(subscription.trouble).toMatch(/closed/);
    await until(() => proxy.open === 0, 'every connection to end');
  });

  test('that is repeated with less time ends by the earlier deadline', async ({ proxy, open, subject }) => {
    const bus = await open({ url: proxy.url });
    const runs = await record(bus, subject, 'g', () => gate().opened);
    await bus.publish(subject, 1);
    await until(() => runs.length === 1, 'the run');
    proxy.stall();
    const start = performance.now();
    await Promise.all([bus.close(), bus.close({ timeout: 200 })]);
    expect(performance.now() - start).toBeLessThan(200 + SLACK);
  });

  test('refuses a subscribe that it overtakes', async ({ bus, open, subject }) => {
    await bus.publish(subject, 1);
    const worker = await open();
    const subscribing = rejectionOf(record(worker, subject));
    await worker.close();
    expect(await subscribing).toBeInstanceOf(ClosedError);
  });

  test('is what await using calls', async ({ open, subject }) => {
    const bus = await open();
    {
      await using _bus = bus;
      {
        await using _subscription = await bus.subscribe(subject, 'g', () => {});
      }
      expect(await groupOf(bus, subject)).toMatchObject({ workers: [] });
    }
    expect(await rejectionOf(bus.publish(subject, 1))).toBeInstanceOf(ClosedError);
  });

  test.for(['silent', 'gone'])('ends by its deadline with Redis %s', async (state, { proxy, open, subject }) => {
    const bus = await open({ url: proxy.url });
    const running = gate();
    const runs = await record(bus, subject, 'g', () => running.opened);
    await bus.publish(subject, 1);
    await until(() => runs.length === 1, 'the run');
    proxy.stall();
    if (state === 'gone') {
      proxy.refuse();
      proxy.cut();
    }
    running.open();
    const calls = [
      bus.publish(subject, 2),
      bus.publish(`${subject}-new`, 3),
      record(bus, subject, 'h'),
      bus.admin.stats(subject),
    ];
    const rejections = Promise.all(calls.map(rejectionOf));

    const start = performance.now();
    await bus.close({ timeout: 500 });
    const errors = await rejections;
    expect(performance.now() - start).toBeLessThan(500 + SLACK);
    expect(errors.map(({ code }) => code)).toEqual(Array(4).fill('CLOSED'));
    expect(errors[1]).toMatchObject({ mayHaveBeenWritten: false });
    expect(complaintsOf(bus).at(-1).message).toContain('will run again');
  });
});

describe.concurrent('the process is free to exit', () => {
  test('after every kind of timer has been in use', async ({ redis, subject }) => {
    await using child = startChild(fixture('busy-then-closed.mjs'), { args: [redis.url, subject] });
    expect(await child.exited).toEqual(CLEAN_EXIT);
    expect(child.messages[0].lingered).toBeLessThan(1500);
  });

  test('after SIGTERM during a handler, and then the death of Redis', async ({ open, subject, startWorker }) => {
    await using redis = await startRedis();
    await using bus = await open({ url: redis.url });
    const child = await startWorker({ url: redis.url, closeTimeout: 2000, options: { lease: '2s' } });
    await bus.publish(subject, 1);
    await child.message(({ event }) => event === 'started');
    const start = performance.now();
    child.kill('SIGTERM');
    await redis.kill();
    child.send('succeed');
    expect(await child.exited).toEqual(CLEAN_EXIT);
    expect(performance.now() - start).toBeLessThan(2000 + SLACK);

    await redis.restart();
    const runs = await record(bus, subject);
    await until(() => runs.length === 1, 'the message to be recovered');
    expect(runs).toMatchObject([{ data: 1, attempt: 1 }]);
  });

  test('by the bus’s deadline, though a subscription was given a later one', async ({ bus, subject, startWorker }) => {
    const child = await startWorker({ closeTimeout: 500, slowerClose: '10s' });
    await bus.publish(subject, 1);
    await child.message(({ event }) => event === 'started');
    const start = performance.now();
    expect(await child.kill('SIGTERM')).toEqual(CLEAN_EXIT);
    expect(performance.now() - start).toBeLessThan(500 + SLACK);
    expect(child.messages).toContainEqual({ event: 'aborted', data: 1, code: 'CLOSED' });
  });
});
