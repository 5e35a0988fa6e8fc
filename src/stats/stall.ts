import type { Symptoms } from '../consume/diagnostics.js';
import { counted, formatDuration, MINUTE, SECOND } from '../util/units.js';
import { describeBlocker, describeError, type KeyBlocker, nameOfKey } from './blockers.js';
import { describeStep } from './clock-step.js';
import type { GroupFigures, HeldKey, WorkerFigures } from './figures.js';
import { describeHold } from './tenants.js';

/** Why a group that has work is not moving. The manual's page on operations explains each. */
export type StallReason =
  | 'paused'
  | 'no-worker'
  | 'downstream-full'
  | 'breaker-open'
  | 'cannot-fetch'
  | 'reap-failing'
  | 'suspended'
  | 'stuck-slots'
  | 'ordering'
  | 'rate-limit'
  | 'worker-silent'
  | 'busy'
  | 'suspects'
  | 'tenants-held'
  | 'retrying'
  | 'keys-held'
  | 'keys-paused'
  | 'other-consumer'
  | 'clock-stepped'
  | 'unknown';

/** A group has work, and is settling none of it. */
export interface Stall {
  reason: StallReason;
  /** A sentence or two for a person. It may quote keys and errors. */
  detail: string;
  /** How long this has lasted. */
  forMs: number;
}

/** A group counts as moving for this long after it has settled a message. */
export const GRACE = 10 * SECOND;
/** A worker sends a heartbeat every second. */
const LONG_SILENCE = 5 * SECOND;
const MOST_NAMES = 10;
const MOST_HOLDS = 3;

/** Ordinary waits. One partition may be in one while the group as a whole is moving. */
const ORDINARY = new Set<StallReason>([
  'ordering',
  'rate-limit',
  'worker-silent',
  'busy',
  'suspects',
  'tenants-held',
  'retrying',
  'keys-held',
  'keys-paused',
  'other-consumer',
]);

/** One partition that has work, and what is known of the rest of its group. */
interface PartitionState {
  part: GroupFigures;
  /** Partition 0, which keeps the breaker and the rate limit for all. */
  first: GroupFigures;
  parts: GroupFigures[];
  /** Whether any of them has settled a message lately. */
  isMoving: boolean;
  /** The live workers of this partition. */
  workers: WorkerFigures[];
  /** How many messages could start at least, if a worker asked. */
  startable: number;
}

/** `forMs` is given if the cause may have begun after the group stopped. */
type Explanation = { detail: string; forMs?: number };
type Check = (state: PartitionState) => Explanation | false | undefined;

const liveWorkers = ({ workers }: GroupFigures): WorkerFigures[] => workers.filter(({ live }) => live);

const reported = <Name extends keyof Symptoms>(workers: WorkerFigures[], name: Name): NonNullable<Symptoms[Name]>[] =>
  workers.flatMap(({ symptoms }) => (symptoms?.[name] ? [symptoms[name]] : []));

const longest = <T extends { forMs: number }>(items: T[]): T | undefined =>
  items.toSorted((a, b) => b.forMs - a.forMs)[0];

function lastError(parts: GroupFigures[]): string {
  const error = parts.find(({ retryError }) => retryError)?.retryError;
  return error ? ` The last error was ${describeError(error)}` : '';
}

const total = (parts: GroupFigures[], name: 'retrying' | 'heldKeys' | 'pausedKeys'): number =>
  parts.reduce((sum, part) => sum + part[name], 0);

/** A sentence on the key with most behind it, of those that `fits`. */
function worstKey(parts: GroupFigures[], fits: (blocker: KeyBlocker) => boolean): string {
  const blockers = parts.flatMap(({ blocker }) => (blocker && fits(blocker) ? [blocker] : []));
  const [worst] = blockers.sort((a, b) => b.behind - a.behind);
  return worst ? ` ${describeBlocker(worst)}` : '';
}

function running(workers: WorkerFigures[]): string {
  const names = [...new Set(reported(workers, 'runs').flatMap(({ names }) => names))].slice(0, MOST_NAMES);
  return names.length > 0 ? ` The handlers that have run longest have ${names.join(', ')}.` : '';
}

export function describeHeldKeys(count: number, heldKey: HeldKey): string {
  const name = `key ${nameOfKey(heldKey)}`;
  return count === 1 ? `A dead letter holds ${name}.` : `Dead letters hold ${counted(count, 'key')}, such as ${name}.`;
}

/** Runs are stuck when they have taken twice as long as any that the group has lately finished. */
const stuckSlots: Check = ({ parts, workers, startable }) => {
  const runs = reported(workers, 'runs').filter(({ isFull }) => isFull);
  const forMs = Math.min(...runs.map(({ youngestMs }) => youngestMs));
  const usual = Math.max(...parts.map(({ longestRun }) => longestRun));
  const isFull = runs.length > 0 && runs.length === workers.length;
  if (!isFull || startable === 0 || forMs < Math.max(2 * usual, GRACE)) return false;
  return { forMs, detail: `Every slot has been taken for ${formatDuration(forMs)} or more.${running(workers)}` };
};

/** Workers that cannot reach this partition report their error through the other partitions. */
const cannotFetch: Check = ({ part, parts, workers, startable }) => {
  const troubles = reported(workers.length > 0 ? workers : parts.flatMap(liveWorkers), 'trouble');
  const trouble = longest(troubles);
  if (!trouble || troubles.length < workers.length || startable + part.inFlight === 0) return false;
  return { forMs: trouble.forMs, detail: `No worker can fetch or settle messages. ${trouble.message}` };
};

/** How long a worker has had room for messages that could start, while none was read or retried. */
function idleMs({ part, workers }: PartitionState): number {
  const since = Math.min(part.now, ...workers.map(({ idleSince = part.now }) => idleSince));
  return part.now - Math.max(since, part.activeAt);
}

const hasIdleWorker = (state: PartitionState): boolean => state.startable > 0 && idleMs(state) >= GRACE;

/** What is said when no cause is found. */
function unexplained(state: PartitionState): Explanation {
  if (state.startable === 0)
    return { detail: 'Its messages are waiting behind others that are neither running nor retrying.' };
  return {
    forMs: idleMs(state),
    detail: 'It has messages that could start, and no worker has taken one. The cause is not known.',
  };
}

/** These reasons stop a group at once, so they are reported without waiting for the grace period. */
const IMMEDIATE = new Set<StallReason>(['paused', 'no-worker', 'breaker-open']);

/** The first that applies is the reason. */
const CHECKS: Record<Exclude<StallReason, 'unknown'>, Check> = {
  paused: ({ part: { now, pausedAt } }) => pausedAt !== undefined && { forMs: now - pausedAt, detail: 'It is paused.' },
  'no-worker': ({ part, parts }) =>
    parts.every((other) => liveWorkers(other).length === 0) && {
      forMs: part.now - part.lastActive,
      detail: 'It has no worker.',
    },
  'downstream-full': ({ part, workers, isMoving }) => {
    const topic = longest(reported(workers, 'fullTopic'));
    if (!topic || (isMoving && part.inFlight === 0)) return false;
    return { forMs: topic.forMs, detail: `Its handlers are waiting for room to publish to the topic ${topic.name}.` };
  },
  'breaker-open': ({ first: { now, breakerOpened }, parts }) =>
    breakerOpened !== undefined && { forMs: now - breakerOpened, detail: `Its breaker is open.${lastError(parts)}` },
  'cannot-fetch': cannotFetch,
  'reap-failing': ({ part, workers }) => {
    const lost = part.workers.find(({ live, holding }) => !live && holding > 0);
    const [detail] = reported(workers, 'reapWarning');
    return lost && detail !== undefined && { forMs: part.now - lost.heard, detail };
  },
  suspended: ({ part }) =>
    part.suspended &&
    part.unread > 0 && { detail: 'It reads no new messages, because its failures take too much room.' },
  'stuck-slots': stuckSlots,
  ordering: ({ part }) =>
    part.isOrdering && {
      detail: "Order per key is being turned on, which first puts every unsettled message in its key's queue.",
    },
  'rate-limit': ({ first: { permitsIn }, startable }) =>
    permitsIn !== undefined &&
    startable > 0 && { detail: `Its rate limit allows the next message in ${formatDuration(permitsIn)}.` },
  'worker-silent': ({ part, workers }) => {
    const silent = workers.filter(({ heard }) => part.now - heard > LONG_SILENCE);
    const worker = silent.length === workers.length ? silent[0] : silent.find(({ holding }) => holding > 0);
    if (!worker) return false;
    const detail = `Worker ${worker.id} is silent, perhaps with its event loop blocked, and its lease has not run out.`;
    return { forMs: part.now - worker.heard, detail };
  },
  busy: (state) => {
    const { part, workers, startable } = state;
    const hasLongRuns = reported(workers, 'runs').length > 0;
    // If runs keep ending and nothing is settled, they are failing, and the reason `retrying` explains that better.
    if (hasIdleWorker(state) || (part.retrying > 0 && !hasLongRuns)) return false;
    if (part.inFlight === 0 && !(startable > 0 && hasLongRuns)) return false;
    return { detail: `Its workers are busy, and no message has been settled.${running(workers)}` };
  },
  suspects: ({ part, startable }) =>
    part.suspects > 0 &&
    startable === 0 && {
      detail: `It has ${counted(part.suspects, 'message')} suspected of crashing workers, and no other that can start.`,
    },
  'tenants-held': ({ part, startable }) => {
    if (part.heldBack === 0 || startable > 0) return false;
    const holds = part.tenants.flatMap((tenant) => describeHold(tenant) ?? []).slice(0, MOST_HOLDS);
    return { detail: ['Every tenant that has messages is held back.', ...holds].join(' ') + lastError([part]) };
  },
  retrying: (state) => {
    const { part, parts } = state;
    if (part.retrying === 0 || hasIdleWorker(state)) return false;
    const cause = worstKey(parts, ({ nextAttemptIn }) => nextAttemptIn !== undefined) || lastError([part]);
    return { detail: `It has ${counted(total(parts, 'retrying'), 'message')} retrying.${cause}` };
  },
  'keys-held': ({ part: { firstHeldKey }, parts, startable }) =>
    firstHeldKey && startable === 0 && { detail: describeHeldKeys(total(parts, 'heldKeys'), firstHeldKey) },
  'keys-paused': ({ part, parts, startable }) =>
    part.pausedKeys > 0 &&
    startable === 0 && {
      detail: `It has ${counted(total(parts, 'pausedKeys'), 'paused key')}.${worstKey(parts, ({ paused }) => paused)}`,
    },
  'other-consumer': ({ part: { inherited }, startable }) =>
    inherited > 0 &&
    startable === 0 && {
      detail: `Another program's consumer has ${counted(inherited, 'message')} that it has not acknowledged.`,
    },
  'clock-stepped': (state) => {
    const { clockStep, now, settledAt, oldest = now } = state.part;
    if (!clockStep || now - clockStep.agoMs < Math.max(settledAt, oldest) - MINUTE) return false;
    return { ...unexplained(state), detail: `${describeStep(clockStep)} Nothing else is known to hold the group up.` };
  },
};

function explain(state: PartitionState, stillMs: number): Stall {
  for (const [reason, check] of Object.entries(CHECKS) as [StallReason, Check][]) {
    const found = check(state);
    if (found) return { reason, detail: found.detail, forMs: Math.min(found.forMs ?? stillMs, stillMs) };
  }
  const { detail, forMs = stillMs } = unexplained(state);
  return { reason: 'unknown', detail, forMs: Math.min(forMs, stillMs) };
}

/** Why a group is not moving, from its figures on each partition. Null if it is moving, or has no work. */
export function stallOf(parts: GroupFigures[], grace: number): Stall | null {
  const isMoving = parts.some(({ now, settledAt }) => now - settledAt < grace);
  const isFault = ({ reason, forMs }: Stall): boolean =>
    IMMEDIATE.has(reason) || (!ORDINARY.has(reason) && forMs >= grace);
  const stalls = parts.flatMap((part): Stall[] => {
    if (part.unread + part.queued + part.blocked + part.inFlight + part.retrying === 0) return [];
    const stillMs = Math.max(0, part.now - Math.max(part.settledAt, part.oldest ?? part.now));
    const startable =
      part.unread + part.queued - part.suspects - part.inherited - part.heldBack + Number(part.hasDueRetry);
    const state = { part, first: parts[0] as GroupFigures, parts, isMoving, workers: liveWorkers(part), startable };
    const stall = explain(state, stillMs);
    if (IMMEDIATE.has(stall.reason)) return [stall];
    if (!isMoving) return stillMs >= grace ? [stall] : [];
    return isFault(stall) ? [{ ...stall, detail: `On partition ${part.partition}: ${stall.detail}` }] : [];
  });
  return longest(stalls.filter(isFault)) ?? longest(stalls) ?? null;
}
