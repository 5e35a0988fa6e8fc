import type { Group } from '../storage/group.js';
import { MissingError } from '../storage/script.js';
import { ConnectionError, FormatError, messageOf, NotFoundError } from '../util/errors.js';
import { pause } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import { Presence } from './presence.js';
import type { Heartbeat, Joined, Status } from './protocol.js';
import { type Membership, reapWorker, Session, StaleSession } from './session.js';

export interface LeaseHolder {
  /** A new session has begun. */
  joined(reply: Joined, sentAt: number): void;
  status(): Status;
  broken(): void;
  heartbeat(reply: Heartbeat, sentAt: number): void;
  /** Another worker has asked it to look for work. */
  woken(): void;
  /** The group is deleted or unreadable, so there is nothing to come back to. */
  ended(cause: Error): void;
}

const BREAKS_THAT_LAST = 3;

/** Keeps a worker a member of its group on one partition: it joins, sends heartbeats, and joins again after a break. */
export class Lease {
  readonly #group: Group;
  readonly #membership: Membership;
  readonly #holder: LeaseHolder;
  readonly #presence: Presence;
  readonly #stopped = new AbortController();
  #epoch = 0;
  #expires = 0;
  #failures = 0;
  /** How many sessions in a row have broken before a fetch succeeded. */
  #breaks = 0;
  #session: Session | undefined;
  #trouble: Error | undefined;

  constructor(group: Group, membership: Membership, holder: LeaseHolder) {
    this.#group = group;
    this.#membership = membership;
    this.#holder = holder;
    this.#presence = new Presence(group.partition, membership.worker, holder.woken);
  }

  /** Absent from a break until the worker has joined again. */
  get session(): Session | undefined {
    return this.#session;
  }

  /** What broke the last session, until a call succeeds again. */
  get trouble(): Error | undefined {
    return this.#trouble;
  }

  /** The same, unless the worker has joined again and may just have had no need to call since. */
  get lastingTrouble(): Error | undefined {
    return !this.#session || this.#breaks >= BREAKS_THAT_LAST ? this.#trouble : undefined;
  }

  async start(): Promise<void> {
    await this.#group.partition.withRetry(() => this.#join());
    this.#sendHeartbeats();
  }

  isSure(now: number): boolean {
    return this.#session !== undefined && now < this.#expires;
  }

  /** Redis has accepted a call that was sent at this time. */
  renew(sentAt: number): void {
    this.#expires = Math.max(this.#expires, sentAt + this.#membership.lease);
  }

  /** A fetch has succeeded. That ends any trouble, which a heartbeat does not, since fetches can fail while it works. */
  noteProgress(): void {
    this.#failures = 0;
    this.#breaks = 0;
    this.#trouble = undefined;
  }

  /** After any failed call, nothing more can be assumed of the session. */
  fail(session: Session, error: unknown): void {
    if (session !== this.#session) return;
    this.#session = undefined;
    this.#breaks++;
    this.#holder.broken();
    this.#rejoin(error);
  }

  /** Gives back whatever Redis thinks the worker still holds. */
  async leave(): Promise<void> {
    this.stop();
    await reapWorker(this.#group, this.#membership.worker, true);
  }

  stop(): void {
    this.#stopped.abort();
    this.#session = undefined;
  }

  close(): void {
    this.stop();
    this.#presence.close();
  }

  async #join(wasCutOff = false): Promise<void> {
    const connection = await this.#group.partition.connection();
    // This comes second because, just after a break, the presence socket may not have been found closed yet.
    await this.#presence.refresh(SECOND);
    if (this.#stopped.signal.aborted) return;
    const session = new Session(this.#group, connection, this.#membership, ++this.#epoch);
    const sentAt = performance.now();
    // A worker whose sessions break at once never gets to send a heartbeat, so it tells of its trouble here.
    const reply = await session.join(this.#holder.status(), wasCutOff);
    if (this.#stopped.signal.aborted) return;
    this.#session = session;
    this.renew(sentAt);
    this.#holder.joined(reply, sentAt);
  }

  async #rejoin(cause: unknown): Promise<void> {
    const { partition } = this.#group;
    const { signal } = this.#stopped;
    for (let error = cause; !signal.aborted; ) {
      if (error instanceof NotFoundError || error instanceof FormatError) return this.#holder.ended(error);
      this.#report(error);
      if (this.#failures++ > 0) await partition.topic.redis.backOff(this.#failures - 1, signal);
      try {
        if (error instanceof MissingError && !signal.aborted) await partition.restore();
        return await this.#join(cause instanceof ConnectionError);
      } catch (next) {
        error = next;
      }
    }
  }

  #report(error: unknown): void {
    const isNews = messageOf(error) !== this.#trouble?.message;
    this.#trouble = error as Error;
    // An outage is logged once, by the connection.
    if (!isNews || error instanceof ConnectionError || error instanceof StaleSession) return;
    const { name: topic, redis } = this.#group.partition.topic;
    redis.logger.warn(
      { topic, group: this.#group.name, error: messageOf(error) },
      'A worker was interrupted; resuming',
    );
  }

  async #sendHeartbeats(): Promise<void> {
    const gap = Math.min(SECOND, this.#membership.lease / 4);
    while (!this.#stopped.signal.aborted) {
      if (this.#session) await this.#presence.refresh(gap / 4);
      const { session } = this;
      const sentAt = performance.now();
      const reply = await session?.heartbeat(this.#holder.status()).catch((error) => this.fail(session, error));
      if (reply && session === this.#session) {
        this.renew(sentAt);
        this.#holder.heartbeat(reply, sentAt);
      }
      // The next heartbeat is sent early if another worker's lease is about to run out, so that it is reaped at once.
      await pause(Math.max(Math.min(gap, reply?.sweepIn ?? gap), 10), this.#stopped.signal);
    }
  }
}
