// `WAIT` gives up after a second, and each new one aims at a later offset. Replicas that are steadily further behind
// than that would never satisfy it. So once it has failed, a server's replicas are followed by their offsets instead.
import { pause } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import { type Info, offsetOfReplicas, responsiveReplicas } from './info.js';

const POLL_GAP = 100;
/** A replica that answers may only lag behind a quiet primary, so it is given longer to move than a silent one. */
const LONGEST_STANDSTILL = { answering: 8 * SECOND, silent: 1500 };
const LONGEST_LAG = 30 * SECOND;

/** The `run_id` of each server whose replicas lag. It outlasts a socket, which is dropped when `WAIT` fails. */
export const laggingServers = new Set<string>();

/**
 * Returns whether so many replicas get all that was written before the call, and waits while they keep moving.
 * `isUnchanged` says of each `INFO` whether those replicas can still be trusted.
 */
export async function replicasCatchUp(
  runId: string,
  count: number,
  readInfo: () => Promise<Info>,
  isUnchanged: (info: Info) => boolean,
): Promise<boolean> {
  const startedAt = performance.now();
  const first = await readInfo();
  const target = Number(first.master_repl_offset);
  let [info, reached, movedAt] = [first, -1, performance.now()];
  // A service may hide the offsets, and after a failover they count another server's writes.
  while (target > 0 && info.master_replid === first.master_replid && isUnchanged(info)) {
    const [offset, now] = [offsetOfReplicas(info, count), performance.now()];
    if (offset >= target) {
      if (now - startedAt < SECOND) laggingServers.delete(runId);
      return true;
    }
    if (!(offset > 0)) break;
    if (offset > reached) [reached, movedAt] = [offset, now];
    const patience = LONGEST_STANDSTILL[responsiveReplicas(info) >= count ? 'answering' : 'silent'];
    if (now - movedAt > patience || now - startedAt > LONGEST_LAG) return false;
    await pause(POLL_GAP);
    info = await readInfo();
  }
  laggingServers.delete(runId);
  return false;
}
