import { get } from 'node:http';
import { beforeAll, expect, test } from 'vitest';
import { drained, openBus } from '../support/bus.js';
import { startChild, startPostgres, startRedis, type TestPostgres, until } from '../support/index.js';
import { path, startApp } from './support.js';

let postgres: TestPostgres;

beforeAll(async () => {
  postgres = await startPostgres();
});

test.each([
  ['app.close()', (app) => app.send('close'), { code: 0 }],
  ['SIGTERM', (app) => void app.kill('SIGTERM'), { signal: 'SIGTERM' }],
])('at %s, handlers end before any provider closes, and the bus closes last', async (_, stop, exit) => {
  await using redis = await startRedis();
  const bus = await openBus({ url: redis.url });
  const log = [];
  await bus.subscribe('log', 'test', ({ data }) => log.push(data), { concurrency: 1 });
  await bus.publish('orders', 1);
  const env = { REDIS_URL: redis.url, DATABASE_URL: postgres.url };
  const { app, url } = await startApp('fixtures/closing-app.ts', env);
  const reported = (name: string) => app.message(({ event }) => event === name);
  const status = new Promise((resolve) =>
    get(url, { agent: false }, (response) => resolve(response.resume().statusCode)),
  );
  for (const name of ['billing', 'by-hand', 'request']) await reported(`${name} running`);

  stop(app);
  await reported('closing');
  app.send('billing');
  await until(() => log.length > 0, 'the first handler');
  app.send('by-hand');
  await reported('providers destroyed');
  app.send('request');

  expect(await status).toBe(200);
  expect(await app.exited).toMatchObject(exit);
  await drained(bus, 'log', 'test');
  const modules = ['root', 'feature', 'deep', 'global'];
  expect(log).toEqual([
    'billing queried with 4 open',
    'by-hand queried with 4 open',
    ...modules.map((name) => `${name} destroyed`),
    'request published',
    ...modules.map((name) => `${name} shut down`),
  ]);
  expect(app.stderr).toBe('');
  expect((await bus.admin.stats('orders')).groups.billing).toMatchObject({ handled: 1 });
});

test('the ESM and the CommonJS build work, and with each other', async () => {
  await using redis = await startRedis();
  const app = startChild(path('fixtures/both-builds.cjs'), { env: { REDIS_URL: redis.url } });

  expect(await app.exited, app.stderr).toMatchObject({ code: 0 });
  expect(app.stdout).toBe('up\nup\n');
});
