import { TRANSACTION_ID } from '../storage/sql/transaction.js';
import { explainMissingTables, type Query, type Queryable, rowsOf, toQuery } from '../storage/sql-client.js';
import { OptionError } from '../util/errors.js';
import { KeyedSingleFlight } from '../util/single-flight.js';
import { ID_AND_RELAY_SIGN, noteRelaySign, type RelaySign, takeRelayCheck } from './relay-check.js';

const NO_TRANSACTION =
  'The outbox was given a handle that is not in a transaction, or whose transaction ended before the call did. ' +
  'Begin a transaction, pass the handle that it gives you, and await the call before you commit.';

/** Calls that are made together share one query for the transaction's id. */
const asking = new KeyedSingleFlight<Queryable, string | undefined>();

async function idOf(tx: Queryable): Promise<string | undefined> {
  const [row] = await rowsOf<{ id: string; sign?: RelaySign }>(
    tx,
    takeRelayCheck() ? ID_AND_RELAY_SIGN : TRANSACTION_ID,
  );
  noteRelaySign(row?.sign);
  return row?.id;
}

/**
 * Binds statements to the transaction that a handle is in now. Without this, a call that was still under way at a
 * rollback would commit its row by itself, or in the next transaction of the same connection.
 */
export async function bindToTransaction(tx: Queryable): Promise<Query> {
  const send = toQuery(tx, 'The transaction');
  const id = await asking.run(tx, () => idOf(tx));
  if (id === undefined) throw new OptionError('The function that was given as the transaction must return the rows');

  return async (statement, values) => {
    const rows = await send(statement, [...values, id]).then(undefined, explainMissingTables);
    if (rows.length === 0 && (await idOf(tx)) !== id) throw new OptionError(NO_TRANSACTION);
    return rows;
  };
}
