// Records a fixture of data in every state, in the folder named after the current format. Run it whenever that format
// changes, and never once it is released:
//   npm run build && node scripts/setup.mjs redis postgres -- npx tsx test/format/record.ts
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { FORMAT } from '../../src/storage/keys.js';
import { startPostgres, stopAll } from '../support/index.js';
import { recordOrders, recordShapes, recordSuspect } from './recording/basics.js';
import { FEATURES, recordCrashes } from './recording/features.js';
import { recordOutbox } from './recording/outbox.js';
import { bus, FAR_OFF, keyOf, redis, untilField } from './recording/support.js';

const folder = fileURLToPath(new URL(String(FORMAT), import.meta.url));

/** Puts off what would otherwise expire, so that the test of the fixture does not. */
async function putOffExpiries() {
  for (const key of [keyOf('orders', 'dedup'), keyOf('orders', 'seen:billing'), keyOf('jobs', 'resultExpiry:runner')]) {
    for (const member of await redis.client.zrange(key, 0, -1)) await redis.client.zadd(key, FAR_OFF.getTime(), member);
  }
  await redis.client.hset(keyOf('jobs', 'state:runner'), 'dropsUntil', FAR_OFF.getTime());
}

/** The bus is still open, so that its leases are recorded. The pause keeps it from changing anything meanwhile. */
async function dumpRedis() {
  await redis.client.client('PAUSE', 60_000, 'WRITE');
  const keys = (await redis.client.keys('*')).filter((key) => !key.includes('interrupt')).sort();
  const dumps = await Promise.all(
    keys.map(async (key) => [key, (await redis.client.dumpBuffer(key)).toString('base64')]),
  );
  await redis.client.client('UNPAUSE');
  writeFileSync(join(folder, 'redis.json'), `${JSON.stringify(Object.fromEntries(dumps), null, 2)}\n`);
}

function dumpPostgres(url: string) {
  const sql = execFileSync('pg_dump', ['--inserts', '--no-owner', '--schema=ackline', url], { encoding: 'utf8' });
  writeFileSync(
    join(folder, 'postgres.sql'),
    sql.replace(/^(--|\\|SET |SELECT pg_catalog.set_config).*\n/gm, '').replace(/\n{3,}/g, '\n\n'),
  );
}

const database = await (await startPostgres()).createDatabase();
const pool = new pg.Pool({ connectionString: database });
// A process limits how many suspects it runs at once, so the crashes have it to themselves.
await recordCrashes();
await Promise.all([recordOrders(), recordShapes(), recordOutbox(pool), ...FEATURES.map((record) => record())]);
await recordSuspect();
await untilField(keyOf('orders', 'state:billing'), 'oldMark');
await putOffExpiries();
mkdirSync(folder, { recursive: true });
await dumpRedis();
dumpPostgres(database);
await bus.close({ timeout: '1s' });
await pool.end();
await stopAll();
