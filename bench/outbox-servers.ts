import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { migrate, outbox } from '../dist/esm/postgres.js';
import { startPostgres, startRedis, stopAll } from '../test/support/index.js';

export interface Servers {
  pool: pg.Pool;
  postgres: Awaited<ReturnType<typeof startPostgres>>;
  databaseUrl: string;
  redis: Awaited<ReturnType<typeof startRedis>>;
}

/** New servers: a PostgreSQL that syncs its commits, and a Redis that keeps nothing, as the outbox allows. */
export async function withServers<T>(work: (servers: Servers) => Promise<T>, maxmemory?: string): Promise<T> {
  const postgres = await startPostgres({ settings: { fsync: 'on' } });
  const pool = new pg.Pool({ connectionString: postgres.url });
  try {
    await migrate(pool);
    const redis = await startRedis({ persistence: 'none', maxmemory });
    return await work({ pool, postgres, databaseUrl: postgres.url, redis });
  } finally {
    await pool.end();
    await stopAll();
  }
}

/** Rows of 100 bytes on 1,000 keys, as `outbox.publish` writes them. */
export async function fill(pool: pg.Pool, rows: number, topics = 1): Promise<void> {
  await pool.query(
    `INSERT INTO ackline.outbox (topic, id, key, slot, data, declaration)
     SELECT 'bench' || n % $2, gen_random_uuid(), 'key' || n % 1000, n % 1000, to_json(lpad(n::text, 98, '0')), $3
     FROM generate_series(1, $1) AS n`,
    [rows, topics, JSON.stringify({ groups: ['workers'] })],
  );
  await pool.query('CHECKPOINT');
}

export async function relayed(pool: pg.Pool): Promise<number> {
  return (await pool.query('SELECT coalesce(sum(last), 0)::int AS rows FROM ackline.checkpoints')).rows[0].rows;
}

/** The milliseconds from sending each COMMIT until `arrivals` has an event named 'timed'. */
export async function timeCommits(
  pool: pg.Pool,
  topic: string,
  arrivals: EventTarget,
  count: number,
  key?: string,
): Promise<number[]> {
  const tx = await pool.connect();
  const times: number[] = [];
  while (times.length < count) {
    // Random, so that commits do not fall in step with the polls.
    await sleep(50 + Math.random() * 100);
    await tx.query('BEGIN');
    await outbox.publish(tx, topic, times.length, { key });
    const start = performance.now();
    await Promise.all([once(arrivals, 'timed', { signal: AbortSignal.timeout(30_000) }), tx.query('COMMIT')]);
    times.push(performance.now() - start);
  }
  tx.release();
  return times;
}

/** Runs the cases with these names, or all of them. */
export async function runCases(cases: Record<string, () => Promise<void>>, names: string[]): Promise<void> {
  for (const name of names.length > 0 ? names : Object.keys(cases)) {
    const run = cases[name];
    if (!run) throw new Error(`There is no case "${name}". Choose from: ${Object.keys(cases).join(', ')}`);
    await run();
  }
}
