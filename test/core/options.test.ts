import { expect, test } from 'vitest';
import { OptionError } from '../../src/util/errors.js';
import { flag, instant, integer, keyName, listOf, oneOf, shape, text } from '../../src/util/options.js';

const read = shape({
  count: integer(1, 5),
  mode: oneOf('on', 'off'),
  inner: shape({ names: listOf(text(3)), sure: flag }),
  since: instant,
});

test('options are returned in the form that the code works with, without those left undefined', () => {
  expect(read(undefined, 'call')).toEqual({});
  expect(read({ count: 5, mode: undefined, inner: { sure: false }, since: new Date(7) }, 'call')).toStrictEqual({
    count: 5,
    inner: { sure: false },
    since: 7,
  });
});

test.for([
  [{ cuont: 1 }, 'call has no option "cuont". Its options are: count, mode, inner, since'],
  [{ toString: 1 }, 'call has no option "toString"'],
  [JSON.parse('{"__proto__":1}'), 'call has no option "__proto__"'],
  [null, 'The options of call must be an object'],
  [[], 'The options of call must be an object'],
  [{ count: 1.5 }, 'call.count must be a whole number from 1 to 5, but is 1.5'],
  [{ count: '1' }, "call.count must be a whole number from 1 to 5, but is '1'"],
  [{ count: null }, 'call.count must be'],
  [{ mode: 'ON' }, "call.mode must be one of 'on', 'off'"],
  [{ inner: { sure: 'false' } }, 'call.inner.sure must be true or false'],
  [{ inner: { names: 'abc' } }, 'call.inner.names must be an array'],
  [{ inner: { names: ['abc', 'abcd'] } }, 'call.inner.names[1] must be'],
  [{ inner: { names: ['\ud800'] } }, 'well-formed'],
  [{ since: 7 }, 'call.since must be a valid Date'],
])('%j is refused', ([given, problem]) => {
  expect(() => read(given, 'call')).toThrow(OptionError);
  expect(() => read(given, 'call')).toThrow(problem);
});

test('a refusal stays short, and holds no control character', () => {
  expect(() => read({ mode: `\u001b[2J\n${'x'.repeat(10_000)}` }, 'call')).toThrow(/^\P{Cc}{1,200}$/u);
});

test.for(['orders', 'orders.v2', 'eu/orders:paid', '注文', 'x'.repeat(128)])('%s is a name', (name) => {
  expect(keyName(name, 'name')).toBe(name);
});

test.for(['', 'a b', '{a}', 'a}', 'a*', 'a\n', 'x'.repeat(129), 7])('%j is no name', (name) => {
  expect(() => keyName(name, 'name')).toThrow(OptionError);
});
