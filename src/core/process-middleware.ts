import { isDeepStrictEqual } from 'node:util';
import { type MiddlewareStack, misuse } from './middleware.js';
import { processWide } from './process-wide.js';

/** The middleware of the process's buses, for the outbox, which is given none. */
class ProcessMiddleware {
  readonly #open = new Set<MiddlewareStack>();
  /** A request that is still being served during a shutdown must not write plain rows, so these count until a bus opens. */
  readonly #closed = new Set<MiddlewareStack>();

  opened(stack: MiddlewareStack): void {
    this.#open.add(stack);
    this.#closed.clear();
  }

  closed(stack: MiddlewareStack): void {
    if (this.#open.delete(stack) && publishes(stack)) this.#closed.add(stack);
  }

  /** A bus with no publish middleware, such as one that only relays, is ignored. */
  forOutbox(): MiddlewareStack | undefined {
    const open = [...this.#open].filter(publishes);
    const [first, ...others] = open.length > 0 ? open : this.#closed;
    if (others.every(({ publish }) => isDeepStrictEqual(publish, first?.publish))) return first;
    throw misuse("This process's buses have different publish middleware. Choose one with outbox.using(bus).");
  }
}

const publishes = ({ publish }: MiddlewareStack): boolean => publish.length > 0;

export const processMiddleware = processWide('processMiddleware', () => new ProcessMiddleware());
