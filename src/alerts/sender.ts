import { backoffDelay } from '../core/backoff.js';
import { summarize } from '../core/failure.js';
import { RetryLater } from '../core/handler-errors.js';
import { messageOf } from '../util/errors.js';
import type { Logger } from '../util/logger.js';
import { MINUTE, SECOND } from '../util/units.js';
import type { AlertEvent } from './alert.js';
import type { Claim, MonitorStore } from './store.js';

/** Somewhere that alerts go. Of all the processes that have a sink of one name, one is given each event. */
export interface Sink {
  /** Letters, and after them anything that tells it from others of its kind. */
  name: string;
  /** Where it posts, in words that are safe to show. If it has one, every process is told that it keeps failing. */
  receiver?: string;
  /** The longest that `deliver` can take. */
  timeout: number;
  isReady(): boolean;
  deliver(events: AlertEvent[]): void | Promise<void>;
}

/** Few enough for one Slack message. */
const EVENTS_AT_ONCE = 10;
const BACKOFF = { base: SECOND, cap: MINUTE };
const MARGIN = 5 * SECOND;

/** Delivers a sink's events, in order. They stay in Redis until it has them, so another process can take over. */
export class AlertSender {
  readonly sink: Sink;
  readonly #store: MonitorStore;
  readonly #process: string;
  readonly #logger: Logger;
  /** Names the events that were last delivered, until the next claim has told Redis of them. */
  #receipt: Claim<AlertEvent>['receipt'] | undefined;
  #failures = 0;
  #backsOffUntil = 0;
  #warning: string | undefined;

  constructor(sink: Sink, store: MonitorStore, process: string, logger: Logger) {
    this.sink = sink;
    this.#store = store;
    this.#process = process;
    this.#logger = logger;
  }

  /** Why alerts do not reach the sink, if they have failed to more than once in a row. */
  get warning(): string | undefined {
    return this.#failures > 1 ? this.#warning : undefined;
  }

  /** Nothing is left for the sink, perhaps because another process has delivered it. */
  noteCaughtUp(): void {
    this.#failures = 0;
  }

  /** Delivers until nothing is left, or the sink fails. */
  async run(): Promise<void> {
    const request = { process: this.#process, sink: this.sink.name, lease: this.sink.timeout + MARGIN };
    while (performance.now() >= this.#backsOffUntil) {
      const most = this.sink.isReady() ? EVENTS_AT_ONCE : 0;
      const claim = await this.#store.claim<AlertEvent>({ ...request, most }, this.#receipt);
      this.#receipt = undefined;
      if (!claim) return;
      try {
        await this.sink.deliver(claim.events);
      } catch (error) {
        this.#backOff(error);
        return this.#shareFailure(error);
      }
      this.#receipt = claim.receipt;
      this.#failures = 0;
    }
  }

  #backOff(error: unknown): void {
    const wait = error instanceof RetryLater ? error.delay : backoffDelay(BACKOFF, this.#failures + 1);
    this.#backsOffUntil = performance.now() + wait;
    this.#warning = `Delivering alerts keeps failing: ${summarize(error)}`;
    if (this.#failures++ > 0 || !this.sink.isReady()) return;
    this.#logger.warn({ sink: this.sink.name, error: summarize(error) }, 'An alert could not be delivered; retrying');
  }

  async #shareFailure(error: unknown): Promise<void> {
    const { name: sink, receiver } = this.sink;
    // A post that was cut short because this process is closing says nothing of the receiver.
    if (!receiver || !this.sink.isReady()) return;
    const wait = error instanceof RetryLater ? error.delay : 0;
    await this.#store.noteFailure({ process: this.#process, sink, receiver, problem: messageOf(error), wait });
  }
}
