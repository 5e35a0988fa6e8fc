import { PassThrough, Readable } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { pointInTime } from '../../src/cli/flags.js';
import { toItem } from '../../src/cli/input/items.js';
import { recordsOf } from '../../src/cli/input/records.js';
import { collect } from '../support/bus.js';

async function itemsOf(input, { chunk = 65_536, split = true, skip = 0, ...flags } = {}) {
  const bytes = Buffer.from(input);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunk) }, (_, n) =>
    bytes.subarray(n * chunk, (n + 1) * chunk),
  );
  const items = [];
  for await (const record of recordsOf(Readable.from(chunks), split)) {
    if (skip-- <= 0) items.push(toItem(record, flags));
  }
  return items;
}

const dataOf = async (input, options) => (await itemsOf(input, options)).map(({ data }) => data);

describe('the input of publish', () => {
  test.each([
    ['nothing', ' \n', []],
    ['an empty array', '[ ]\n', []],
    ['a mark, CRLF and blank lines', '\uFEFF{"a":1}\r\n\r\n  \r\n{"a":2}', [{ a: 1 }, { a: 2 }]],
    ['lone carriage returns', '{"a":1}\r2\r', [{ a: 1 }, 2]],
    ['two files joined', '\uFEFF1\n\uFEFF2\n', [1, 2]],
    ['pretty-printed values', '{\n  "a": "}"\n}\n{\n  "a": "\\\\"\n}\n', [{ a: '}' }, { a: '\\' }]],
    ['an array on one line', '\n [1,"]",[null]]\n\n', [1, ']', [null]]],
    ['a mark inside a string', '"\uFEFFa\uFEFF" "\\uFEFF"', ['\uFEFFa\uFEFF', '\uFEFF']],
    ['escapes and halves of a pair', '["\\ud83d\\ude00\\ud83d","\\ude00é😀",1]', ['😀\ud83d', '\ude00é😀', 1]],
    ['values on one line', '{}{}"a""b" 1 true[]', [{}, {}, 'a', 'b', 1, true, []]],
    ['lines that are arrays', '[1,2]\n\n[3]\n', [[1, 2], [3]]],
  ])('reads %s', async (_, input, data) => {
    for (const chunk of [1, 1000]) expect(await dataOf(input, { chunk })).toEqual(data);
  });

  test('gives the same values in any layout, wherever the chunks end', () => {
    const values = fc.array(fc.jsonValue({ stringUnit: 'binary', maxDepth: 3 }), { minLength: 2, maxLength: 4 });
    return fc.assert(
      fc.asyncProperty(values, fc.integer({ min: 1, max: 40 }), async (values, chunk) => {
        const lines = values.map((value) => JSON.stringify(value)).join('\n');
        for (const input of [lines, JSON.stringify(values), JSON.stringify(values, null, 2)]) {
          expect(JSON.stringify(await dataOf(input, { chunk }))).toBe(JSON.stringify(values));
        }
      }),
    );
  });

  test('--no-split keeps an array whole', async () => {
    expect(await dataOf('[\n1,\n2\n]', { split: false })).toEqual([[1, 2]]);
  });

  test.each([
    ['1\n\n{"a":}\n3', /^Line 3: the record is not JSON/],
    ['1\n{"a":"open\n{"a":2}\n', /^Line 2: the record is not JSON/],
    ['1\n{"a":1\n{"a":2}\n', /^Line 2: the record is not JSON .*on line 3/],
    ['1\n007\n', /^Line 2: the record is not JSON/],
    ['2026-03-01\n', /^Line 1: the record is not JSON/],
    ['[1,truefalse]', /^Line 1: the record is not JSON/],
    ['1\n"open', /^Line 2: the record is not JSON/],
    ['1\n{"a":\n[1', /^Line 2: the record is not JSON/],
    ['1\n漢字\n', /^Line 2: the record is not JSON/],
    ['[\n{\n"a": NaN\n}]', /^Line 2: the record is not JSON .*NaN/],
    ['[\n1\n2]', /^Line 3: a comma is missing/],
    ['[\n1,\n]', /^Line 3: the array ends with a comma/],
    ['{"price": NaN}', /^Line 1: the record is not JSON .*NaN/],
    ['{"a":1,}', /^Line 1: the record is not JSON .*1,}/],
    ['[\n1,\n23', /^Line 3: the input ends before its array does/],
    ['[1]2', /^Line 1: more follows the array/],
    ['[1]"open', /^Line 1: the record is not JSON/],
    ['[\n1]\n[2]', /^Line 3: more follows the array.*--no-split/],
    [Buffer.from('1\n"caf\xe9"\n', 'latin1'), /^Line 2: the text is not UTF-8/],
    [Buffer.from('\uFEFF{}', 'utf16le'), /^Line 1: the text is not UTF-8/],
    ['{"ackline":2,"data":1}', /^Line 1: the field "ackline" marks an exported message/],
    ['{"ackline":1,"raw":{}}', /^Line 1: the exported entry has no data/],
  ])('refuses %j', (input, message) => expect(dataOf(input)).rejects.toThrow(message));

  test('gives the records before a fault in the same chunk, and not a number that was cut short', async () => {
    const texts = [];
    const read = async () => {
      for await (const { text } of recordsOf(Readable.from([Buffer.from('[1,{},23')]), true)) texts.push(text);
    };
    await expect(read()).rejects.toThrow('the input ends before its array does');
    expect(texts).toEqual(['1', '{}']);
  });

  test('--skip passes over a bad line, but never takes part of a bad record for a record', async () => {
    for (const chunk of [1, 1000]) {
      for (const bad of ['{"a":NaN,"b":[2]}', '{"a":"open', '{"a":1,}', 'a title']) {
        expect(await dataOf(`1\n${bad}\n{"b":3}\n4`, { skip: 2, chunk })).toEqual([{ b: 3 }, 4]);
      }
      await expect(dataOf('{\n"a": NaN,\n"b": 2\n}', { skip: 1, chunk })).rejects.toThrow(/^Line 2: .*--skip cannot/);
    }
  });

  test('lets go of an open input when its reader stops at the first record', async () => {
    const input = new PassThrough();
    input.write('{}\n');
    for await (const _ of recordsOf(input, true)) break;
    expect(input.destroyed).toBe(true);
  });

  test('refuses a record that never ends, without reading on', async () => {
    async function* endless() {
      for (;;) yield Buffer.alloc(1 << 20, 'x').fill('{', 0, 1);
    }
    await expect(collect(recordsOf(endless(), true))).rejects.toThrow('Line 1: the record runs past 16mb');
  });

  test.each([
    '9007199254740993',
    '-1152921504606846976',
    '9007199254740993.0',
    '0.12345678901234567890',
    '1e400',
    '1E-400',
  ])('does not change %s', async (number) => {
    const input = `{"s":"\\"${number}",\n"n":${number}}`;
    await expect(dataOf(input)).rejects.toThrow(`Line 2: the number ${number} would arrive as`);
    expect(await dataOf(input, { quoteNumbers: true })).toEqual([{ s: `"${number}`, n: number }]);
  });

  test('takes any number that keeps its value', async () => {
    const input = '[9007199254740991, 1e21, 1.50E+2, 0.10000000000000001, 1.00000000000000000000, 0e5]';
    expect(await dataOf(input)).toEqual([9007199254740991, 1e21, 150, 0.1, 1, 0]);
  });

  test('takes key and id from fields', async () => {
    const flags = { keyField: 'customer.id', idField: 'a.b' };
    expect(await itemsOf('{"customer":{"id":0},"a.b":"x"}', flags)).toMatchObject([{ key: '0', id: 'x' }]);
    await expect(itemsOf('\n{}', { keyField: 'constructor' })).rejects.toThrow(
      'Line 2: the field "constructor" is missing',
    );
    await expect(itemsOf('{"k":null}', { keyField: 'k' })).rejects.toThrow('must be a number, or a string');
  });
});

test('a time is never guessed', () => {
  expect(pointInTime('2026-03-01T14:00+02:00').toISOString()).toBe('2026-03-01T12:00:00.000Z');
  expect(pointInTime('2026-03-01').toISOString()).toBe('2026-03-01T00:00:00.000Z');
  expect(pointInTime('2h')).toEqual({ ago: 7_200_000 });
  for (const text of ['2026-03-01T14:00', '01/03/2026', '2026-02-30', '30', '2 weeks']) {
    expect(() => pointInTime(text), text).toThrow();
  }
});
