import { join } from 'node:path';
import { expect, test } from 'vitest';
import { brokenLinks } from './links.js';
import { markdownIn, root, samplesOf, textOf, userFolder } from './support.js';

const pages = [...markdownIn('.'), ...markdownIn('docs'), ...markdownIn('examples', true)];

test('every TypeScript sample in the manual, and every example, type-checks against the built package', async () => {
  const { save, start } = userFolder();
  const files = pages.flatMap((page) =>
    samplesOf(page, 'ts').map((code, index) => save(`${page.replaceAll('/', '-')}-${index}.mts`, code)),
  );
  // The manual says once what `bus` is.
  save('bus.d.ts', "declare const bus: import('ackline').Bus;");
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: 'nodenext', types: ['node'] };
  save(
    'tsconfig.json',
    JSON.stringify({
      compilerOptions: { ...compilerOptions, experimentalDecorators: true },
      include: ['.', join(root, 'examples')],
    }),
  );

  expect(files.length).toBeGreaterThan(20);
  expect(await start(`node '${root}node_modules/typescript/bin/tsc' -p .`).ended).toEqual({ code: 0, output: '' });
});

test('every link between pages leads to a file, and to a heading in it', () => {
  expect(brokenLinks(root)).toEqual([]);
});

test('the README links to every page of the manual', () => {
  const readme = textOf('README.md');
  expect(markdownIn('docs').filter((page) => !readme.includes(`(${page})`))).toEqual([]);
});
