import { BackpressureError, ConnectionError, DurabilityError } from '../util/errors.js';
import { type Backoff, backoffDelay } from './backoff.js';
import { isDatabaseOutage } from './database-errors.js';
import { causeOf, causesOf, describeFailure, type Failure, isNetworkError } from './failure.js';
import { DeadLetter, Discard, RetryLater, Unavailable } from './handler-errors.js';

/** What an error means, by name or as one of Ackline's own errors. `undefined` leaves the default. */
export type Classification =
  'retry' | 'unavailable' | 'discard' | 'dead' | Discard | DeadLetter | Unavailable | RetryLater | undefined;

/** Maps your own errors to outcomes, so that handlers need not catch and rethrow them. */
export type Classify = (error: unknown) => Classification;

/** Why a message became a dead letter or a discard. */
export type Reason = 'exhausted' | 'rejected' | 'invalid' | 'undecodable' | 'crashed' | 'expired' | 'skipped';

interface Failed {
  failure: Failure;
  unavailable: boolean;
  /** The value itself, which never leaves the process. Absent if nothing was thrown. */
  thrown?: unknown;
}

/** How one run of one message ended. */
export type Outcome =
  | { kind: 'handled' }
  /** The subscription's filter has passed over it. */
  | { kind: 'filtered' }
  /** With `batchSize`, the message is next to be in a batch of at most that many, all of its tenant. */
  | { kind: 'returned'; batchSize?: number }
  /** `at` is a time by the server's clock, and comes before `delay`. A retry that `isFree` uses no attempt. */
  | ({ kind: 'retry'; delay: number; at?: number; isFree?: true } & Failed)
  | ({ kind: 'dead' | 'discarded'; reason: Reason; cause: string } & Failed);

export const HANDLED: Outcome = { kind: 'handled' };
export const FILTERED: Outcome = { kind: 'filtered' };
export const RETURNED: Outcome = { kind: 'returned' };

export interface FailurePolicy extends Backoff {
  exhausted: 'dead' | 'discard';
  classify: Classify | undefined;
}

/** The meaning of an error, apart from how many attempts are left. */
export type Meaning = 'retry' | 'unavailable' | 'discard' | 'dead' | RetryLater;

/** Ackline's `TimeoutError` is not listed, since every error of that name counts as a network error. */
const OUTAGES = [Unavailable, BackpressureError, ConnectionError, DurabilityError];

const isOutage = (error: Error): boolean => OUTAGES.some((type) => error instanceof type) || isNetworkError(error);

function builtInMeaning(error: unknown): Meaning | undefined {
  if (error instanceof Discard) return 'discard';
  if (error instanceof DeadLetter) return 'dead';
  if (error instanceof RetryLater) return error;
  const chain = causesOf(error);
  // BullMQ's error for the same purpose, which code that is shared with its workers still throws.
  if (chain[0]?.name === 'UnrecoverableError') return 'dead';
  return chain.some(isOutage) || isDatabaseOutage(chain) ? 'unavailable' : undefined;
}

function classified(error: unknown, classify: Classify): Meaning | undefined {
  try {
    const answer = classify(error);
    const isName = answer === 'retry' || answer === 'unavailable' || answer === 'discard' || answer === 'dead';
    return isName ? answer : builtInMeaning(answer);
  } catch {
    // A faulty classifier must not hide the failure that it was asked about.
    return undefined;
  }
}

export function meaningOf(error: unknown, classify: Classify | undefined): Meaning {
  try {
    const isExplicit = [Discard, DeadLetter, RetryLater, Unavailable].some((type) => error instanceof type);
    return (classify && !isExplicit ? classified(error, classify) : undefined) ?? builtInMeaning(error) ?? 'retry';
  } catch {
    // Anything can be thrown, even an object whose properties throw when read.
    return 'retry';
  }
}

/** Ends a message without a retry. */
export function rejection(kind: 'dead' | 'discarded', reason: Reason, error: unknown): Outcome {
  return { kind, reason, failure: describeFailure(error), cause: causeOf(error), unavailable: false, thrown: error };
}

/** The time from which no run of a message may start. */
export interface Expiry {
  /** By its server's wall clock. */
  at: number;
  /** That clock, since this machine's may be far off. */
  clock: { read(): number };
}

const EXPIRED: Outcome = {
  kind: 'discarded',
  reason: 'expired',
  failure: { name: 'Expired', message: 'The message expired before its handler could start' },
  cause: 'Expired',
  unavailable: false,
};

/** The outcome of a message that is too late to start now, or nothing if it may. */
export function expiredOutcome({ expiry }: Pick<Try, 'expiry'>): Outcome | undefined {
  return expiry && expiry.clock.read() >= expiry.at ? EXPIRED : undefined;
}

/** Which attempt a run is. One that `isFree` is not used up if it fails. */
export interface Try {
  attempt: number;
  isFree?: boolean;
  expiry?: Expiry;
}

/** With `attempts: 1` even a probe uses its attempt, since that option says that the handler must not run twice. */
const isSparedAttempt = ({ isFree }: Try, policy: Backoff): boolean => isFree === true && policy.attempts > 1;

export const isLastAttempt = (tried: Try, policy: Backoff): boolean =>
  tried.attempt >= policy.attempts && !isSparedAttempt(tried, policy);

/** The outcome of a run that threw. If it ends the message, a `reason` that is given replaces the usual one. */
export function outcomeOf(error: unknown, tried: Try, policy: FailurePolicy, reason?: Reason): Outcome {
  const { attempt, expiry } = tried;
  const meaning = meaningOf(error, policy.classify);
  if (meaning === 'discard') return rejection('discarded', reason ?? 'rejected', error);
  if (meaning === 'dead') return rejection('dead', reason ?? 'rejected', error);

  const isSpared = isSparedAttempt(tried, policy);
  const isLast = isLastAttempt(tried, policy);
  const failure = describeFailure(error, isLast);
  const unavailable = meaning === 'unavailable';
  if (isLast) {
    const kind = policy.exhausted === 'dead' ? 'dead' : 'discarded';
    return { kind, reason: reason ?? 'exhausted', failure, cause: causeOf(error), unavailable, thrown: error };
  }
  // The breaker spaces its probes, so one that met the outage needs no backoff as well.
  const wait: { delay: number; at?: number } =
    typeof meaning === 'object'
      ? { delay: meaning.delay, at: meaning.at }
      : { delay: isSpared && unavailable ? 0 : backoffDelay(policy, attempt) };
  // A retry that could only expire would hold its key for nothing.
  if (expiry && (wait.at ?? expiry.clock.read() + wait.delay) >= expiry.at) {
    return {
      kind: 'discarded',
      reason: 'expired',
      failure: describeFailure(error),
      cause: causeOf(error),
      unavailable,
      thrown: error,
    };
  }
  return { kind: 'retry', isFree: isSpared || undefined, failure, unavailable, thrown: error, ...wait };
}
