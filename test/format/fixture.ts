import { readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';
import { openPool } from '../postgres/setup.js';

const read = (format: number, name: string) => readFileSync(new URL(`${format}/${name}`, import.meta.url), 'utf8');

/** Loads the keys that were recorded in a format. `clientFor` gives the client of the server that is to hold a key. */
export async function loadRedis(format: number, clientFor: (key: string) => Redis | Promise<Redis>) {
  const dumps = Object.entries<string>(JSON.parse(read(format, 'redis.json')));
  await Promise.all(
    dumps.map(async ([key, dump]) => (await clientFor(key)).restore(key, 0, Buffer.from(dump, 'base64'))),
  );
}

/** Loads the tables that were recorded in a format, and returns a pool on them. */
export async function loadPostgres(format: number, url: string, context) {
  const pool = openPool(url, context);
  await pool.query(read(format, 'postgres.sql'));
  return pool;
}
