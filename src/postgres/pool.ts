import { describeFailure } from '../core/failure.js';
import { begin } from '../storage/sql/transaction.js';
import { isPool, type PgPool, type PgPoolClient } from '../storage/sql-client.js';
import { untilAborted } from '../util/abort.js';
import { AcklineError, TimeoutError } from '../util/errors.js';
import { refuse } from '../util/options.js';
import { formatDuration, SECOND } from '../util/units.js';
import { inline } from './sql/inline.js';

const STATEMENT_TIMEOUT = 15 * SECOND;
const BEGIN_READING = begin('READ ONLY', STATEMENT_TIMEOUT);

export const POOL_WAIT =
  'The pool had no connection to give: all of its connections are in use, or PostgreSQL is slow to accept a new one';

const ignore = (): void => {};
const guarded = new WeakSet<PgPool>();

/** A pool with no error listener ends the process when the server closes an idle connection. */
export function guardPool(pool: PgPool): void {
  if (!isPool(pool)) refuse('The pool', 'a pg.Pool', typeof pool);
  if (!guarded.has(pool)) pool.on('error', ignore);
  guarded.add(pool);
}

/** A client from a pool, which goes back when `release` is called and is destroyed if the signal aborts before. */
export class PooledClient<Client extends PgPoolClient> {
  readonly client: Client;
  readonly #signal: AbortSignal;
  readonly #destroy = (): void => this.release(true);
  #isReleased = false;

  private constructor(client: Client, signal: AbortSignal) {
    this.client = client;
    this.#signal = signal;
    // A connection that breaks between statements says so by an event; the next statement fails anyway.
    client.on('error', ignore);
    signal.addEventListener('abort', this.#destroy);
  }

  static async take<Client extends PgPoolClient>(
    pool: PgPool<Client>,
    signal: AbortSignal,
  ): Promise<PooledClient<Client>> {
    signal.throwIfAborted();
    const connecting = pool.connect();
    try {
      const client = await untilAborted(connecting, signal);
      signal.throwIfAborted();
      return new PooledClient(client, signal);
    } catch (error) {
      connecting.then((late) => late.release(), ignore);
      if (signal.aborted) throw error;
      throw new AcklineError(`Cannot reach PostgreSQL: ${describeFailure(error).message}`, 'CONNECTION', {
        cause: error,
      });
    }
  }

  /** Destroying the connection rolls back its transaction. */
  release(destroy = false): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.#signal.removeEventListener('abort', this.#destroy);
    if (!destroy) this.client.off('error', ignore);
    this.client.release(destroy);
  }
}

export type Rows = <Row>(text: string, values?: unknown[]) => Promise<Row[]>;

/** A pool whose statements each end by a deadline, or when `closed` aborts. Nothing in it relies on a session. */
export class Database {
  readonly #pool: PgPool;
  readonly #closed: AbortSignal | undefined;

  constructor(pool: PgPool, closed?: AbortSignal) {
    guardPool(pool);
    this.#pool = pool;
    this.#closed = closed;
  }

  /** Reads are on every message's path, so the whole transaction is sent in one round trip. */
  readonly read: Rows = (text, values) =>
    this.#borrow(STATEMENT_TIMEOUT, async (client) => {
      const results: unknown = await client.query(`${BEGIN_READING}; ${inline(text, values)}; COMMIT`);
      // pg gives a result for each statement, and the last is that of the COMMIT.
      return ((results as unknown[]).at(-2) as { rows: never[] }).rows;
    });

  readonly write: Rows = (text, values) => this.transaction(STATEMENT_TIMEOUT, (rows) => rows(text, values));

  transaction<T>(timeout: number, work: (rows: Rows) => Promise<T>): Promise<T> {
    return this.#borrow(timeout, async (client) => {
      const rows: Rows = async (text, values) => (await client.query(text, values)).rows as never[];
      await rows(begin('READ WRITE', timeout));
      const result = await work(rows);
      await rows('COMMIT');
      return result;
    });
  }

  async #borrow<T>(timeout: number, work: (client: PgPoolClient) => Promise<T>): Promise<T> {
    this.#closed?.throwIfAborted();
    const deadline = new AbortController();
    const close = (): void => deadline.abort(this.#closed?.reason);
    let pooled: PooledClient<PgPoolClient> | undefined;
    const expire = (): void => {
      const time = formatDuration(timeout);
      const why = pooled ? `PostgreSQL has not answered for ${time}` : `${POOL_WAIT}. Waited ${time}.`;
      deadline.abort(new TimeoutError(why));
    };
    const timer = setTimeout(expire, timeout);
    this.#closed?.addEventListener('abort', close);

    try {
      pooled = await PooledClient.take(this.#pool, deadline.signal);
      const result = await untilAborted(work(pooled.client), deadline.signal);
      pooled.release();
      return result;
    } finally {
      pooled?.release(true);
      clearTimeout(timer);
      this.#closed?.removeEventListener('abort', close);
    }
  }
}
