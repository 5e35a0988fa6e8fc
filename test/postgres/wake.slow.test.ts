import { test } from 'vitest';
import { startProxy, until } from '../support/index.js';
import { LISTENERS, untilListeners } from './overhear.js';
import { openPool, usePostgres } from './setup.js';

const { system, server } = usePostgres();

test('a relay replaces a listening connection that has gone silent', async (context) => {
  const { db, relay } = await system(context);
  await using proxy = await startProxy(server());
  const pool = openPool(Object.assign(new URL(db.url), { port: proxy.port }).href, context);
  await using running = await relay({}, pool);
  await untilListeners(db, 1);
  const [first] = await db.rows(LISTENERS);
  proxy.stall();
  const hasNoticed = () => running.logs.some(({ message }) => message.includes('cannot listen'));
  await until(hasNoticed, 'the relay to notice', { timeout: 60_000, interval: 100 });
  proxy.resume();
  const isReplaced = async () => (await db.rows(LISTENERS)).some(({ pid }) => pid !== first.pid);
  await until(isReplaced, 'a new connection');
  context.expect(await db.rows(LISTENERS)).not.toEqual([first]);
});
