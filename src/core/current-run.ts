import { AsyncLocalStorage } from 'node:async_hooks';
import { processWide } from './process-wide.js';
import type { Redaction } from './redact.js';

/** The run of a handler, as its publishes and its span see it. */
export interface CurrentRun {
  readonly hasEnded: boolean;
  /** Says that a publish of the run is waiting for room in a topic or, with no topic, that it no longer is. */
  noteWaitingForRoom(topic: string | undefined): void;
  /** What takes the hidden values of its messages out of an error, if their topic hides any. */
  redaction(): Redaction | undefined;
}

/**
 * Lets a publish tell which handler it comes from. Before Node 24 this slows every promise in a process that has run a
 * handler. It cannot wait for the first publish, since handlers that were already running would then not be recognised.
 */
class RunTracker {
  readonly #storage = new AsyncLocalStorage<CurrentRun>();

  track<Run extends CurrentRun>(run: Run, work: (run: Run) => unknown): unknown {
    return this.#storage.run(run, work, run);
  }

  /** A timer or a promise that a handler left behind keeps the run's context, but no longer counts as that handler. */
  publishingRun(): CurrentRun | undefined {
    const run = this.#storage.getStore();
    return run?.hasEnded ? undefined : run;
  }
}

/** One for the process, since a handler may publish through another bus, or another copy of the package. */
export const runTracker = processWide('runs', () => new RunTracker());
