import { expect, test } from 'vitest';
import { startChild, until } from '../support/index.js';
import { usePostgres } from './setup.js';

const { system } = usePostgres();

test('the orders example bills each order once and emails it, through a wipe of Redis', async (context) => {
  const { db, redis } = await system(context);
  const env = { DATABASE_URL: db.url, REDIS_URL: redis.url, PORT: '0' };
  const start = (name) => startChild(`examples/orders/${name}.ts`, { env, execArgv: ['--import', 'tsx'] });
  const [api, billing] = [start('api'), start('billing')];
  const url = await until(
    () => /http\S+/.exec(api.stdout)?.[0],
    () => `the API to listen: ${api.stderr}`,
  );
  const post = async (id, cents) =>
    (await fetch(url, { method: 'POST', body: JSON.stringify({ id, customer: 'ann@example.com', cents }) })).status;

  expect([await post('o1', 500), await post('o1', 500), await post('o2', -1)]).toEqual([201, 200, 400]);
  await db.untilStates({ delivered: 1, processing: 1 });
  await redis.kill();
  expect(await post('o2', 250)).toBe(201);
  await redis.restartEmpty();
  const email = start('email');

  await db.untilStates({ delivered: 4 });
  expect(await db.rows('SELECT * FROM accounts')).toEqual([{ customer: 'ann@example.com', owed: '750' }]);
  expect(await (await fetch(`${url}/o2`)).json()).toEqual({ state: 'delivered', groups: { billing: 'handled' } });
  for (const child of [api, billing, email]) expect(await child.kill('SIGTERM')).toMatchObject({ code: 0 });
  expect(email.stdout).toBe('To ann@example.com: invoice o1, for 5.00\nTo ann@example.com: invoice o2, for 2.50\n');
});
