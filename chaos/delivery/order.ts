import type { Violation } from '../verdict.js';
import type { Excuses } from './excuses.js';
import { type GroupHistory, isFinal, keyOf, type Published, type Run, runsBy } from './history.js';

// Of two messages with one key, one is promised to come first if its last `publish` call came before the other's first:
// a repeated call may have taken its place at any of its tries. A delayed message takes its place when it is due,
// and a redriven one when it is redriven.
const hasPlace = ({ confirmedAt, dueAt, tick, isRedriven }: Published): boolean =>
  confirmedAt < Infinity && (tick || dueAt === undefined) && !isRedriven;

/** A message began before an earlier one had ended at all. No fault excuses that. */
function* overtakings(runs: Run[]): Generator<string> {
  const endings = new Map<Published, number>();
  const firstRuns = new Map<Published, Run>();
  for (const run of runs) {
    const { message } = run;
    if (!firstRuns.has(message)) firstRuns.set(message, run);
    if (isFinal(run)) endings.set(message, Math.min(run.endLine, endings.get(message) ?? Infinity));
  }

  const ahead = [...endings].filter(([message]) => hasPlace(message)).sort(([a], [b]) => b.lastCall - a.lastCall);
  let slowest: [message: Published, endLine: number] | undefined;
  for (const [message, { startLine }] of [...firstRuns].sort(([a], [b]) => a.firstCall - b.firstCall)) {
    for (let next = ahead.at(-1); next && next[0].lastCall < message.firstCall; next = ahead.at(-1)) {
      if (!slowest || next[1] > slowest[1]) slowest = next;
      ahead.pop();
    }
    if (slowest && slowest[1] > startLine) yield `${message.name} started before ${slowest[0].name} had ended`;
  }
}

/** A message ran again after a later one had begun, which shows that Redis had stored its outcome and forgot it. */
function* rewinds(runs: Run[], { runsOf }: GroupHistory, excuses: Excuses): Generator<string> {
  let furthest: Published | undefined;
  for (const run of runs) {
    const { message } = run;
    if (furthest && hasPlace(message) && message.lastCall < furthest.firstCall) {
      const endings = (runsOf.get(message) as Run[]).filter((other) => isFinal(other) && other.endLine < run.startLine);
      const isExcused = endings.some((ending) => excuses.explainsRepeat(ending, run, 'failover'));
      if (endings.length > 0 && !isExcused && !excuses.explainsLateStart(run)) {
        yield `${message.name} ran again after ${furthest.name} had started`;
      }
    }
    if (!furthest || message.firstCall > furthest.firstCall) furthest = message;
  }
}

/** A run started while `most` others were under way that no fault had taken out of Redis's sight. */
export function* overlaps(runs: Run[], most: number, excuses: Excuses): Generator<string> {
  let open: Run[] = [];
  for (const run of runs) {
    open = open.filter((other) => other.endLine > run.startLine);
    const rivals = open.filter((other) => !excuses.explainsRepeat(other, run));
    if (rivals.length >= most && !excuses.explainsLateStart(run)) {
      const others = rivals.map(({ message, worker }) => `${message.name} ran on ${worker}`);
      yield `${run.message.name} started on ${run.worker} while ${others.join(' and ')}`;
    }
    open.push(run);
  }
}

/** Every breach of the order per key in one group. */
export function* checkOrder(group: GroupHistory, excuses: Excuses): Generator<Violation> {
  for (const [key, runs] of runsBy(group.runs, keyOf)) {
    for (const breach of [...overtakings(runs), ...rewinds(runs, group, excuses), ...overlaps(runs, 1, excuses)]) {
      yield { kind: 'out of order', detail: `${group.name}, key ${key}: ${breach}` };
    }
  }
}
