import type { Expiry, Outcome } from '../core/outcome.js';
import type { Envelope } from '../storage/envelope.js';
import type { Progress, Snapshot } from './progress.js';
import type { Tracking } from './tracking.js';

/** How a probe is chosen: it is the newest message, or one from anywhere in the backlog. */
export type ProbeKind = 'newest' | 'backlog';

/** What a worker is told of the tenant in whose turn a message came. */
export interface Turn {
  /** It has a rate limit, which must hear when the message starts. */
  readonly isLimited?: true;
  /** Its last run timed out. */
  readonly isSlow?: true;
  /** Its last run met an outage. */
  readonly isFailing?: true;
  /** The message was in a batch that threw, and is to be in one of at most this many. */
  readonly batchSize?: number;
  /** The tenant's breaker is open, and this message is its probe. */
  readonly isProbe?: true;
}

/** Names one of a worker's calls to a partition. */
export interface CallNumber {
  readonly epoch: number;
  readonly seq: number;
}

/** A message on its way from Redis to the handler. */
export interface Delivery {
  readonly partition: number;
  /** The group's name for it in Redis: its stream id or, if it has no entry of its own, a serial number. */
  readonly ref: string;
  readonly envelope: Envelope;
  readonly fetchedBy: CallNumber;
  readonly attempt: number;
  /** When it first failed, by the partition's clock. */
  readonly failedAt: number | undefined;
  /** Set if it is to test a dependency while the breaker is open. */
  readonly probe: ProbeKind | undefined;
  /** Whether it is a probe whose failure uses no attempt. */
  readonly isFree: boolean;
  /** Whether two lost workers have held it. */
  readonly isSuspect: boolean;
  /** Once a process has died while running it as a suspect, the most suspects that may run in one set with it. */
  readonly setSize: number | undefined;
  /** It is lifted once the message has saved progress, since a discard has no `onDead` to undo that. */
  expiry: Expiry | undefined;
  /** Whether the group's definition makes its id an idempotency key. */
  readonly claimsById: boolean;
  /** Set if the group's tenants take turns. */
  readonly turn: Turn | undefined;
  /** Whether the call that fetched it asked for one message in each turn. */
  readonly cameSingly: boolean;
  /** On the clock of `performance.now()`. */
  readonly receivedAt: number;
  /** Set if its outcome is to be kept. */
  readonly tracking: Tracking | undefined;
  /** Its steps and its checkpoint, once it has any. */
  progress: Progress | undefined;
}

/** The handler time that a run counts against the tenants of its messages. */
export interface Charge {
  /** Each message's part of the run, in milliseconds. */
  readonly time: number;
  readonly isTimeout: true | undefined;
}

/** A message on its way back, with what became of it. */
export interface Settlement {
  readonly delivery: Delivery;
  readonly outcome: Outcome;
  /** Set if it came in a tenant's turn, and has run. */
  readonly charge?: Charge;
}

/** What Redis says of an idempotency key: run the message, wait for another with that key, or drop it. */
export type ClaimResult = 'run' | 'wait' | 'duplicate';

/** A run's request for the sole right to an idempotency key. */
export interface Claim {
  readonly delivery: Delivery;
  readonly key: string;
  readonly run: { readonly hasEnded: boolean };
}

/** A step's result or a checkpoint, on its way to Redis. */
export interface Save {
  readonly delivery: Delivery;
  readonly run: { readonly isAborted: boolean };
  readonly snapshot: Snapshot;
  /** Whether it shows that the message has got further. */
  readonly isNew: boolean;
  resolve(): void;
  reject(reason: unknown): void;
}
