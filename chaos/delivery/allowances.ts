import { LEASE } from '../settings.js';
import { SECOND, type Span } from './backlog.js';
import type { PastFault } from './history.js';

/** How long healthy work may stand still with no fault to blame, on a busy machine. */
export const STALL_LIMIT = 3000;

/** A killed worker's messages go to another within this time. */
const TAKEOVER = 5000;
/** Workers that lose Redis together have this long to return, and a silent socket is replaced after as long. */
const RETURN = 5000;
/** A worker that alone loses its connection has this long to return. */
const LONE_RETURN = 2000;

/**
 * What a fault may hold up:
 * - `held`: the runs of the worker that it struck, and the messages that this worker may hold or keep waiting;
 * - `publishes`: producers' publishes, and ticks;
 * - `delays`: delayed messages, and ticks.
 */
export type Reach = 'everything' | 'held' | 'publishes' | 'delays';

interface Allowance {
  reaches: Reach[];
  /** How long that may go on after the fault was mended. */
  grace: number;
  /** The grace counts from the start of the fault, since the other workers do not wait for a replacement. */
  isInstant?: true;
  /** It also covers all that came before it. */
  isFirst?: true;
}

const outage: Allowance = { reaches: ['everything'], grace: RETURN };
/** Redis has not seen the worker go, so it waits for the lease. */
const deathInOutage: Allowance = { reaches: ['everything'], grace: RETURN + LEASE };
const lostConnections: Allowance = { reaches: ['everything'], grace: LONE_RETURN };
const stoppedWorker: Allowance = { reaches: ['held'], grace: 0 };

/** A fault that is not listed explains no standstill. */
const ALLOWANCES: Record<string, Allowance> = {
  'kill-worker': { reaches: ['held'], grace: TAKEOVER, isInstant: true },
  'freeze-worker': stoppedWorker,
  starvation: stoppedWorker,
  'isolate-worker': { reaches: ['held'], grace: LONE_RETURN },
  'silence-sockets': { reaches: ['held', 'publishes'], grace: 0 },
  'stall-sender': { reaches: ['publishes'], grace: 0 },
  'cut-connections': lostConnections,
  'drop-replies': lostConnections,
  'late-requests': lostConnections,
  'kill-fleet': { reaches: ['everything'], grace: TAKEOVER },
  // The waits in the recording are those of the old release and of the recorder's own pause.
  upgrade: { ...deathInOutage, isFirst: true },
  'clock-back': { reaches: ['delays'], grace: 0 },
  'crowd-memory': { reaches: ['publishes'], grace: 0 },
  // Handlers that wait for room take up their slots.
  'fill-memory': { reaches: ['everything'], grace: 0 },
  'move-slot': { reaches: ['everything'], grace: 0 },
  'freeze-redis': { reaches: ['everything'], grace: 0 },
  'kill-redis': outage,
  'kill-worker-and-redis': deathInOutage,
  'kill-replica': outage,
  'kill-primary': outage,
  'freeze-primary': outage,
  'planned-failover': outage,
  'quiet-failover': outage,
};

/** A stretch of time in which a fault may hold work up. How long the fleet really took to recover has no part in it. */
export interface Cover extends Span {
  reaches: Reach[];
  worker: string | undefined;
}

/** In the order in which they begin. */
export function coversOf(faults: PastFault[]): Cover[] {
  const covers = faults.flatMap(({ name, from, mendedAt, effect }): Cover[] => {
    const allowance = ALLOWANCES[name];
    if (!allowance) return [];
    const { reaches, grace, isInstant, isFirst } = allowance;
    const worker = effect && 'worker' in effect ? effect.worker : undefined;
    return [{ from: isFirst ? -Infinity : from, to: (isInstant ? from : mendedAt) + grace, reaches, worker }];
  });
  return covers.sort((a, b) => a.from - b.from);
}

/** How long after a fault is mended it takes to show work that stays stuck. It is 0 unless it may hold up everything. */
export function timeToShowStall(fault: string): number {
  const allowance = ALLOWANCES[fault];
  return allowance?.reaches.includes('everything') ? allowance.grace + STALL_LIMIT + SECOND : 0;
}

/** How much of a stretch of time none of the covers takes in. They must be in the order in which they begin. */
export function uncovered(start: number, end: number, covers: Span[]): number {
  let [open, reached] = [0, start];
  for (const { from, to } of covers) {
    if (from >= end) break;
    open += Math.max(from - reached, 0);
    reached = Math.max(reached, to);
  }
  return open + Math.max(end - reached, 0);
}
