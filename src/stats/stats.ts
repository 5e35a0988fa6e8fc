import { Group, type GroupUsage, totalOf } from '../storage/group.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { NotFoundError } from '../util/errors.js';
import type { KeyBlocker } from './blockers.js';
import type { ClockStep } from './clock-step.js';
import {
  type GroupFigures,
  type HeldKey,
  type PartitionFigures,
  type Rates,
  readGroupFigures,
  readPartitionFigures,
  type TopicUsage,
  type WorkerFigures,
} from './figures.js';
import { combineForeignGroups, type ForeignGroupStats } from './foreign-groups.js';
import { type OutboxReport, readOutboxReport } from './outbox-report.js';
import { readScheduleReport, type ScheduleReport } from './schedule-report.js';
import { GRACE, type Stall, stallOf } from './stall.js';
import { longestWaiting, type TenantStats } from './tenants.js';

/** A worker of a group. */
export interface WorkerStats {
  id: string;
  host: string;
  pid: number;
  concurrency: number;
  /** How many messages it has, running or about to. */
  holding: number;
  /** How many of its handlers are still running after their timeout. */
  overdue: number;
  /** How long ago Redis last heard from it. */
  silentMs: number;
}

/** A group's state, exact at any backlog. */
export interface GroupStats {
  /** Why it is not moving, or null if it is moving or has no work. */
  stalled: Stall | null;
  /** Due and not started: unread, handed back, or behind another message with its key. */
  waiting: number;
  /** Those of `waiting` that are known to be behind another message, or to have a paused key. */
  blocked: number;
  /** Those of `waiting` that were with a worker at two crashes, and may be their cause. */
  suspects: number;
  /** Running: with a worker. */
  inFlight: number;
  /** Handlers that are still running after their timeout. They hold no slot, and their messages have moved on. */
  overdue: number;
  /** Failed, and waiting for the next attempt. */
  retrying: number;
  /** The last error of one of those, that of `blocker` if it is retrying; or null. */
  retryError: string | null;
  /** The key with most messages behind it or, if none has any, one that is paused, held or retrying; or null. */
  blocker: KeyBlocker | null;
  /** How many keys an operator has paused. */
  pausedKeys: number;
  /** Handled since the group was created. */
  handled: number;
  /** Dead letters now stored. */
  dead: number;
  /** Discards now stored. */
  discarded: number;
  /** Dead letters whose `onDead` has yet to end. */
  onDeadPending: number;
  /** The age of the oldest message that is waiting, running or retrying, or 0. A job's counts from its last save. */
  oldestAgeMs: number;
  /** Dead letters that nobody has reviewed, and the age of the oldest, or 0. */
  unreviewed: number;
  oldestUnreviewedMs: number;
  /** Counts since the group was created. `lost` is messages that another client removed before they were settled. */
  totals: { retried: number; dead: number; discarded: number; duplicates: number; filtered: number; lost: number };
  /** Each a second, over `windowMs`: the last 15 to 35 seconds while a monitor runs, else since an earlier reading. */
  rates: Rates & { windowMs: number };
  /** Those of the last 5 minutes that are still stored and, of dead letters, unreviewed. */
  recent: { dead: number; discarded: number };
  /** What the topic stores for this group's sake, in all and by kind. */
  bytes: number;
  usage: GroupUsage;
  paused: boolean;
  /** Its failures take so much room that it reads no new messages until some are gone. */
  suspended: boolean;
  breaker: 'open' | 'closed';
  /** How long the breaker has been open, or 0. */
  breakerOpenMs: number;
  /** Up to ten tenants: those that have waited longest, and then any that is paused or has its breaker open. */
  tenants: TenantStats[];
  /** How many tenants have their own breaker open. */
  openTenantBreakers: number;
  /** Under `ordered: 'strict'`, how many keys dead letters hold, and one of them; or null. */
  heldKeys: (HeldKey & { count: number }) | null;
  /** Those that are alive. */
  workers: WorkerStats[];
  /** The group's options on which live workers disagree, and for how long they have; or null. */
  differing: { options: string[]; forMs: number } | null;
  /** How long ago a worker was last heard from or, if none ever was, the group was created. */
  idleMs: number;
}

/** A topic's state. */
export interface TopicStats {
  topic: string;
  /** When it was read, in milliseconds since 1970 by the server's clock. */
  at: number;
  partitions: number;
  /** Entries added since the topic was created. */
  published: number;
  /** Entries in the stream now, history included. */
  entries: number;
  /** Messages that are not due yet. */
  delayed: number;
  /** All that the topic stores, and its limit. */
  bytes: number;
  maxBytes: number;
  /** `bytes`, by kind. */
  usage: TopicUsage;
  /** How full the fullest partition is, from 0 to 1. */
  fullness: number;
  /** When data was last found missing, in milliseconds since 1970, and how many messages are known to be. */
  loss: { at: number; messages: number } | null;
  /** The last step of the server's clock, if there was one of 2 seconds or more in the last day. */
  clockStep: ClockStep | null;
  /** The topic's rows in PostgreSQL, if a relay has ever served it. */
  outbox: OutboxReport | null;
  schedules: ScheduleReport;
  groups: Record<string, GroupStats>;
  /** Other programs' consumer groups on the topic's stream, by name. */
  foreignGroups: Record<string, ForeignGroupStats>;
}

type Counts<T> = { [Name in keyof T]: T[Name] extends number ? Name : never }[keyof T] & string;

const sum = <T>(parts: T[], name: Counts<T>): number => parts.reduce((total, part) => total + Number(part[name]), 0);

function sumUsage<Usage extends object>(parts: { usage: Usage }[]): Usage {
  const total: Record<string, number> = {};
  for (const [kind, bytes] of parts.flatMap(({ usage }) => Object.entries(usage))) {
    total[kind] = (total[kind] ?? 0) + bytes;
  }
  return total as Usage;
}

function workersOf(parts: GroupFigures[]): WorkerStats[] {
  const byId = new Map<string, (WorkerFigures & { silentMs: number })[]>();
  for (const { now, workers } of parts) {
    for (const worker of workers.filter(({ live }) => live)) {
      byId.set(worker.id, [...(byId.get(worker.id) ?? []), { ...worker, silentMs: Math.max(now - worker.heard, 0) }]);
    }
  }
  return Array.from(byId, ([id, parts]) => ({
    id,
    ...(parts[0] as WorkerFigures).about,
    holding: sum(parts, 'holding'),
    overdue: Math.max(...parts.map((part) => part.symptoms?.overdue ?? 0)),
    silentMs: Math.max(...parts.map((part) => part.silentMs)),
  })).sort((a, b) => a.id.localeCompare(b.id));
}

function combine(parts: GroupFigures[], grace: number): GroupStats {
  const workers = workersOf(parts);
  const usage = sumUsage(parts);
  // Workers that were killed stay on record until a live one reaps them.
  const differing = workers.length > 1 ? parts[0]?.differing : undefined;
  const worstFirst = parts.toSorted((a, b) => (b.blocker?.behind ?? -1) - (a.blocker?.behind ?? -1));
  const heldKey = parts.find((part) => part.firstHeldKey)?.firstHeldKey;
  const rates = parts.map((part) => part.rates);
  const age = (name: 'oldest' | 'oldestUnreviewed' | 'breakerOpened'): number =>
    Math.max(0, ...parts.map((part) => part.now - (part[name] ?? part.now)));
  return {
    stalled: stallOf(parts, grace),
    waiting: sum(parts, 'unread') + sum(parts, 'queued') + sum(parts, 'blocked'),
    blocked: sum(parts, 'blocked'),
    suspects: sum(parts, 'suspects'),
    inFlight: sum(parts, 'inFlight'),
    overdue: sum(workers, 'overdue'),
    retrying: sum(parts, 'retrying'),
    retryError: worstFirst.find((part) => part.retryError)?.retryError ?? null,
    blocker: worstFirst[0]?.blocker ?? null,
    pausedKeys: sum(parts, 'pausedKeys'),
    handled: sum(parts, 'handled'),
    dead: sum(parts, 'dead'),
    discarded: sum(parts, 'discarded'),
    onDeadPending: sum(parts, 'onDeadPending'),
    oldestAgeMs: age('oldest'),
    unreviewed: sum(parts, 'unreviewed'),
    oldestUnreviewedMs: age('oldestUnreviewed'),
    totals: {
      retried: sum(parts, 'retried'),
      dead: sum(parts, 'deadTotal'),
      discarded: sum(parts, 'discardedTotal'),
      duplicates: sum(parts, 'duplicates'),
      filtered: sum(parts, 'filtered'),
      lost: sum(parts, 'lost'),
    },
    rates: {
      handled: sum(rates, 'handled'),
      retried: sum(rates, 'retried'),
      dead: sum(rates, 'dead'),
      discarded: sum(rates, 'discarded'),
      windowMs: Math.max(...rates.map((rate) => rate.windowMs)),
    },
    recent: { dead: sum(parts, 'recentDead'), discarded: sum(parts, 'recentDiscarded') },
    bytes: totalOf(usage),
    usage,
    paused: parts.some((part) => part.pausedAt !== undefined),
    suspended: parts.some((part) => part.suspended),
    breaker: parts.some((part) => part.breakerOpened) ? 'open' : 'closed',
    breakerOpenMs: age('breakerOpened'),
    tenants: longestWaiting(parts.map((part) => part.tenants)),
    openTenantBreakers: sum(parts, 'openTenantBreakers'),
    heldKeys: heldKey ? { ...heldKey, count: sum(parts, 'heldKeys') } : null,
    workers,
    differing: differing ? { ...differing, options: differing.options.split(', ') } : null,
    idleMs: Math.max(0, Math.min(...parts.map((part) => part.now - part.lastActive))),
  };
}

/** Each group on the partitions that have it, in the order of their names. */
function groupsOf(topic: StoredTopic): Group[][] {
  const byName = new Map<string, Group[]>();
  for (const partition of topic.partitions) {
    for (const name of partition.groups) byName.set(name, [...(byName.get(name) ?? []), new Group(partition, name)]);
  }
  return [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, having]) => having);
}

/** Nothing, if the group was deleted just now. */
async function groupFigures(having: Group[], parts: PartitionFigures[]): Promise<[string, GroupFigures[]][]> {
  const { name } = having[0] as Group;
  const read = (group: Group): Promise<GroupFigures> => {
    const { cursors } = parts[group.partition.index] as PartitionFigures;
    return readGroupFigures(group, Object.hasOwn(cursors, name) ? cursors[name] : undefined);
  };
  try {
    return [[name, await Promise.all(having.map(read))]];
  } catch (error) {
    if (error instanceof NotFoundError) return [];
    throw error;
  }
}

/** `grace` is how long a group counts as moving after it has settled a message. */
export async function topicStats(topic: StoredTopic, grace = GRACE): Promise<TopicStats> {
  const readParts = (): Promise<PartitionFigures[]> => Promise.all(topic.partitions.map(readPartitionFigures));
  const first = await readParts();
  const outbox = (first[0]?.hasOutbox && (await readOutboxReport(topic))) || null;
  const schedules = await readScheduleReport(topic.partitions.filter((_, index) => first[index]?.usage.schedules));
  const groups = (await Promise.all(groupsOf(topic).map((having) => groupFigures(having, first)))).flat();
  // Reading a group's figures can be what finds a loss.
  const mayBeStale = groups.some(([, parts]) => parts.some((part) => part.wasCounted || part.lost > 0));
  const parts = mayBeStale ? await readParts() : first;
  const lossAt = Math.max(...parts.map((part) => part.lossAt ?? 0));
  return {
    topic: topic.name,
    at: Math.max(...parts.map((part) => part.now)),
    partitions: parts.length,
    published: sum(parts, 'published'),
    entries: sum(parts, 'entries'),
    delayed: sum(parts, 'delayed'),
    bytes: sum(parts, 'bytes'),
    maxBytes: sum(parts, 'maxBytes'),
    usage: sumUsage(parts),
    fullness: Math.min(1, Math.max(...parts.map((part) => part.bytes / part.maxBytes))),
    loss: lossAt > 0 ? { at: lossAt, messages: sum(parts, 'lost') } : null,
    clockStep: parts.flatMap((part) => part.clockStep ?? []).sort((a, b) => a.agoMs - b.agoMs)[0] ?? null,
    outbox,
    schedules,
    groups: Object.fromEntries(groups.map(([name, parts]) => [name, combine(parts, grace)])),
    foreignGroups: combineForeignGroups(parts.map((part) => part.foreignGroups)),
  };
}
