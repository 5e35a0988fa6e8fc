import { AcklineError } from '../util/errors.js';
import type { Logger } from '../util/logger.js';
import { callback, refuse, shape } from '../util/options.js';

/** One message on its way out. Only `data` and `headers` may be changed, and both are copies. */
export interface PublishContext {
  readonly topic: string;
  /** Where it comes from. A `'schedule'` passes once, when it is declared, and every tick carries the result. */
  readonly source: 'publish' | 'request' | 'outbox' | 'schedule' | 'correction';
  /** Only an id that the caller gave. */
  readonly id: string | undefined;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  /** As it is after JSON. It has passed the topic's schema, and what you make of it need not. */
  data: unknown;
  headers: Record<string, string>;
}

/** One message on its way to a handler. Only `data` and `headers` may be changed, and both are copies. */
export interface HandleContext {
  readonly topic: string;
  readonly group: string;
  /** What `next` leads to. In a `'batch'`, each message has a context of its own, and all share one call. */
  readonly target: 'handler' | 'batch' | 'onDead';
  readonly id: string;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly attempt: number;
  readonly signal: AbortSignal;
  /** As it was stored. The filter and the schema see what you make of it. */
  data: unknown;
  headers: Record<string, string>;
}

/** Call `next` once, or throw to refuse the message. `next` gives the receipt, unless this is a schedule or a correction. */
export type PublishMiddleware = (
  context: PublishContext,
  next: () => Promise<{ id: string; duplicate: boolean } | undefined>,
) => unknown;

/** Call `next` once, or throw as a handler would. `next` gives what the handler returns, and rejects if it fails. */
export type HandleMiddleware = (context: HandleContext, next: () => Promise<unknown>) => unknown;

/** What `bus.use` takes. */
export interface Middleware {
  publish?: PublishMiddleware;
  handle?: HandleMiddleware;
}

const readParts = shape({ publish: callback<PublishMiddleware>(), handle: callback<HandleMiddleware>() });

/** Registered, since in CommonJS the outbox is in a bundle of its own. */
export const MIDDLEWARE = Symbol.for('ackline.middleware');

/** A bus's middleware, outermost first. A list is replaced when it grows, so a call keeps the one that it began with. */
export class MiddlewareStack {
  readonly logger: Logger;
  publish: readonly PublishMiddleware[] = [];
  handle: readonly HandleMiddleware[] = [];

  constructor(logger: Logger) {
    this.logger = logger;
  }

  add(given: unknown, call: string): void {
    const { publish, handle } = readParts(given, call);
    if (!publish && !handle) refuse(`The middleware of ${call}`, 'an object with publish, handle or both', given);
    // Handle middleware undoes what publish middleware did, so the last that was added comes first.
    if (publish) this.publish = [...this.publish, publish];
    if (handle) this.handle = [handle, ...this.handle];
  }
}

export const misuse = (problem: string): AcklineError => new AcklineError(problem, 'MIDDLEWARE');

const ignore = (): void => {};

/**
 * Runs `work` inside each middleware, and settles once all of them and the work have ended. Middleware can replace an
 * error by throwing another, but it can neither hide one nor skip the work unnoticed.
 */
export async function runChain<Context, Result>(
  chain: readonly ((context: Context, next: () => Promise<Result>) => unknown)[],
  context: Context,
  work: () => Result | Promise<Result>,
  index = 0,
): Promise<Result> {
  const middleware = chain[index];
  if (!middleware) return work();

  const blame = (fault: string): AcklineError =>
    misuse(`${middleware.name ? `Middleware "${middleware.name}"` : 'A middleware'} ${fault}`);
  let rest: Promise<Result> | undefined;
  let refusal: AcklineError | undefined;
  let hasReturned = false;
  const next = (): Promise<Result> => {
    if (rest || hasReturned) refusal = blame(rest ? 'called next() twice' : 'called next() after it had returned');
    const result = refusal ? Promise.reject(refusal) : runChain(chain, context, work, index + 1);
    rest ??= result;
    // Middleware that drops this promise must not end the process.
    result.catch(ignore);
    return result;
  };

  try {
    await middleware(context, next);
  } finally {
    hasReturned = true;
    // A handler that is still running must keep its key, whatever the middleware has done.
    await rest?.catch(ignore);
  }
  if (refusal) throw refusal;
  if (!rest) throw blame('returned without calling next(). Call it once, or throw.');
  return rest;
}
