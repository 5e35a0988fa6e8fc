import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { collect, drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { CARD, latch, ONCE, paymentsTopic, sealing, useRedis } from './support.js';

const { open } = useRedis();

const errorsOf = async (letters) =>
  Object.fromEntries((await collect(letters)).map(({ id, error }) => [id, error.message]));

describe.concurrent('handle middleware', () => {
  test.for(['subscribe', 'subscribeBatch'])('that misbehaves acks nothing under %s', async (subscribe, context) => {
    const [bus, name] = [await open(context), uniqueName()];
    const faults = {
      good: (next) => next(),
      skips: () => {},
      twice: (next) => next().then(next),
      throwsAfter: (next) => next().then(() => Promise.reject(new Error('no commit'))),
      failsUnseen: (next) => next().catch(() => {}),
      failsUnawaited: (next) => void next(),
      failsMapped: (next) => next().catch(() => Promise.reject(new Discard('mapped'))),
    };
    bus.use({ handle: ({ id }, next) => faults[id](next) });
    const items = Object.keys(faults).map((id) => ({ id, data: 0 }));
    await bus.publishMany(name, items);
    const handled = [];
    const handler = async (given) => {
      for (const message of [given].flat()) {
        if (!message.id.startsWith('fails')) handled.push(message.id);
        else if (message.fail) message.fail(new Error('bad'));
        else throw new Error('bad');
      }
    };
    await bus[subscribe](name, 'main', handler, ONCE);

    expect(await drained(bus, name, 'main')).toMatchObject({ handled: 1 });
    expect(handled.sort()).toEqual(['good', 'throwsAfter', 'twice']);
    expect(await errorsOf(bus.admin.discarded(name, 'main'))).toEqual({ failsMapped: 'mapped' });
    expect(await errorsOf(bus.admin.deadLetters(name, 'main'))).toEqual({
      skips: expect.stringContaining('without calling next()'),
      twice: expect.stringContaining('twice'),
      throwsAfter: 'no commit',
      failsUnseen: 'bad',
      failsUnawaited: 'bad',
    });
  });

  test('does not start the handler of a run that has timed out', async (context) => {
    const [bus, name, late] = [await open(context), uniqueName(), latch()];
    const seen = [];
    bus.use({ handle: (_, next) => late.opened.then(next).catch((error) => seen.push(error.code)) });
    await bus.publish(name, 1);
    await bus.subscribe(name, 'main', () => seen.push('handler'), { ...ONCE, timeout: 20 });
    await drained(bus, name, 'main');
    late.open();
    await until(() => seen.length > 0, 'next() to end');
    expect(seen).toEqual(['TIMEOUT']);
  });

  test('opens each message of a batch, and a batch that throws is still split', async (context) => {
    const [bus, plain, payments] = [(await open(context)).use(sealing), await open(context), paymentsTopic()];
    const items = [1, 2, 3, 4].map((n) => ({ id: `m${n}`, data: { card: CARD, n } }));
    await bus.publishMany(payments, items);
    await plain.publish(payments, { card: CARD, n: 5 }, { id: 'unsealed' });
    const batches = [];
    const handler = (messages) => {
      batches.push(messages.map(({ data }) => data));
      if (messages.some(({ id }) => id === 'm2')) throw new Error('bad');
    };
    await bus.subscribeBatch(payments, 'main', handler, ONCE);

    expect(await drained(bus, payments, 'main')).toMatchObject({ handled: 3 });
    expect(batches[0]).toEqual(items.map(({ data }) => data));
    expect(bus.failures.map(({ message, error }) => [message.id, error.message])).toEqual([
      ['unsealed', 'The card is not sealed'],
      ['m2', 'bad'],
    ]);
  });

  test('opens the message for onDead, which runs in the end even if that cannot be done', async (context) => {
    const [bus, plain, payments] = [(await open(context)).use(sealing), await open(context), paymentsTopic()];
    await bus.publish(payments, { card: CARD, n: 1 });
    await plain.publish(payments, { card: CARD, n: 2 });
    const seen = [];
    await bus.subscribe(payments, 'main', () => Promise.reject(new DeadLetter('no')), {
      retry: { base: 1, cap: 1 },
      onDead: ({ data, attempt }, { isDataValid }) => seen.push({ ...data, attempt, isDataValid }),
    });
    await until(() => seen.length === 2, 'both to run');
    expect(seen.sort((a, b) => a.n - b.n)).toEqual([
      { card: CARD, n: 1, attempt: 1, isDataValid: true },
      { card: CARD, n: 2, attempt: 10, isDataValid: false },
    ]);
  });

  test.for(['middleware', 'schema'])('does not keep onDead from running if the %s hangs', async (part, context) => {
    const [bus, name, late] = [await open(context), uniqueName(), latch()];
    const schema = part === 'schema' ? z.number().refine(() => late.opened.then(() => true)) : undefined;
    await bus.publish(name, 1);
    if (part === 'middleware') bus.use({ handle: (_, next) => late.opened.then(next) });
    const seen = [];
    await bus.subscribe(topic(name, { schema }), 'main', () => {}, {
      retry: { attempts: 1, base: 1, cap: 1 },
      timeout: 50,
      onDead: ({ data, attempt, signal }, { isDataValid }) => seen.push([data, attempt, signal.aborted, isDataValid]),
    });
    await untilStats(bus, name, 'main', ({ dead, onDeadPending }) => dead === 1 && onDeadPending === 0);
    late.open();
    expect(await collect(bus.admin.deadLetters(name, 'main'))).toMatchObject([{ onDead: { state: 'done' } }]);
    expect(seen).toEqual([[1, 10, false, false]]);
  });
});
