import { execFile } from 'node:child_process';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import { tempFolder } from '../../src/local/after-exit.js';
import { brokenLinks } from '../docs/links.js';
import { startRedis } from '../support/index.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const tool = (name: string) => join(root, 'node_modules', '.bin', name);
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const entries = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => `ackline${path.slice(1)}`);
const CHARGED = 'Charged c1 500 cents on attempt 2\n';

function run(cwd: string, command: string, args: string[], env = {}) {
  return new Promise<string>((resolve, reject) => {
    execFile(command, args, { cwd, env: { ...process.env, ...env } }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
  });
}

async function emptyProjectWith(...packages: string[]) {
  const { path } = tempFolder('user');
  writeFileSync(join(path, 'package.json'), '{ "private": true }');
  await run(path, 'npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...packages]);
  copyFileSync(join(root, 'examples/quick-start/orders.mjs'), join(path, 'orders.mjs'));
  return path;
}

async function runWithRedis(project: string, script: string) {
  await using redis = await startRedis();
  return await run(project, process.execPath, [script], { REDIS_URL: redis.url });
}

let tarball: string;

beforeAll(async () => {
  const { path } = tempFolder('pack');
  await run(root, 'npm', ['pack', '--pack-destination', path]);
  tarball = join(path, `ackline-${manifest.version}.tgz`);
});

describe.each([
  ['the tarball', () => tarball],
  ['a git URL', () => `git+${pathToFileURL(root)}`],
])('installed from %s', (_, source) => {
  test("the README's example and the demo run", async () => {
    const project = await emptyProjectWith(source());

    expect(await runWithRedis(project, 'orders.mjs')).toBe(CHARGED);
    expect(await run(project, 'npx', ['--no', 'ackline', 'demo'])).toMatch(/\n1000 confirmed, 0 lost\n$/);
  });
});

describe('the tarball', () => {
  let project: string;
  const write = (name: string, text: string) => writeFileSync(join(project, name), text);
  const asCommonJs = () =>
    readFileSync(join(project, 'orders.mjs'), 'utf8').replace(
      /import (.*) from 'ackline';(.*)/s,
      "const $1 = require('ackline');(async () => {$2})();",
    );

  beforeAll(async () => {
    const peers = ['@types/node', ...Object.keys(manifest.peerDependencies)];
    project = await emptyProjectWith(tarball, ...peers.map((name) => `${name}@${manifest.devDependencies[name]}`));
  });

  test('has every page, image and example that its README leads to', () => {
    expect(brokenLinks(join(project, 'node_modules/ackline'))).toEqual([]);
  });

  test('passes publint and attw', async () => {
    expect(await run(root, tool('publint'), ['run', '--strict', tarball])).toContain('All good');
    // The OpenAPI file is data, which only a resolver that reads `exports` can find.
    const args = [tarball, '--exclude-entrypoints', './http/openapi.json'];
    expect(await run(root, tool('attw'), args)).toContain('No problems found');
  });

  test('works from CommonJS, and every entry point has the same names both ways', async () => {
    write('orders.cjs', asCommonJs());
    expect(await runWithRedis(project, 'orders.cjs')).toBe(CHARGED);

    const names = (load: string) =>
      `console.log([${entries.map((entry) => `Object.keys(${load}('${entry}')).sort()`)}])`;
    write('names.mjs', names('await import'));
    write('names.cjs', names('require'));
    const imported = await run(project, process.execPath, ['names.mjs']);
    expect(imported).toContain('startRelay');
    expect(await run(project, process.execPath, ['names.cjs'])).toBe(imported);
  });

  test('works bundled by esbuild, away from node_modules', async () => {
    const { path: elsewhere } = tempFolder('bundle');
    write('entry.mjs', asCommonJs().replace("require('ackline')", "require('./esm.mjs')"));
    write('esm.mjs', "export * from 'ackline';");
    await build({
      entryPoints: [join(project, 'entry.mjs')],
      bundle: true,
      platform: 'node',
      outfile: join(elsewhere, 'app.cjs'),
    });

    expect(await runWithRedis(elsewhere, 'app.cjs')).toBe(CHARGED);
  });

  test('importing it loads nothing of the command line, the dashboard or PostgreSQL', async () => {
    for (const [format, source] of [
      ['mjs', "import * as all from 'ackline'; console.log(all);"],
      ['cjs', "require('ackline');"],
    ]) {
      write(`load.${format}`, source);
      const { metafile } = await build({
        absWorkingDir: project,
        entryPoints: [`load.${format}`],
        bundle: true,
        platform: 'node',
        write: false,
        metafile: true,
      });
      const loaded = Object.keys(metafile.inputs);
      const ours = loaded
        .filter((path) => path.includes('/ackline/'))
        .map((path) => readFileSync(join(project, path), 'utf8'));

      expect(
        loaded.filter((path) => /node_modules\/(commander|@?hono|pg|prom-client|@opentelemetry|@nestjs)\//.test(path)),
      ).toEqual([]);
      expect(ours.join()).toContain('// src/bus/');
      expect(ours.join()).not.toMatch(/^\/\/ src\/(cli|dashboard|http|web|postgres|local|testing|nestjs)\//m);
    }
  });

  test.each([
    ['node16', 'node16', ['types.mts', 'types.cts']],
    ['bundler', 'preserve', ['types.mts']],
  ])('has whole types under %s resolution', async (moduleResolution, module, files) => {
    const source = [
      ...entries.map((entry, index) => `export * as entry${index} from '${entry}';`),
      "import { type Bus, topic } from 'ackline';",
      'export const send = (bus: Bus) => [',
      "  bus.publish(topic<{ cents: number }>('orders'), { cents: 1 }),",
      '  // @ts-expect-error',
      "  bus.publish(topic<{ cents: number }>('orders'), { cents: '1' }),",
      '];',
    ].join('\n');
    for (const file of files) write(file, source);
    const compilerOptions = { strict: true, noEmit: true, target: 'es2022', types: ['node'], module, moduleResolution };
    write('tsconfig.json', JSON.stringify({ compilerOptions, files }));

    expect(await run(project, tool('tsc'), ['-p', '.'])).toBe('');
  });

  test('ackline/testing works under node:test', async () => {
    const [, sample] = /```js\n(import .*?node:test.*?)```/s.exec(readFileSync(join(root, 'docs/testing.md'), 'utf8'));
    write('billing.test.mjs', sample);

    expect(await run(project, process.execPath, ['--test', '--test-reporter=tap', 'billing.test.mjs'])).toMatch(
      /# pass [1-9]/,
    );
  });
});
