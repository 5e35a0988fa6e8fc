import { defineConfig } from 'vitest/config';
import { clientForVitest } from './scripts/dashboard-client.mjs';
import { luaForVitest } from './scripts/lua-modules.mjs';
import { toolsPath } from './scripts/setup/programs.mjs';

// Tests whose point is their size or their length. `npm run test:slow` runs them, and CI runs both kinds.
const SLOW = 'test/**/*.slow.test.ts';
// These runs start dozens of processes. Beside other files, their short leases would lapse for want of CPU time.
const CHAOS = 'test/chaos/run.test.ts';

export default defineConfig({
  plugins: [luaForVitest, clientForVitest],
  test: {
    env: { PATH: toolsPath },
    setupFiles: ['test/support/vitest-setup.ts'],
    // Most tests wait for servers, so even two cores can take three files. More would put the deadline tests at risk.
    maxWorkers: 3,
    testTimeout: 150_000,
    hookTimeout: 60_000,
    projects: [
      { extends: true, test: { name: 'main', include: ['test/**/*.test.ts'], exclude: [CHAOS, SLOW] } },
      { extends: true, test: { name: 'slow', include: [SLOW] } },
      { extends: true, test: { name: 'chaos', include: [CHAOS], sequence: { groupOrder: 1 } } },
    ],
  },
});
