import { backoffDelay } from '../core/backoff.js';
import { type AcklineError, ClosedError } from '../util/errors.js';
import { SingleFlight } from '../util/single-flight.js';
import { pause } from '../util/timers.js';
import { type Connection, OPEN_TIMEOUT } from './connection.js';

/** Short, so that after an outage every worker is back before any is taken for dead. */
const RECONNECT = { base: 20, cap: 500 };

/** An attempt that outlasts its own timeout by so much was frozen with the process, and says nothing about Redis. */
const FROZEN_ATTEMPT = OPEN_TIMEOUT + 1000;

export interface LinkObserver {
  opened(): void;
  failed(cause: AcklineError): void;
}

/** One connection to a server, which is replaced on demand once it has ended. Callers share the attempt to open it. */
export class Link {
  readonly #create: () => Connection;
  readonly #observer: LinkObserver;
  readonly #closed = new AbortController();
  readonly #opening = new SingleFlight<Connection>();
  #connection: Connection | undefined;
  #failures = 0;

  constructor(create: () => Connection, observer: LinkObserver) {
    this.#create = create;
    this.#observer = observer;
  }

  get isListening(): boolean {
    return this.#connection?.isListening ?? false;
  }

  async connection(): Promise<Connection> {
    const probe = this.#connection?.probeIfInDoubt();
    if (probe) await probe;
    if (!this.#opening.running && this.#connection?.alive) return this.#connection;
    return this.#opening.run(() => this.#open());
  }

  /** Ends the present connection if it leads to this run of a server. */
  leave(runId: string): void {
    if (this.#connection?.runId === runId) this.#connection.close();
  }

  close(): void {
    this.#closed.abort();
    this.#connection?.close();
  }

  async #open(): Promise<Connection> {
    const { signal } = this.#closed;
    if (this.#failures > 0) await pause(backoffDelay(RECONNECT, this.#failures), signal);
    if (signal.aborted) throw new ClosedError('The connection to Redis is closed');

    const connection = this.#create();
    this.#connection = connection;
    const startedAt = Date.now();
    try {
      await connection.open();
    } catch (error) {
      this.#failures++;
      if (!signal.aborted && Date.now() - startedAt < FROZEN_ATTEMPT) this.#observer.failed(error as AcklineError);
      throw error;
    }
    this.#failures = 0;
    this.#observer.opened();
    connection.ended.then((cause) => cause && this.#observer.failed(cause));
    return connection;
  }
}
