import { setTimeout as sleep } from 'node:timers/promises';

/** Well past every lease, backoff and probe interval of a run. */
const NO_PROGRESS_TIMEOUT = 20_000;

/** Waits until nothing is left, or what is left has stopped shrinking. The checker judges the rest. */
export async function drain(countLeft: () => Promise<number>): Promise<void> {
  let least = Infinity;
  for (let shrankAt = Date.now(); least > 0 && Date.now() - shrankAt < NO_PROGRESS_TIMEOUT; await sleep(100)) {
    const left = await countLeft();
    if (left < least) [least, shrankAt] = [left, Date.now()];
  }
}
