// Judges the bank's tables by arithmetic alone. Nothing here, or in what it imports, comes from the library.
import type { Entry } from '../ledger.js';
import { countByKind, type Verdict, type Violation } from '../verdict.js';
import type { Transfer } from './bank.js';

/** The tables at the end of a run, with transfers and postings in the order in which they were written. */
export interface Tables {
  accounts: { id: number; balance: number }[];
  transfers: Transfer[];
  postings: { transfer: string; side: string }[];
  /** Outbox rows that have not been delivered. */
  undelivered: number;
}

function* checkBalances({ accounts, transfers }: Tables): Generator<Violation> {
  const due = new Map<number, number>();
  for (const { payer, payee, cents } of transfers) {
    due.set(payer, (due.get(payer) ?? 0) - cents);
    due.set(payee, (due.get(payee) ?? 0) + cents);
  }
  for (const { id, balance } of accounts) {
    const exact = due.get(id) ?? 0;
    if (balance !== exact) yield { kind: 'wrong balances', detail: `account ${id} has ${balance}, not ${exact}` };
  }
}

/** Each committed transfer has one debit and one credit, and nothing else has any. */
function* checkPostings({ transfers, postings }: Tables): Generator<Violation> {
  const owed = new Set(transfers.flatMap(({ id }) => [`debit of ${id}`, `credit of ${id}`]));
  for (const { transfer, side } of postings) {
    const posting = `${side} of ${transfer}`;
    if (!owed.delete(posting))
      yield { kind: 'extra postings', detail: `the ${posting} is a repeat, or was rolled back` };
  }
  for (const posting of owed) yield { kind: 'lost', detail: `the ${posting} never happened` };
}

/** An account's debits follow the order of its transfers. */
function* checkOrder({ transfers, postings }: Tables): Generator<Violation> {
  const places = new Map(transfers.map(({ id, payer }, place) => [id, { payer, place }]));
  const furthest = new Map<number, number>();
  for (const { transfer, side } of postings) {
    const debit = side === 'debit' && places.get(transfer);
    if (!debit) continue;
    if (debit.place >= (furthest.get(debit.payer) ?? 0)) furthest.set(debit.payer, debit.place);
    else yield { kind: 'out of order', detail: `${transfer} was debited after a later transfer from ${debit.payer}` };
  }
}

/** Checks that each transfer has moved its money exactly once. */
export function audit(tables: Tables, ledger: Iterable<Entry>): Verdict {
  const entries = [...ledger];
  const confirmed = entries.flatMap((entry) => (entry.event === 'confirm' ? [entry.message] : []));
  const committed = new Set(tables.transfers.map(({ id }) => id));
  const violations = [...checkBalances(tables), ...checkPostings(tables), ...checkOrder(tables)];
  for (const id of confirmed) {
    if (!committed.has(id)) violations.push({ kind: 'lost', detail: `PostgreSQL confirmed ${id}, and lacks it` });
  }
  if (tables.undelivered > 0) {
    violations.push({ kind: 'stranded', count: tables.undelivered, detail: 'the outbox has undelivered rows' });
  }

  const figures = {
    faults: entries.filter(({ event }) => event === 'fault').length,
    confirmed: confirmed.length,
    postings: tables.postings.length,
    ...countByKind(violations, ['wrong balances', 'extra postings', 'lost', 'stranded', 'out of order']),
  };
  return { figures, violations };
}
