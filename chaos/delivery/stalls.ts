import type { Verdict, Violation } from '../verdict.js';
import { type Cover, coversOf, type Reach, STALL_LIMIT, uncovered } from './allowances.js';
import { busySeconds, SECOND, type Span } from './backlog.js';
import { type GroupHistory, type History, type Published, type Run, runsBy } from './history.js';
import { arrivalsOf, type Wait, waitsOf } from './waits.js';

/** A call that was on its way when its worker was struck may still fetch what was published this much later. */
const LAST_FETCH = 1000;

/** A stretch of time in which something stood still, and how much of it no fault explains. */
interface Standstill extends Span {
  what: string;
  unexplained: number;
}

type Publish = Span & { name: string };

/** Backlogs are known only to the second, so shorter waits are not looked into. */
const isLong = ({ from, to }: Span): boolean => to < Infinity && to - from > SECOND;
const has = ({ reaches }: Cover, reach: Reach): boolean => reaches.includes(reach);

/** The worst part of a wait. Whatever waits behind a backlog stands still only between the `moves` of that backlog. */
function standstillIn(what: string, { from, to }: Span, moves: number[], covers: Cover[]): Standstill {
  let worst: Standstill = { what, from, to, unexplained: 0 };
  let movedAt = from;
  for (const time of [...moves.filter((move) => move > from && move < to).sort((a, b) => a - b), to]) {
    const unexplained = time - movedAt > worst.unexplained ? uncovered(movedAt, time, covers) : 0;
    if (unexplained > worst.unexplained) worst = { what, from: movedAt, to: time, unexplained };
    movedAt = time;
  }
  return worst;
}

function holdsUp(cover: Cover, { run: { message }, after }: Wait, isLimited: boolean): boolean {
  if (has(cover, 'everything')) return true;
  if (has(cover, 'delays') && message.dueAt !== undefined) return true;
  if (has(cover, 'publishes') && message.tick) return true;
  if (!has(cover, 'held')) return false;
  // The worker may have fetched the message, its key or the whole of its tenant's limit.
  return isLimited || after?.worker === cover.worker || message.calledAt <= cover.from + LAST_FETCH;
}

/** The index of the first run that started after a time. */
function firstAfter(runs: Run[], time: number): number {
  let [low, high] = [0, runs.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((runs[middle] as Run).startedAt > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * A message moves up while its group works off a backlog, and when an older message of its tenant starts. Messages that
 * pass it without having waited count for nothing, so a stuck key, tenant or partition shows however well the rest flows.
 */
function* messageStandstills(
  group: GroupHistory,
  busy: number[],
  covers: Cover[],
  isLimited: boolean,
): Generator<Standstill> {
  const { name, runs } = group;
  const byTenant = runsBy(runs, ({ tenant }) => tenant ?? '');
  for (const wait of waitsOf(group)) {
    if (!isLong(wait)) continue;
    const { run, from, to } = wait;
    const own = covers.filter((cover) => cover.to > from && cover.from < to && holdsUp(cover, wait, isLimited));
    const what = `${name}: ${run.message.name} waited to start`;
    // Behind a backlog most waits are long, and going through the tenant's runs for each would take minutes.
    if (standstillIn(what, wait, busy, own).unexplained <= SECOND) continue;
    const peers = byTenant.get(run.message.tenant ?? '') as Run[];
    const meanwhile = peers.slice(firstAfter(peers, from), firstAfter(peers, to));
    const moves = meanwhile.filter(({ message }) => message.calledAt <= from).map(({ startedAt }) => startedAt);
    yield standstillIn(what, wait, [...busy, ...moves], own);
  }
}

/** The handlers take milliseconds, so a long run has waited for a step or a publish. */
function* runStandstills({ name, runs }: GroupHistory, busy: number[], covers: Cover[]): Generator<Standstill> {
  for (const { message, worker, startedAt: from, endedAt: to, stepTimes = [] } of runs) {
    if (!isLong({ from, to })) continue;
    const own = covers.filter((cover) => has(cover, 'everything') || cover.worker === worker);
    yield standstillIn(`${name}: ${message.name} ran on ${worker}`, { from, to }, [...busy, ...stepTimes], own);
  }
}

/** The producers' waits for their confirms. A handler's publish is part of its run, and a first one of starting up. */
function publishesOf(messages: Published[]): Publish[] {
  return messages
    .filter(({ byHandler, atStart, tick, confirmedAt }) => !byHandler && !atStart && !tick && confirmedAt < Infinity)
    .map(({ name, calledAt, confirmedAt }) => ({ name, from: calledAt, to: confirmedAt }));
}

function* publishStandstills(publishes: Publish[], busy: number[], covers: Cover[]): Generator<Standstill> {
  const own = covers.filter((cover) => has(cover, 'everything') || has(cover, 'publishes'));
  for (const publish of publishes.filter(isLong)) {
    yield standstillIn(`${publish.name} waited for its confirm`, publish, busy, own);
  }
}

/** The time in which any standstill would have counted: no fault held up everything, and there was no backlog. */
function secondsWatched({ beganAt, endedAt }: History, covers: Cover[], busy: number[]): number {
  const outages = covers.filter((cover) => has(cover, 'everything'));
  const blind = [...outages, ...busy.map((from) => ({ from, to: from + SECOND }))].sort((a, b) => a.from - b.from);
  return Math.round(uncovered(beganAt, endedAt, blind) / SECOND);
}

/** Finds the healthy work that stood still for longer than the faults explain. */
export function checkStalls(history: History, tenantLimits: Record<string, number>): Verdict {
  const covers = coversOf(history.faults);
  const publishes = publishesOf(history.messages);
  const busyPublishing = busySeconds(publishes);
  const groups = history.groups.map((group) => ({ group, busy: busySeconds(arrivalsOf(group)) }));
  const sources = groups.flatMap(({ group, busy }) => [
    messageStandstills(group, busy, covers, group.name in tenantLimits),
    runStandstills(group, [...busy, ...busyPublishing], covers),
  ]);

  const violations: Violation[] = [];
  let longest = 0;
  for (const source of [...sources, publishStandstills(publishes, busyPublishing, covers)]) {
    for (const { what, from, to, unexplained } of source) {
      longest = Math.max(longest, unexplained);
      if (unexplained <= STALL_LIMIT) continue;
      violations.push({
        kind: 'stalled',
        detail: `${what} from ${from} to ${to}; no fault explains ${unexplained} ms`,
      });
    }
  }
  const watched = secondsWatched(history, covers, [...busyPublishing, ...groups.flatMap(({ busy }) => busy)]);
  return { figures: { 'seconds watched': watched, 'longest standstill, ms': longest }, violations };
}
