import { expect, test } from 'vitest';
import { OptionError } from '../../src/util/errors.js';
import { duration, formatDuration, formatSize, size } from '../../src/util/units.js';

test.for([
  [0, 0],
  [0.2, 1],
  ['500ms', 500],
  ['30s', 30_000],
  ['30 s', 30_000],
  ['1.1s', 1100],
  ['2.007s', 2007],
  ['1.1h', 3_960_000],
  ['5m', 300_000],
  ['7d', 604_800_000],
])('the duration %o is %i ms', ([given, milliseconds]) => {
  expect(duration()(given, 'wait')).toBe(milliseconds);
});

test.for(
  [
    -1,
    Number.NaN,
    Infinity,
    '',
    '30',
    '-1s',
    '1e3s',
    '1h30m',
    '5 minutes',
    '1mb',
    '1constructor',
    null,
    5n,
    ['1s'],
  ].map((value) => [value]),
)('%o is no duration', ([given]) => {
  expect(() => duration()(given, 'wait')).toThrow(OptionError);
});

test.for([
  [100, 100],
  ['100b', 100],
  ['1.5kb', 1536],
  ['64MB', 2 ** 26],
  ['8 MiB', 2 ** 23],
  ['1gb', 2 ** 30],
])('the size %o is %i bytes', ([given, bytes]) => {
  expect(size()(given, 'limit')).toBe(bytes);
});

test.for([-1, Infinity, '64', '1m', '1,000kb'])('%o is no size', (given) => {
  expect(() => size()(given, 'limit')).toThrow(OptionError);
});

test('a refusal gives the name, the range and the value', () => {
  expect(duration(200, 3_600_000)('1h', 'lease')).toBe(3_600_000);
  expect(() => duration(200, 3_600_000)('2h', 'lease')).toThrow(/^lease must be a duration from 200ms to 1h.*'2h'$/);
});

test('figures are shown in the largest unit that fits', () => {
  expect([0, 999, 1500, 90_000, 86_400_000].map(formatDuration)).toEqual(['0ms', '999ms', '1.5s', '1.5m', '1d']);
  expect([0, 1023, 1536, 2 ** 30].map(formatSize)).toEqual(['0b', '1023b', '1.5kb', '1gb']);
});
