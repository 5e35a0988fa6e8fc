import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect } from 'vitest';
import { DeadLetter, Discard, RetryLater, TimeoutError, Unavailable } from '../../src/index.js';
import { collect, drained, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { complaintsOf, gate, logKey, numbered, record, test } from './harness.js';

const throwing = (error: unknown) => () => Promise.reject(error);
const attemptsOf = (runs) => runs.map(({ attempt }) => attempt);
const TWICE = { retry: { attempts: 2, base: 1 } };

describe.concurrent('a handler that', () => {
  test('returns has handled its message', async ({ redis, bus, subject }) => {
    await record(bus, subject);
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1, dead: 0, discarded: 0, oldestAgeMs: 0 });
    expect((await redis.client.xpending(logKey(subject), 'g'))[0]).toBe(0);
    expect(complaintsOf(bus)).toEqual([]);
  });

  test('throws Discard leaves a log line and a record, which can be redriven', async ({ bus, subject }) => {
    const runs = await record(
      bus,
      subject,
      'g',
      () => runs.length === 1 && Promise.reject(new Discard('a test order')),
    );
    const { id } = await bus.publish(subject, { n: 1 });
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 0, dead: 0, discarded: 1 });
    expect(complaintsOf(bus)).toMatchObject([{ level: 'warn', id, error: 'Discard: a test order' }]);
    expect(await collect(bus.admin.discarded(subject, 'g'))).toMatchObject([
      { id, data: { n: 1 }, reason: 'rejected' },
    ]);

    expect(await bus.admin.redrive(subject, 'g', {}, { kind: 'discarded' })).toBe(1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1, discarded: 0 });
  });

  test('throws DeadLetter makes a dead letter at once', async ({ bus, subject }) => {
    const runs = await record(bus, subject, 'g', throwing(new DeadLetter('no such account')));
    const { id } = await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 1, totals: { retried: 0 } });
    expect(runs).toHaveLength(1);
    expect(await collect(bus.admin.deadLetters(subject, 'g'))).toMatchObject([{ id, data: 1, reason: 'rejected' }]);
    expect(complaintsOf(bus)).toMatchObject([{ level: 'error', id }]);
  });

  test('throws anything else is retried with backoff, and its dead letter tells the story', async ({
    bus,
    subject,
  }) => {
    const failOnce = ({ attempt }) => {
      throw new RangeError(`failure ${attempt}`);
    };
    const runs = await record(bus, subject, 'g', failOnce, { retry: { attempts: 4, base: 100, cap: 200 } });
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 1, totals: { retried: 3 } });
    expect(attemptsOf(runs)).toEqual([1, 2, 3, 4]);

    const [{ reason, error, attempts }] = await collect(bus.admin.deadLetters(subject, 'g'));
    expect(reason).toBe('exhausted');
    expect(error).toMatchObject({ name: 'RangeError', stack: expect.stringContaining('outcomes.test.ts') });
    const worker = expect.stringContaining(String(process.pid));
    expect(attempts).toMatchObject([1, 2, 3, 4].map((n) => ({ worker, error: { message: `failure ${n}` } })));
    for (const [index, shortest] of [50, 100, 100].entries()) {
      expect(attempts[index + 1].at.getTime() - attempts[index].at.getTime()).toBeGreaterThanOrEqual(shortest);
    }
  });

  test('runs out of attempts has its message discarded, if the policy says so', async ({ bus, subject }) => {
    await record(bus, subject, 'g', throwing(new Error('no')), { retry: { ...TWICE.retry, exhausted: 'discard' } });
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 0, discarded: 1 });
    expect(await collect(bus.admin.discarded(subject, 'g'))).toMatchObject([{ reason: 'exhausted' }]);
  });

  test('throws RetryLater is run again after that delay, and uses an attempt', async ({ bus, subject }) => {
    const runs = await record(bus, subject, 'g', throwing(new RetryLater(300)), { retry: { attempts: 2, base: '1h' } });
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 1 });
    const [{ attempts }] = await collect(bus.admin.deadLetters(subject, 'g'));
    expect(attemptsOf(runs)).toEqual([1, 2]);
    expect(attempts[1].at.getTime() - attempts[0].at.getTime()).toBeGreaterThanOrEqual(300);
  });

  test('times out has its signal aborted and its slot freed', async ({ bus, subject }) => {
    const hangOnFirst = ({ data, attempt }) => data === 0 && attempt === 1 && gate().opened;
    const runs = await record(bus, subject, 'g', hangOnFirst, { ...TWICE, concurrency: 1, timeout: 200 });
    await bus.publishMany(subject, numbered(2));
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 2, totals: { retried: 1 } });
    expect(runs[0].signal.reason).toBeInstanceOf(TimeoutError);
    expect(runs.map(({ signal }) => signal.aborted)).toEqual([true, false, false]);
  });

  test.for([
    { failure: 'Unavailable', breaker: 'open', handler: throwing(new Unavailable('down')) },
    { failure: 'a real failure of fetch', breaker: 'open', handler: (url) => fetch(url) },
    { failure: 'a timeout', breaker: 'open', handler: () => gate().opened, timeout: 50 },
    { failure: 'a classified error', breaker: 'open', handler: throwing(503), classify: () => 'unavailable' },
    { failure: 'a plain error', breaker: 'closed', handler: throwing(new Error('a bug')) },
    { failure: 'RetryLater', breaker: 'closed', handler: throwing(new RetryLater('1h')) },
  ])('keeps meeting $failure leaves the breaker $breaker', async (row, { bus, subject, onTestFinished }) => {
    const { breaker, handler, timeout, classify } = row;
    // It hangs up only once it has the request, since a fetch can hang if its socket is reset as it connects.
    const server = createServer((request) => request.socket.destroy());
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const options = { retry: { base: '1h' }, breaker: { failures: 3 }, timeout, classify };
    await record(bus, subject, 'g', () => handler(`http://127.0.0.1:${server.address().port}/`), options);
    await bus.publishMany(subject, numbered(4));
    const stats = await untilStats(bus, subject, 'g', (group) => group.retrying === 4 && group.breaker === breaker);
    expect(stats).toMatchObject({ dead: 0, discarded: 0, handled: 0 });
  });

  test('throws a value that is no ordinary error still gets a dead letter', async ({ bus, subject }) => {
    const ownCause = new Error('its own cause');
    const values = [
      ...[undefined, null, 'text', 7n, Symbol('odd'), { status: 500 }, Object.create(null)],
      new Error(`\0 \ud800 \u001b[2J ${'😀'.repeat(100_000)}`),
      Object.assign(ownCause, { cause: ownCause }),
      Object.assign(new Error(), { name: undefined, message: 404, stack: null }),
      Object.assign(new Error(), { message: Object.create(null) }),
    ];
    await record(bus, subject, 'g', ({ data }) => Promise.reject(values[data as number]), TWICE);
    await bus.publishMany(subject, numbered(values.length));
    expect(await drained(bus, subject, 'g', 10_000)).toMatchObject({ dead: values.length });
    for (const letter of await collect(bus.admin.deadLetters(subject, 'g'))) {
      expect(JSON.stringify(letter).length).toBeLessThan(10_000);
    }
  });
});

describe.concurrent('a message that goes round again', () => {
  test('returns intact from a retry and a redrive, with every optional field set', async ({ bus, subject }) => {
    const sent = { id: 'id "é" \0', key: 'key with\nspace', headers: { trace: 'a=1', '': '' } };
    const data = Uint8Array.of(0, 255, 192);
    const seen = [];
    const spoil = (message) => {
      seen.push(structuredClone({ ...message }));
      message.data.fill(1);
      if (seen.length < 3) throw new Error('not yet');
    };
    await bus.subscribe(subject, 'g', spoil, TWICE);
    await bus.publish(subject, data, { ...sent, delay: 20 });
    await untilStats(bus, subject, 'g', ({ dead }) => dead === 1);
    const intact = { ...sent, data, publishedAt: seen[0].publishedAt };
    expect(await collect(bus.admin.deadLetters(subject, 'g'))).toMatchObject([intact]);

    await bus.admin.redrive(subject, 'g');
    await until(() => seen.length === 3, 'the redriven message');
    const delivered = { ...intact, topic: subject, group: 'g', priority: 'normal' };
    expect(seen).toEqual([1, 2, 1].map((attempt) => ({ ...delivered, attempt })));
  });

  test('keeps its count of attempts from one worker to the next', async ({ bus, open, subject }) => {
    const failing = await bus.subscribe(subject, 'g', () => {
      failing.close();
      throw new RetryLater(50);
    });
    await bus.publish(subject, 1);
    await untilStats(bus, subject, 'g', ({ totals }) => totals.retried === 1);
    const runs = await record(await open(), subject);
    await drained(bus, subject, 'g');
    expect(attemptsOf(runs)).toEqual([2]);
  });
});

describe.concurrent('classify', () => {
  const faulty = () => {
    throw new Error('a bug in classify');
  };
  const retried = { dead: 1, discarded: 0, totals: { retried: 1 } };
  const dead = { dead: 1, discarded: 0, totals: { retried: 0 } };
  const discarded = { dead: 0, discarded: 1, totals: { retried: 0 } };

  test.for([
    ['dead', () => 'dead', dead],
    ['discard', () => 'discard', discarded],
    ['retry', () => 'retry', retried],
    ['nothing', () => undefined, retried],
    ['a Discard', () => new Discard(), discarded],
    ['a RetryLater', () => new RetryLater(1), retried],
    ['with a throw', faulty, retried],
  ])('may answer %s, and the handler’s own error is what is kept', async ([, classify, stats], { bus, subject }) => {
    await record(bus, subject, 'g', throwing(new Error('mine')), { ...TWICE, classify });
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject(stats);
    const letters = stats.dead ? bus.admin.deadLetters(subject, 'g') : bus.admin.discarded(subject, 'g');
    expect(await collect(letters)).toMatchObject([{ error: { message: 'mine' } }]);
  });

  test('does not overrule what a handler says outright', async ({ bus, subject }) => {
    await record(bus, subject, 'g', throwing(new DeadLetter('look')), { classify: () => 'discard' });
    await bus.publish(subject, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject(dead);
  });
});
