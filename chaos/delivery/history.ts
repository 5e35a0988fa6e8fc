import type { Effect, Entry, Outcome, PublishEvent, TallyEvent, TickEvent } from '../ledger.js';
import { ServerClock } from './clock.js';

// Events are placed in two ways. A `line` is a line number in the ledger, and decides which of two events came first. A
// time, in milliseconds, says how near an event was to a fault.

export interface Published {
  name: string;
  key: string | undefined;
  tenant: string | undefined;
  /** The earliest time at which a delayed message may start. */
  dueAt: number | undefined;
  /** The lines between which it took its place in its key's order: those of its first and last `publish`. */
  firstCall: number;
  lastCall: number;
  calls: number;
  /** The times of its first call and its first confirm, which is infinitely late if there was none. */
  calledAt: number;
  confirmedAt: number;
  byHandler?: true;
  atStart?: true;
  tick?: true;
  /** Set by a call of `cancel`, and again by its answer. */
  cancel?: { at: number; answer?: boolean };
  foundNoRoom?: true;
  /** A redrive gives fresh attempts and a new place in the key's order, so its runs belong to a copy, which has this set. */
  isRedriven?: true;
}

/** One call of `message.step`. It has no `bodyLine` if its body did not start, and no `result` if it did not resolve. */
export interface StepCall {
  run: Run;
  name: string;
  callLine: number;
  calledAt: number;
  bodyLine?: number;
  result?: { value: string; line: number };
}

/** One call of a handler. One that never ended has no outcome, and its end is infinitely late. */
export interface Run {
  message: Published;
  worker: string;
  /** Counts the runs of its worker. */
  serial: number;
  attempt: number;
  outcome: Outcome | undefined;
  startLine: number;
  endLine: number;
  startedAt: number;
  endedAt: number;
  /** When each of its steps resolved. */
  stepTimes?: number[];
}

export interface PastFault {
  name: string;
  from: number;
  mendedAt: number;
  /** When the fleet had recovered. */
  to: number;
  effect: Effect | undefined;
}

export interface GroupHistory {
  name: string;
  /** In the order in which they started. */
  runs: Run[];
  runsOf: Map<Published, Run[]>;
  /** The calls of each step of each message, through all its redrives. */
  steps: Map<string, StepCall[]>;
  /** The latest copy of each message that was redriven, by name. */
  redriven: Map<string, Published>;
  letters: Set<Published>;
  tally: Pick<TallyEvent, 'settled' | 'unsettled'>;
}

/** It owes the ticks from `declaredAt` to `endedAt`. `ticks` has the times of those that ran, by the servers' clock. */
export interface ScheduleHistory {
  name: string;
  every: number;
  declaredAt: number;
  endedAt: number;
  ticks: Set<number>;
}

export interface History {
  messages: Published[];
  groups: GroupHistory[];
  /** The faults, and the times at which a busy machine froze a worker. */
  faults: PastFault[];
  schedules: ScheduleHistory[];
  clock: ServerClock;
  /** The times of the first and the last entry. */
  beganAt: number;
  endedAt: number;
}

/** A key belongs to its tenant. */
export const keyOf = ({ key, tenant }: Published): string | undefined => (key && tenant ? `${key} of ${tenant}` : key);

export const isFinal = ({ outcome }: Run): boolean => outcome === 'handled' || outcome === 'dead';

type RunId = { worker: string; run: number };
const runName = ({ worker, run }: RunId): string => `${worker} run ${run}`;

function addTo<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** Sorts runs into lists by a name that their message has, and leaves out those whose message has none. */
export function runsBy<Name>(runs: Run[], nameOf: (message: Published) => Name | undefined): Map<Name, Run[]> {
  const lists = new Map<Name, Run[]>();
  for (const run of runs) {
    const name = nameOf(run.message);
    if (name !== undefined) addTo(lists, name, run);
  }
  return lists;
}

function lookUp<Item>(items: Map<string, Item>, name: string): Item {
  const item = items.get(name);
  if (!item) throw new Error(`The ledger speaks of ${name} before introducing it`);
  return item;
}

function newMessage(
  { message: name, key, tenant, delay, byHandler, atStart }: PublishEvent,
  at: number,
  line: number,
): Published {
  const dueAt = delay === undefined ? undefined : at + delay;
  return {
    name,
    key,
    tenant,
    dueAt,
    firstCall: line,
    lastCall: line,
    calls: 1,
    calledAt: at,
    confirmedAt: Infinity,
    byHandler,
    atStart,
  };
}

/** A schedule's messages have its name as their key, and their times give their order. */
function newTick({ message: name, schedule: key, tenant, time }: TickEvent): Published {
  return {
    name,
    key,
    tenant,
    dueAt: time,
    firstCall: time,
    lastCall: time,
    calls: 1,
    calledAt: time,
    confirmedAt: time,
    tick: true,
  };
}

/** A starved worker counts as frozen. A worker also reports starvation when a fault froze it, and that is left out. */
function addStarvations(faults: PastFault[], starvations: PastFault[]): PastFault[] {
  const workerOf = ({ effect }: PastFault): string | false => effect?.kind === 'freeze' && effect.worker;
  const isFault = (one: PastFault): boolean =>
    faults.some((fault) => workerOf(fault) === workerOf(one) && fault.from <= one.to && one.from <= fault.mendedAt);
  return [...faults, ...starvations.filter((one) => !isFault(one))];
}

/** Joins the entries of a ledger into messages, runs and faults. */
export function readHistory(entries: Iterable<Entry>, groupNames: readonly string[]): History {
  const messages = new Map<string, Published>();
  const groups = new Map<string, GroupHistory>();
  const running = new Map<string, { run: Run; group: GroupHistory; calls: Map<string, StepCall> }>();
  const faults: PastFault[] = [];
  const starvations: PastFault[] = [];
  const schedules = new Map<string, ScheduleHistory>();
  const clock = new ServerClock();
  for (const name of groupNames) {
    groups.set(name, {
      name,
      runs: [],
      runsOf: new Map(),
      steps: new Map(),
      redriven: new Map(),
      letters: new Set(),
      tally: { settled: 0, unsettled: 0 },
    });
  }

  const runOf = (entry: RunId) => lookUp(running, runName(entry));

  const scheduleOf = ({ schedule: name }: { schedule: string }): ScheduleHistory => {
    const known = schedules.get(name) ?? { name, every: 1, declaredAt: Infinity, endedAt: 0, ticks: new Set() };
    schedules.set(name, known);
    return known;
  };

  let [line, beganAt, endedAt] = [0, Infinity, 0];
  for (const entry of entries) {
    line++;
    beganAt = Math.min(beganAt, entry.at);
    endedAt = entry.at;
    switch (entry.event) {
      case 'publish': {
        const repeated = messages.get(entry.message);
        if (repeated) Object.assign(repeated, { lastCall: line, calls: repeated.calls + 1 });
        else messages.set(entry.message, newMessage(entry, entry.at, line));
        break;
      }
      case 'confirm': {
        const message = lookUp(messages, entry.message);
        message.confirmedAt = Math.min(message.confirmedAt, entry.at);
        // A key's follow-ups come from several processes, so only a confirm puts one before the next.
        if (message.byHandler) message.lastCall = line;
        break;
      }
      case 'no-room':
        lookUp(messages, entry.message).foundNoRoom = true;
        break;
      case 'cancel':
        lookUp(messages, entry.message).cancel = { at: entry.at };
        break;
      case 'cancel-answer':
        lookUp(messages, entry.message).cancel = { at: entry.at, answer: entry.answer };
        break;
      case 'schedule':
        Object.assign(scheduleOf(entry), { every: entry.every, declaredAt: entry.at });
        break;
      case 'unschedule':
        scheduleOf(entry).endedAt = entry.at;
        break;
      case 'tick':
        scheduleOf(entry).ticks.add(entry.time);
        if (!messages.has(entry.message)) messages.set(entry.message, newTick(entry));
        break;
      case 'clock':
        clock.steps.push({ from: entry.from, to: entry.at, by: entry.by });
        break;
      case 'start': {
        const group = lookUp(groups, entry.group);
        const run: Run = {
          message: group.redriven.get(entry.message) ?? lookUp(messages, entry.message),
          worker: entry.worker,
          serial: entry.run,
          attempt: entry.attempt,
          outcome: undefined,
          startLine: line,
          endLine: Infinity,
          startedAt: entry.at,
          endedAt: Infinity,
        };
        group.runs.push(run);
        addTo(group.runsOf, run.message, run);
        running.set(runName(entry), { run, group, calls: new Map() });
        break;
      }
      case 'end':
        Object.assign(runOf(entry).run, { outcome: entry.outcome, endLine: line, endedAt: entry.at });
        running.delete(runName(entry));
        break;
      case 'step-call': {
        const { run, group, calls } = runOf(entry);
        const call: StepCall = { run, name: entry.step, callLine: line, calledAt: entry.at };
        calls.set(entry.step, call);
        addTo(group.steps, `${entry.step} of ${run.message.name}`, call);
        break;
      }
      case 'step-body':
        lookUp(runOf(entry).calls, entry.step).bodyLine = line;
        break;
      case 'step-result': {
        const { run, calls } = runOf(entry);
        lookUp(calls, entry.step).result = { value: entry.result, line };
        run.stepTimes = [...(run.stepTimes ?? []), entry.at];
        break;
      }
      case 'redrive':
        lookUp(groups, entry.group).redriven.set(entry.message, {
          ...lookUp(messages, entry.message),
          isRedriven: true,
          dueAt: undefined,
          calledAt: entry.at,
          confirmedAt: entry.at,
        });
        break;
      case 'letter':
        lookUp(groups, entry.group).letters.add(lookUp(messages, entry.message));
        break;
      case 'tally':
        lookUp(groups, entry.group).tally = entry;
        break;
      case 'starvation': {
        const { from, at, worker } = entry;
        starvations.push({ name: 'starvation', from, mendedAt: at, to: at, effect: { kind: 'freeze', worker } });
        break;
      }
      case 'fault': {
        const { name, from, at, mendedAt = at, effect } = entry;
        faults.push({ name, from, mendedAt, to: at, effect });
      }
    }
  }
  // A tick can run before the ledger has the step that made it due, so its times are translated last.
  for (const message of messages.values()) {
    if (message.tick) message.dueAt = message.calledAt = message.confirmedAt = clock.firstShowed(message.firstCall);
  }
  return {
    messages: [...messages.values()],
    groups: [...groups.values()],
    faults: addStarvations(faults, starvations),
    schedules: [...schedules.values()],
    clock,
    beganAt,
    endedAt,
  };
}
