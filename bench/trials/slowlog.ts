import { setTimeout as sleep } from 'node:timers/promises';
import { DeadLetter, type Handler, type MessageOptions, topic } from '../../dist/esm/index.js';
import { silentLogger } from '../../src/util/logger.js';
import { connectTo } from '../systems/ackline.js';
import type { Server } from '../systems/system.js';
import { type Figures, fill, type Shape, withRedis } from './load.js';

const PRIORITIES = ['high', 'normal', 'low'] as const;
const KILOBYTE = { bytes: 1024 };

/** The longest command, in milliseconds, while each kind of heavy work goes on. A figure under 1 is reported as 1. */
export function longestCalls(server: Server): Promise<Figures> {
  return withRedis(server, async (redis) => {
    await using bus = await connectTo(server, silentLogger);
    await redis.config('SET', 'slowlog-log-slower-than', '1000', 'slowlog-max-len', '100000');
    const longest = async (...works: (() => Promise<unknown>)[]): Promise<number> => {
      await redis.slowlog('RESET');
      for (const work of works) await work();
      const log = (await redis.slowlog('GET', -1)) as [number, number, number, string[]][];
      // Emptying a long log is itself slow, and is no part of the work.
      const calls = log.filter(([, , , [command]]) => command?.toLowerCase() !== 'slowlog');
      return calls.reduce((most, [, , microseconds]) => Math.max(most, microseconds / 1000), 1);
    };
    const settle =
      (name: string, handler: Handler = () => {}) =>
      async (): Promise<void> => {
        const worker = await bus.subscribe(name, 'group', handler, { concurrency: 100, retry: { base: 200 } });
        for (let left = 1; left > 0; await sleep(100)) {
          const { delayed, groups } = await bus.admin.stats(name);
          const { waiting = 0, inFlight = 0, retrying = 0 } = groups.group ?? {};
          left = delayed + waiting + inFlight + retrying;
        }
        await worker.close();
      };
    const publish =
      (name: string, count: number, shape?: Shape, options?: (index: number) => MessageOptions) =>
      (): Promise<void> => {
        const queue = topic(name, { groups: ['group'] });
        let index = 0;
        return fill(
          (items) =>
            bus.publishMany(
              queue,
              items.map((item) => ({ ...item, ...options?.(index++) })),
            ),
          count,
          shape,
        );
      };

    const publishDelayed = (): Promise<void> => {
      const at = new Date(Date.now() + 3000);
      return publish('delayed', 50_000, {}, () => ({ at }))();
    };

    const figures = {
      publish: await longest(publish('large', 1_000_000)),
      drain: await longest(settle('large')),
      trim: await longest(async () => {
        await bus.publish(topic('large', { history: { bytes: 0 } }), {});
        const worker = await bus.subscribe('large', 'group', () => {});
        while ((await bus.admin.stats('large')).entries > 1000) await sleep(100);
        await worker.close();
      }),
      keyed: await longest(publish('keyed', 200_000, { keys: 20 }), settle('keyed')),
      retry: await longest(
        publish('failing', 100_000),
        settle('failing', ({ attempt }) => {
          throw attempt === 1 ? new Error('Once') : new DeadLetter('Twice');
        }),
      ),
      redrive: await longest(() => bus.admin.redrive('failing', 'group')),
      tenants: await longest(
        publish('tenants', 100_000, { tenants: 1000 }, (index) => ({ priority: PRIORITIES[index % 3] })),
        settle('tenants'),
      ),
      kilobyte: await longest(publish('kilobyte', 100_000, KILOBYTE), settle('kilobyte')),
      mixed: await longest(
        publish('mixed', 50_000, { ...KILOBYTE, keys: 1000 }, (index) => ({ tenant: `tenant-${index % 100}` })),
        settle('mixed'),
      ),
      steps: await longest(
        publish('steps', 30_000),
        settle('steps', async (message) => {
          for (const step of ['reserve', 'charge', 'ship']) await message.step(step, async () => ({ ok: true }));
        }),
      ),
      delayed: await longest(publishDelayed, settle('delayed')),
      deletion: await longest(async () => {
        for (const name of await bus.admin.topics()) await bus.admin.deleteTopic(name);
      }),
    };
    return { ...figures, longest: Math.max(...Object.values(figures)) };
  });
}
