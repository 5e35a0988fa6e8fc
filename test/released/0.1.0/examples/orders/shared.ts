// What the three programs have in common: the topics, the tables, and a way to run until they are told to stop.
import { once } from 'node:events';
import { topic } from 'ackline';
import { migrate } from 'ackline/postgres';
import pg from 'pg';
import { z } from 'zod';

export const Order = z.object({
  id: z.string().regex(/^[\w-]{1,64}$/),
  customer: z.email().max(254),
  cents: z.int32().positive(),
});

// A group that is declared here misses nothing, even if its worker starts last.
export const orders = topic('orders', { schema: Order, groups: ['billing'] });
export const invoices = topic('invoices', { schema: Order, groups: ['email'] });

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', (error) => console.error(`Lost a connection to PostgreSQL: ${error.message}`));

await migrate(pool);
await pool.query(`
  SELECT pg_advisory_xact_lock(1);
  CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, customer text NOT NULL, cents integer NOT NULL);
  CREATE TABLE IF NOT EXISTS accounts (customer text PRIMARY KEY, owed bigint NOT NULL)`);

export const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
