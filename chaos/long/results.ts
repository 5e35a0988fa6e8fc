import { createHash } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { addUp } from '../report.js';
import type { Verdict } from '../verdict.js';
import { type Piece, TOPOLOGIES } from './pieces.js';

/** One try at a piece. It has no figures if it could not finish. */
export interface Result {
  piece: number;
  topology: Piece['topology'];
  seed: string;
  /** Tells the results of one build of the package from those of another. */
  build: string;
  exitCode: number;
  figures?: Verdict['figures'];
}

export function buildHash(): string {
  const folder = new URL('../../dist/esm/', import.meta.url);
  const hash = createHash('sha1');
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' }).sort()) {
    if (name.endsWith('.js')) hash.update(readFileSync(new URL(name, folder)));
  }
  return hash.digest('hex').slice(0, 8);
}

export function saveResult(file: string, result: Result): void {
  mkdirSync(dirname(file), { recursive: true });
  appendFileSync(file, `${JSON.stringify(result)}\n`);
}

export function readResults(file: string): Result[] {
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

/** Adds up every try by topology. A second try at a piece adds to the first, so it cannot hide a failure. */
export function totalsOf(results: Result[]): Record<string, Verdict['figures']> {
  const figuresOf = ({ exitCode, figures }: Result): Verdict['figures'] => ({
    pieces: 1,
    'failed pieces': exitCode === 0 ? 0 : 1,
    ...figures,
  });
  return Object.fromEntries(
    TOPOLOGIES.map((name) => [name, addUp(results.filter(({ topology }) => topology === name).map(figuresOf))]),
  );
}
