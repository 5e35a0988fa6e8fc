import { expect, test, vi } from 'vitest';
import { DeadLetter, Discard, RetryLater } from '../../src/core/handler-errors.js';
import { retry } from '../../src/core/retry.js';
import { OptionError } from '../../src/util/errors.js';

const failing = (error: unknown) => vi.fn(() => Promise.reject(error));

test('it calls until a success, with growing waits', async () => {
  const times = [];
  const third = (attempt: number) => {
    times.push(performance.now());
    if (attempt < 3) throw new Error('not yet');
    return `attempt ${attempt}`;
  };
  expect(await retry(third, { base: 40 })).toBe('attempt 3');
  // Node's timers may ring a little early by this clock.
  expect(times[1] - times[0]).toBeGreaterThan(15);
  expect(times[2] - times[1]).toBeGreaterThan(35);
});

test('it rejects with the last error', async () => {
  await expect(retry((n) => Promise.reject(new Error(`${n}`)), { attempts: 4, base: 0 })).rejects.toThrow('4');
});

test.for([
  ['Discard', new Discard(), undefined],
  ['DeadLetter', new DeadLetter(), undefined],
  ['an error classified as dead', new Error(), () => 'dead'],
])('%s stops it at once', async ([, error, classify]) => {
  const call = failing(error);
  await expect(retry(call, { classify })).rejects.toBe(error);
  expect(call).toHaveBeenCalledTimes(1);
});

test('RetryLater sets the wait, and uses an attempt', async () => {
  const call = failing(new RetryLater(1));
  await expect(retry(call, { attempts: 3, base: '1h' })).rejects.toBeInstanceOf(RetryLater);
  expect(call).toHaveBeenCalledTimes(3);
});

test('RetryLater takes a duration or a time', () => {
  expect(new RetryLater('2s').delay).toBe(2000);
  expect(new RetryLater(new Date(0)).delay).toBe(0);
  expect(() => new RetryLater(Number.NaN)).toThrow(OptionError);
});

test('a signal ends the waiting, with its reason', async () => {
  const call = failing(new Error('no'));
  const signal = AbortSignal.timeout(10);
  await expect(retry(call, { base: '1h', signal })).rejects.toMatchObject({ name: 'TimeoutError' });
  await expect(retry(call, { signal })).rejects.toBe(signal.reason);
  expect(call).toHaveBeenCalledTimes(1);
});

test('a mistake is refused before the first call', async () => {
  const call = failing(new Error('no'));
  await expect(retry(call, { retries: 3 })).rejects.toThrow('retry has no option "retries"');
  await expect(retry(Promise.resolve())).rejects.toThrow('must be a function');
  expect(call).not.toHaveBeenCalled();
});
