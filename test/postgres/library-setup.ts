import { afterAll, beforeAll } from 'vitest';
import * as ackline from '../../src/postgres/index.js';
import { toQuery } from '../../src/storage/sql-client.js';
import { collect, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startRedis, type TestRedis, until } from '../support/index.js';
import { generatePrismaClient } from '../support/prisma.js';
import { libraries } from './fixtures/libraries.mjs';
import { usePostgres } from './setup.js';

export const names = Object.keys(libraries);
export const fixture = (name: string) => new URL(`fixtures/${name}`, import.meta.url);

/** A message for calling a handler directly, whose run is cut short by `abort`. */
export function messageOf(n: number) {
  const controller = new AbortController();
  const abort = () => controller.abort(new Error('cut short'));
  return { topic: 'orders', group: 'billing', id: `m${n}`, data: n, signal: controller.signal, abort };
}

/** One PostgreSQL and one Redis for the file. Each test opens a library on a database of its own. */
export function useLibraries() {
  const postgres = usePostgres();
  let redis: TestRedis;
  beforeAll(async () => {
    [redis] = await Promise.all([
      startRedis({ persistence: 'none' }),
      generatePrismaClient(fixture('prisma/schema.prisma')),
    ]);
  });
  afterAll(() => redis.stop());

  async function open(name: string, context, poolSize?: number) {
    const db = await postgres.database(context);
    const library = await libraries[name](db.url, ackline, poolSize);
    context.onTestFinished(library.close);
    const activity = (condition: string) =>
      db.rows(`SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND ${condition}`);
    return {
      ...library,
      db,
      activity,
      run: async (tx, text: string) => toQuery(library.adapt(tx), 'tx')(text, []),
      write: async (tx, n: number) => void (await library.insert(tx, { name: 'billing', n })),
      untilRolledBack: () =>
        until(async () => (await activity('backend_xid IS NOT NULL')).length === 0, 'the rollback'),
    };
  }

  async function openWithBus(name: string, context, poolSize?: number) {
    const opened = await open(name, context, poolSize);
    const bus = await openBus({ url: redis.url, durability: 'unchecked', monitor: false }, context);
    const topic = uniqueName('orders');
    return {
      ...opened,
      bus,
      topic,
      redis,
      untilGroup: (holds) => untilStats(bus, topic, 'billing', holds),
      letters: async () => (await collect(bus.admin.deadLetters(topic, 'billing'))).map(({ error }) => error.message),
    };
  }

  return { postgres, open, openWithBus };
}
