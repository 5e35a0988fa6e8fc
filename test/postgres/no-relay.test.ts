import { expect, test } from 'vitest';
import { startRelay } from '../../src/postgres/index.js';
import { startChild } from '../support/index.js';
import { usePostgres } from './setup.js';

const { system } = usePostgres();

test('a publisher warns if rows have waited and no relay has taken any', async (context) => {
  const { db, bus } = await system(context);
  const warningsOfPublisher = async () => {
    const child = startChild(new URL('fixtures/publisher.mjs', import.meta.url), { args: [db.url] });
    expect(await child.exited).toMatchObject({ code: 0 });
    return child.stderr;
  };
  expect(await warningsOfPublisher()).toBe('');

  await db.rows("UPDATE ackline.outbox SET created_at = now() - interval '1 minute'");
  expect(await warningsOfPublisher()).toMatch(/ACKLINE_NO_RELAY.*startRelay/);

  await startRelay(bus, db.pool);
  await db.untilStates({ processing: 2 });
  expect(await warningsOfPublisher()).toBe('');
});
