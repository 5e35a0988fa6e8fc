import type { CurrentRun } from '../core/current-run.js';
import type { Outgoing } from '../storage/envelope.js';
import { BackpressureError } from '../util/errors.js';
import { Condition } from '../util/timers.js';
import { formatSize, MB } from '../util/units.js';

const BUFFER_LIMIT = 256 * MB;
/** Handlers may have this much unconfirmed even when other publishes have filled the buffer. */
const HANDLERS_LIMIT = 64 * MB;
/** The memory that a waiting message takes beyond its own bytes. */
const PENDING_BYTES = 256;

/** Counts the bytes that a bus has published and Redis has not confirmed yet, and limits them. */
export class PublishBuffer {
  readonly #changed = new Condition();
  #bytes = 0;
  #handlerBytes = 0;
  /** Calls of `publishMany` that have items left to read. */
  #openCalls = 0;

  /** A call is taken whole or not at all: its messages are in the caller's memory already. */
  requireRoom(run: CurrentRun | undefined): void {
    if (this.#bytes < BUFFER_LIMIT || (run && this.#handlerBytes < HANDLERS_LIMIT)) return;
    const error = new BackpressureError(
      `This process has ${formatSize(BUFFER_LIMIT)} of messages waiting for Redis. Await some publishes before making more.`,
    );
    throw Object.assign(error, { mayHaveBeenWritten: false });
  }

  add({ bytes }: Outgoing, run: CurrentRun | undefined): void {
    this.#bytes += bytes + PENDING_BYTES;
    if (run) this.#handlerBytes += bytes + PENDING_BYTES;
  }

  remove({ bytes }: Outgoing, run: CurrentRun | undefined): void {
    this.#bytes -= bytes + PENDING_BYTES;
    if (run) this.#handlerBytes -= bytes + PENDING_BYTES;
    if (this.#bytes === 0) this.#changed.check();
  }

  /** Counts as not empty until the function that it returns is called. */
  expectMore(): () => void {
    this.#openCalls++;
    return () => {
      this.#openCalls--;
      this.#changed.check();
    };
  }

  emptied(): Promise<void> {
    return this.#changed.until(() => this.#bytes === 0 && this.#openCalls === 0);
  }
}
