import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { openBus } from '../support/bus.js';
import { startChild, startPostgres, startRedis, until } from '../support/index.js';
import { released, serve, untilGroup, withoutAddresses } from './support.js';

const start = (path: string, env: Record<string, string>) =>
  startChild(released(`examples/${path}`), { env: { ...withoutAddresses, ...env }, execArgv: ['--import', 'tsx'] });

test("the quick start runs to its end on a Redis with compose.yaml's settings", async () => {
  const compose = readFileSync(released('examples/durable-redis/compose.yaml'), 'utf8');
  const [, settings] = /command: redis-server (.*)/.exec(compose);
  await using redis = await startRedis({ persistence: 'none', args: settings.split(' ') });
  const quickStart = start('quick-start/orders.mjs', { REDIS_URL: redis.url });

  expect(await quickStart.exited).toMatchObject({ code: 0 });
  expect(quickStart.stdout + quickStart.stderr).toBe('Charged c1 500 cents on attempt 2\n');
});

test('the webhook sender delivers, discards and waits as the endpoint answers', async () => {
  const url = await serve(async (request, response) => {
    const status = (await json(request)) as number;
    response.writeHead(status, status === 429 ? { 'retry-after': '600' } : {}).end();
  });
  await using redis = await startRedis();
  await using bus = await openBus({ url: redis.url });
  const sender = start('webhooks/sender.ts', { REDIS_URL: redis.url });
  await bus.publishMany(
    'webhooks',
    [200, 410, 429, 400].map((event) => ({ data: { url, event } })),
  );

  await untilGroup(bus, 'webhooks', 'sender', { handled: 1, discarded: 1, retrying: 1, dead: 1 });
  await until(() => sender.stdout.includes('Sending'), 'the sender to listen for signals');
  expect(await sender.kill('SIGTERM')).toMatchObject({ code: 0 });
});

test('what produce.sh adds reaches the consumer', async () => {
  await using redis = await startRedis();
  const env = { REDIS_URL: redis.url };
  await promisify(execFile)(released('examples/other-language/produce.sh'), { env: { ...process.env, ...env } });
  const consumer = start('other-language/consumer.ts', env);

  await until(() => consumer.messages.length === 2, 'both messages');
  expect(consumer.messages).toEqual([
    { user_id: 123, action: 'login' },
    { user_id: 123, action: 'logout' },
  ]);
  expect(await consumer.kill('SIGINT')).toMatchObject({ code: 0 });
});

test('the three programs of the orders example bill an order and email it', async () => {
  const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
  const env = { DATABASE_URL: postgres.url, REDIS_URL: redis.url, PORT: '0' };
  const [api, billing, email] = ['api', 'billing', 'email'].map((name) => start(`orders/${name}.ts`, env));
  const url = await until(
    () => /http\S+/.exec(api.stdout)?.[0],
    () => `the API to listen: ${api.stderr}`,
  );
  const body = JSON.stringify({ id: 'o1', customer: 'ann@example.com', cents: 500 });
  expect((await fetch(url, { method: 'POST', body })).status).toBe(201);

  const status = async () => (await fetch(`${url}/o1`)).json();
  await until(async () => email.stdout && (await status()).state === 'delivered', 'the order to be billed and emailed');
  expect(await status()).toEqual({ state: 'delivered', groups: { billing: 'handled' } });
  expect(email.stdout).toBe('To ann@example.com: invoice o1, for 5.00\n');
  const pool = new pg.Pool({ connectionString: postgres.url });
  onTestFinished(() => pool.end());
  expect((await pool.query('SELECT owed FROM accounts')).rows).toEqual([{ owed: '500' }]);
  for (const child of [api, billing, email]) expect(await child.kill('SIGTERM')).toMatchObject({ code: 0 });
});

test("0.1.0's smallest ACL is enough, with what the changelog adds to it", async () => {
  await using redis = await startRedis();
  const [command, ...args] = readFileSync(released('acl.txt'), 'utf8').trim().split(/\s+/);
  await redis.client.call(command, ...args, '+lset', '+smismember', '+zrank');
  await using bus = await openBus({ url: `redis://app:secret@${redis.address}`, durability: 'unchecked' });
  await bus.subscribe('orders', 'billing', ({ data }) => data || Promise.reject(new Error('Zero')), {
    retry: { attempts: 2, base: 1 },
  });
  await bus.publishMany(
    'orders',
    [0, 1].map((data) => ({ data, key: 'k' })),
  );

  await untilGroup(bus, 'orders', 'billing', { handled: 1, dead: 1 });
  expect(await bus.admin.redrive('orders', 'billing')).toBe(1);
});
