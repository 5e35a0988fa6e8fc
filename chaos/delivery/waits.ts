import type { Span } from './backlog.js';
import { type GroupHistory, isFinal, keyOf, type Published, type Run, runsBy } from './history.js';

/** The time from when nothing of its own key kept a message from starting, until it started. */
export interface Wait extends Span {
  run: Run;
  /** The run that it had to wait for: its own last, or the last of its key. */
  after: Run | undefined;
}

/** The time from which a message was certainly waiting. It is infinitely late for one that was never confirmed. */
function joinedAt({ confirmedAt, dueAt, calledAt, tick }: Published): number {
  if (dueAt === undefined) return confirmedAt;
  return tick ? dueAt : confirmedAt + dueAt - calledAt;
}

function* waitsOfKey(runs: Run[]): Generator<Wait> {
  let after: Run | undefined;
  for (const run of runs) {
    // A run that a fault cut short has no end, or a late one, and the faults' allowances count from its start.
    const freedAt = after && (after.endedAt <= run.startedAt ? after.endedAt : after.startedAt);
    const isRepeat = after?.message === run.message && isFinal(after);
    if (!isRepeat) yield { run, after, from: Math.max(joinedAt(run.message), freedAt ?? -Infinity), to: run.startedAt };
    after = run;
  }
}

/** The time from when each message joined the group until its first run, behind its key as well. */
export function arrivalsOf({ runsOf }: GroupHistory): Span[] {
  return Array.from(runsOf, ([message, runs]) => ({ from: joinedAt(message), to: (runs[0] as Run).startedAt }));
}

/** The wait before each run of a group. A message with no key waits for no other. */
export function* waitsOf({ runs }: GroupHistory): Generator<Wait> {
  for (const ofKey of runsBy(runs, (message) => keyOf(message) ?? message).values()) yield* waitsOfKey(ofKey);
}
