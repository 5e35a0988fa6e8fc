import { pause } from '../util/timers.js';
import { type Info, offsetOfReplicas } from './info.js';

const POLL_GAP = 100;
/** A replica reports its offset every second, so one that has not moved for this long has stopped. */
const LONGEST_STANDSTILL = 1500;

/**
 * Returns whether so many replicas get all that was written until now, and waits for as long as they keep moving.
 * `WAIT` gives up after a second and each new one aims at a later offset, so replicas that are steadily further behind
 * than that would never satisfy it.
 */
export async function replicasCatchUp(count: number, readInfo: () => Promise<Info>): Promise<boolean> {
  const first = await readInfo();
  const target = Number(first.master_repl_offset);
  let [offset, movedAt] = [offsetOfReplicas(first, count), performance.now()];
  while (offset >= 0 && offset < target && performance.now() - movedAt < LONGEST_STANDSTILL) {
    await pause(POLL_GAP);
    const info = await readInfo();
    // After a failover, offsets count another server's writes.
    if (info.master_replid !== first.master_replid) return false;
    const latest = offsetOfReplicas(info, count);
    if (latest > offset) movedAt = performance.now();
    offset = latest;
  }
  return offset >= target;
}
