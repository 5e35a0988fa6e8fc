import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';
import { inbox } from '../../src/postgres/index.js';
import { startChild, until } from '../support/index.js';
import { fixture, messageOf, names, useLibraries } from './library-setup.js';
import { range } from './setup.js';

const { open, openWithBus } = useLibraries();

describe.concurrent('the inbox and the outbox', () => {
  test("Prisma's limits of 5 s for a transaction and 2 s for a connection do not apply", async (context) => {
    const { db, database, root, run, write, activity } = await open('Prisma', context, 2);
    const slow = inbox(database, (_, tx) => run(tx, 'SELECT 1 FROM pg_sleep(5.2)').then(() => write(tx, 1)));
    const hogs = range(2).map(() => run(root, 'SELECT 1 FROM pg_sleep(2.5)'));
    await until(async () => (await activity("wait_event = 'PgSleep'")).length === 2, 'the pool to fill');
    await Promise.all([slow(messageOf(1)), ...hogs]);
    context.expect(await db.effects('billing')).toEqual([1]);
  });

  test.for(names)(
    '%s commits one effect when the worker is killed between the commit and the ack',
    async (name, context) => {
      const { db, bus, redis, topic, database, write, untilGroup } = await openWithBus(name, context);
      await bus.publish(topic, 1);
      const execArgv = name === 'Prisma' ? ['--import', 'tsx'] : [];
      const worker = startChild(fixture('library-worker.mjs'), { args: [redis.url, db.url, name, topic], execArgv });
      context.expect(await worker.exited, worker.stderr).toMatchObject({ signal: 'SIGKILL' });
      context.expect(await db.effects('billing')).toEqual([1]);

      await bus.subscribe(
        topic,
        'billing',
        inbox(database, (_, tx) => write(tx, 2)),
      );
      await untilGroup(({ handled }) => handled === 1);
      context.expect(await db.effects('billing')).toEqual([1]);
    },
  );

  test("each handler's handle has its library's own type", async (context) => {
    const flags = [
      '--ignoreConfig',
      '--strict',
      '--noEmit',
      '--skipLibCheck',
      '--module',
      'nodenext',
      '--types',
      'node',
    ];
    const tsc = startChild('node_modules/typescript/bin/tsc', {
      args: [...flags, fileURLToPath(fixture('handle-types.ts'))],
    });
    context.expect({ ...(await tsc.exited), stdout: tsc.stdout }).toMatchObject({ code: 0, stdout: '' });
  });
});
