import { rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { onTestFinished } from 'vitest';
import { uniqueName } from '../support/bus.js';
import { startChild, until } from '../support/index.js';

export const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

/** Compiles an application, which then starts much sooner than under a loader, and waits for it to print its URL. */
export async function startApp(script: string, env: Record<string, string>) {
  // Inside the project, so that 'ackline' is found by self-reference.
  const outfile = path(`../../.tools/${uniqueName('nest')}.mjs`);
  await build({ entryPoints: [path(script)], outfile, bundle: true, packages: 'external', format: 'esm' });
  onTestFinished(() => rmSync(outfile));
  const app = startChild(outfile, { env });
  const [, url] = await until(
    () => /Listening on (\S+)/.exec(app.stdout),
    () => `an application that printed ${app.stdout}${app.stderr}`,
  );
  return { app, url };
}
