import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { choosePieces, PIECES, TOPOLOGIES } from '../../chaos/long/pieces.js';
import { buildHash, saveResult } from '../../chaos/long/results.js';
import { tempFolder } from '../../src/local/after-exit.js';
import { startChild } from '../support/index.js';

const sum = (pieces, field: string) => pieces.reduce((total, piece) => total + piece[field], 0);

async function chaos(results, ...args: string[]) {
  const folder = tempFolder('test-results');
  onTestFinished(folder.remove);
  const file = join(folder.path, 'results.jsonl');
  for (const result of results) saveResult(file, { seed: '1', build: buildHash(), exitCode: 0, ...result });
  const child = startChild('chaos/main.ts', {
    args: ['--json', '--results', file, ...args],
    execArgv: ['--import', 'tsx'],
  });
  return { code: (await child.exited).code, log: child.stderr, totals: child.messages[0] };
}

test('the pieces add up to ten million messages and two thousand faults, a third on each topology', () => {
  for (const name of TOPOLOGIES) {
    const own = PIECES.filter(({ topology }) => topology === name);
    expect(sum(own, 'messages')).toBeGreaterThanOrEqual(10_000_000 / 3);
    expect(sum(own, 'faults')).toBeGreaterThanOrEqual(2000 / 3);
  }
});

test('a list chooses pieces', () => {
  expect(choosePieces('7,2-4,3').map(({ number }) => number)).toEqual([2, 3, 4, 7]);
  for (const list of ['', '0', '4-2', '1-', 'x', `${PIECES.length + 1}`])
    expect(() => choosePieces(list)).toThrow('from 1 to');
});

test('saved results are added up, and a second try hides no failure', async () => {
  const figures = (confirmed, longest, lost = 0) => ({ confirmed, 'longest standstill, ms': longest, lost });
  const { code, log, totals } = await chaos(
    [
      { piece: 1, topology: 'standalone', figures: figures(10, 1500, 2), exitCode: 1 },
      { piece: 1, topology: 'standalone', figures: figures(20, 1200) },
      { piece: 3, topology: 'sentinel', exitCode: 2, build: 'older' },
    ],
    '--totals',
  );
  expect(totals.standalone).toEqual({ pieces: 2, 'failed pieces': 1, ...figures(30, 1500, 2) });
  expect(log).toMatch(/failed: 1,3\n.*another build.*: 3\n.*still to run: 2,4,5,/);
  expect(code).toBe(1);
});

test('a long run leaves out the pieces that have a result', async () => {
  const { code, log } = await chaos(
    PIECES.map(({ number, topology }) => ({ piece: number, topology })),
    '--long',
  );
  expect(log).not.toMatch(/Piece/);
  expect(code).toBe(0);
});
