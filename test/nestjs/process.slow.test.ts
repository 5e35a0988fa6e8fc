import { expect, test } from 'vitest';
import { runNextTick } from '../../src/testing/index.js';
import { openBus, untilStats } from '../support/bus.js';
import { startChild, startPostgres, startRedis, until } from '../support/index.js';
import { path, startApp } from './support.js';

test('the example invoices each order once, though requests and messages are repeated', async () => {
  await using postgres = await startPostgres();
  await using redis = await startRedis();
  const env = { REDIS_URL: redis.url, DATABASE_URL: await postgres.createDatabase(), PORT: '0' };
  const { app, url } = await startApp('../../examples/nestjs/main.ts', env);
  const order = (id: string) => ({ id, customer: 'ann@example.com', cents: 500 });
  const headers = { 'content-type': 'application/json' };
  const place = async (id: string) =>
    (await fetch(`${url}/orders`, { method: 'POST', headers, body: JSON.stringify(order(id)) })).status;
  const read = async (route: string) => (await fetch(`${url}/${route}`)).json();
  const bus = await openBus({ url: redis.url });
  const handled = (count: number) => untilStats(bus, 'orders', 'billing', ({ handled }) => handled === count);

  expect(await Promise.all(['o1', 'o1', 'o2', 'not an id'].map(place))).toEqual([201, 201, 201, 400]);
  await handled(2);
  // A plain XADD with the same id is what a second delivery looks like to the handler.
  const [[, fields]] = await redis.client.xrange('ackline:{orders:0}:log', '-', '+');
  await redis.client.xadd('ackline:{orders:0}:log', '*', ...fields);
  await handled(3);
  for (const id of ['o1', 'o2']) expect(await read(`orders/${id}/invoices`)).toMatchObject([{ cents: 500 }]);

  await runNextTick(bus, 'reports', 'nightly');
  await until(() => app.stdout.includes('1000 cents have been invoiced'), 'the report');
  await until(async () => (await read('health')).status === 'ok', 'a good health check');
  expect(await app.kill('SIGTERM')).toMatchObject({ signal: 'SIGTERM' });
  expect(app.stderr).not.toContain('ERROR');
});

test('decorators and test messages take their types from the topic', async () => {
  const flags =
    '--ignoreConfig --noEmit --strict --skipLibCheck --experimentalDecorators --module nodenext --types node';
  const tsc = startChild(path('../../node_modules/typescript/bin/tsc'), {
    args: [...flags.split(' '), path('fixtures/types.ts')],
  });

  expect({ ...(await tsc.exited), output: tsc.stdout }).toMatchObject({ code: 0, output: '' });
});
