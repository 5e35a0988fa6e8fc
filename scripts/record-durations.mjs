// Records how long each test file took when it last ran here, so that a fresh clone also starts with the longest.
// Usage: npm test && node scripts/record-durations.mjs
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectDir } from './setup/programs.mjs';

/** The order of files that take less than this hardly matters. */
const LEAST_SECONDS = 10;

const cache = join(projectDir, 'node_modules/.vite/vitest');
const durations = readdirSync(cache)
  .flatMap((folder) => JSON.parse(readFileSync(join(cache, folder, 'results.json'), 'utf8')).results)
  .map(([projectAndFile, { duration }]) => [projectAndFile.split(':')[1], Math.round(duration / 1000)])
  .filter(([file, seconds]) => seconds >= LEAST_SECONDS && existsSync(join(projectDir, file)))
  .sort(([a], [b]) => a.localeCompare(b));
const json = JSON.stringify(Object.fromEntries(durations), null, 2);
writeFileSync(join(projectDir, 'test/support/durations.json'), `${json}\n`);
