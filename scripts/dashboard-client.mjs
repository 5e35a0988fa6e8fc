import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { projectDir } from './setup/programs.mjs';

const MODULE = 'virtual:dashboard-client';
const BUNDLED = ['preact', 'uplot'];

const licenceOf = (name) => `/*! ${name}\n${readFileSync(join(projectDir, 'node_modules', name, 'LICENSE'))}*/`;

/** A module with the browser's script and style as strings. As no file is read at run time, any bundler keeps them. */
async function clientModule() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: projectDir,
    entryPoints: ['src/dashboard/client/main.tsx', 'src/dashboard/client/styles/main.css'],
    bundle: true,
    minify: true,
    target: ['chrome123', 'firefox124', 'safari17.5'],
    banner: { js: BUNDLED.map(licenceOf).join('\n').replaceAll('\r', '') },
    // The page shares util/units.ts, whose option readers import Node's modules. Tree shaking drops those readers.
    external: ['node:*'],
    metafile: true,
    outdir: 'unwritten',
    write: false,
  });
  const [left] = Object.values(metafile.outputs).flatMap(({ imports }) => imports);
  if (left) throw new Error(`The dashboard's page imports ${left.path}, which a browser does not have`);
  const literal = (extension) => JSON.stringify(outputFiles.find(({ path }) => path.endsWith(extension)).text);
  return `export const script = ${literal('.js')};\nexport const style = ${literal('.css')};`;
}

export const clientForEsbuild = {
  name: MODULE,
  setup(plugin) {
    plugin.onResolve({ filter: new RegExp(`^${MODULE}$`) }, () => ({ path: 'client', namespace: 'dashboard' }));
    plugin.onLoad({ filter: /^client$/, namespace: 'dashboard' }, async () => ({ contents: await clientModule() }));
  },
};

export const clientForVitest = {
  name: MODULE,
  resolveId: (id) => (id === MODULE ? `\0${MODULE}` : undefined),
  load: (id) => (id === `\0${MODULE}` ? clientModule() : undefined),
};
