import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { readLedger } from '../../chaos/ledger.js';
import { startChild } from '../support/index.js';

const MESSAGES = 1000;

/** Runs the command, and returns its exit code with the figures and the ledger of the one run. */
export async function chaos(run: string, faults: string[], { messages = MESSAGES, expectedCode = 0 } = {}) {
  const sizes = ['--messages', messages, '--rate', messages / 8, '--faults', faults.length];
  const args = [run, '--json', '--keep', '--seed', '1', ...sizes, '--only', faults];
  const child = startChild('chaos/main.ts', { args: args.map(String), execArgv: ['--import', 'tsx'] });
  expect((await child.exited).code, child.stderr).toBe(expectedCode);
  const folder = /ledger and logs are in (.+)/.exec(child.stderr)[1];
  const ledger = [...readLedger(join(folder, 'ledger'))];
  rmSync(folder, { recursive: true });
  return { figures: child.messages[0][run], ledger };
}

export async function breaksNoPromise(run: string, faults: string[]) {
  const result = await chaos(run, faults);
  expect(result.figures).toMatchObject({ faults: faults.length, lost: 0, 'out of order': 0, stalled: 0 });
  expect(result.figures.confirmed).toBeGreaterThanOrEqual(MESSAGES);
  for (const name of ['dead letters', 'reused steps', 'follow-ups', 'ticks']) {
    expect(result.figures[name], name).toBeGreaterThan(0);
  }
  return result;
}
