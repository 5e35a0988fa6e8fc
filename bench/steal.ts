import { readFileSync } from 'node:fs';
import type { Figures } from './trials/load.js';

const STEAL = 7;
const TRIES = 3;

/** The share of CPU time that the host may take from a trial before it counts as disturbed. */
export const TOLERATED_STEAL = 0.03;

/** The first line of /proc/stat, which only Linux has. */
function cpuTicks(): number[] {
  if (process.platform !== 'linux') return [];
  return readFileSync('/proc/stat', 'utf8')
    .split(/\s+/, STEAL + 2)
    .slice(1)
    .map(Number);
}

/**
 * On a virtual machine, other guests of the host can slow a trial by half. A disturbed trial is therefore repeated,
 * and the least disturbed is kept whatever its result. Its `steal` is the share of CPU time that the host took.
 */
export async function undisturbed(trial: () => Promise<Figures>): Promise<Figures> {
  let best = { steal: Infinity };
  for (let tries = 0; tries < TRIES && best.steal > TOLERATED_STEAL; tries++) {
    const before = cpuTicks();
    const figures = await trial();
    const spent = cpuTicks().map((ticks, index) => ticks - (before[index] as number));
    const steal = (spent[STEAL] ?? 0) / spent.reduce((sum, ticks) => sum + ticks, 1);
    if (steal < best.steal) best = { ...figures, steal };
  }
  return best;
}
