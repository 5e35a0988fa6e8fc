import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { started } from '../admin/support.js';
import { refusal } from '../durability/traffic.js';
import { openBus } from '../support/bus.js';
import { startChild, startProxy, startRedis, startSentinel, type TestRedis } from '../support/index.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis({ password: 'secret', persistence: 'none' });
});

async function outputOf(moment: string, options: object) {
  const args = [moment, JSON.stringify({ durability: 'unchecked', ...options })];
  const child = startChild(new URL('./blocked.mjs', import.meta.url), { args });
  await child.exited;
  return child.stdout + child.stderr;
}

describe.concurrent('a blocked event loop is not taken for a silent server', () => {
  test.for(['connect', 'socket', 'confirm'])('while it waits for: %s', async (moment) => {
    expect(await outputOf(moment, { url: redis.url })).toBe('done\n');
  });

  test('while it connects by Sentinel', async (context) => {
    const set = await started(startSentinel({ sentinels: 1, persistence: 'none', downAfter: 30_000 }), context);
    expect(await outputOf('connect', set.connection)).toBe('done\n');
  });

  test('but a silent server is still given up', async (context) => {
    const proxy = await started(startProxy(redis), context);
    proxy.stall();
    expect((await refusal(connect({ url: proxy.url, timeout: '1s' }))).message).toContain('Gave up after 1s');
  });
});

test.concurrent('a request from a machine that has just been resumed is not taken for one that has timed out', async (context) => {
  const { url } = await started(startRedis(), context);
  const bus = await openBus({ url }, context);
  await bus.subscribe('questions', 'answerers', ({ data }) => data * 10);

  const child = startChild(new URL('./suspended.mjs', import.meta.url), { args: [url] });
  await child.exited;
  expect(child.stdout + child.stderr).toBe('[10,20]\n');
});
