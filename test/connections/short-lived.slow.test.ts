import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { started } from '../admin/support.js';
import { openBus, recordingLogger, uniqueName } from '../support/bus.js';
import {
  startChild,
  startCluster,
  startProxy,
  startRedis,
  startSentinel,
  type TestRedis,
  until,
} from '../support/index.js';

const fixture = (name: string) => new URL(`./${name}.mjs`, import.meta.url);
const STILL_RUNNING = 7;

async function runScript(task: string, options: object, ending = '') {
  const child = startChild(fixture('script'), { args: [task, JSON.stringify(options), ending] });
  const { code } = await child.exited;
  return { code, output: child.stdout + child.stderr };
}

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
  const bus = await connect({ url: redis.url, logger: recordingLogger() });
  await bus.subscribe('questions', 'answerers', ({ data }) => data + 1);
  return () => bus.close();
});

describe.concurrent('short-lived processes', () => {
  test('hot reload leaves nothing of the buses that it drops', { timeout: 120_000 }, async () => {
    const server = startChild(fixture('dev-server'), { args: [redis.url], execArgv: ['--expose-gc'] });
    const report = await until(() => server.messages[0], 'the old buses to be collected', { timeout: 100_000 });
    expect([report, server.stderr]).toEqual([{ left: 1, answer: 2, newListeners: 0 }, '']);
  });

  test("a bus that has long been idle still moves another's delayed message when that is due", async (context) => {
    const options = { url: redis.url, prefix: 'quiet' };
    const bus = await openBus(options, context);
    await bus.publish('later', 1);
    const other = await openBus(options, context);
    await other.publish('later', 2, { delay: '23s' });
    await other.close();
    await until(async () => (await redis.client.xlen('quiet:{later:0}:log')) === 2, 'the move', { timeout: 40_000 });
    expect(bus.logs).toEqual([]);
  });

  test('a subscription, a listener, a declared schedule and a monitor each keep a process alive', async () => {
    const tasks = ['subscribe', 'listen', 'declare', 'monitor'];
    const ends = await Promise.all(tasks.map((task) => runScript(task, { url: redis.url, prefix: task }, 'stay')));
    expect(ends).toEqual(tasks.map(() => ({ code: STILL_RUNNING, output: 'done\n' })));
  });

  test('a handler can publish after a quiet spell while no Sentinel answers', async (context) => {
    const set = await started(startSentinel({ sentinels: 1, downAfter: 30_000 }), context);
    const bus = await openBus(set.connection, context);
    const outcomes: unknown[] = [];
    await bus.subscribe('orders', 'billing', async () => {
      outcomes.push(await bus.publish('orders-billed', 1).catch(({ message }) => message));
    });
    // A little longer than it takes for an unused socket to count as idle.
    await bus.publish('orders', 1, { delay: '13s' });
    await Promise.all(set.sentinels.map(({ process }) => process.stop('SIGKILL')));

    await until(() => outcomes.length > 0, 'the handler to end');
    expect(outcomes).toMatchObject([{ duplicate: false }]);
  });

  test.for(['closed', 'silent'])(
    'a frozen function publishes with no outage, its sockets being %s',
    async (fate, context) => {
      const own = await started(startRedis({ args: ['--timeout', '3'] }), context);
      const proxy = await started(startProxy(own), context);
      const name = uniqueName();
      const child = startChild(fixture('function'), { args: [fate === 'silent' ? proxy.url : own.url, name] });
      child.send(1);
      await child.message();

      child.kill('SIGSTOP');
      proxy.stall({ newConnections: false });
      await until(async () => (await own.info()).connected_clients === '1', 'Redis to close the idle sockets');
      child.send(2);
      child.kill('SIGCONT');

      await until(() => child.messages[1] || !child.running, 'the second call');
      expect([child.messages, child.stderr]).toEqual([[{ call: 1 }, { call: 2 }], '']);
      const bus = await openBus({ url: own.url }, context);
      expect(await bus.admin.stats(name)).toMatchObject({ entries: 2 });
    },
  );

  test.for([['publish'], ['publish', 'close'], ['delay'], ['request'], ['keep'], ['admin'], ['broadcast']])(
    'a script ends by itself, and only when its call has: %s %s',
    async ([task, ending], context) => {
      const proxy = await started(startProxy(redis), context);
      proxy.latency = 20;
      expect(await runScript(task, { url: proxy.url }, ending)).toEqual({ code: 0, output: 'done\n' });
    },
  );

  test('a script ends by itself under Sentinel, with one Sentinel down', async (context) => {
    const set = await started(startSentinel({ downAfter: 5000 }), context);
    await set.sentinels[2].process.stop('SIGKILL');
    expect(await runScript('publish', set.connection)).toEqual({ code: 0, output: 'done\n' });
  });

  test('a script ends by itself on a Cluster', async (context) => {
    const cluster = await started(startCluster({ nodeTimeout: 5000 }), context);
    expect(await runScript('publish', cluster.connection)).toEqual({ code: 0, output: 'done\n' });
  });
});
