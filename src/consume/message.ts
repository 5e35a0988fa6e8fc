import type { Failure } from '../core/failure.js';
import type { AfterJson } from '../core/json.js';
import type { Reason } from '../core/outcome.js';
import type { Priority } from '../core/priority.js';
import type { Attempt } from '../storage/stored-message.js';

/** What the work of a step is given. */
export interface StepContext {
  /** The same each time that this step of this message runs, until a redrive drops its steps. 32 hex digits. */
  readonly idempotencyKey: string;
  /** The message's `signal`. */
  readonly signal: AbortSignal;
}

/** What a handler is given. */
export interface Message<Data = unknown, Checkpoint = unknown> {
  /** The same through retries and redrives. */
  readonly id: string;
  readonly topic: string;
  readonly group: string;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly priority: Priority;
  readonly data: Data;
  readonly headers: Readonly<Record<string, string>>;
  /** From 1. A lost worker or a `close()` uses no attempt. */
  readonly attempt: number;
  /** Whether a failure of this run would use up its attempts. */
  readonly isLastAttempt: boolean;
  readonly publishedAt: Date;
  /** The time of the tick, if a schedule published it. */
  readonly scheduledAt: Date | undefined;
  /** Aborts when the run times out, outlives `close()` or loses its lease. Pass it to whatever the handler awaits. */
  readonly signal: AbortSignal;
  /** What was last saved, by this run or an earlier one. */
  readonly checkpoint: Checkpoint | undefined;
  /** The results of the finished steps, by name. */
  readonly steps: Readonly<Record<string, unknown>>;
  /**
   * Runs `work`, and stores its result before it resolves. A later run of the message gets that result instead. It
   * restarts the run's `timeout`.
   */
  step<Result>(name: string, work: (context: StepContext) => Result): Promise<AfterJson<Awaited<Result>>>;
  /** Stores the one value that the next run finds as `checkpoint`. It restarts the run's `timeout`. */
  save(checkpoint: Checkpoint): Promise<void>;
}

/** What a `filter` is given. Its data has passed handle middleware, and no schema has seen it. */
export type FilterMessage = Pick<Message, 'id' | 'key' | 'tenant' | 'priority' | 'data' | 'headers'>;

/** What a batch handler is given, several at a time. */
export interface BatchMessage<Data = unknown, Checkpoint = unknown> extends Message<Data, Checkpoint> {
  /** Fails this message alone, as if a handler of single messages had thrown `error`. */
  fail(error: unknown): void;
}

/** A group that nobody asks need return nothing. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function with no return statement returns void, not undefined
type Returning<Value> = unknown extends Value ? unknown : Value | void | PromiseLike<Value | void>;

/** Returning means handled. What throwing means depends on the error. */
export type Handler<Data = unknown, Returned = unknown, Checkpoint = unknown> = (
  message: Message<Data, Checkpoint>,
) => Returning<Returned>;

/** Returning means that every message is handled, but for those that it failed. An array gives each its result. */
export type BatchHandler<Data = unknown, Returned = unknown, Checkpoint = unknown> = (
  messages: BatchMessage<Data, Checkpoint>[],
) => Returning<unknown extends Returned ? unknown : (Returned | undefined)[]>;

/** Why a message has become a dead letter. */
export interface DeadFailure {
  readonly reason: Reason;
  /** The last error. */
  readonly error: Failure;
  /** Every failed attempt and lost worker, oldest first. */
  readonly attempts: Attempt[];
  readonly failedAt: Date;
  /** If false, `message.data` is as it was stored and fails the schema, or is `undefined` as it cannot be decoded. */
  readonly isDataValid: boolean;
}

/** Undoes what a dead message has done. Its `attempt` counts the runs of this function. */
export type OnDead<Data = unknown> = (message: Message<Data>, failure: DeadFailure) => unknown;

// These symbols are registered, since in CommonJS the inbox is in a bundle of its own.
export const IN_TRANSACTION = Symbol.for('ackline.inTransaction');
export const INBOX_ID = Symbol.for('ackline.inboxId');
export const RUN_TIMEOUT = Symbol.for('ackline.runTimeout');

/** What the inbox and a message tell each other. */
export interface Marked extends Message {
  /** Whether the inbox has a transaction open for it. */
  [IN_TRANSACTION]?: boolean;
  /** What the inbox records it as, if that is not its id. */
  [INBOX_ID]?: string;
  /** Its subscription's `timeout`, by which the inbox bounds its transaction. */
  readonly [RUN_TIMEOUT]?: number;
}
