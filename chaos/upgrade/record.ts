// Builds the release that wrote format 1 from its commit, and records what it leaves in Redis, with its ledger:
//   node scripts/setup.mjs redis cc -- tsx chaos/upgrade/record.ts
import { writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Message } from 'ackline';
import { buildRelease } from '../../test/format/release/build.js';
import { startProxy, startRedis, stopAll, TestClock, until } from '../../test/support/index.js';
import { ATTEMPTS, type Fate, GROUPS, type Order, TOPIC_SETTINGS } from '../delivery/workload.js';
import type { Entry, Event } from '../ledger.js';
import { LEASE } from '../settings.js';
import { KEYS_FILE, LEDGER_FILE, OLD_WORKER } from './load.js';

/** Long ago, so that every lease, retry and delay has run out wherever the recording is loaded. */
const RECORDED_AT = Date.UTC(2020, 0, 1);
const HOUR = 3_600_000;

function loadRelease(): Promise<typeof import('ackline')> {
  return import(pathToFileURL(join(buildRelease(), 'dist/esm/index.js')).href);
}

// Nothing of this machine is to be recorded.
Error.stackTraceLimit = 0;
os.hostname = () => 'recorder';
syncBuiltinESMExports();

const { connect, topic, DeadLetter } = await loadRelease();
const clock = new TestClock(RECORDED_AT - Date.now());
const redis = await startRedis({ env: clock.env });
const orders = topic<Order>('orders', TOPIC_SETTINGS);
const entries: Entry[] = [];
const record = (event: Event): void => void entries.push({ at: clock.now(), ...event });
const producer = await connect({ url: redis.url });
let [sent, runs] = [0, 0];

async function publish(count: number, fateOf: (serial: number) => Fate = () => 'fine'): Promise<void> {
  for (const end = sent + count; sent < end; sent++) {
    const message = `old/${sent}`;
    // The first producer of a run goes on with these keys.
    const key = sent % 7 === 0 ? undefined : `producer1.1/k${(sent % 20) + 1}`;
    const delay = sent % 31 === 30 ? HOUR : undefined;
    const fates = Object.fromEntries(GROUPS.map((group, index) => [group, fateOf(sent + index)]));
    record({ event: 'publish', message, key, delay });
    await producer.publish(orders, { message, fates, work: 0, isJob: false }, { id: message, key, delay });
    record({ event: 'confirm', message });
  }
}

async function handle(group: string, { data: { message, fates }, attempt }: Message<Order>): Promise<void> {
  const run = ++runs;
  record({ event: 'start', worker: OLD_WORKER, run, group, message, attempt });
  // The worker dies with these in hand.
  if (/\/(8[1-4])$/.test(message)) await new Promise(() => {});
  const fate = fates[group];
  record({
    event: 'end',
    worker: OLD_WORKER,
    run,
    outcome: fate === 'fine' ? 'handled' : fate === 'refused' ? 'dead' : 'failed',
  });
  if (fate !== 'fine') throw fate === 'refused' ? new DeadLetter('Refused') : new Error('Failed');
}

/** Whether Redis has every outcome, and all that is left is waiting for a retry or a run that hangs. */
async function isAtRest(): Promise<boolean> {
  const groups = Object.values((await producer.admin.stats(orders)).groups);
  const ends = entries.filter(({ event }) => event === 'end').length;
  const stored = groups.reduce((sum, { handled, dead, retrying }) => sum + handled + dead + retrying, 0);
  const held = groups.reduce((sum, { inFlight }) => sum + inFlight, 0);
  return stored === ends && held === runs - ends && groups.every((one) => one.inFlight && one.waiting === one.blocked);
}

const FATES: Record<number, Fate> = { 3: 'refused', 11: 'flaky', 17: 'hopeless' };
await publish(120, (serial) => FATES[serial % 23] ?? 'fine');
const proxy = await startProxy(redis);
const worker = await connect({ url: proxy.url });
const options = { concurrency: 50, lease: LEASE, retry: { attempts: ATTEMPTS, base: 10 * HOUR, cap: 10 * HOUR } };
for (const group of GROUPS) await worker.subscribe(orders, group, (message) => handle(group, message), options);
await until(isAtRest, 'the old worker to come to rest', { timeout: 20_000 });
await proxy.stop();
await worker.close({ timeout: 0 });
// A fault excuses repeats of runs that ended up to 1 s before it. The pause keeps the upgrade from excusing any.
clock.step(1100);
await publish(80);
await producer.close();

const dumps: Record<string, string> = {};
for (const key of (await redis.client.keys('*')).sort()) {
  const isLasting = (await redis.client.pttl(key)) === -1;
  if (isLasting) dumps[key] = (await redis.client.dumpBuffer(key)).toString('base64');
}
writeFileSync(KEYS_FILE, `${JSON.stringify(dumps, null, 2)}\n`);
writeFileSync(LEDGER_FILE, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''));
await stopAll();
