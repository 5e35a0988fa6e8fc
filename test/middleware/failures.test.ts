import { on, once } from 'node:events';
import { inspect } from 'node:util';
import { pino } from 'pino';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { topic } from '../../src/index.js';
import { defaultLogger } from '../../src/util/logger.js';
import { collect, drained, uniqueName } from '../support/bus.js';
import { until } from '../support/index.js';
import { CARD, ONCE, paymentsTopic, sealing, useRedis } from './support.js';

const { open, client } = useRedis();

describe.concurrent('the failure event', () => {
  test('has the error, the message and the outcome, whatever failed and whatever listeners do', async (context) => {
    const [bus, name] = [await open(context), uniqueName()];
    bus.prependListener('failure', () => Promise.reject(new Error('rejects')));
    bus.prependOnceListener('failure', () => {
      throw new Error('throws');
    });
    const circular = Object.assign(new Error('bad'), { size: 1n });
    const runs = {
      throws: () => Promise.reject(circular),
      text: () => Promise.reject('oops'),
      hangs: () => new Promise(() => {}),
    };
    const items = [...Object.keys(runs).map((id) => ({ id, data: 1 })), { id: 'invalid', data: 'x' }];
    await bus.publishMany(name, items);
    await client().xadd(`ackline:{${name}:0}:log`, '*', 'ackline', '1', 'id', 'garbled', 'data', '{');
    const options = { retry: { attempts: 2, base: 1 }, timeout: 100, breaker: false, invalid: 'discard' };
    await bus.subscribe(topic(name, { schema: z.number() }), 'main', ({ id }) => runs[id](), options);

    expect(await drained(bus, name, 'main')).toMatchObject({ dead: 4, discarded: 1 });
    const of = (id) => bus.failures.filter(({ message }) => message.id === id);
    expect(of('throws')).toMatchObject([
      { outcome: 'retry', source: 'handler', message: { topic: name, group: 'main', attempt: 1, data: 1 } },
      { outcome: 'dead', reason: 'exhausted', message: { attempt: 2 } },
    ]);
    expect(of('throws')[0].error).toBe(circular);
    expect(of('text')[0].error).toMatchObject({ name: 'Error', cause: 'oops' });
    expect(of('hangs')).toMatchObject([{ error: { code: 'TIMEOUT' } }, { outcome: 'dead' }]);
    expect(of('invalid')).toMatchObject([{ error: { code: 'SCHEMA_MISMATCH' }, outcome: 'discarded' }]);
    expect(of('garbled')).toMatchObject([{ reason: 'undecodable', message: { raw: { data: '{' } } }]);
    expect(bus.logs.filter(({ message }) => message === 'A failure listener threw')).toHaveLength(9);
  });

  test('tells of each failure of onDead', async (context) => {
    const [bus, name, error] = [await open(context), uniqueName(), new Error('no refund')];
    await bus.publish(name, 1);
    const fail = () => Promise.reject(error);
    await bus.subscribe(name, 'main', fail, { retry: { attempts: 1, base: 1, cap: 1 }, onDead: fail });
    await until(() => bus.failures.length === 11, 'every attempt');
    expect(bus.failures.slice(-2)).toMatchObject([
      { source: 'onDead', outcome: 'retry' },
      { source: 'onDead', outcome: 'abandoned', error },
    ]);
    expect(bus.logs.at(-1).err).toMatchObject({ message: error.message, stack: error.stack });
  });

  test("is refused under another name, and works with Node's helpers", async (context) => {
    const [bus, name] = [await open(context), uniqueName()];
    for (const method of ['on', 'once', 'addListener', 'prependListener', 'prependOnceListener']) {
      expect(() => bus[method]('failed', () => {})).toThrow("one of 'failure'");
    }
    const heard = Promise.all([once(bus, 'failure'), on(bus, 'failure').next()]);
    await bus.publish(name, 1);
    await bus.subscribe(name, 'main', () => Promise.reject(new Error('bad')), ONCE);
    expect(await heard).toMatchObject([[{ outcome: 'dead' }], { value: [{ outcome: 'dead' }] }]);
  });
});

describe('the log', () => {
  test.for([[], ['card']].map((redact) => ({ redact })))(
    'has the stack, and hides $redact',
    async ({ redact }, context) => {
      const lines = [];
      const logger = pino({ level: 'debug' }, { write: (line) => lines.push(JSON.parse(line)) });
      const [bus, payments] = [(await open(context, { logger })).use(sealing), paymentsTopic({ redact })];
      bus.on('failure', ({ error }) => Promise.reject(error));
      function chargeCard({ data }) {
        throw Object.assign(new Error(`Declined ${data.card}`), { sent: data });
      }
      await bus.publish(payments, { card: CARD, n: 1 });
      await bus.subscribe(payments, 'main', chargeCard, { retry: { attempts: 2, base: 1 } });
      await drained(bus, payments, 'main');

      expect(lines.filter(({ err }) => err?.stack.includes('chargeCard'))).toHaveLength(4);
      const told = inspect([lines, await collect(bus.admin.deadLetters(payments, 'main'))], { depth: 9 });
      expect(told.includes(CARD)).toBe(redact.length === 0);
    },
  );

  test("has an error's name, message, code, stack and causes, and none of their other properties", async (context) => {
    const [bus, name, lines] = [await open(context), uniqueName(), []];
    const request = { headers: { authorization: 's3cret' } };
    const refused = Object.assign(new TypeError('Refused', { cause: { message: 'Forbidden', request } }), { request });
    const all = Object.assign(new AggregateError([refused, request], 'Every host failed'), { request });
    const error = Object.assign(new Error('No charge', { cause: all }), { code: 'E_CHARGE', request });
    all.cause = error;
    const fail = () => Promise.reject(error);
    await bus.publish(name, 1);
    await bus.subscribe(name, 'main', fail, { retry: { attempts: 2, base: 1, cap: 1 }, onDead: fail });
    await until(() => bus.failures.length === 12, 'every attempt of the handler and of onDead');

    const logged = bus.logs.filter(({ err }) => err);
    expect(logged).toHaveLength(12);
    for (const { err } of logged) {
      expect(err).toMatchObject({ name: 'Error', message: 'No charge', code: 'E_CHARGE', stack: error.stack });
      expect(err.cause).toMatchObject({ name: 'AggregateError', message: 'Every host failed' });
      expect(err.cause.errors[0]).toMatchObject({ name: 'TypeError', stack: refused.stack });
      expect(err.cause.errors[0].cause.message).toBe('Forbidden');
    }
    const logger = pino({}, { write: (line) => lines.push(line) });
    for (const fields of logged) logger.error(fields);
    expect(lines[0]).toContain('Every host failed');
    expect(lines + inspect(logged, { depth: null, showHidden: true })).not.toContain('s3cret');
    expect(bus.failures.every((event) => event.error === error)).toBe(true);
  });

  test('has nothing of a thrown value that is no error but its description', async (context) => {
    const lines = [];
    const log = (fields) => lines.push(inspect(fields, { depth: 9 }));
    const [bus, name] = [
      await open(context, { logger: { debug: log, info: log, warn: log, error: log } }),
      uniqueName(),
    ];
    await bus.publish(name, 1);
    await bus.subscribe(name, 'main', () => Promise.reject({ message: 'Refused', headers: { token: 's3cret' } }), ONCE);
    await drained(bus, name, 'main');
    expect(['Refused', 's3cret'].map((text) => lines.join().includes(text))).toEqual([true, false]);
  });

  test("on standard error has an error's stack, and none of its other properties", ({ onTestFinished }) => {
    const print = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => print.mockRestore());
    defaultLogger.error({ err: Object.assign(new Error('bad'), { token: 's3cret' }) }, 'It failed');
    expect(print.mock.calls[0][0]).toContain('failures.test.ts');
    expect(print.mock.calls[0][0]).not.toContain('s3cret');
  });
});
