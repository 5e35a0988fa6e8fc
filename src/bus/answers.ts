import { randomBytes } from 'node:crypto';
import type { Status } from '../admin/status.js';
import type { Connection } from '../redis/connection.js';
import { isTransient } from '../redis/errors.js';
import type { Catalog } from '../storage/catalog.js';
import { askerChannel } from '../storage/keys.js';
import { SingleFlight } from '../util/single-flight.js';
import { keepSubscribed } from './keep-subscribed.js';

/** What a bus hears from the scripts that end its requests. A status is left out if it is large. */
export interface AnswerListener {
  answered(request: number, status: Status | null): void;
  /** Answers may have been missed until now. */
  subscribed(): void;
  isWaiting(): boolean;
}

/** A bus's channel for answers. It only saves waiting: every answer can also be read from Redis. */
export class Answers {
  readonly asker = randomBytes(9).toString('base64url');
  readonly #catalog: Catalog;
  readonly #listener: AnswerListener;
  readonly #subscribing = new SingleFlight();
  /** The last socket that has had the subscription. */
  #connection: Connection | undefined;
  #isForbidden = false;

  constructor(catalog: Catalog, listener: AnswerListener) {
    this.#catalog = catalog;
    this.#listener = listener;
  }

  get isListening(): boolean {
    return this.#connection?.alive === true;
  }

  /** Keeps the subscription while a request waits. The next request starts it again, so an idle bus needs no socket. */
  start(): void {
    if (this.#subscribing.running || this.#isForbidden) return;
    const isWanted = (): boolean => !this.#isForbidden && this.#listener.isWaiting();
    this.#subscribing.run(() => keepSubscribed(this.#catalog.redis, () => this.#subscribe(), isWanted));
  }

  async #subscribe(): Promise<Connection> {
    const { redis, prefix } = this.#catalog;
    const channel = askerChannel(prefix, this.asker);
    try {
      const connection = await redis.connection('listen', channel);
      await connection.subscribe(channel, (payload) => this.#hear(payload), { isWeak: true });
      this.#connection = connection;
      this.#listener.subscribed();
      return connection;
    } catch (error) {
      // An ACL may forbid the channel. The answers are then read instead.
      this.#isForbidden = !isTransient(error);
      throw error;
    }
  }

  #hear(payload: Buffer): void {
    try {
      const flat: unknown[] = JSON.parse(payload.toString());
      for (let at = 0; at < flat.length; at += 2) this.#listener.answered(flat[at] as number, flat[at + 1] as Status);
    } catch {
      // Any client can publish to a channel, and what this one sent is no answer.
    }
  }
}
