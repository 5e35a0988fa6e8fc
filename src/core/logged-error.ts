import { describeFailure, type Failure, isError, summarize } from './failure.js';
import type { Redaction } from './redact.js';

/** A thrown value as an `Error`. Any other value becomes the cause of one. */
export function toError(thrown: unknown): Error {
  try {
    if (isError(thrown)) return thrown;
  } catch {
    // Anything can be thrown, even an object whose prototype cannot be read.
  }
  return new Error(summarize(thrown), { cause: thrown });
}

/** An error with the name, message and stack of a failure, and nothing else. */
export const errorOf = ({ name, message, stack }: Failure): Error =>
  Object.assign(new Error(message), { name, stack: stack ?? `${name}: ${message}` });

/** Bounds the copy of a chain of causes, or of an `AggregateError` with very many errors. */
const MOST_COPIED = 100;

/** As on a native error. pino would write an enumerable `cause` or `errors` twice. */
const unlisted = (value: unknown): PropertyDescriptor => ({ value, configurable: true, writable: true });

function copyOf(thrown: unknown, seen: Set<unknown>): Error {
  if (!isError(thrown)) return errorOf(describeFailure(thrown, false));
  seen.add(thrown);
  const { name, message, stack, code, cause, errors } = thrown as AggregateError & { code?: unknown };
  const copy = new Error(typeof message === 'string' ? message : describeFailure(thrown, false).message);
  if (typeof name === 'string') copy.name = name;
  copy.stack = typeof stack === 'string' ? stack : `${copy.name}: ${copy.message}`;
  if (typeof code === 'string' || typeof code === 'number') Object.assign(copy, { code });

  const copies = (values: unknown[]): Error[] =>
    values.flatMap((value) => (seen.has(value) || seen.size >= MOST_COPIED ? [] : copyOf(value, seen)));
  const [copiedCause] = cause === undefined || cause === null ? [] : copies([cause]);
  if (copiedCause) Object.defineProperty(copy, 'cause', unlisted(copiedCause));
  if (Array.isArray(errors)) Object.defineProperty(copy, 'errors', unlisted(copies(errors.slice(0, MOST_COPIED))));
  return copy;
}

/**
 * A copy for the log, with only the name, message, code and stack of the error and of those that it wraps. Loggers write
 * out every property, and an HTTP client's error holds its request, credentials included. A value that is no `Error` is
 * only described.
 */
export function toLoggedError(thrown: unknown): Error {
  try {
    return copyOf(thrown, new Set());
  } catch {
    // Anything can be thrown, even an error whose properties throw when read.
    return errorOf(describeFailure(thrown));
  }
}

/**
 * The fields of a log line about a thrown value. pino writes out an error, with its stack, only under the name `err`.
 * With a redaction, `err` is the failure as it is stored, with its causes in its message and its stack.
 */
export function errorFields(thrown: unknown, redaction: Redaction | undefined): { error: string; err: Error } {
  if (!redaction) return { error: summarize(thrown), err: toLoggedError(thrown) };
  return { error: redaction.scrub(summarize(thrown)), err: errorOf(redaction.scrub(describeFailure(thrown))) };
}
