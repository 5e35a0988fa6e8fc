// What it costs to replace and to cancel a timer, among few and among many.
// Usage: npm run bench:timers
import pg from 'pg';
import { connect } from '../dist/esm/index.js';
import { migrate, outbox } from '../dist/esm/postgres.js';
import { startPostgres, startRedis, stopAll } from '../test/support/index.js';
import { median } from './report.js';

const CALLS = 500;
const LOADED_AT_ONCE = 1000;
const at = new Date(Date.now() + 3_600_000);

interface Timers {
  replace(timer: string): Promise<unknown>;
  cancel(timer: string): Promise<unknown>;
}

async function inRedis(url: string, count: number): Promise<Timers & AsyncDisposable> {
  const [bus, name] = [await connect({ url, durability: 'unchecked' }), `among-${count}`];
  for (let first = 0; first < count; first += LOADED_AT_ONCE) {
    const items = Array.from({ length: LOADED_AT_ONCE }, (_, n) => ({ data: n, at, timer: `t${first + n}` }));
    await bus.publishMany(name, items);
  }
  return {
    replace: (timer) => bus.publish(name, 1, { at, timer }),
    cancel: (timer) => bus.cancel(name, timer),
    [Symbol.asyncDispose]: () => bus.close(),
  };
}

async function inOutbox(connectionString: string, count: number): Promise<Timers & AsyncDisposable> {
  const pool = new pg.Pool({ connectionString });
  await migrate(pool);
  await pool.query(
    `INSERT INTO ackline.outbox (topic, id, slot, data, due_at, state, timer, timer_since)
    SELECT 'jobs', n, 0, '1', $1, 'scheduled', 't' || n, now() FROM generate_series(0, $2 - 1) AS n`,
    [at, count],
  );
  const tx = await pool.connect();
  await tx.query('BEGIN');
  return {
    replace: (timer) => outbox.publish(tx, 'jobs', 1, { at, timer }),
    cancel: (timer) => outbox.cancel(tx, 'jobs', timer),
    async [Symbol.asyncDispose]() {
      tx.release(true);
      await pool.end();
    },
  };
}

async function report(where: string, count: number, timers: Timers): Promise<void> {
  for (const call of ['replace', 'cancel'] as const) {
    const times = [];
    for (let n = 0; n < CALLS; n++) {
      const start = performance.now();
      await timers[call](`t${(n * count) / CALLS}`);
      times.push(performance.now() - start);
    }
    console.log(`${where}, among ${count}: ${call} takes ${median(times).toFixed(2)} ms`);
  }
}

try {
  const [redis, postgres] = [await startRedis({ persistence: 'none' }), await startPostgres()];
  for (const count of [1000, 1_000_000]) {
    await using direct = await inRedis(redis.url, count);
    await report('Redis', count, direct);
    await using rows = await inOutbox(await postgres.createDatabase(), count);
    await report('Outbox', count, rows);
  }
} finally {
  await stopAll();
}
