import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { backoffDelay } from '../core/backoff.js';
import { type AcklineError, ClosedError, ConnectionError, messageOf } from '../util/errors.js';
import type { Logger } from '../util/logger.js';
import { pause, withinUnblocked } from '../util/timers.js';
import { formatDuration } from '../util/units.js';
import { Connection } from './connection.js';
import { isRefusingWrites, isTransient, namesOtherCause } from './errors.js';
import { type FailoverRisk, findFailoverRisk } from './failover.js';
import type { Info } from './info.js';
import { Link } from './link.js';
import { firstSuccess, type Nodes, pingAll } from './nodes.js';
import { type Address, forSubscriptions, type Target } from './options.js';
import { addressName, SlotMap } from './slots.js';

/**
 * What a socket is for. A `WAIT`, a blocking read and a subscription each stall whatever shares their socket, so each
 * has its own. So has a worker's `presence`, since Redis drops a socket on which broadcasts pile up unread.
 */
export type Purpose = 'work' | 'publish' | 'listen' | 'presence' | `watch${string}`;

/** How long a call that has no timeout of its own keeps trying. */
const TIMEOUT = 10_000;
/** Enough random keys to hit, all but surely, a Cluster node that has a single slot. */
const MOST_GUESSES = 200_000;
const REPEAT = { base: 20, cap: 250 };

/** A Redis deployment of any kind, as the means to get a connection to the primary that owns a key. */
export class Deployment {
  readonly logger: Logger;
  /** Why a connection last failed, until one next opens. */
  trouble: AcklineError | undefined;
  readonly #target: Target;
  #links = new Map<string, { purpose: Purpose; link: Link }>();
  readonly #unreachable = new Set<string>();
  #closed = new AbortController();
  #slots: SlotMap | undefined;
  #started = false;
  /** Only in what `without` returns: the nodes that are not asked, each with the error to give instead. */
  #down: Nodes['down'] | undefined;

  constructor(target: Target, logger: Logger) {
    this.#target = target;
    this.logger = logger;
    setMaxListeners(0, this.#closed.signal);
    if (target.kind === 'cluster') this.#useCluster();
  }

  get kind(): Target['kind'] {
    return this.#slots ? 'cluster' : this.#target.kind;
  }

  get database(): number {
    return this.#target.client.db ?? 0;
  }

  /** Aborts when the deployment is closed. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /**
   * Makes the first contact, with the owner of a key or, given none, with any node. A plain URL that turns out to name
   * a Cluster node is taken as that Cluster.
   */
  async start(key: string | undefined, timeLimit: number): Promise<void> {
    const connect = () => (key === undefined ? this.#connectToAny() : this.connection('work', key));
    const connection = await this.withRetry(connect, timeLimit);
    if (connection.isCluster && !this.#slots) this.#useCluster();
    this.#started = true;
  }

  /** One attempt to get a live connection. */
  async connection(purpose: Purpose, key: string): Promise<Connection> {
    return this.#link(purpose, (await this.#slots?.ownerOf(key)) ?? (this.#target.seeds[0] as Address)).connection();
  }

  /** One attempt to connect to each primary, by its address. Each may fail by itself. */
  async connectToPrimaries(): Promise<Map<string, Promise<Connection>>> {
    const addresses = (await this.#slots?.primaries()) ?? this.#target.seeds.slice(0, 1);
    const asked = addresses.filter((address) => !this.#down?.has(this.#nameOf(address)));
    return new Map(asked.map((address) => [this.#nameOf(address), this.#link('work', address).connection()]));
  }

  /** A connection to each primary, by its address. */
  async primaries(): Promise<Map<string, Connection>> {
    const attempts = [...(await this.connectToPrimaries())];
    return new Map(await Promise.all(attempts.map(async ([server, attempt]) => [server, await attempt] as const)));
  }

  /** An unused key under the prefix that this primary serves. */
  keyOn(server: string, prefix: string): string {
    for (let guess = 0; guess < MOST_GUESSES; guess++) {
      const key = `${prefix}:{${randomUUID()}}`;
      if (!this.#slots || this.#slots.serves(server, key)) return key;
    }
    throw new ConnectionError(`${server} no longer serves any slot`);
  }

  /** Which primaries answer now. It waits only while none does. */
  pingPrimaries(): Promise<Nodes> {
    return this.withRetry(async () => pingAll(await this.connectToPrimaries()));
  }

  /** The same sockets, for a report that would rather fail than wait: it asks none of these nodes, and never retries. */
  without(down: Nodes['down']): Deployment {
    const rest = new Deployment(this.#target, this.logger);
    rest.#links = this.#links;
    rest.#closed = this.#closed;
    rest.#slots = this.#slots;
    rest.#down = down;
    return rest;
  }

  /** Gives up a connection that may lead to a deposed primary, so that the next one is looked up afresh. */
  dropConnection(connection: Connection): void {
    this.#slots?.invalidate();
    connection.close();
  }

  /** Under Sentinel, why the primary that has just given this `INFO` may be on its way out, if it may. */
  findFailoverRisk(primary: Info): Promise<FailoverRisk | undefined> {
    return findFailoverRisk({ ...this.#target, closed: this.closed }, primary);
  }

  /** Repeats `work` through outages and redirects, for a while. The work must be safe to run twice. */
  withRetry<T>(work: () => Promise<T>, timeLimit: number = TIMEOUT): Promise<T> {
    let lastError: unknown;
    let expired = false;
    const repeat = async (): Promise<T> => {
      for (let attempt = 1; ; attempt++) {
        try {
          return await work();
        } catch (error) {
          if (this.#down || !isTransient(error)) throw error;
          lastError = error;
          await this.backOff(attempt);
          if (expired) throw error;
        }
      }
    };
    return withinUnblocked(timeLimit, repeat(), () => {
      expired = true;
      const silence = `Redis at ${this.#nameOf(this.#target.seeds[0] as Address)} has not answered`;
      const cause = messageOf(lastError ?? this.trouble ?? silence).replace(/\.$/, '');
      const advice = namesOtherCause(cause) ? '' : ` ${this.#advice(lastError)}`;
      throw new ConnectionError(`Gave up after ${formatDuration(timeLimit)}. ${cause}.${advice}`);
    });
  }

  /** The pause before a call that has failed so many times is repeated. */
  backOff(failures: number, signal: AbortSignal = this.closed): Promise<void> {
    return pause(backoffDelay(REPEAT, failures), signal);
  }

  /** Closes the sockets kept for one purpose. */
  release(purpose: Purpose): void {
    for (const [name, entry] of this.#links) {
      if (entry.purpose !== purpose) continue;
      entry.link.close();
      this.#links.delete(name);
    }
  }

  close(): void {
    this.#closed.abort();
    for (const { link } of this.#links.values()) link.close();
  }

  async #connectToAny(): Promise<Connection> {
    return firstSuccess([...(await this.connectToPrimaries()).values()]);
  }

  #useCluster(): void {
    this.#slots = new SlotMap(this.#target.seeds, (address) => this.#link('work', address).connection());
  }

  #advice(error: unknown): string {
    if (isRefusingWrites(error)) return 'Redis is running, but takes no writes. For the fix, run: npx ackline doctor';
    const isLocal =
      !this.#started && ['127.0.0.1', 'localhost', '::1'].includes((this.#target.seeds[0] as Address).host);
    return `Check that Redis is running${isLocal ? ', or start one with: npx ackline dev' : '.'}`;
  }

  #nameOf(address: Address): string {
    return this.kind === 'sentinel' ? `${this.#target.client.name} (by Sentinel)` : addressName(address);
  }

  #link(purpose: Purpose, address: Address): Link {
    if (this.closed.aborted) throw new ClosedError('The bus is closed');
    const server = this.#nameOf(address);
    if (this.#down?.has(server)) throw this.#down.get(server);
    const name = `${purpose} ${server}`;
    let link = this.#links.get(name)?.link;
    if (!link) {
      link = new Link(() => this.#connect(purpose, address, server), {
        opened: () => this.#noteReachable(server),
        failed: (cause) => this.#noteUnreachable(server, cause),
      });
      this.#links.set(name, { purpose, link });
    }
    return link;
  }

  #connect(purpose: Purpose, address: Address, server: string): Connection {
    const subscribes = purpose === 'listen' || purpose === 'presence';
    const client = subscribes ? forSubscriptions(this.#target.client) : this.#target.client;
    const connection: Connection = new Connection(client.sentinels ? client : { ...client, ...address }, server, () => {
      // A Cluster node that lost one slot still serves others. Elsewhere, the name may now lead to a new primary.
      if (this.#slots) this.#slots.invalidate();
      else for (const { link } of this.#links.values()) link.leave(connection.runId);
    });
    // A new socket needs a Sentinel, a token and a free event loop, and a handler's publish must not wait for those.
    if (purpose === 'publish' || purpose === 'work') connection.isKept = () => this.#hasWorker();
    return connection;
  }

  #hasWorker(): boolean {
    return [...this.#links.values()].some(({ purpose, link }) => purpose === 'presence' && link.isListening);
  }

  #noteReachable(server: string): void {
    this.trouble = undefined;
    if (this.#unreachable.delete(server)) this.logger.info({ server }, 'Redis is reachable again');
  }

  #noteUnreachable(server: string, cause: AcklineError): void {
    this.trouble = cause;
    this.#slots?.invalidate();
    if (!this.#started || this.#unreachable.has(server)) return;
    this.#unreachable.add(server);
    this.logger.warn({ server, error: cause.message }, 'Lost the connection to Redis; reconnecting');
  }
}
