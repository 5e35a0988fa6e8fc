import { runTracker } from '../core/current-run.js';
import { runChain } from '../core/middleware.js';
import { expiredOutcome, outcomeOf } from '../core/outcome.js';
import { isolate } from '../util/async-context.js';
import type { Delivery } from './delivery.js';
import type { BatchHandler, BatchMessage, Handler } from './message.js';
import type { Settings } from './options.js';
import { type Prepared, Preparer, type SubscriptionSetup } from './preparer.js';
import type { Invoker, Run } from './run.js';
import { noteResult } from './tracking.js';

/** Starts a message, unless it has expired. This comes just before the handler, as a schema or a claim can be slow. */
function starts(delivery: Delivery, run: Run): boolean {
  const { tracking } = delivery;
  const outcome = expiredOutcome(delivery) ?? (tracking && expiredOutcome({ expiry: tracking.startBy }));
  if (tracking) tracking.startBy = undefined;
  if (outcome) run.decide(delivery, outcome);
  else run.noteStart(delivery);
  return !outcome;
}

/** Each run starts in the async context of the `subscribe` call, and its publishes can tell which run they are from. */
export function inOwnContext<Kind extends Run>(invoke: (run: Kind) => unknown): (run: Kind) => unknown {
  return isolate((run: Kind) => runTracker.track(run, invoke));
}

/** Lets middleware see a failure that was given to the message as its outcome, and not thrown. */
function throwIfFailed(delivery: Delivery, run: Run): void {
  const outcome = run.decided(delivery);
  if (outcome && 'thrown' in outcome) throw outcome.thrown;
}

/**
 * Fails a message with an error that has come out of its middleware. An earlier outcome stands if it is from that same
 * error, or if the message was not to run, as when it is filtered or has expired.
 */
function failWith(error: unknown, delivery: Delivery, run: Run, { policy }: Settings): void {
  const outcome = run.decided(delivery);
  const stands = outcome && (!('thrown' in outcome) || outcome.thrown === error);
  if (!stands && !run.hasEnded) run.overrule(delivery, outcomeOf(error, delivery, policy));
}

export function handlerInvoker(setup: SubscriptionSetup, handler: Handler): Invoker {
  const { middleware, settings } = setup;
  const preparer = new Preparer(setup);
  const handle = (message: Prepared, delivery: Delivery, run: Run): unknown => {
    if (!message || !starts(delivery, run)) return undefined;
    const { tracking } = delivery;
    const returned = handler(message);
    if (!tracking) return returned;
    return Promise.resolve(returned).then((result) => {
      noteResult(tracking, result);
      return result;
    });
  };

  const intercepted = (delivery: Delivery, run: Run): Promise<unknown> | undefined => {
    const context = preparer.open(delivery, run, 'handler');
    if (!context) return undefined;
    const work = async (): Promise<unknown> => {
      const message = await preparer.prepare(delivery, run, context);
      // The run may have been given up meanwhile, and its message may be with another worker.
      if (run.hasEnded) throw run.signal.reason;
      throwIfFailed(delivery, run);
      return handle(message, delivery, run);
    };
    return runChain(middleware.handle, context, work).catch((error) => {
      if (!run.decided(delivery)) throw error;
      failWith(error, delivery, run, settings);
    });
  };

  return inOwnContext((run) => {
    const delivery = run.deliveries[0] as Delivery;
    if (middleware.handle.length > 0) return intercepted(delivery, run);
    const prepared = preparer.prepare(delivery, run);
    if (prepared instanceof Promise) return prepared.then((message) => handle(message, delivery, run));
    return handle(prepared, delivery, run);
  });
}

/** The messages that a batch handler was given, and what it returned for each, if it gave an array. */
type Results = { started: Delivery[]; values: unknown[] } | undefined;

export function batchInvoker(setup: SubscriptionSetup, handler: BatchHandler): Invoker {
  const { middleware, settings } = setup;
  const preparer = new Preparer(setup);

  const handle = async (prepared: Prepared[], run: Run): Promise<Results> => {
    const started: Delivery[] = [];
    const messages = run.deliveries.flatMap((delivery, index): BatchMessage[] => {
      const message = prepared[index];
      const fail = (error: unknown): void => {
        if (!run.hasEnded) run.decide(delivery, outcomeOf(error, delivery, settings.policy));
      };
      if (!message || !starts(delivery, run)) return [];
      started.push(delivery);
      return [Object.assign(message, { fail })];
    });
    if (messages.length === 0 || run.hasEnded) return undefined;
    const results = await handler(messages);
    if (run.hasEnded || !Array.isArray(results) || results.length !== started.length) return undefined;
    for (const [index, { tracking }] of started.entries()) if (tracking) noteResult(tracking, results[index]);
    return { started, values: results };
  };

  /** Each message goes through the middleware by itself, and waits in the last `next` for the call that all share. */
  const intercepted = async (run: Run): Promise<unknown> => {
    const arrive: ((message: Prepared) => void)[] = [];
    const arrivals = Promise.all(run.deliveries.map(() => new Promise<Prepared>((resolve) => arrive.push(resolve))));
    const call = arrivals.then((prepared) => handle(prepared, run));
    const size = arrivals.then((prepared) => prepared.filter(Boolean).length);

    const pass = async (delivery: Delivery, index: number): Promise<void> => {
      const context = preparer.open(delivery, run, 'batch');
      let isErrorShared = false;
      const work = async (): Promise<unknown> => {
        const message = await preparer.prepare(delivery, run, context);
        arrive[index]?.(message);
        const results = await (message && call)?.catch(async (error) => {
          isErrorShared = !run.decided(delivery) && (await size) > 1;
          throwIfFailed(delivery, run);
          throw error;
        });
        throwIfFailed(delivery, run);
        return results?.values[results.started.indexOf(delivery)];
      };
      try {
        if (context) await runChain(middleware.handle, context, work);
      } catch (error) {
        // The run splits a batch that threw, until the error belongs to one message.
        if (!isErrorShared) failWith(error, delivery, run, settings);
      }
      arrive[index]?.(undefined);
    };
    await Promise.allSettled([call, ...run.deliveries.map(pass)]);
    return call;
  };

  return inOwnContext(async (run) => {
    if (middleware.handle.length > 0) return intercepted(run);
    return handle(await Promise.all(run.deliveries.map((delivery) => preparer.prepare(delivery, run))), run);
  });
}
