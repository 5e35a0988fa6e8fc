import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { build } from 'esbuild';
import type { Plugin } from 'vitest/config';
import { clientForEsbuild } from '../../scripts/dashboard-client.mjs';
import { luaForEsbuild } from '../../scripts/lua-modules.mjs';
import { projectDir } from '../../scripts/setup/programs.mjs';
import { tempFolder } from '../../src/local/after-exit.js';

const src = join(projectDir, 'src');
const SOURCE_IMPORT = /(?<=(?:from |import |import\()'[./]+\/src\/)[\w/.-]+(?=')/g;

/** The paths under src, as they are written in imports, of the modules that tests import. */
function importedModules(): string[] {
  const files = ['test', 'chaos'].flatMap((folder) =>
    readdirSync(join(projectDir, folder), { recursive: true, encoding: 'utf8' })
      .filter((path) => /\.(ts|mjs)$/.test(path))
      .map((path) => join(projectDir, folder, path)),
  );
  return [...new Set(files.flatMap((file) => readFileSync(file, 'utf8').match(SOURCE_IMPORT) ?? []))];
}

/** Gives each imported module an entry point, and maps it to that file. Modules share chunks, so each exists once. */
async function bundle(): Promise<Map<string, string>> {
  const outdir = tempFolder('test-source').path;
  symlinkSync(join(projectDir, 'node_modules'), join(outdir, 'node_modules'));
  writeFileSync(join(outdir, 'package.json'), '{ "type": "module" }');
  const entryPoints = importedModules()
    .map((name) => ({ in: join(src, name.replace(/\.js$/, '.ts')), out: name }))
    .filter((entry) => existsSync(entry.in));
  await build({
    entryPoints,
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    packages: 'external',
    platform: 'node',
    target: 'node20.19',
    sourcemap: true,
    plugins: [luaForEsbuild, clientForEsbuild],
  });
  return new Map(entryPoints.map(({ out }) => [out, join(outdir, `${out}.js`)]));
}

/**
 * Bundles the source once for a run, and lets Node load it. Vitest would otherwise send some 400 modules, one by one, to
 * the process of every test file. In watch mode it still does, so that it notices edits.
 */
export function bundledSource(): Plugin {
  let watching = false;
  let bundled: Promise<Map<string, string>> | undefined;
  return {
    name: 'bundled-source',
    enforce: 'pre',
    config: () => ({ test: { server: { deps: { external: [/ackline-test-source-/] } } } }),
    configureVitest({ vitest }) {
      watching = vitest.config.watch;
    },
    async resolveId(id, importer) {
      if (watching || !importer || !/^[./]+\/src\//.test(id)) return;
      bundled ??= bundle();
      return (await bundled).get(relative(src, resolve(dirname(importer), id)));
    },
  };
}
