import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { RetryLater } from '../../src/index.js';
import { collect, drained, untilStats } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { dataOf, eventsOf, gate, logKey, numbered, range, record, sorted, test } from './harness.js';

/** The promise is 5 s, which `npm run bench:recovery` checks. A death that goes unnoticed costs the whole lease. */
const HALF_A_LEASE = 15_000;

const untilStarted = (child, count = 1) => until(() => eventsOf(child, 'started').length === count, `${count} runs`);

describe.concurrent('a killed worker', () => {
  test.for(['was running already', 'starts afterwards'])(
    'has its messages handled long before its lease ends, on defaults, by one that %s',
    async (survivor, { redis, bus, subject, startWorker }) => {
      await bus.publishMany(subject, numbered(10));
      const victim = await startWorker();
      await untilStarted(victim, 10);
      const early = survivor === 'was running already' && (await record(bus, subject));

      const killedAt = performance.now();
      await victim.kill();
      const runs = early || (await record(bus, subject));
      await until(() => runs.length >= 10, 'all ten messages');
      expect(performance.now() - killedAt).toBeLessThan(HALF_A_LEASE);

      expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 10, dead: 0, workers: [{ pid: process.pid }] });
      expect(sorted(dataOf(runs))).toEqual(range(10));
      expect(runs.map(({ attempt }) => attempt)).toEqual(Array(10).fill(1));
      expect(await redis.client.keys(`*{${subject}:0}:held:*`)).toEqual([]);
      expect(await redis.client.hlen(`ackline:{${subject}:0}:workers:g`)).toBe(1);
    },
  );

  test('is noticed as soon, though it had only just reconnected', async ({
    redis,
    proxy,
    bus,
    subject,
    startWorker,
  }) => {
    await bus.publish(subject, 1);
    const victim = await startWorker({ url: proxy.url });
    await untilStarted(victim);
    const membership = async () => JSON.parse((await redis.client.hvals(`ackline:{${subject}:0}:workers:g`))[0]);

    proxy.cut();
    await until(async () => (await membership()).epoch > 1, 'it to join again', { interval: 1 });
    const killedAt = performance.now();
    await victim.kill();
    const runs = await record(bus, subject);
    await until(() => runs.length === 1, 'its message');
    expect(performance.now() - killedAt).toBeLessThan(HALF_A_LEASE);
  });

  test('loses nothing when an outside script cleans up old consumers', async ({ redis, bus, subject, startWorker }) => {
    await bus.publishMany(subject, numbered(10));
    const victim = await startWorker();
    await untilStarted(victim, 10);
    await victim.kill();
    expect(await redis.client.xgroup('DELCONSUMER', logKey(subject), 'g', 'ackline')).toBe(10);

    const runs = await record(bus, subject);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 10 });
    expect(sorted(dataOf(runs))).toEqual(range(10));
  });
});

describe.concurrent('a live worker keeps its message', () => {
  test('while its handler takes several leases', async ({ bus, open, subject }) => {
    const slow = await record(bus, subject, 'g', () => sleep(4500), { lease: '2s' });
    await bus.publish(subject, 1);
    await until(() => slow.length === 1, 'the run');
    const rival = await record(await open(), subject);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
    expect([slow.length, rival.length, slow[0].signal.aborted]).toEqual([1, 0, false]);
  });

  test('while its event loop is blocked for longer than a killed one is waited for', async ({
    bus,
    subject,
    startWorker,
  }) => {
    const blocked = await startWorker({ block: 6000 });
    await bus.publish(subject, 1);
    await untilStarted(blocked);
    const rival = await record(bus, subject);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
    expect(blocked.messages.map(({ event }) => event)).toEqual(['ready', 'started']);
    expect(rival).toEqual([]);
  });

  test('while its loop is blocked, and Redis drops its listener for unread broadcasts', async ({
    open,
    subject,
    startWorker,
  }) => {
    await using redis = await startRedis({ args: ['--client-output-buffer-limit', 'pubsub 256kb 0 0'] });
    await using bus = await open({ url: redis.url });
    const blocked = await startWorker({ url: redis.url, block: 7000, channel: subject });
    await bus.publish(subject, 1);
    await untilStarted(blocked);
    const rival = await record(bus, subject);
    // Some servers count only what the socket has refused, so it can take several broadcasts to pass the limit.
    await until(async () => {
      await bus.broadcast(subject, new Uint8Array(2 ** 20));
      return (await redis.client.pubsub('NUMSUB', `ackline:channel:${subject}`))[1] === 0;
    }, 'Redis to drop the listener');

    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
    expect(rival).toEqual([]);
  });
});

describe.concurrent('a worker that was stopped beyond its lease', () => {
  /** Stops a worker in mid-run, and returns a function that lets it go on to the given end. */
  async function stopInMidRun(bus, subject, startWorker) {
    await bus.publish(subject, 'first', { key: 'k' });
    const child = await startWorker({ options: { lease: '1s', concurrency: 1, retry: { attempts: 1 } } });
    await untilStarted(child);
    child.kill('SIGSTOP');
    return async (ending: 'succeed' | 'fail') => {
      child.kill('SIGCONT');
      const { code } = await child.message(({ event }) => event === 'aborted');
      expect(code).toBe('LEASE_LOST');
      // Closing first, it takes nothing new, and its exit shows that Redis has had its outcome.
      child.kill('SIGTERM');
      await child.message(({ event }) => event === 'closing');
      child.send(ending);
      expect(await child.exited).toEqual({ code: 0, signal: null });
    };
  }

  test('has its failure refused after another has finished', async ({ bus, subject, startWorker }) => {
    const resume = await stopInMidRun(bus, subject, startWorker);
    const runs = await record(bus, subject);
    await drained(bus, subject, 'g');
    await resume('fail');
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1, dead: 0, totals: { retried: 0 } });
    expect(runs).toMatchObject([{ attempt: 1 }]);
  });

  test('has its failure refused while another is running', async ({ bus, subject, startWorker }) => {
    const resume = await stopInMidRun(bus, subject, startWorker);
    const running = gate();
    const runs = await record(bus, subject, 'g', () => running.opened);
    await until(() => runs.length === 1, 'the second run');
    await resume('fail');
    expect((await bus.admin.stats(subject)).groups.g).toMatchObject({ inFlight: 1, dead: 0, retrying: 0 });
    running.open();
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1, dead: 0 });
  });

  test('has its success counted once after another has finished', async ({ bus, subject, startWorker }) => {
    const resume = await stopInMidRun(bus, subject, startWorker);
    await record(bus, subject);
    await drained(bus, subject, 'g');
    await resume('succeed');
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  });

  test('has its success counted, and the key stays locked until the other run ends', async ({
    bus,
    subject,
    startWorker,
  }) => {
    const resume = await stopInMidRun(bus, subject, startWorker);
    const running = gate();
    const failFirst = ({ data }) => data === 'first' && running.opened.then(() => Promise.reject(new Error('no')));
    const runs = await record(bus, subject, 'g', failFirst, { retry: { attempts: 1 } });
    await bus.publish(subject, 'second', { key: 'k' });
    await until(() => runs.length === 1, 'the second run');
    await resume('succeed');
    expect(dataOf(runs)).toEqual(['first']);

    running.open();
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 2, dead: 0 });
    expect(dataOf(runs)).toEqual(['first', 'second']);
    expect(await collect(bus.admin.deadLetters(subject, 'g'))).toEqual([]);
  });

  test('ends with its success a message that is waiting for a retry', async ({ bus, subject, startWorker }) => {
    const resume = await stopInMidRun(bus, subject, startWorker);
    await record(bus, subject, 'g', () => Promise.reject(new RetryLater('1h')));
    await untilStats(bus, subject, 'g', ({ retrying }) => retrying === 1);
    await resume('succeed');
    expect((await bus.admin.stats(subject)).groups.g).toMatchObject({ handled: 1, retrying: 0, oldestAgeMs: 0 });
  });

  test('loses nothing if no other worker wanted its message', async ({ bus, subject, startWorker }) => {
    await bus.publish(subject, 1);
    const child = await startWorker({ options: { lease: '500ms' } });
    await untilStarted(child);
    child.kill('SIGSTOP');
    await untilStats(bus, subject, 'g', ({ workers }) => workers.length === 0);
    child.send('succeed');
    child.kill('SIGCONT');
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
    expect(child.messages.map(({ event }) => event).sort()).toEqual(['ready', 'started']);
  });
});
