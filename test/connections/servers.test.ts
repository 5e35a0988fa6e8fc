import { describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { started } from '../admin/support.js';
import { runner } from '../cli/support.js';
import { refusal } from '../durability/traffic.js';
import { openBus } from '../support/bus.js';
import { startCluster, startRedis, startSentinel, until } from '../support/index.js';

describe.concurrent('URLs', () => {
  test('valkey://, valkeys:// and ?family= are accepted', async (context) => {
    const [plain, secure] = await Promise.all([{}, { tls: true }].map((kind) => started(startRedis(kind), context)));
    for (const options of [
      { url: `valkey://${plain.address}/2?family=0` },
      { url: `redis://localhost:${plain.port}?family=4` },
      { url: `valkeys://${secure.address}`, tls: { ca: secure.ca } },
    ]) {
      expect(await (await openBus(options, context)).publish('orders', 1)).toMatchObject({ duplicate: false });
    }
    expect(Object.keys(await plain.info('keyspace'))).toEqual(['db0', 'db2']);

    const attempt = async (url: string) => (await refusal(connect({ url, timeout: '2s' }))).message;
    const urls = [`valkeys://${secure.address}`, `redis://localhost:${plain.port}?family=6`];
    expect(await Promise.all(urls.map(attempt))).toEqual([
      expect.stringContaining('self-signed'),
      expect.stringContaining('Cannot reach'),
    ]);
  });

  test.for(['family=5', 'family=', 'family=4&family=6', 'password=hunter2'])('?%s is refused', async (query) => {
    const error = await refusal(connect({ url: `redis://127.0.0.1:1?${query}` }));
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.not.stringContaining('hunter2') });
  });
});

describe.concurrent('certificates on the command line', () => {
  test('are verified unless a flag says otherwise, and the error names the flags', async (context) => {
    const redis = await started(startRedis({ tls: true }), context);
    const run = runner(redis);
    const [unknown, misnamed, named, unverified] = await Promise.all([
      run('stats', { env: { ACKLINE_TLS_INSECURE: 'false' } }),
      run(`stats --tls-ca ${redis.caFile} --tls-servername other.test`),
      run(`stats --tls-ca ${redis.caFile} --tls-servername localhost`),
      run('stats --tls-insecure'),
    ]);
    expect([unknown.code, misnamed.code, named.code, unverified.code]).toEqual([1, 1, 0, 0]);
    expect(unknown.stderr).toMatch(/self-signed.*--tls-ca.*--tls-insecure/);
    expect(misnamed.stderr).toMatch(/other\.test.*--tls-servername/);
    expect(unknown.stderr + misnamed.stderr).not.toContain('Redis is running');
  });

  test("get the same advice when they are a Sentinel's", async (context) => {
    const set = await started(startSentinel({ tls: true, sentinels: 1, downAfter: 5000 }), context);
    const { message } = await refusal(connect({ ...set.connection, tls: true }));
    expect(message).toMatch(/self-signed.*--tls-ca/);
  });
});

test('a Sentinel whose TLS handshake fails after it was given up does not crash the process', async (context) => {
  const set = await started(startSentinel({ tls: true, sentinels: 1, downAfter: 30_000 }), context);
  const [{ process: sentinel, client }] = set.sentinels;
  const uncaught = [];
  const note = (error) => uncaught.push(error);
  process.on('uncaughtExceptionMonitor', note);
  context.onTestFinished(() => void process.off('uncaughtExceptionMonitor', note));

  process.kill(sentinel.pid, 'SIGSTOP');
  await refusal(connect({ ...set.connection, tls: true, timeout: '1200ms' }));
  process.kill(sentinel.pid, 'SIGCONT');
  // Its certificate and its complaint about the half-closed socket now arrive together, and each is an error.
  await client.ping();
  await until(async () => /^connected_clients:1\b/m.test(await client.info('clients')), 'the sockets to end');
  expect(uncaught).toEqual([]);
});

describe.concurrent('servers that', () => {
  test('close idle sockets cause no warning', async (context) => {
    const redis = await started(startRedis({ args: ['--timeout', '1'] }), context);
    const bus = await openBus({ url: redis.url }, context);
    await bus.broadcast('news', 1);
    await until(async () => (await redis.info()).connected_clients === '1', 'Redis to close the idle socket');
    await bus.publish('orders', 1);
    expect(bus.logs).toEqual([]);
  });

  test.for([undefined, 'secret'])(
    'have too many clients are said to, with the password %s',
    async (password, context) => {
      const redis = await started(startRedis({ password }), context);
      await redis.client.config('SET', 'maxclients', 1);
      const { message } = await refusal(connect({ url: `${redis.url}/1`, timeout: '1s' }));
      expect(message).toMatch(/max number of clients.*raise maxclients\.$/);
    },
  );

  test('announce "?" as their address are not dialled there', async (context) => {
    const cluster = await started(startCluster({ nodeTimeout: 5000 }), context);
    for (const { client } of cluster.nodes) await client.config('SET', 'cluster-preferred-endpoint-type', 'hostname');
    const { message } = await refusal(connect({ ...cluster.connection, timeout: '2s' }));
    expect(message).toMatch(/announces no address.*cluster-announce-hostname/);
  });
});
