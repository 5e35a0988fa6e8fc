// Judges a ledger by the promises alone. Nothing here, or in what it imports, comes from the library.
import type { Entry } from '../ledger.js';
import { countByKind, type Verdict, type Violation } from '../verdict.js';
import { Excuses } from './excuses.js';
import { type GroupHistory, isFinal, type Published, type Run, readHistory, runsBy } from './history.js';
import { checkOrder, overlaps } from './order.js';
import { checkStalls } from './stalls.js';
import { checkSteps, countSteps } from './steps.js';
import { checkTicks } from './ticks.js';
import { checkCancels, checkDelays } from './timers.js';

const isConfirmed = ({ confirmedAt }: Published): boolean => confirmedAt < Infinity;

/** A cancel with no answer may have gone either way, but the same way for every group. */
function isOwed(message: Published, groups: GroupHistory[]): boolean {
  const { cancel } = message;
  if (!cancel || cancel.answer === false) return isConfirmed(message);
  return cancel.answer === undefined && groups.some(({ runsOf }) => runsOf.has(message));
}

/** A confirmed message must have been handled, or be a dead letter because its handler made it one. */
function* checkAccounts(group: GroupHistory, owed: Published[]): Generator<Violation> {
  const { name, runsOf, letters, tally } = group;
  const missing = owed.filter((message) => {
    const due = letters.has(message) ? 'dead' : 'handled';
    return !runsOf.get(message)?.some(({ outcome }) => outcome === due);
  });

  // Redis says how many messages it still holds, but not which. They are taken to be the newest of the missing.
  for (const message of missing.slice(0, Math.max(missing.length - tally.unsettled, 0))) {
    yield { kind: 'lost', detail: `${name}: ${message.name} was confirmed, and did not end as its handler asked` };
  }
  if (tally.unsettled > 0) {
    const detail = `${name}: Redis still holds ${tally.unsettled} messages that no worker takes`;
    yield { kind: 'stranded', count: tally.unsettled, detail };
  }

  // This sees what the runs cannot: a second copy that passed for a repeat, or a loss of what had been handled already.
  const stored = tally.settled + tally.unsettled;
  const known = new Set([...owed, ...runsOf.keys()].map((message) => message.name));
  const count = Math.max(tally.settled - known.size, owed.length - stored);
  if (count > 0) {
    yield { kind: 'miscounted', count, detail: `${name}: Redis counts ${stored} messages for ${owed.length}` };
  }
}

function* checkTenantLimit(
  { name, runs }: GroupHistory,
  limit: number | undefined,
  excuses: Excuses,
): Generator<Violation> {
  if (limit === undefined) return;
  for (const [tenant, own] of runsBy(runs, (message) => message.tenant)) {
    for (const breach of overlaps(own, limit, excuses)) {
      yield { kind: 'over the limit', detail: `${name}, tenant ${tenant}: ${breach}` };
    }
  }
}

/** Each run that is no retry, with the latest run that should have made it needless. */
function* repeats({ runsOf }: GroupHistory): Generator<[earlier: Run, later: Run]> {
  for (const runs of runsOf.values()) {
    for (const [index, run] of runs.entries()) {
      const before = runs.slice(0, index);
      const earlier = before.findLast(({ attempt }) => attempt === run.attempt) ?? before.findLast(isFinal);
      if (earlier) yield [earlier, run];
    }
  }
}

function* checkRepeats(group: GroupHistory, excuses: Excuses): Generator<Violation> {
  for (const [earlier, later] of repeats(group)) {
    if (excuses.explainsRepeat(earlier, later) || excuses.explainsLateStart(later)) continue;
    const [first, second] = [earlier, later].map(({ worker, startedAt }) => `on ${worker} at ${startedAt}`);
    yield { kind: 'unexplained duplicates', detail: `${group.name}: ${later.message.name} ran ${first} and ${second}` };
  }
}

/** Checks that each of the groups got what it was promised. `tenantLimits` has the groups that limit each tenant's runs. */
export function check(
  entries: Iterable<Entry>,
  groupNames: readonly string[],
  tenantLimits: Record<string, number> = {},
): Verdict {
  const history = readHistory(entries, groupNames);
  const { messages, groups, faults, clock } = history;
  const owed = messages.filter((message) => isOwed(message, groups));
  const stalls = checkStalls(history, tenantLimits);
  const excuses = new Excuses(faults);
  const ofGroups = groups.flatMap((group) => [
    ...checkAccounts(group, owed),
    ...checkOrder(group, excuses),
    ...checkTenantLimit(group, tenantLimits[group.name], excuses),
    ...checkDelays(group, clock),
    ...checkRepeats(group, excuses),
    ...checkSteps(group, excuses),
  ]);
  const violations = [...ofGroups, ...checkCancels(history), ...checkTicks(history), ...stalls.violations];
  const count = (matches: (message: Published) => unknown): number => messages.filter(matches).length;
  const starvations = faults.filter(({ name }) => name === 'starvation').length;
  const total = (of: (group: GroupHistory) => number): number => groups.reduce((sum, one) => sum + of(one), 0);
  const figures = {
    faults: faults.length - starvations,
    'starved workers': starvations,
    confirmed: count(isConfirmed),
    'repeated publishes': count(({ calls }) => calls > 1),
    'follow-ups': count((message) => message.byHandler && isConfirmed(message)),
    'publishes with no room': count(({ foundNoRoom, byHandler }) => foundNoRoom && !byHandler),
    'follow-ups with no room': count(({ foundNoRoom, byHandler }) => foundNoRoom && byHandler),
    'cancels in time': count(({ cancel }) => cancel?.answer === true),
    'cancels too late': count(({ cancel }) => cancel?.answer === false),
    ticks: count(({ tick }) => tick),
    'handler runs': total(({ runs }) => runs.length),
    'dead letters': total(({ letters }) => letters.size),
    redrives: total(({ redriven }) => redriven.size),
    ...countSteps(groups),
    ...stalls.figures,
    duplicated: total((group) => [...repeats(group)].length),
    ...countByKind(violations, [
      'unexplained duplicates',
      'lost',
      'stranded',
      'out of order',
      'over the limit',
      'early',
      'stalled',
      'wrong cancels',
      'wrong ticks',
      'miscounted',
      'repeated steps',
      'wrong step results',
    ]),
  };
  return { figures, violations };
}
