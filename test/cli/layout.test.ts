import stringWidth from 'fast-string-width';
import { afterEach, expect, test, vi } from 'vitest';
import { clip, table, wrap } from '../../src/cli/terminal/layout.js';

afterEach(() => vi.unstubAllEnvs());

test.each([
  ['exactly 10', 'exactly 10'],
  ['one word too many', 'one word …'],
  ['漢字漢字漢字', '漢字漢字…'],
  ['Привет, and a long tail', 'Привет, a…'],
  ['𠮷𠮷𠮷𠮷𠮷𠮷', '𠮷𠮷𠮷𠮷…'],
  ['a😀😀😀😀😀', 'a😀😀😀😀…'],
  ['\u001b[31mred', '\\u001b[31…'],
])('%j is cut to 10 columns', (text, shown) => expect(clip(text, 10)).toBe(shown));

test('a message of megabytes is cut like any other', () => {
  expect(clip('漢'.repeat(2_000_000), 5)).toBe('漢漢…');
});

test('text is wrapped between words, and what fits is not changed', () => {
  vi.stubEnv('COLUMNS', '17');
  expect(wrap('Error', '漢字漢字 漢字 a\nb an-unbroken-long-word')).toEqual([
    'Error漢字漢字',
    '     漢字',
    '     a\\u000ab',
    '     an-unbroken-long-word',
  ]);
  expect(wrap('Key ', ' cafe\u0301 ')).toEqual(['Key  cafe\u0301 ']);
});

test('wide characters keep the columns of a table in line', () => {
  vi.stubEnv('COLUMNS', '20');
  const columns = [
    { title: 'KEY', kind: 'prose', cell: (key) => key },
    { title: 'N', kind: 'number', cell: () => '1' },
  ];
  const lines = table(columns, ['a', '漢'.repeat(30), '😀 e\u0301', 'x'.repeat(30)]);
  expect(lines.map((line) => stringWidth(line))).toEqual([20, 20, 20, 20, 20]);
});
