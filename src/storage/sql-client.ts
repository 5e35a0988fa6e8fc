import { codesOf } from '../core/database-errors.js';
import { causesOf } from '../core/failure.js';
import { NotFoundError } from '../util/errors.js';
import { isRecord, refuse } from '../util/options.js';

/** Runs one statement, whose parameters `$1`, `$2`, … are text or null, and gives its rows. */
export type Query = (text: string, values: (string | null)[]) => PromiseLike<readonly unknown[]>;

/** What Ackline needs of a `pg` client. */
export interface PgClient {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; command: string }>;
  /** `'I'` outside a transaction. Older versions of pg do not have it. */
  getTransactionStatus?(): string | null;
}

/** What Ackline needs of a client from a `pg` pool. */
export interface PgPoolClient extends PgClient {
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** What Ackline needs of a `pg` pool. Both forms of `connect` are here so that TypeScript can infer the client. */
export interface PgPool<Client extends PgPoolClient = PgPoolClient> {
  connect(): Promise<Client>;
  connect(callback: (error: Error | undefined, client: Client | undefined, done: () => void) => void): void;
  on(event: 'error', listener: () => void): unknown;
}

/** Where to run a statement: a `pg` client, the result of an adapter such as `fromKysely`, or a function of your own. */
export type Queryable = PgClient | Query;

export const isPool = (value: unknown): boolean => isRecord(value) && 'totalCount' in value;

const ADAPTERS = 'fromPrisma, fromTypeOrm, fromDrizzle, fromKysely, fromKnex or fromPostgresJs';

// The value is not shown: it may hold a password.
const refuseHandle = (given: unknown, name: string): never =>
  refuse(name, `a pg client, a (text, values) => rows function, or wrapped in ${ADAPTERS}`, typeof given);

export function toQuery(given: Queryable, name: string): Query {
  // Knex and postgres.js are functions too, which would take the statement for a name.
  if (typeof given === 'function' && !('raw' in given || 'unsafe' in given)) return given;
  if (typeof given !== 'function' && typeof given?.query === 'function') {
    return async (text, values) => (await given.query(text, values)).rows;
  }
  return refuseHandle(given, name);
}

const checked = new WeakSet<PgClient>();

/**
 * Refuses a handle whose `query` does not answer as pg's does, such as TypeORM's, before anything is written through it.
 * Only an answer tells it from a wrapper of pg, so an object that is not pg's own runs one harmless statement first.
 */
async function checkShape(given: Queryable, name: string): Promise<void> {
  if (typeof given === 'function' || 'escapeLiteral' in given || isPool(given) || checked.has(given)) return;
  const answer = await given.query('SELECT 1', []);
  if (!Array.isArray(answer?.rows)) refuseHandle(given, name);
  checked.add(given);
}

/** Whether an error, or one that it wraps, has this SQLSTATE. */
export const hasCode = (error: unknown, code: string): boolean => causesOf(error).flatMap(codesOf).includes(code);

export const SERIALIZATION_FAILURE = '40001';

export const RUN_MIGRATE = 'Call migrate(pool), or run: npx ackline migrate';

const NO_TABLE = '42P01';
const NO_COLUMN = '42703';

/** Any other error is left as it is, since callers act on its code. */
export function explainMissingTables(error: unknown): never {
  if (hasCode(error, NO_TABLE)) throw new NotFoundError(`The database does not have Ackline's tables. ${RUN_MIGRATE}`);
  if (hasCode(error, NO_COLUMN)) throw new NotFoundError(`Ackline's tables are of an older version. ${RUN_MIGRATE}`);
  throw error;
}

/** Runs one statement on a database that a caller has given, and gives its rows. */
export async function rowsOf<Row>(db: Queryable, text: string, ...values: (string | null)[]): Promise<Row[]> {
  const query = toQuery(db, 'The database');
  await checkShape(db, 'The database');
  return (await query(text, values).then(undefined, explainMissingTables)) as Row[];
}
