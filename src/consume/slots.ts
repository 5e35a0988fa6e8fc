import { TimeoutError } from '../util/errors.js';
import { type Link, LinkedList } from '../util/linked-list.js';
import { Alarm } from '../util/timers.js';
import { formatDuration } from '../util/units.js';
import type { Ending, Invoker, Run } from './run.js';

/** The runs in progress. They all have the same timeout, so one timer serves them all. */
export class Slots implements Iterable<Run> {
  /** In the order in which they will time out. */
  readonly #runs = new LinkedList<Run>();
  readonly #alarm = new Alarm(() => this.#expire());
  readonly #invoke: Invoker;
  readonly #timeout: number;
  readonly #onEnd: (run: Run, ending: Ending) => void;
  #overdue = 0;
  /** The time of the last heartbeat. It stands for the end of each run since, which saves reading the clock for each. */
  #lookedAt = 0;
  #longestSuccess = -Infinity;

  constructor(invoke: Invoker, timeout: number, onEnd: (run: Run, ending: Ending) => void) {
    this.#invoke = invoke;
    this.#timeout = timeout;
    this.#onEnd = onEnd;
  }

  get used(): number {
    return this.#runs.size;
  }

  /** How many handlers are still running, though their runs have been ended. */
  get overdue(): number {
    return this.#overdue;
  }

  /** About how long the longest run took that has succeeded since the last call, if any has. */
  takeLongestSuccess(now: number): number | undefined {
    const longest = this.#longestSuccess;
    this.#lookedAt = now;
    this.#longestSuccess = -Infinity;
    return longest > -Infinity ? Math.max(Math.floor(longest), 0) : undefined;
  }

  [Symbol.iterator](): Iterator<Run> {
    return this.#runs.items().values();
  }

  start(run: Run): void {
    const slot = this.#runs.add(run);
    run.slot = slot;
    this.#alarm.set(run.startedAt + this.#timeout);
    try {
      Promise.resolve(this.#invoke(run)).then(
        () => this.#end(slot, 'returned'),
        (thrown) => this.#end(slot, { thrown }),
      );
    } catch (thrown) {
      queueMicrotask(() => this.#end(slot, { thrown }));
    }
  }

  /** Restarts a run's timeout. The time since its last progress counts as that of a successful run. */
  noteProgress(run: Run, now: number): void {
    this.#longestSuccess = Math.max(this.#longestSuccess, now - run.activeAt);
    run.activeAt = now;
    if (run.slot) this.#runs.moveToEnd(run.slot);
  }

  /** Ends every run, without waiting for its handler. */
  cutShort(reason: Error): void {
    this.#alarm.clear();
    while (this.#runs.first) this.#abandon(this.#runs.first, reason, 'cut short');
  }

  /** The handler has returned or thrown. */
  #end(slot: Link<Run>, ending: Ending): void {
    const run = slot.item;
    // If one of several steps throws, the others go on. Their results must be stored, or they could not be undone.
    if (run.hasOpenSteps) {
      run.afterSteps(() => this.#end(slot, ending));
      return;
    }
    if (!this.#runs.remove(slot)) {
      this.#overdue--;
      return;
    }
    if (ending === 'returned') this.#longestSuccess = Math.max(this.#longestSuccess, this.#lookedAt - run.activeAt);
    this.#onEnd(run, ending);
  }

  /** Frees a run's slot while its handler may still be running. */
  #abandon(slot: Link<Run>, reason: Error, ending: Ending): void {
    slot.item.abort(reason);
    this.#runs.remove(slot);
    this.#overdue++;
    this.#onEnd(slot.item, ending);
  }

  #expire(): void {
    const now = performance.now();
    for (let slot = this.#runs.first; slot; slot = this.#runs.first) {
      const run = slot.item;
      if (now < run.activeAt + this.#timeout) {
        this.#alarm.set(run.activeAt + this.#timeout);
        return;
      }
      const thrown = new TimeoutError(`The handler did not finish within ${formatDuration(this.#timeout)}`);
      // Waiting for Redis is no failure of the handler's.
      this.#abandon(slot, thrown, run.isWaitingForRedis ? 'cut short' : { thrown, isTimeout: true });
    }
  }
}
