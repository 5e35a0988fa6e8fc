import { describeFailure } from '../core/failure.js';
import { Unavailable } from '../core/handler-errors.js';
import { hasCode, isPool, type PgPool, type PgPoolClient, toQuery } from '../storage/sql-client.js';
import { isRecord, refuse } from '../util/options.js';
import { guardPool, PooledClient } from './pool.js';
import { CLOSE_GUARD, ENDED, IF_COMMITTED } from './sql/inbox.js';
import type { SizedPool, Transactions } from './transactions.js';

/** A library's transactions, each of which resolves only if all of its work has been committed. */
export interface Driver<Tx> extends Pick<Transactions<Tx>, 'query' | 'pool'> {
  /** Once `work` has failed or the signal has aborted, `tx` runs nothing more. `work` gives the id of a claim's transaction. */
  transaction(work: (tx: Tx) => Promise<string | undefined>, signal: AbortSignal): Promise<void>;
}

export const READ_ONLY = '25006';
export const FAILED_TRANSACTION = '25P02';
const NO_CURSOR = '34000';

const SWALLOWED =
  'The handler returned after an SQL error, so nothing was saved. Rethrow the error, or use a savepoint.';

const OVER = "The inbox's transaction is over, so this statement was not run. Await every statement of the handler.";

const ignore = (): void => {};

export function unavailable(cause: unknown): Unavailable {
  return new Unavailable(`PostgreSQL is unavailable: ${describeFailure(cause).message}`, { cause });
}

/** What the handler did wrong, if that is why the guard could not be closed. */
function misuseBehind(error: unknown): Error | undefined {
  if (hasCode(error, FAILED_TRANSACTION)) return new Error(SWALLOWED);
  return hasCode(error, NO_CURSOR) ? new Error(ENDED) : undefined;
}

/** Gives `work` a client that refuses statements once `work` has ended, since a parallel branch of it may carry on. */
async function lend<Client extends PgPoolClient>(
  client: Client,
  work: (tx: Client) => Promise<unknown>,
): Promise<void> {
  let isOver = false;
  const query: Client['query'] = (...call) => (isOver ? Promise.reject(new Error(OVER)) : client.query(...call));
  await work(Object.assign(Object.create(client), { query })).finally(() => {
    isOver = true;
  });
}

/** pg can send several statements at once, which saves two round trips. An abort closes its connection. */
function pgDriver<Client extends PgPoolClient>(pool: PgPool<Client>, opening: string[]): Driver<Client> {
  guardPool(pool);
  return {
    pool: pool as PgPool<Client> & SizedPool,
    query: (tx) => toQuery(tx, 'The client'),
    async transaction(work, signal) {
      const pooled = await PooledClient.take(pool, signal);
      const tx = pooled.client;
      try {
        await tx.query(['BEGIN', ...opening].join('; '));
        await lend(tx, work);
        await tx.query(`${CLOSE_GUARD}; COMMIT`).catch((error) => Promise.reject(misuseBehind(error) ?? error));
      } catch (error) {
        // After a failover, a connection to the old primary is read-only, so it must not go back to the pool.
        if (hasCode(error, READ_ONLY)) pooled.release(true);
        else await tx.query('ROLLBACK').catch(() => pooled.release(true));
        throw error;
      } finally {
        pooled.release();
      }
    },
  };
}

/** Runs `work` in a library's transaction, and revokes its handle if that fails or the signal aborts. */
async function inTransaction<Tx, Result>(
  library: Transactions<Tx>,
  signal: AbortSignal,
  work: (tx: Tx) => Promise<Result>,
): Promise<Result> {
  let outcome: { result: Result } | { error: unknown } | undefined;
  let revoke = ignore;
  let working: Promise<void> | undefined;
  const guarded = async (tx: Tx): Promise<void> => {
    signal.throwIfAborted();
    revoke = () => void (async () => library.revoke?.(tx))().catch(ignore);
    signal.addEventListener('abort', revoke);
    try {
      outcome = { result: await work(tx) };
    } catch (error) {
      outcome = { error };
      if (!signal.aborted) revoke();
      throw error;
    }
  };
  try {
    await library.transaction((tx) => (working = guarded(tx)));
  } catch (error) {
    if (working && !outcome && !signal.aborted) {
      // postgres.js rejects as soon as it loses the connection, while the handler is still running with its handle.
      revoke();
      await working.catch(ignore);
      throw unavailable(error);
    }
    // Some libraries reject with the error of a failed rollback.
    if (!outcome || 'result' in outcome) throw error;
  } finally {
    signal.removeEventListener('abort', revoke);
  }
  // Knex resolves if the handler has rolled back.
  if (!outcome) throw new Error(ENDED);
  if ('error' in outcome) throw outcome.error;
  return outcome.result;
}

function libraryDriver<Tx>(library: Transactions<Tx>, opening: string[]): Driver<Tx> {
  return {
    get pool() {
      return library.pool;
    },
    query: (tx) => library.query(tx),
    async transaction(work, signal) {
      const id = await inTransaction(library, signal, async (tx) => {
        const query = library.query(tx);
        for (const statement of opening) await query(statement, []);
        const claimedIn = await work(tx);
        await query(CLOSE_GUARD, []).then(undefined, (error) =>
          Promise.reject(misuseBehind(error) ?? unavailable(error)),
        );
        return claimedIn;
      });
      if (id === undefined) return;
      // A statement that was not awaited can fail just before the COMMIT, which then rolls back and reports no error.
      const rows = await inTransaction(library, signal, async (tx) => library.query(tx)(IF_COMMITTED, [id])).catch(
        (error) => Promise.reject(unavailable(error)),
      );
      if (rows.length === 0) throw new Error(SWALLOWED);
    },
  };
}

const isTransactions = (given: unknown): boolean =>
  isRecord(given) && typeof given.transaction === 'function' && typeof given.query === 'function' && 'pool' in given;

const SOURCES =
  'a pg.Pool, the result of prismaTransactions, typeOrmTransactions or drizzleTransactions, or { transaction, query, pool }';

/** `opening` holds the statements that begin each transaction. */
export function toDriver<Tx>(given: PgPool | Transactions<Tx>, opening: string[]): Driver<Tx> {
  if (isPool(given)) return pgDriver(given as PgPool<Tx & PgPoolClient>, opening);
  // The value is not shown: it may hold a password.
  if (!isTransactions(given)) refuse('The database', SOURCES, typeof given);
  return libraryDriver(given as Transactions<Tx>, opening);
}
