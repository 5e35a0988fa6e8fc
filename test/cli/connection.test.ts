import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { DeadLetter } from '../../src/index.js';
import { started } from '../admin/support.js';
import { openBus, untilStats } from '../support/bus.js';
import { startCluster, startRedis, startSentinel, TestClock } from '../support/index.js';
import { inProcess } from './in-process.js';
import { CLI, runner } from './support.js';

describe.concurrent('connecting', () => {
  test('over TLS with a CA file, and never showing the password', async (context) => {
    const redis = await started(startRedis({ tls: true, password: 'open-sesame' }), context);
    const env = { ACKLINE_TLS_CA: redis.caFile };
    const [notPem, right, wrong] = await Promise.all([
      inProcess(redis)(`stats --tls-ca ${CLI}`),
      inProcess(redis)(`stats --tls-ca ${redis.caFile}`),
      runner(redis)(`stats --url ${redis.url.replace('sesame', 'barley')}`, { env }),
    ]);
    expect(notPem.stderr).toContain('has no certificate in PEM form');
    expect(right).toEqual({ code: 0, stdout: 'There is no topic under this prefix.\n', stderr: '' });
    expect(wrong).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^ackline: .* refused the login.*\n$/),
    });
    expect(wrong.stderr).not.toContain('barley');
  });

  test('through Sentinels', async (context) => {
    const redis = await started(startSentinel({ sentinels: 1 }), context);
    const { name, nodes } = redis.connection.sentinel;
    const { code, stdout } = await runner({ url: '' })(`doctor --sentinels ${nodes.join()} --primary ${name}`);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/by Sentinel.*replicas +1 in sync/s)]);
  });

  test('to a Cluster, given one node', async (context) => {
    const [node] = await (await started(startCluster(), context)).primaries();
    const findings = JSON.parse((await runner(node)('doctor --json')).stdout);
    expect(findings.filter(({ check }) => check === 'version')).toHaveLength(3);
  });

  test('the built file is a program, and the library loads none of it', async () => {
    const run = promisify(execFile);
    expect((await run(CLI, ['--help'])).stdout).toContain('Usage: ackline');
    // Both of Node's loaders name each module that they load when they are asked to.
    const probe = "require('ackline'); import('ackline')";
    const options = { env: { ...process.env, NODE_DEBUG: 'esm,module' }, maxBuffer: Infinity };
    const { stderr } = await run(process.execPath, ['-e', probe], options);
    const packages = new Set(stderr.match(/(?<=node_modules\/)[@\w-]+/g));
    expect(packages).toContain('ioredis');
    for (const name of ['commander', 'hono', '@streamparser', 'fast-string-width', 'fast-wrap-ansi']) {
      expect(packages).not.toContain(name);
    }
  });
});

test.runIf(process.platform === 'linux')("a time ago goes by the server's clock, not the operator's", async () => {
  const redis = await startRedis();
  const bus = await openBus({ url: redis.url });
  await bus.subscribe('orders', 'billing', () => Promise.reject(new DeadLetter('No')));
  await bus.publish('orders', 'recent');
  await untilStats(bus, 'orders', 'billing', ({ dead }) => dead === 1);
  const { env } = new TestClock(600_000);
  const run = async (line: string) => JSON.parse((await runner(redis)(`${line} --json`, { env })).stdout);

  expect(await run('dead purge orders billing --until 5m --yes')).toMatchObject({ count: 0 });
  expect(await run('tail orders --since 5m --limit 1')).toMatchObject({ data: 'recent' });
  expect(await run('replay orders billing --since 5m --yes')).toMatchObject({ count: 1 });
});
