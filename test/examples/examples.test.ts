import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { collect, drained, openBus, untilStats } from '../support/bus.js';
import { startChild, startRedis, until } from '../support/index.js';

const example = (path: string) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));
const run = (path: string, url: string) =>
  startChild(example(path), { env: { REDIS_URL: url }, execArgv: path.endsWith('.ts') ? ['--import', 'tsx'] : [] });

test("the quick start is the README's example, and runs to its end", async () => {
  await using redis = await startRedis();
  const quickStart = run('quick-start/orders.mjs', redis.url);

  expect(await quickStart.exited).toMatchObject({ code: 0 });
  expect(quickStart.stdout + quickStart.stderr).toBe('Charged c1 500 cents on attempt 2\n');
  expect(readFileSync(example('../README.md'), 'utf8')).toContain(
    readFileSync(example('quick-start/orders.mjs'), 'utf8'),
  );
});

/** The sender, and a server that is every customer's endpoint. `to` makes a message for one, whose path is its tenant. */
async function startWebhooks(redis) {
  const requests = [];
  const receiver = createServer(async (request, response) => {
    requests.push({ path: request.url, event: await json(request), at: performance.now(), response });
    const isFirst = requests.filter(({ path }) => path === request.url).length === 1;
    if (request.url === '/busy' && isFirst) response.writeHead(429, { 'retry-after': '1' }).end();
    else if (request.url === '/gone') response.writeHead(410).end();
    else if (request.url === '/down') response.destroy();
    else if (request.url !== '/slow') response.end();
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void receiver.close().closeAllConnections());
  await once(receiver, 'listening');
  const to = (path, event, key = 'order-17') => {
    const url = `http://127.0.0.1:${receiver.address().port}${path}`;
    return { data: { url, event }, tenant: path, key };
  };
  return { requests, to, bus: await openBus({ url: redis.url }), sender: run('webhooks/sender.ts', redis.url) };
}

test("one customer's dead or hanging endpoint does not delay another's webhooks", async () => {
  await using redis = await startRedis();
  const { requests, to, bus } = await startWebhooks(redis);
  const many = (path, length) => Array.from({ length }, (_, n) => to(path, n, `order-${n}`));
  const callsTo = (path) => requests.filter((request) => request.path === path);

  await bus.publishMany('webhooks', [...many('/slow', 200), ...many('/down', 200)]);
  await untilStats(bus, 'webhooks', 'sender', ({ openTenantBreakers }) => openTenantBreakers === 1);
  await bus.publishMany('webhooks', many('/fine', 20));
  expect(await untilStats(bus, 'webhooks', 'sender', ({ handled }) => handled === 20)).toMatchObject({
    breaker: 'closed',
    dead: 0,
  });
  // The hanging endpoint gets 5 calls for each timeout. Without its limit, it would have taken 25 slots or more at once.
  expect(callsTo('/slow').length).toBeGreaterThanOrEqual(5);
  expect(callsTo('/slow').length).toBeLessThan(25);
  expect(callsTo('/down').length).toBeLessThan(50);
});

test('the webhook sender heeds Retry-After, keeps order for each key, and finishes before it stops', async () => {
  await using redis = await startRedis();
  const { requests, to, bus, sender } = await startWebhooks(redis);

  await bus.publishMany('webhooks', [to('/busy', 1), to('/busy', 2), to('/fine', 3), to('/gone', 4)]);
  expect(await drained(bus, 'webhooks', 'sender')).toMatchObject({ handled: 3, discarded: 1 });
  const busy = requests.filter(({ path }) => path === '/busy');
  expect(busy.map(({ event }) => event)).toEqual([1, 1, 2]);
  expect(busy[1].at - busy[0].at).toBeGreaterThanOrEqual(1000);
  expect(await collect(bus.admin.discarded('webhooks', 'sender'))).toMatchObject([{ data: { event: 4 } }]);

  await bus.publishMany('webhooks', [to('/slow', 5)]);
  const { response } = await until(() => requests.find(({ path }) => path === '/slow'), 'the slow request');
  sender.kill('SIGTERM');
  await until(() => sender.stdout.includes('Finishing'), 'the sender to begin closing');
  response.end();
  expect(await sender.exited).toMatchObject({ code: 0 });
  expect((await bus.admin.stats('webhooks')).groups.sender).toMatchObject({ handled: 4, waiting: 0, inFlight: 0 });
});

test('what redis-cli adds reaches the consumer', async () => {
  await using redis = await startRedis();
  await promisify(execFile)(example('other-language/produce.sh'), { env: { ...process.env, REDIS_URL: redis.url } });
  const consumer = run('other-language/consumer.ts', redis.url);

  await consumer.message(({ action }) => action === 'logout');
  expect(consumer.messages).toEqual([
    { user_id: 123, action: 'login' },
    { user_id: 123, action: 'logout' },
  ]);
  expect(await consumer.kill('SIGINT')).toMatchObject({ code: 0 });
});

test("a Redis with compose.yaml's settings takes publishes by default, and keeps them when it is killed", async () => {
  const [, settings] = /command: redis-server (.*)/.exec(readFileSync(example('durable-redis/compose.yaml'), 'utf8'));
  await using redis = await startRedis({ persistence: 'none', args: settings.split(' ') });
  const bus = await openBus({ url: redis.url });

  await bus.publish('orders', { cents: 5 });
  await redis.kill();
  await redis.restart();
  expect(await bus.admin.stats('orders')).toMatchObject({ entries: 1, loss: null });
});
