import { formatSize } from '../util/units.js';

/** 'backlog 1.2mb, failures 40kb': the largest kind first, and none that takes nothing. */
export const describeUsage = (usage: object): string =>
  Object.entries(usage)
    .filter(([, bytes]) => bytes > 0)
    .sort(([, a], [, b]) => b - a)
    .map(([kind, bytes]) => `${kind} ${formatSize(bytes)}`)
    .join(', ');
