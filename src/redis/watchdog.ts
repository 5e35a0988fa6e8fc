import { setImmediate as afterReading } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { SingleFlight } from '../util/single-flight.js';
import { within } from '../util/timers.js';
import { KB, MINUTE, SECOND } from '../util/units.js';

const SILENT_SECONDS = 4;
const IDLE_SECONDS = 10;
const SLOWEST_UPLOAD_PER_SECOND = 256 * KB;
/** A tick that comes this long after the last means that the process was frozen, or its event loop blocked. */
const FREEZE = 2.5 * SECOND;
const SHORTEST_PROBE = 250;
const LOGIN_GAP = MINUTE;

/** What a watchdog needs of its connection. */
export interface Watched {
  /** Whether somebody relies on a subscription of this socket. */
  isListening(): boolean;
  /** Whether it stays open when it is idle. */
  isKept(): boolean;
  ping(): Promise<unknown>;
  renewLogin(): void;
  /** It has not answered for too long. */
  silent(): void;
  /** It is idle, or did not outlast a freeze. Neither is a fault, and the next call opens another. */
  expired(): void;
}

/** Looks after an open socket once a second. It counts ticks, not time, so a blocked event loop is not taken for silence. */
export class Watchdog {
  readonly #client: Redis;
  readonly #watched: Watched;
  readonly #probeLimit: number;
  readonly #probe = new SingleFlight();
  readonly #timer = setInterval(() => this.#tick(), SECOND).unref();
  /** These two are on the wall clock, since the monotonic one stops while a machine is suspended. */
  #tickedAt = Date.now();
  #loggedInAt = Date.now();
  #bytesRead: number;
  #silentTicks = 0;
  #quietTicks = 0;

  /** `openingTime` is how long the socket took to open. Waiting longer than that for a dead one gains nothing. */
  constructor(client: Redis, watched: Watched, openingTime: number) {
    this.#client = client;
    this.#watched = watched;
    this.#probeLimit = Math.max(openingTime, SHORTEST_PROBE);
    this.#bytesRead = client.stream.bytesRead;
  }

  /** Whether the process has been frozen, and the socket has not proved itself since. */
  get isInDoubt(): boolean {
    return this.#probe.running !== undefined || Date.now() - this.#tickedAt > FREEZE;
  }

  /** Resolves once a socket that is in doubt has answered, or has been given up. */
  probe(): Promise<void> {
    return this.#probe.run(async () => {
      await this.#ping();
      this.#tickedAt = Date.now();
    });
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  async #ping(): Promise<void> {
    // A worker's lease rests on its subscription, so that socket is never given up in haste.
    if (this.#watched.isListening()) return;
    // A reply may be waiting unread when the time is up, if the event loop was blocked again.
    await within<unknown>(this.#probeLimit, this.#watched.ping(), afterReading).catch(() => {});
    // Behind a slow command, a ping without an answer proves nothing.
    const isUnanswered = this.#client.commandQueue.peekFront()?.command.name === 'ping';
    if (isUnanswered && !this.#watched.isListening()) this.#watched.expired();
  }

  #tick(): void {
    if (this.isInDoubt) this.probe();
    this.#tickedAt = Date.now();
    this.#checkTraffic();
    if (Math.abs(this.#tickedAt - this.#loggedInAt) < LOGIN_GAP) return;
    this.#loggedInAt = this.#tickedAt;
    this.#watched.renewLogin();
  }

  #checkTraffic(): void {
    const { stream, commandQueue } = this.#client;
    const heard = stream.bytesRead !== this.#bytesRead;
    this.#bytesRead = stream.bytesRead;
    this.#quietTicks = heard ? 0 : this.#quietTicks + 1;
    this.#silentTicks = heard || commandQueue.length === 0 ? 0 : this.#silentTicks + 1;
    if (this.#silentTicks > SILENT_SECONDS + stream.writableLength / SLOWEST_UPLOAD_PER_SECOND) {
      this.#watched.silent();
    } else if (this.#watched.isListening()) {
      if (this.#quietTicks === SILENT_SECONDS) this.#watched.ping().catch(() => {});
    } else if (this.#quietTicks >= IDLE_SECONDS && commandQueue.length === 0 && !this.#watched.isKept()) {
      this.#watched.expired();
    }
  }
}
