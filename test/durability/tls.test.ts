import { beforeAll, describe, expect, test } from 'vitest';
import { connect, topic } from '../../src/index.js';
import { started } from '../admin/support.js';
import { openBus } from '../support/bus.js';
import { startCluster, startRedis, startSentinel, type TestRedis } from '../support/index.js';
import { refusal, Traffic } from './traffic.js';

const PASSWORD = 'p@ss/w:rd';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis({ tls: true, password: PASSWORD });
});

describe.concurrent('TLS', () => {
  test('carries traffic through a restart, under a host name', async (context) => {
    const own = await startRedis({ tls: true, password: PASSWORD });
    const url = own.url.replace('127.0.0.1', 'localhost');
    const traffic = await Traffic.start(await openBus({ url, tls: { ca: own.ca } }, context), 'orders');
    await own.restart();
    await traffic.verify();
  });

  test('reaches Sentinels that have a password of their own, through a planned failover', async (context) => {
    const options = { tls: true, password: PASSWORD, sentinelPassword: 'other', persistence: 'none' };
    const set = await started(startSentinel({ ...options, replicas: 2, sentinels: 1, downAfter: 5000 }), context);
    const bus = await openBus({ ...set.connection, password: PASSWORD, tls: { ca: redis.ca } }, context);
    const traffic = await Traffic.start(bus, 'orders');
    await set.failover();
    await traffic.verify({ mayRepeat: true });
  });

  test('reaches every node of a Cluster', async (context) => {
    const cluster = await started(startCluster({ tls: true, password: PASSWORD, nodeTimeout: 5000 }), context);
    const bus = await openBus({ url: cluster.nodes[0].url, tls: { ca: redis.ca } }, context);
    await (await Traffic.start(bus, topic('orders', { partitions: 8 }))).verify();
  });

  test.for([
    ['an unknown certificate', () => ({ url: redis.url }), /self-signed certificate/],
    ['another name', () => ({ url: redis.url, tls: { ca: redis.ca, servername: 'other.test' } }), /does not match/],
    ['a plain connection', () => ({ url: redis.url.replace('rediss', 'redis') }), /Cannot reach Redis/],
    ['a wrong password', () => ({ url: redis.url, tls: { ca: redis.ca }, password: 'p@ss?' }), /refused the login/],
  ])('refuses %s, and keeps the password out of the error', async ([, options, message]) => {
    const error = await refusal(connect({ ...options(), timeout: '2s' }));
    expect(error.message).toMatch(message);
    expect(error.stack).not.toMatch(/p(@|%40)ss/);
  });
});
