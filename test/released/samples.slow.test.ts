import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { projectDir } from '../../scripts/setup/programs.mjs';
import { startChild } from '../support/index.js';
import { SCENARIOS } from './scenarios.js';
import { released, withoutAddresses } from './support.js';

/** The samples that `run-sample.ts` cannot run, and why. */
const WITHOUT_SCENARIO = {
  'testing-6.mjs': 'It is a test for node:test, and runs below as a program of its own.',
  'testing-28.ts': 'It is a test for Vitest, and runs below as part of this file.',
};

test('every TypeScript sample and example of 0.1.0 type-checks against the built package', async () => {
  const tsc = [join(projectDir, 'node_modules/typescript/bin/tsc'), '-p', released('')];
  const complaints = await new Promise((resolve) => {
    execFile(process.execPath, tsc, (error, stdout) => resolve(stdout || error?.message));
  });
  expect(complaints).toBeUndefined();
});

test('every sample has a scenario, or a reason why not', () => {
  expect(Object.keys({ ...SCENARIOS, ...WITHOUT_SCENARIO }).sort()).toEqual(readdirSync(released('samples')).sort());
});

test.for(Object.keys(SCENARIOS))('%s does what its page said', async (name) => {
  await using sample = startChild(new URL('run-sample.ts', import.meta.url), {
    args: [name],
    env: withoutAddresses,
    execArgv: ['--import', 'tsx'],
  });
  expect(await sample.exited, sample.stderr).toMatchObject({ code: 0 });
});

test('testing-6.mjs passes', async () => {
  await using sample = startChild(released('samples/testing-6.mjs'), { env: withoutAddresses });
  expect(await sample.exited, sample.stdout).toMatchObject({ code: 0 });
  expect(sample.stdout).toMatch(/pass 1/);
});

describe('testing-28.ts', async () => {
  const { Discard } = await import('ackline');
  vi.stubGlobal('bill', () => Promise.reject(new Discard('No amount')));
  await import('./0.1.0/samples/testing-28.js');
});
