import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { clientForVitest } from './scripts/dashboard-client.mjs';
import { luaForVitest } from './scripts/lua-modules.mjs';
import { toolsPath } from './scripts/setup/programs.mjs';
import { bundledSource } from './test/support/bundled-source.js';
import { LongestFirst } from './test/support/longest-first.js';

// Tests whose point is their size or their length. `npm run test:slow` runs them, and CI runs both kinds.
const SLOW = 'test/**/*.slow.test.ts';
// These runs start dozens of processes. Beside other files, their short leases would lapse for want of CPU time.
const CHAOS = 'test/chaos/run.test.ts';
const SLOW_CHAOS = 'test/chaos/run.slow.test.ts';

const filesPerCore = (count: number) => Math.min(Math.ceil(count * availableParallelism()), 16);

const plugins = [bundledSource(), luaForVitest, clientForVitest];
const common = {
  env: { PATH: toolsPath },
  setupFiles: ['test/support/vitest-setup.ts'],
  testTimeout: 150_000,
  hookTimeout: 60_000,
};

export default defineConfig({
  test: {
    ...common,
    globalSetup: ['test/support/global-setup.ts'],
    sequence: { sequencer: LongestFirst },
    // Most tests wait for servers, so a core can take several files. A project that inherited this setting through
    // `extends` would ignore `--maxWorkers`.
    maxWorkers: filesPerCore(3),
    // The projects run one after another.
    projects: [
      { name: 'main', include: ['test/**/*.test.ts'], exclude: [CHAOS, SLOW] },
      { name: 'chaos', include: [CHAOS] },
      { name: 'slow', include: [SLOW], exclude: [SLOW_CHAOS], maxWorkers: filesPerCore(1.5) },
      { name: 'slow-chaos', include: [SLOW_CHAOS] },
    ].map((project, groupOrder) => ({ plugins, test: { ...common, ...project, sequence: { groupOrder } } })),
  },
});
