// What a worker and its scripts say to each other. Lua reads and writes these fields by name.
import type { Priority } from '../core/priority.js';
import type { CallNumber, ClaimResult, Delivery, ProbeKind } from './delivery.js';
import type { Diagnosis } from './diagnostics.js';
import type { Outage } from './report.js';

/** How many suspects a process can run, and what it knows of the messages that ran beside them. */
export interface SuspectRequest {
  room: number;
  running: number;
  /** How many of those have a set size, and the smallest. */
  inSets: number;
  setSize: number | undefined;
  /** Whether, in all of its subscriptions, every message that one lost worker held has since run. */
  isCalm: boolean;
  /** How long ago such a message was held by a second lost worker instead. */
  relapsedAgo: number | undefined;
}

/** What a worker tells partition 0 of the whole group, and asks of it. */
export interface ThrottleRequest {
  succeeded: boolean;
  /** Those since the last success. */
  failures: (Outage & { tenant: string | undefined })[] | undefined;
  probes: ProbeKind[] | undefined;
  permits: number | undefined;
  /** The ages of permits that were taken for messages which the filter then passed over. */
  refunds: number[] | undefined;
}

/** What was granted, and the milliseconds until there may be more. */
export interface ThrottleAnswer {
  probes?: Partial<Record<ProbeKind, true>>;
  probeIn?: number;
  permits?: number;
}

/** What a worker has room for. */
export interface Demand {
  want: number;
  /** How many could start at once. The rest of `want` is prefetch. */
  need: number;
  suspects?: SuspectRequest;
  /** When the breaker opened, if it is open, and the kinds of probe that the worker may send. */
  opened?: number;
  probes?: ThrottleAnswer['probes'];
  throttle?: ThrottleRequest;
  /** How many it accepts from tenants whose last run timed out. */
  slowRoom?: number;
  /** Asks for one message in each tenant's turn. */
  singly?: true;
  /** The runs are to be timed even if this partition has no tenants, since others have. */
  isTimed?: true;
  /** The worker was resting, and a heartbeat found work that the lookouts had left. */
  wasHinted?: true;
}

/** What an idle worker of a large group does; see queue/lookouts.lua. */
export type Role = 'lookout' | 'resting';

/** What every reply says about the group; see `Scheduler.signals`. */
export interface Signals {
  /** Milliseconds until a retry or a delayed message is due. */
  dueIn?: number;
  /** Milliseconds until a dead letter is to be looked at for `onDead`. */
  onDeadIn?: number;
  paused?: true;
  opened?: number;
  /** How many failures open the breaker, or 0. */
  threshold: number;
  /** The most messages that the rate limit lets start at once. */
  burst?: number;
  /** If the limit is reached, the milliseconds until there is a permit again. */
  permitsIn?: number;
  /** The group's definition makes each message's id an idempotency key. */
  claimsById?: true;
  hasSuspects?: boolean;
  /** If tenants take turns, the weights of those that are waiting for one, added up. */
  weights?: Record<Priority, number>;
  /** Tenants whose last run timed out are waiting. It is `'alone'` if there is one, and no other tenant about. */
  slow?: 'alone' | 'shared';
  /** Some message that a lost worker held has not run since. */
  hasUnproven?: boolean;
  /** How long ago such a message was with a second worker that was lost. */
  relapsedAgo?: number;
}

export interface Joined extends Signals {
  /** The last of the worker's calls that this server has run. */
  lastCall: CallNumber;
  /** The refs that Redis says the worker holds. */
  held: string[];
  /** Those that an operator has skipped or erased since its last call. */
  recalled?: string[];
  /** About how many bytes its last fetch took. */
  fetched?: number;
}

export interface Fetched extends Signals {
  /** What is left; see `Scheduler.take`. */
  supply: 'more' | 'drained' | 'held' | 'blocked';
  /** If tenants take turns, what is left to read ahead. */
  unsorted?: 'more' | 'drained' | 'held';
  /** What a new entry will be past: the stream's last position or, if other clients write to it, the last id read. */
  position?: number;
  cursor?: string;
  role?: Role;
  /** Messages are waiting that the end of another may free. */
  awaitsAcks?: true;
  claims: ClaimResult[];
  throttle?: ThrottleAnswer;
  /** How many suspects became dead letters. */
  crashed: number;
  deliveries: Delivery[];
  bytes: number;
}

/** The refs whose saves were refused, and how many replicas the others must reach. */
export interface Stored {
  refused: Partial<Record<string, true>>;
  replicas: number;
}

export interface Heartbeat extends Signals {
  /** The workers whose leases have run out. */
  lost: string[];
  /** Milliseconds until another may have. */
  sweepIn?: number;
  /** This worker is to trim and expire for the group now. */
  maintains: boolean;
  hasWork: boolean;
  role?: Role;
  /** The names of the options in which live workers have long differed. */
  differing?: string;
}

/** What a worker says of itself with each heartbeat. */
export interface Status extends Diagnosis {
  /** How many suspects its process is running, if any. */
  suspects: number | undefined;
}
