import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import { Kysely, sql as kyselySql, PostgresDialect } from 'kysely';
import postgres from 'postgres';
import { DataSource } from 'typeorm';
import { expect, onTestFinished, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { range, usePostgres } from '../postgres/setup.js';
import { collect, drained } from '../support/bus.js';
import { startChild, until } from '../support/index.js';

const { system } = usePostgres();

/** Runs each function as a handler's only attempt, and gives the dead letters by the functions' names. */
async function lettersOf(bus, work: Record<string, () => unknown>) {
  await bus.subscribe('jobs', 'g', ({ id }) => work[id](), { retry: { attempts: 1 }, breaker: false });
  for (const id of Object.keys(work)) await bus.publish('jobs', null, { id });
  await drained(bus, 'jobs', 'g');
  return Object.fromEntries((await collect(bus.admin.deadLetters('jobs', 'g'))).map((letter) => [letter.id, letter]));
}

test("a long query's error keeps its reason, with every database library", async (context) => {
  const { bus, db, redis } = await system(context);
  const [postgresJs, builder] = [postgres(db.url), knex({ client: 'pg', connection: db.url })];
  const typeOrm = await new DataSource({ type: 'postgres', url: db.url }).initialize();
  onTestFinished(() => Promise.all([postgresJs.end(), builder.destroy(), typeOrm.destroy()]));
  const kysely = new Kysely({ dialect: new PostgresDialect({ pool: db.pool }) });
  const libraries = {
    pg: (text) => db.pool.query(text),
    postgresJs: (text) => postgresJs.unsafe(text),
    knex: (text) => builder.raw(text),
    kysely: (text) => kyselySql.raw(text).execute(kysely),
    drizzle: (text) => drizzle(db.pool).execute(sql.raw(text)),
    typeOrm: (text) => typeOrm.query(text),
  };
  const faults = { '1 / 0': 'division by zero (code 22012)', nope: 'column "nope" does not exist (code 42703)' };
  const cases = Object.entries(libraries).flatMap(([name, run]) =>
    Object.entries(faults).map(([fault, reason]) => ({
      id: `${name} ${fault}`,
      reason,
      run: async () => await run(`SELECT ${"'padding', ".repeat(300)}${fault}`),
    })),
  );

  const letters = await lettersOf(bus, Object.fromEntries(cases.map(({ id, run }) => [id, run])));
  for (const { id, reason } of cases) {
    const { error, attempts, cause } = letters[id];
    for (const text of [error.message, error.stack, attempts[0].error.message, cause]) {
      expect.soft(text, id).toContain(reason);
    }
  }
  // The log is bounded, so it has only the first ten.
  const logged = cases.filter(({ id, reason }) =>
    bus.logs.some((line) => line.id === id && line.error.includes(reason)),
  );
  expect(logged).toHaveLength(10);
  expect(letters['drizzle nope'].cause).toBe(letters['pg nope'].cause);
  expect(letters['drizzle nope'].error.stack).toMatch(/error-chains\.test\.ts.*\nCaused by: .*\n {4}at /s);

  const args = ['dead', 'list', 'jobs', 'g', '--url', redis.url];
  const cli = startChild('dist/esm/cli.js', { args, env: { COLUMNS: '100' } });
  await cli.exited;
  expect(cli.stdout, cli.stderr).toMatch(/drizzle 1 \/ 0 .*division by zero/);
});

test("an HTTP client's error keeps its reason", async (context) => {
  const { bus } = await system(context);
  const server = createServer((request) => request.socket.destroy()).listen(0, '127.0.0.1');
  const closed = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => server.close());
  await Promise.all([once(server, 'listening'), once(closed, 'listening')]);
  const [rude, nobody] = [server, closed].map((one) => `http://127.0.0.1:${one.address().port}/`);
  closed.close();
  const request = (url, options = {}) => once(get(url, options), 'response');
  const lookup = (_host, _options, done) =>
    done(
      null,
      ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 })),
    );

  const letters = await lettersOf(bus, {
    fetchRefused: () => fetch(nobody),
    fetchDropped: () => fetch(rude),
    httpDropped: () => request(rude),
    bothRefused: () => request(nobody.replace('127.0.0.1', 'localhost'), { lookup, autoSelectFamily: true }),
  });
  expect(letters).toMatchObject({
    fetchRefused: { cause: 'Error: connect ECONNREFUSED #.#.#.#:#', error: { name: 'TypeError' } },
    fetchDropped: { cause: 'SocketError: other side closed (code UND_ERR_SOCKET)' },
    httpDropped: { cause: 'Error: socket hang up (code ECONNRESET)' },
    bothRefused: { cause: 'Error: connect ECONNREFUSED #.#.#.#:#', error: { name: 'AggregateError' } },
  });
});

test('on a full topic, a brief error keeps its innermost link and whole characters', async (context) => {
  const { bus } = await system(context);
  const full = topic('full', { maxBytes: '64kb', history: { bytes: 0 } });
  await bus.publishMany(
    full,
    range(100).map((n) => ({ data: n })),
  );
  await bus.subscribe(full, 'g', ({ data }) => {
    const padding = 'x'.repeat(data % 4);
    const cause = new RangeError(`Too long ${padding}${'😀'.repeat(100)}${padding} for a name`);
    throw new DeadLetter('x'.repeat(600), { cause });
  });
  await drained(bus, full, 'g');

  const brief = (await collect(bus.admin.deadLetters(full, 'g'))).filter(({ error }) => !error.stack);
  expect(brief.length).toBeGreaterThan(4);
  for (const { error } of brief) {
    expect(error.message).toMatch(/^…; caused by RangeError: Too long x*😀*…😀+x* for a name$/u);
    expect(Buffer.byteLength(error.message)).toBeLessThanOrEqual(80);
  }
});

test("a broadcast handler's error is logged with its chain, whatever was thrown", async (context) => {
  const { bus } = await system(context);
  const thrown = [new Error('No refresh', { cause: new RangeError('Too large') }), Object.create(null)];
  await bus.listen('news', (index) => Promise.reject(thrown[index]));
  for (const index of [0, 1]) await bus.broadcast('news', index);
  const errors = () => bus.logs.filter(({ channel }) => channel === 'news').map(({ error }) => error);
  await until(() => errors().length === 2, 'two warnings');
  expect(errors()).toEqual(['Error: No refresh; caused by RangeError: Too large', 'Error: An object with no message']);
});
