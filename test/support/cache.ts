import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../src/local/after-exit.js';

/** The folder that this process shares with those that it starts. PostgreSQL's account has to read it too. */
export function cacheFolder(): string {
  if (!process.env.ACKLINE_TEST_CACHE) {
    process.env.ACKLINE_TEST_CACHE = tempFolder('test-cache').path;
    chmodSync(process.env.ACKLINE_TEST_CACHE, 0o755);
  }
  return process.env.ACKLINE_TEST_CACHE;
}

/** The path of a folder that `make` creates once for all the files of a test run. Nothing may change it afterwards. */
export async function cached(name: string, make: (path: string) => unknown): Promise<string> {
  const path = join(cacheFolder(), name);
  if (existsSync(path)) return path;
  // Several processes may make it at once. Each works under a name of its own, and the first to finish wins.
  const draft = `${path}-${randomUUID()}`;
  await make(draft);
  try {
    renameSync(draft, path);
  } catch (error) {
    if (!existsSync(path)) throw error;
  }
  return path;
}
