// For each sample of 0.1.0: what it needs, and what shows that it did what its page said.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { Bus } from 'ackline';
import {
  startCluster,
  startPostgres,
  startRedis,
  startReplicated,
  startSentinel,
  type TestRedis,
  until,
} from '../support/index.js';
import { serve, untilGroup } from './support.js';

export interface Surroundings {
  /**
   * Runs the sample, and returns its constants and exports. `declared` has the values of the names that it declares,
   * besides `bus`. `addresses` has what to put in place of each address in its text.
   */
  // biome-ignore lint/suspicious/noExplicitAny: each sample has constants of its own
  run(given?: { declared?: object; addresses?: Record<string, string>; env?: Record<string, string> }): Promise<any>;
  bus: Bus;
  /** The server of `bus`, and of `REDIS_URL`. */
  redis: TestRedis;
  /** The arguments of each `console.log` and `console.error`. */
  printed: unknown[][];
}

const entriesOf = async (bus: Bus, topic: string) => (await bus.admin.stats(topic)).entries;

/** Leaves a dead letter in orders/billing for each error, with the ids m0, m1, …. */
async function makeDeadLetters(bus: Bus, errors: string[]) {
  const fail = ({ data }) => Promise.reject(new Error(data));
  const worker = await bus.subscribe('orders', 'billing', fail, { retry: { attempts: 1 } });
  await bus.publishMany(
    'orders',
    errors.map((data, index) => ({ data, id: `m${index}` })),
  );
  await untilGroup(bus, 'orders', 'billing', { dead: errors.length });
  await worker.close();
}

/** Runs a sample whose HTTP server listens on `port`, on a free port of loopback instead, and returns its URL. */
async function runServer(run: Surroundings['run'], port: number) {
  let server: Server;
  const { listen } = Server.prototype;
  Server.prototype.listen = function (...args) {
    server = this;
    return listen.apply(this, args);
  };
  await run({ addresses: { [`.listen(${port})`]: '.listen(0, "127.0.0.1")' } });
  return `http://127.0.0.1:${(await until(() => server.address() as AddressInfo, 'the server to listen')).port}`;
}

async function openDatabase() {
  const [{ default: pg }, postgres] = await Promise.all([import('pg'), startPostgres()]);
  // The server stops before the samples' pools do.
  process.on('uncaughtException', (error) => {
    if (!/terminat/i.test(error.message)) throw error;
  });
  return { postgres, pool: new pg.Pool({ connectionString: postgres.url }), ...(await import('ackline/postgres')) };
}

/** Sends the process a SIGTERM, and waits until that has closed the bus. */
async function terminate(bus: Bus) {
  await bus.publish('other', {});
  process.kill(process.pid, 'SIGTERM');
  const isClosed = () =>
    bus.publish('other', {}).then(
      () => false,
      ({ code }) => code === 'CLOSED',
    );
  await until(isClosed, 'the bus to close');
}

export const SCENARIOS: Record<string, (surroundings: Surroundings) => Promise<unknown>> = {
  async 'readme-22.mjs'({ run, bus, printed }) {
    await run();
    await untilGroup(bus, 'orders', 'billing', { handled: 1 });
    assert.deepEqual(printed, [['Charged c1 500 cents on attempt 2']]);
  },

  async 'api-3.ts'({ run, bus }) {
    const charges = [];
    const sample = await run({ declared: { charge: (cents, { signal }) => charges.push([cents, signal.aborted]) } });
    await untilGroup(bus, 'orders', 'billing', { handled: 1 });
    assert.deepEqual(charges, [[500, false]]);
    await terminate(sample.bus);
  },

  async 'command-line-203.ts'({ run, bus }) {
    await makeDeadLetters(bus, ['Gateway answered 502', 'Card expired', 'Gateway answered 503']);
    assert.equal((await run({ declared: { signal: new AbortController().signal } })).count, 2);
    await untilGroup(bus, 'orders', 'billing', { dead: 1, waiting: 2 });
  },

  async 'dashboard-67.ts'({ run }) {
    const [{ default: express }, { Hono }] = await Promise.all([import('express'), import('hono')]);
    const [app, hono] = [express(), new Hono()];
    await run({
      declared: { app, hono, site: () => {} },
      addresses: { 'ops.example.com': 'localhost' },
      env: { DASHBOARD_TOKEN: 'sixteen-characters-or-more' },
    });
    const pages = [
      await fetch(`${await serve(app)}/queues/`),
      await hono.request('/queues/', { headers: { host: 'localhost' } }),
    ];
    for (const page of pages) assert.match(await page.text(), /<!doctype html>/i);
  },

  async 'durability-8.ts'({ run }) {
    const { url, replicas } = await startReplicated({ persistence: 'none' });
    await run({ addresses: { 'redis://127.0.0.1:6379': url } });
    assert.equal(await replicas[0].client.xlen('ackline:{orders:0}:log'), 1);
  },

  async 'durability-93.ts'({ run, bus, printed }) {
    await run();
    assert.deepEqual([await entriesOf(bus, 'orders'), printed], [1, []]);
  },

  async 'durability-129.ts'({ run }) {
    const { sentinels } = await startSentinel({ password: 'secret' });
    const addresses = sentinels.map(({ port }, index) => [`10.0.0.${index + 1}:26379`, `127.0.0.1:${port}`]);
    const { bus } = await run({ addresses: Object.fromEntries(addresses), env: { REDIS_PASSWORD: 'secret' } });
    await bus.publish('orders', {});
    assert.equal(await entriesOf(bus, 'orders'), 1);
  },

  async 'durability-155.ts'({ run }) {
    const addresses = (await startCluster()).nodes.map(({ address }, index) => [`10.0.0.${index + 1}:6379`, address]);
    const { bus } = await run({ addresses: Object.fromEntries(addresses) });
    assert.equal(await entriesOf(bus, 'orders'), 1);
  },

  async 'durability-177.ts'({ run }) {
    const { url, ca } = await startRedis({ tls: true });
    writeFileSync('ca.pem', ca);
    const { bus } = await run({ addresses: { 'rediss://redis.example.com:6380': url } });
    await bus.publish('orders', {});
    assert.equal(await entriesOf(bus, 'orders'), 1);
  },

  async 'failure-handling-21.ts'({ run, bus }) {
    const payments = await serve(async (request, response) => response.writeHead((await json(request)).cents).end());
    await run({ addresses: { 'https://payments.example.com': payments } });
    for (const cents of [200, 410, 429, 402]) await bus.publish('orders', { cents });
    await untilGroup(bus, 'orders', 'billing', { handled: 1, discarded: 1, retrying: 1, dead: 1 });
    await bus.publish('orders', { cents: 503 });
    await untilGroup(bus, 'orders', 'billing', { retrying: 2, dead: 1 });
  },

  async 'failure-handling-45.ts'({ run, bus }) {
    class BouncedAddress extends Error {}
    const sendReceipt = ({ data }) => Promise.reject(data === 'bounce' ? new BouncedAddress() : new Error('Down'));
    await run({ declared: { BouncedAddress, sendReceipt } });
    await bus.publishMany('orders', [{ data: 'bounce' }, { data: 'fail' }]);
    await untilGroup(bus, 'orders', 'receipts', { discarded: 1, retrying: 1 });
  },

  async 'failure-handling-106.ts'({ run, bus, printed }) {
    await makeDeadLetters(bus, ['Payments answered 402', 'Card expired']);
    printed.length = 0;
    await run();
    assert.deepEqual(printed.sort(), [
      ['m0', 'Error: Payments answered 402'],
      ['m1', 'Error: Card expired'],
    ]);
    await untilGroup(bus, 'orders', 'billing', { dead: 1, waiting: 1 });
  },

  async 'failure-handling-146.ts'({ run, bus, printed }) {
    const { Unavailable } = await import('ackline');
    await run({ declared: { charge: () => Promise.reject(new Unavailable('Down')) } });
    assert.deepEqual(printed, [['closed']]);
    await bus.publishMany(
      'orders',
      Array.from({ length: 40 }, (_, data) => ({ data })),
    );
    await until(() => printed.flat().includes('The breaker of orders/billing is open'), 'the breaker to open');
  },

  async 'failure-handling-192.ts'({ run, bus }) {
    const welcomed = [];
    const { signups } = await run({ declared: { sendWelcome: async (user) => welcomed.push(user) } });
    assert((await bus.publish(signups, { user: 'u7' }, { id: 'signup-u7', key: 'u7' })).duplicate);
    await bus.publish(signups, { user: 'u7' });
    await untilGroup(bus, 'signups', 'welcome', { waiting: 0, inFlight: 0 });
    assert.deepEqual(welcomed, ['u7']);
  },

  async 'failure-handling-213.ts'({ run, bus }) {
    await run();
    assert.equal((await bus.admin.stats('reminders')).delayed, 2);
  },

  async 'failure-handling-238.ts'({ run, bus }) {
    const rows = [];
    await run({ declared: { insertAll: async (some) => rows.push(...some) } });
    await bus.publishMany('clicks', [{ data: { url: 'app:home' } }, { data: { url: 'no URL' } }]);
    await untilGroup(bus, 'clicks', 'warehouse', { handled: 1, discarded: 1 });
    assert.deepEqual(rows, [{ url: 'app:home' }]);
  },

  async 'failure-handling-271.ts'({ run, bus }) {
    const [seen, badDeployAt] = [[], new Date(Date.now() - 60_000)];
    await bus.subscribe('orders', 'search', ({ data }) => void seen.push(data));
    await bus.publish('orders', 1);
    await untilGroup(bus, 'orders', 'search', { handled: 1 });
    await run({ declared: { badDeployAt } });
    await until(() => seen.length === 2, 'the message to be handled again');
  },

  async 'failure-handling-296.ts'({ run }) {
    const cache = new Map(Object.entries({ p1: 1, p2: 2 }));
    await run({ declared: { cache } });
    await until(() => String([...cache.keys()]) === 'p2', 'p1 to leave the cache');
  },

  async 'guarantees-133.ts'({ run, bus, redis }) {
    await bus.publish('orders', {});
    // Redis is frozen for longer than the sample's timeout, and then runs both of its calls.
    redis.freeze();
    const { publish } = bus;
    const spy = { publish: (...args) => publish.apply(bus, args).finally(() => redis.thaw()) };
    await run({ declared: { bus: spy, order: { customer: 'c1', cents: 500 } } });
    assert.equal(await entriesOf(bus, 'orders'), 2);
  },

  async 'guarantees-149.ts'({ run, bus, redis, printed }) {
    await bus.publish('orders', {});
    redis.freeze();
    const impatient = { publishMany: (topic, items) => bus.publishMany(topic, items, { timeout: 500 }) };
    await run({ declared: { bus: impatient, items: [{ data: 1, id: 'a' }] } });
    redis.thaw();
    const [[line, { id, mayHaveBeenWritten }]] = printed.filter(([text]) => String(text).startsWith('Message'));
    assert.deepEqual([line, id, typeof mayHaveBeenWritten], ['Message 0: TIMEOUT', 'a', 'boolean']);
  },

  async 'guarantees-169.ts'({ run, bus }) {
    await run();
    await terminate(bus);
  },

  async 'migrating-30.ts'({ run, bus }) {
    const { forward } = await run();
    for (const id of ['1', '1', '2']) await forward({ id, data: {} });
    assert.equal(await entriesOf(bus, 'orders'), 2);
  },

  async 'operations-79.ts'({ run, bus }) {
    const { topic } = await import('ackline');
    await bus.publish(topic('orders', { groups: ['nightly-report'] }), {});
    await run();
    const actions = await bus.admin.actions();
    assert.equal(actions.length, 3);
  },

  async 'operations-90.ts'({ run, bus, printed }) {
    const { topic } = await import('ackline');
    await bus.publish(topic('orders', { groups: ['billing'] }), {});
    await bus.admin.setThresholds({ noWorker: '1s' });
    const posts = [];
    const webhook = await serve(async (request, response) => response.end(void posts.push(await json(request))));
    await run({ env: { SLACK_WEBHOOK_URL: webhook } });
    await until(() => printed.some(([state, kind]) => state === 'firing' && kind === 'no-worker'), 'the alert');
    const { text, mrkdwn, alerts } = await until(() => posts[0], 'the webhook');
    assert.match(text, /^CRITICAL: /);
    assert.deepEqual([mrkdwn, alerts[0].id], [false, 'no-worker|orders|billing']);
  },

  async 'operations-203.ts'({ run }) {
    assert.match(await (await fetch(await runServer(run, 9464))).text(), /^ackline_up.* 1$/m);
  },

  async 'operations-236.ts'({ run, bus }) {
    await run();
    let headers: Record<string, string>;
    await bus.subscribe('orders', 'billing', (message) => {
      headers = message.headers;
    });
    await bus.publish('orders', {});
    assert.match((await until(() => headers, 'the message')).traceparent, /^00-/);
  },

  async 'operations-264.ts'({ run, bus }) {
    await run();
    assert.equal(await entriesOf(bus, 'orders'), 1);
  },

  async 'operations-281.ts'({ run }) {
    const response = await fetch(await runServer(run, 8080));
    assert.deepEqual([response.status, (await response.json()).ok], [200, true]);
    process.kill(process.pid, 'SIGTERM');
    // The sample ends the process.
    await once(process, 'never');
  },

  async 'postgres-10.ts'({ run, bus }) {
    const { postgres, pool, inbox, startRelay } = await openDatabase();
    await pool.query(`CREATE TABLE orders (customer text, cents int);
      CREATE TABLE accounts AS SELECT 'c1' AS customer, 0 AS owed`);
    const { orders } = await run({ env: { DATABASE_URL: postgres.url } });
    // The sample closes without waiting for its message, so another relay and worker may have to finish the job.
    await startRelay(bus, pool);
    await bus.subscribe(
      orders,
      'billing',
      inbox(pool, ({ data }, tx) => tx.query('UPDATE accounts SET owed = owed + $1', [data.cents])),
    );
    await untilGroup(bus, 'orders', 'billing', { handled: 1 });
    assert.deepEqual((await pool.query('SELECT owed FROM accounts')).rows, [{ owed: 500 }]);
  },

  async 'postgres-73.ts'({ run }) {
    const [{ pool, migrate, outbox }, { Kysely, PostgresDialect }] = [await openDatabase(), await import('kysely')];
    await migrate(pool);
    await pool.query('CREATE TABLE orders (id text)');
    await (await run()).placeOrder(new Kysely({ dialect: new PostgresDialect({ pool }) }), 'o1');
    assert.equal((await outbox.status(pool, 'orders', 'o1')).state, 'pending');
  },

  async 'postgres-119.ts'({ run, bus, printed }) {
    const { postgres, pool, migrate, outbox, startRelay } = await openDatabase();
    const [{ DeadLetter }, { transaction }] = [await import('ackline'), await import('../support/transaction.js')];
    await migrate(pool);
    await bus.subscribe('orders', 'billing', () => {});
    await bus.subscribe('orders', 'email', () => Promise.reject(new DeadLetter('No address')));
    await transaction(pool, (tx) => outbox.publish(tx, 'orders', {}, { id: 'order-17' }));
    await startRelay(bus, pool);
    const groups = { billing: 'handled', email: 'dead' };
    const hasBoth = async () => {
      assert.deepEqual((await outbox.status(pool, 'orders', 'order-17')).groups, groups);
      return true;
    };
    await until(hasBoth, 'the relay to record both outcomes');
    await run({ env: { PGHOST: '127.0.0.1', PGPORT: String(postgres.port), PGUSER: 'postgres' } });
    assert.deepEqual(printed.slice(-2).flat(), [
      { state: 'processing', groups },
      { orders: { pending: 0, processing: 1, setAside: 0, oldestAgeMs: 0 } },
    ]);
  },

  async 'stored-format-78.ts'({ run, bus, redis, printed }) {
    await redis.client.xadd('events', '*', 'user_id', 123, 'action', 'login');
    await run();
    await untilGroup(bus, 'logins', 'audit', { handled: 1 });
    assert.deepEqual(printed, [['123', 'login']]);
  },
};
