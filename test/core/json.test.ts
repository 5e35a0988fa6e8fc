import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toJson } from '../../src/core/json.js';
import { MessageError } from '../../src/util/errors.js';

const LIMIT = 100_000;

test('any JSON value is written as JSON.stringify writes it', () => {
  const property = fc.property(fc.jsonValue(), (value) => toJson(value, LIMIT) === JSON.stringify(value));
  fc.assert(property, { seed: 8, numRuns: 500 });
});

class Point {
  x = 1;
}
const shared = { n: 1 };

test.for([
  ['a Date', new Date(0), '"1970-01-01T00:00:00.000Z"'],
  ['an undefined property', { a: undefined }, '{}'],
  ['an instance of a class', new Point(), '{"x":1}'],
  ['an object with toJSON', { price: { toJSON: () => '1.50' } }, '{"price":"1.50"}'],
  ['an object with no prototype', Object.assign(Object.create(null), shared), '{"n":1}'],
  ['an object of another realm', runInNewContext('({ list: [1] })'), '{"list":[1]}'],
  ['one object in two places', [shared, shared], '[{"n":1},{"n":1}]'],
])('%s travels', ([, value, json]) => {
  expect(toJson(value, LIMIT)).toBe(json);
});

const circle = { next: {} };
circle.next = circle;
const throwing = {
  get broken() {
    throw new Error('a broken getter');
  },
};

test.for([
  ['data is undefined', undefined],
  ['data.a[1].b is NaN', { a: [0, { b: Number.NaN }] }],
  ['data[0] is -Infinity', [-Infinity]],
  ['data[0] is undefined', new Array(1)],
  ['data.a is a bigint', { a: 1n }],
  ['data.a is a function', { a() {} }],
  ['data.a is a symbol', { a: Symbol() }],
  ['data.a is of type Map', { a: new Map() }],
  ['data.a is of type Set', { a: new Set() }],
  ['data.a is of type RegExp', { a: /a/ }],
  ['data.a is of type Error', { a: new Error() }],
  ['data is of type Promise', Promise.resolve()],
  ['data is of type ArrayBuffer', new ArrayBuffer(1)],
  ['data.a is binary', { a: Buffer.of(1) }],
  ['data.a is an invalid Date', { a: new Date(Number.NaN) }],
  ['data.a is NaN', { a: { toJSON: () => Number.NaN } }],
  ['data.next refers to itself', circle],
  ['nested more than 128 deep', JSON.parse(`${'['.repeat(1000)}${']'.repeat(1000)}`)],
  ['a broken getter', throwing],
])('refused: %s', ([problem, value]) => {
  expect(() => toJson(value, LIMIT)).toThrow(MessageError);
  expect(() => toJson(value, LIMIT)).toThrow(problem);
});

test('a small object that would unfold into a huge text is refused for its size', () => {
  let doubled: unknown = 0;
  for (let level = 0; level < 60; level++) doubled = [doubled, doubled];
  for (const value of [doubled, Array(1000).fill('x'.repeat(2 ** 20))]) {
    expect(() => toJson(value, LIMIT)).toThrow(expect.objectContaining({ code: 'MESSAGE_TOO_LARGE' }));
  }
});
