import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { requiredBy } from '../../scripts/lua-modules.mjs';

const src = fileURLToPath(new URL('../../src', import.meta.url));
const files = readdirSync(src, { recursive: true }).filter((path) => /\.(tsx?|lua)$/.test(path));
const textOf = (path: string) => readFileSync(join(src, path), 'utf8');
const folderOf = (path: string) => (path === 'index.ts' ? 'bus' : path.split('/')[0]);

function importsOf(file: string) {
  if (file.endsWith('.lua')) return requiredBy(textOf(file));
  const paths = Array.from(textOf(file).matchAll(/(?:from |import\()'(\.[^']*)'/g), ([, to]) =>
    join(dirname(file), to),
  );
  return files.filter((candidate) => paths.includes(candidate.replace(/\.tsx?$/, '.js')));
}

const imports = new Map(files.map((file) => [file, importsOf(file)]));

test("imports point down the architecture page's table", () => {
  const page = readFileSync(join(src, '../docs/architecture.md'), 'utf8');
  const rows = Array.from(page.matchAll(/^\| (`[^|]*`) +\|/gm), ([, cell]) => cell.match(/[\w-]+/g));
  const rowOf = (path: string) => rows.findIndex((folders) => folders.includes(folderOf(path)));

  expect(files.filter((file) => rowOf(file) < 0)).toEqual([]);
  const upward = [...imports].flatMap(([file, targets]) =>
    targets.filter((to) => folderOf(to) !== folderOf(file) && rowOf(to) <= rowOf(file)).map((to) => `${file} > ${to}`),
  );
  expect(upward).toEqual([]);
});

test('the architecture page names only files that exist', () => {
  const page = readFileSync(join(src, '../docs/architecture.md'), 'utf8');
  const named = Array.from(page.matchAll(/`([\w/-]+\.(?:ts|lua))`/g), ([, path]) => path);

  expect(named.length).toBeGreaterThan(20);
  expect(named.filter((path) => !files.includes(path))).toEqual([]);
});

test('no file imports itself by way of others', () => {
  const left = new Set(files);
  for (let removed = true; removed; ) {
    const leaves = [...left].filter((file) => imports.get(file).every((target) => !left.has(target)));
    removed = leaves.filter((file) => left.delete(file)).length > 0;
  }
  expect([...left]).toEqual([]);
});

test('one Lua module touches the places where messages wait', () => {
  const places = /keys\.(ready|retries|suspects|keyQueues|queueLengths|idempotencyQueues)\b/;
  const owners = files.filter(
    (file) => file.endsWith('.lua') && !file.includes('upgrade') && places.test(textOf(file)),
  );
  expect(owners).toEqual(['queue/queue.lua']);
  expect(files.filter((file) => /keys\.lanes\b/.test(textOf(file)))).toEqual(['queue/tenants/lanes.lua']);
});

test('only src/redis knows ioredis', () => {
  expect([...new Set(files.filter((file) => /from 'ioredis'/.test(textOf(file))).map(folderOf))]).toEqual(['redis']);
});
