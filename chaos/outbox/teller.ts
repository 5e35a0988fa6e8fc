import { setTimeout as sleep } from 'node:timers/promises';
import { outbox } from 'ackline/postgres';
import { config, random, record, sendSteadily } from '../member-process.js';
import { ACCOUNTS, debits, openPool, type Transfer } from './bank.js';

const MOST_AT_ONCE = 8;

const pool = openPool(config.postgres);

async function order(transfer: Transfer, ending: 'COMMIT' | 'ROLLBACK'): Promise<void> {
  const { id, payer, payee, cents } = transfer;
  const tx = await pool.connect();
  try {
    await tx.query('BEGIN');
    // Order is promised only between transactions that do not overlap.
    await tx.query('SELECT pg_advisory_xact_lock($1)', [payer]);
    await tx.query('INSERT INTO transfers (id, payer, payee, cents) VALUES ($1, $2, $3, $4)', [
      id,
      payer,
      payee,
      cents,
    ]);
    await outbox.publish(tx, debits, transfer, { key: String(payer) });
    await tx.query(ending);
    tx.release();
  } catch (error) {
    tx.release(true);
    throw error;
  }
}

sendSteadily(MOST_AT_ONCE, async (serial) => {
  // A commit that fails may have happened, so each try is a transfer of its own.
  for (let attempt = 1; ; attempt++) {
    const id = `${config.name}/${serial}/${attempt}`;
    const [payer, payee] = [random.between(1, ACCOUNTS), random.between(1, ACCOUNTS)];
    const ending = random.oneIn(20) ? 'ROLLBACK' : 'COMMIT';
    try {
      await order({ id, payer, payee, cents: random.between(1, 1000) }, ending);
      if (ending === 'COMMIT') return record({ event: 'confirm', message: id });
    } catch (error) {
      console.error(String(error));
      await sleep(100);
    }
  }
});
