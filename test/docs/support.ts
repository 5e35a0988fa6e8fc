import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { until } from '../support/until.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** The Markdown files of a folder, as paths from the root. */
export const markdownIn = (folder: string, recursive = false) =>
  readdirSync(join(root, folder), { recursive })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name));

export const textOf = (page: string) => readFileSync(join(root, page), 'utf8');

/** The code blocks in one language, of a page or of one of its sections. */
export function samplesOf(page: string, language: string, heading?: string) {
  const sections = textOf(page).split(/^## /m);
  const text = sections.filter((section) => !heading || section.startsWith(`${heading}\n`)).join('');
  return Array.from(text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms')), ([, code]) => code);
}

/**
 * A folder in which 'ackline' can be imported, and `ackline` and `npx ackline` run the built command. It is inside the
 * checkout, so that the package finds itself by its name.
 */
export function userFolder() {
  mkdirSync(join(root, '.ackline'), { recursive: true });
  const path = mkdtempSync(join(root, '.ackline', 'docs-'));
  onTestFinished(() => rmSync(path, { recursive: true }));
  const save = (name: string, text: string, mode = 0o644) => {
    writeFileSync(join(path, name), text, { mode });
    return join(path, name);
  };
  save('ackline', `#!/bin/sh\nexec node '${join(root, 'dist/esm/cli.js')}' "$@"\n`, 0o755);
  save('npx', '#!/bin/sh\nexec "$@"\n', 0o755);

  /** Starts a line as a shell would. It is a process group of its own, which ends with the test at the latest. */
  function start(line: string, env = {}) {
    const child = spawn('bash', ['-o', 'pipefail', '-c', line], {
      cwd: path,
      env: { ...process.env, PATH: `${path}:${process.env.PATH}`, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      detached: true,
    });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
    const ended = once(child, 'close').then(([code]) => ({ code, output }));
    const stop = (signal = 'SIGTERM') => {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, signal);
      return ended;
    };
    onTestFinished(() => stop());
    const printed = (pattern: string | RegExp) =>
      until(
        () => (typeof pattern === 'string' ? output.includes(pattern) : pattern.exec(output)),
        () => `${line} to print ${pattern}. It printed:\n${output}`,
      );
    return { ended, stop, printed };
  }
  return { path, save, start };
}
