import { connect, type Message } from 'ackline';
import { inbox, outbox } from 'ackline/postgres';
import type { PoolClient } from 'pg';
import { config, random, serve } from '../member-process.js';
import { LEASE } from '../settings.js';
import { credits, debits, openPool, type Transfer } from './bank.js';

async function post(tx: PoolClient, side: 'debit' | 'credit', { id, payer, payee, cents }: Transfer): Promise<void> {
  const change = side === 'debit' ? [payer, -cents] : [payee, cents];
  await tx.query('UPDATE accounts SET balance = balance + $2 WHERE id = $1', change);
  await tx.query('INSERT INTO postings (transfer, side) VALUES ($1, $2)', [id, side]);
}

const pool = openPool(config.postgres);

const debit = inbox(pool, async ({ data }: Message<Transfer>, tx) => {
  await post(tx, 'debit', data);
  await outbox.publish(tx, credits, data, { key: String(data.payee) });
  if (random.oneIn(50)) throw new Error('Failed with the money moved and the credit published');
});
const credit = inbox(pool, ({ data }: Message<Transfer>, tx) => post(tx, 'credit', data));

const bus = await connect(config.redis);
const options = { concurrency: 4, lease: LEASE, retry: { attempts: 100, base: 20, cap: 500 } };
const subscriptions = [
  await bus.subscribe(debits, 'bank', debit, options),
  await bus.subscribe(credits, 'bank', credit, options),
];

serve({
  isHealthy: async () => subscriptions.every(({ trouble }) => trouble === undefined),
  finish: () => bus.close(),
});
