import { startChild } from '../../test/support/index.js';
import { printTable } from '../report.js';
import { KINDS, PIECES, type Piece } from './pieces.js';
import { buildHash, type Result, readResults, saveResult, totalsOf } from './results.js';

const COMMAND = new URL('../main.ts', import.meta.url);

export interface LongOptions {
  seed: string;
  /** The file that has a line for each finished piece. */
  results: string;
  /** Default: those that the file has no result for. */
  pieces?: Piece[];
  json?: true;
}

async function runPiece({ number, kind, topology, messages, faults, args }: Piece, runSeed: string): Promise<Result> {
  const [seed, build] = [`${runSeed}/${number}`, buildHash()];
  const all = [topology, '--seed', seed, '--messages', String(messages), '--faults', String(faults), ...args];
  console.error(`Piece ${number} (${kind}) begins: npm run chaos -- ${all.join(' ')}`);
  const child = startChild(COMMAND, { args: [...all, '--json'], execArgv: ['--import', 'tsx'] });
  const exitCode = (await child.exited).code ?? 2;
  await child.stop();
  const figures: Result['figures'] = child.messages[0]?.[topology];
  if (exitCode === 0) {
    console.error(
      `Piece ${number} passed: ${figures?.confirmed} messages and ${figures?.faults} faults in ${figures?.seconds} s`,
    );
  } else {
    console.error(`Piece ${number} FAILED:\n${child.stderr.slice(-4000)}`);
  }
  return { piece: number, topology, seed, build, exitCode, figures };
}

/** Prints the totals of the saved results and what they lack. Returns the exit code of the worst piece. */
export function reportTotals({ results: file, json }: LongOptions): number {
  const results = readResults(file);
  if (json) console.log(JSON.stringify(totalsOf(results)));
  else printTable(totalsOf(results));

  const build = buildHash();
  const lists = {
    'Pieces that failed': results.filter(({ exitCode }) => exitCode !== 0).map(({ piece }) => piece),
    'Pieces that ran on another build of the package': results
      .filter((one) => one.build !== build)
      .map(({ piece }) => piece),
    'Pieces still to run': piecesLeft(results).map(({ number }) => number),
  };
  for (const [title, numbers] of Object.entries(lists)) {
    if (numbers.length > 0) console.error(`${title}: ${numbers}`);
  }
  const codes = results.map(({ exitCode }) => exitCode);
  return codes.includes(1) ? 1 : Math.max(0, ...codes);
}

const piecesLeft = (results: Result[]): Piece[] =>
  PIECES.filter(({ number }) => !results.some(({ piece }) => piece === number));

/** Runs pieces, each in a process of its own, and saves each result as it comes. A failure stops no other piece. */
export async function runLong({
  seed,
  results,
  pieces = piecesLeft(readResults(results)),
}: LongOptions): Promise<void> {
  const workThrough = async (queue: Piece[]): Promise<void> => {
    for (let piece = queue.shift(); piece; piece = queue.shift()) saveResult(results, await runPiece(piece, seed));
  };
  const runners = Object.entries(KINDS).flatMap(([name, { atOnce }]) => {
    const queue = pieces.filter(({ kind }) => kind === name);
    return Array.from({ length: atOnce }, () => workThrough(queue));
  });
  await Promise.all(runners);
}
