import type { Recorder } from './ledger.js';
import { LEASE } from './settings.js';

const GAP = 100;

/** Records each time that this process's event loop stands still for longer than a lease, as a starved machine's can. */
export function watchForStarvation(worker: string, record: Recorder): void {
  let last = Date.now();
  setInterval(() => {
    const now = Date.now();
    if (now - last > LEASE + GAP) record({ event: 'starvation', worker, from: last });
    last = now;
  }, GAP).unref();
}
