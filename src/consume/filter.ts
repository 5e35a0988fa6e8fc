import { DeadLetter } from '../core/handler-errors.js';
import type { MiddlewareStack } from '../core/middleware.js';
import type { Headers } from '../storage/envelope.js';
import { refuse } from '../util/options.js';
import type { Delivery } from './delivery.js';
import type { FilterFunction } from './options.js';

/** A subscription's `filter`. It sees the data that the schema would see, and is asked as early as that allows. */
export class Filter {
  readonly #wants: FilterFunction;
  readonly #middleware: MiddlewareStack;
  readonly #accepted = new WeakSet<Delivery>();

  constructor(wants: FilterFunction, middleware: MiddlewareStack) {
    this.#wants = wants;
    this.#middleware = middleware;
  }

  /** Whether a message that has just been fetched can be passed over at once, with no slot and no permit. */
  refusesOnArrival(delivery: Delivery): boolean {
    // Middleware may change the data, and a suspect may kill the process. Both need a run.
    if (this.#middleware.handle.length > 0 || delivery.isSuspect) return false;
    try {
      const { data, headers } = delivery.envelope.contents();
      return !this.accepts(delivery, data, headers);
    } catch {
      // Its run meets the same error, and gives it an outcome.
      return false;
    }
  }

  accepts(delivery: Delivery, data: unknown, headers: Headers): boolean {
    if (this.#accepted.has(delivery)) return true;
    const { id, key, tenant, priority } = delivery.envelope;
    const answer: unknown = this.#wants({ id, key, tenant, priority, data, headers });
    if (typeof answer !== 'boolean') {
      // An asynchronous filter is refused, and its rejection must not end the process as well.
      if (answer instanceof Promise) answer.catch(() => {});
      // A missing return must not drop messages. The value is not shown, since it may be part of the data.
      return refuse('The result of filter', 'true or false', answer instanceof Promise ? 'a promise' : typeof answer);
    }
    if (!answer && delivery.progress?.isEmpty === false) {
      // Passing over it would delete its steps, with no `onDead` to undo them.
      throw new DeadLetter('The filter refuses a message that has already saved progress');
    }
    if (answer) this.#accepted.add(delivery);
    return answer;
  }
}
