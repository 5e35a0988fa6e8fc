import { beforeAll, describe, expect, test } from 'vitest';
import { runTracker } from '../../src/core/current-run.js';
import { meaningOf } from '../../src/core/outcome.js';
import {
  BackpressureError,
  ConnectionError,
  DurabilityError,
  MessageError,
  TimeoutError,
  topic,
} from '../../src/index.js';
import { openBus, uniqueName } from '../support/bus.js';
import { startChild, startProxy, startRedis, type TestRedis, until } from '../support/index.js';
import { fill, KB, kilobytes, MB, range, refusal } from './traffic.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis({ persistence: 'none' });
});

/** A topic that takes nothing more from outside, on a bus that reaches Redis through a proxy. */
async function startFull(context) {
  const proxy = await startProxy(redis);
  const open = (url: string) => openBus({ url, durability: 'unchecked' }, context);
  const [bus, other] = await Promise.all([open(proxy.url), open(redis.url)]);
  const full = topic(uniqueName(), { maxBytes: '256kb', groups: ['work'] });
  await fill(other, full);
  // A batch is refused whole, so there may still be room for single messages.
  const isRefused = () =>
    other.publish(full, kilobytes(1)[0], { timeout: 500 }).then(
      () => false,
      (error) => error.code === 'BACKPRESSURE',
    );
  await until(isRefused, 'the topic to be full', { interval: 0 });

  /** The stored messages whose data is a string, in order. */
  const stored = async () =>
    (await redis.client.xrange(`ackline:{${full.name}:0}:log`, '-', '+'))
      .map(([, fields]) => JSON.parse(fields[fields.indexOf('data') + 1]))
      .filter((data) => typeof data === 'string')
      .map((data) => data.trim());
  const publish = (name: string, options = {}) => bus.publish(full, name.padEnd(2 * KB), options);
  const raiseLimit = () => other.publish(topic(full.name, { maxBytes: '2mb' }), 0);
  return { proxy, bus, full, stored, publish, raiseLimit };
}

/** Runs `work` in a handler, on a bus of its own, and resolves with its result once the run has ended. */
async function inHandler(context, work) {
  const bus = await openBus({ url: redis.url, durability: 'unchecked' }, context);
  const name = uniqueName();
  let result: Promise<unknown> | undefined;
  let run: unknown;
  await bus.subscribe(name, 'work', async () => {
    run = runTracker.publishingRun();
    result = work(run);
    await result.catch(() => {});
  });
  await bus.publish(name, 0);
  await until(() => run?.hasEnded, 'the handler to end');
  return result;
}

describe.concurrent("a handler's publish to a full topic", () => {
  test('overtakes those that wait, and takes along the earlier ones with its key', async (context) => {
    const { publish, stored, raiseLimit } = await startFull(context);
    const waiting = [publish('b1', { key: 'b' }), publish('a1', { key: 'a' }), publish('none')];
    await refusal(publish('too late', { key: 'a', timeout: 300 }));
    waiting.push(publish('a2', { key: 'a' }));

    await inHandler(context, () => publish('keyless handler', { timeout: '20s' }));
    await inHandler(context, () => publish('a3', { key: 'a', timeout: '20s' }));
    waiting.push(publish('a4', { key: 'a' }));
    await Promise.all([raiseLimit(), ...waiting]);
    expect(await stored()).toEqual(['keyless handler', 'a1', 'a2', 'a3', 'b1', 'none', 'a4']);
  });

  test('overtakes a batch in doubt, whose late copy then adds nothing', async (context) => {
    const { proxy, publish, stored, raiseLimit } = await startFull(context);
    const holding = proxy.holdRequest('in doubt');
    const waiting = [publish('a1 in doubt', { key: 'a' }), publish('b1 in doubt', { key: 'b' })];
    const { deliver } = await holding;
    await inHandler(context, () => publish('a2', { key: 'a', timeout: '20s' }));

    await raiseLimit();
    await deliver();
    await Promise.all(waiting);
    expect(await stored()).toEqual(['a1 in doubt', 'a2', 'b1 in doubt']);
  });

  test('that is too large for the room that is left holds up only its own key', async (context) => {
    const { bus, full, publish, stored, raiseLimit } = await startFull(context);
    await inHandler(context, async (run) => {
      const waiting = [bus.publish(full, 'a1'.padEnd(60 * KB), { key: 'a' }), publish('a2', { key: 'a' })];
      await until(() => run.fullTopic === full.name, 'the run to wait for room');
      await Promise.all([publish('b1', { key: 'b', timeout: '20s' }), publish('none', { timeout: '20s' })]);
      await Promise.all([raiseLimit(), ...waiting]);
    });
    expect(await stored()).toEqual(['b1', 'none', 'a1', 'a2']);
  });

  test('may use the whole reserve, even if it is the first publish of its process', async (context) => {
    const { bus, full, stored } = await startFull(context);
    const name = uniqueName();
    // The reserve is 25.6 KB.
    await bus.publish(name, 19 * KB);
    const script = new URL('../delivery/fixtures/first-publish.mjs', import.meta.url);
    await using child = startChild(script, { args: [redis.url, name, full.name] });
    expect([await child.message(), await stored()]).toEqual([{ code: 'confirmed' }, ['first']]);
  });

  test('is written once when its own reply is lost', async (context) => {
    const { proxy, publish, stored } = await startFull(context);
    const dropped = proxy.dropReply('"reserve":1');
    await inHandler(context, () => publish('once', { timeout: '20s' }));
    await dropped;
    expect(await stored()).toEqual(['once']);
  });

  test('is an outside publish once the run has ended', async (context) => {
    const { publish } = await startFull(context);
    const { later } = await inHandler(context, async (run) => ({
      later: refusal(until(() => run.hasEnded, 'the run to end').then(() => publish('late', { timeout: '3s' }))),
    }));
    expect(await later).toBeInstanceOf(BackpressureError);
  });

  test('waits once the topic is at its maxBytes, and its run says for which topic', async (context) => {
    const { bus, full, publish, raiseLimit } = await startFull(context);
    await inHandler(context, async (run) => {
      const error = await refusal(bus.publishMany(full, kilobytes(50), { timeout: '2s' }));
      expect(error.confirmed.length).toBeGreaterThan(15);
      expect(meaningOf(error, undefined)).toBe('unavailable');
      expect(run.fullTopic).toBe(full.name);
    });
    expect((await bus.admin.stats(full)).bytes).toBeLessThanOrEqual(257 * KB);

    await inHandler(context, async (run) => {
      const waiting = publish('waits');
      await until(() => run.fullTopic === full.name, 'the run to wait for room');
      await Promise.all([raiseLimit(), waiting]);
      expect(run.fullTopic).toBeUndefined();
    });
  });
});

test('handlers have a bounded buffer of their own, when outside publishes have filled that of the bus', async (context) => {
  const { bus, publish, stored } = await startFull(context);
  const large = topic(uniqueName(), { maxBytes: '5mb' });
  const data = new Uint8Array(4 * MB);
  await bus.publish(large, data);
  const abort = new AbortController();
  const hold = (count: number) => range(count).map(() => refusal(bus.publish(large, data, { signal: abort.signal })));
  const held = hold(64);
  expect((await refusal(publish('outside'))).message).toContain('256mb of messages waiting');

  await inHandler(context, async () => {
    await publish('handler', { timeout: '10s' });
    held.push(...hold(16));
    expect((await refusal(publish('one too many'))).message).toContain('of messages waiting');
  });
  abort.abort();
  for (const { code } of await Promise.all(held)) expect(code).toBe('ABORTED');
  expect(await stored()).toEqual(['handler']);
});

test.for([
  [new BackpressureError('Full'), 'unavailable'],
  [new ConnectionError('Down'), 'unavailable'],
  [new DurabilityError('No replica'), 'unavailable'],
  [new TimeoutError('Late'), 'unavailable'],
  [new MessageError('Too large', 'MESSAGE_TOO_LARGE'), 'retry'],
])('%s from a handler means %s, also as a cause', ([error, meaning]) => {
  expect(meaningOf(error, undefined)).toBe(meaning);
  expect(meaningOf(new Error('Could not forward', { cause: error }), undefined)).toBe(meaning);
});
