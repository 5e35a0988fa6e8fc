import { randomBytes } from 'node:crypto';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bounded, silentLogger } from '../../src/util/logger.js';
import { MB } from '../../src/util/units.js';

function heapUsed() {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  return process.memoryUsage().heapUsed;
}

test('the limit on log lines keeps nothing of topics that it has not heard of for a while', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const logger = bounded(silentLogger);
  const before = heapUsed();
  for (let n = 0; n < 4000; n++) {
    logger.warn({ topic: randomBytes(5000).toString('hex') }, 'A message failed');
    vi.advanceTimersByTime(1000);
  }
  expect(heapUsed() - before).toBeLessThan(10 * MB);
  // This keeps the logger from being collected before the measurement.
  logger.warn({}, 'The end');
});
