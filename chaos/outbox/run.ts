import { setTimeout as sleep } from 'node:timers/promises';
import { migrate, outbox } from 'ackline/postgres';
import type { Pool } from 'pg';
import { startPostgres, type TestPostgres } from '../../test/support/index.js';
import { drain } from '../drain.js';
import { openLedger, readLedger } from '../ledger.js';
import { Member } from '../member.js';
import { freeze, killAndReplace, networkFaults, workerFaults } from '../member-faults.js';
import { type Faults, type Plan, runSchedule } from '../schedule.js';
import { type Servers, standalone } from '../servers.js';
import { WORKERS } from '../settings.js';
import type { Verdict } from '../verdict.js';
import { audit, type Tables } from './audit.js';
import { openPool, SCHEMA } from './bank.js';

const RELAYS = 2;

/** The ways in which Redis forgets, and those in which the outbox's own parts fail. */
function outboxFaults(servers: Servers, postgres: TestPostgres, relays: Member[]): Faults {
  return {
    async 'flush-redis'(random) {
      await (await servers.primary(random)).client.flushall();
    },
    'empty-redis': async (random) => (await servers.primary(random)).restartEmpty(),
    async 'old-snapshot'(random) {
      const redis = await servers.primary(random);
      await redis.client.save();
      await sleep(random.between(300, 1500));
      await redis.restart();
    },
    async 'kill-postgres'(random) {
      await postgres.kill();
      await sleep(random.between(0, 1000));
      await postgres.restart();
    },
    'kill-relay': (random) => killAndReplace(random.pick(relays)),
    'freeze-relay': (random) => freeze(random.pick(relays), random.between(1000, 6000)),
  };
}

async function countUndelivered(pool: Pool): Promise<number> {
  const topics = Object.values(await outbox.stats(pool));
  return topics.reduce((sum, { pending, processing, setAside }) => sum + pending + processing + setAside, 0);
}

async function readTables(pool: Pool): Promise<Tables> {
  return {
    accounts: (await pool.query('SELECT * FROM accounts')).rows,
    transfers: (await pool.query('SELECT * FROM transfers ORDER BY serial')).rows,
    postings: (await pool.query('SELECT * FROM postings ORDER BY serial')).rows,
    undelivered: await countUndelivered(pool),
  };
}

/** Moves money through a Redis with no persistence while the plan's faults strike, and audits the accounts. */
export async function runOutbox(plan: Plan): Promise<Verdict> {
  const [servers, postgres] = await Promise.all([standalone('none'), startPostgres()]);
  const pool = openPool(postgres.url);
  await migrate(pool);
  await pool.query(SCHEMA);

  const startAll = (script: string, count: number): Promise<Member[]> =>
    Member.startAll(new URL(script, import.meta.url), count, plan, servers, postgres.url);
  const [workers, relays] = await Promise.all([startAll('worker.ts', WORKERS), startAll('relay.ts', RELAYS)]);
  const tellers = await startAll('teller.ts', 1);

  const faults = {
    ...workerFaults(workers),
    ...networkFaults(servers, workers, relays),
    ...servers.faults,
    ...outboxFaults(servers, postgres, relays),
  };
  await runSchedule(plan, faults, [...workers, ...relays, ...tellers], openLedger(plan.ledger));

  plan.report('draining');
  await Promise.all(tellers.map((teller) => teller.stop()));
  await drain(() => countUndelivered(pool));
  await Promise.all([...workers, ...relays].map((member) => member.stop()));
  const tables = await readTables(pool);
  await pool.end();
  return audit(tables, readLedger(plan.ledger));
}
