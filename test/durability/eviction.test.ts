import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { EvictionCheck } from '../../src/postgres/relay/eviction.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { openBus } from '../support/bus.js';
import { startCluster, startRedis } from '../support/index.js';
import { blocking, refusal } from './traffic.js';

/** A real server behind a proxy that changes some text in its replies, to imitate another product. */
async function imitate(context, text: string, replacement: string, options = {}) {
  const redis = await startRedis(options);
  // The length must stay the same, since a reply states it.
  const padded = replacement.padEnd(text.length, '\n');
  const proxy = createServer((client) => {
    const server = connect(redis.port, '127.0.0.1').setEncoding('latin1');
    server.on('data', (reply: string) => client.write(reply.replaceAll(text, padded), 'latin1'));
    client.pipe(server);
    for (const socket of [client, server]) socket.on('error', () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => void proxy.close());
  return `redis://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

const relayCheckOf = (bus) => new EvictionCheck(catalogOf(bus).redis, catalogOf(bus).durability);
const statusOf = async (bus, name: string) => (await bus.admin.doctor()).find(({ check }) => check === name).status;

describe.concurrent('a server', () => {
  const POLICY = 'maxmemory_policy:noeviction\r\nallocator_frag_ratio';

  test.for(['optimistic-volatile', 'eviction'])('with the policy %s is refused', async (policy, context) => {
    const url = await imitate(context, POLICY, `maxmemory_policy:${policy}`);
    const bus = await openBus({ url, durability: 'unchecked' }, context);
    const error = await refusal(bus.publish('orders', 1));
    expect(error).toMatchObject({ code: 'DURABILITY', message: expect.stringContaining(`is ${policy}.`) });
    expect(await statusOf(bus, 'eviction')).toBe('problem');
  });

  test("that hides its policy is refused, except by 'unchecked'", async (context) => {
    const url = await imitate(context, POLICY, '', { args: blocking('CONFIG') });
    const bus = await openBus({ url }, context);
    expect((await refusal(bus.publish('orders', 1))).message).toContain('does not reveal its maxmemory-policy');
    expect(await statusOf(bus, 'eviction')).toBe('problem');
    await expect(relayCheckOf(bus).run()).rejects.toThrow('does not reveal its maxmemory-policy');

    const unchecked = await openBus({ url, durability: 'unchecked' }, context);
    await unchecked.publish('orders', 2);
    await relayCheckOf(unchecked).run();
  });

  test('that shows its policy only in CONFIG is judged by that', async (context) => {
    const bus = await openBus({ url: await imitate(context, POLICY, '') }, context);
    await bus.publish('orders', 1);
    expect(await statusOf(bus, 'eviction')).toBe('ok');
  });

  test.for([
    ['aof_enabled:0', { persistence: 'none', args: ['--appendfsync', 'always'] }],
    ['no-appendfsync-on-rewrite', { args: ['--no-appendfsync-on-rewrite', 'yes'] }],
  ])('that hides %s is not taken to sync its writes', async ([text, options], context) => {
    const bus = await openBus({ url: await imitate(context, text, '', options) }, context);
    expect(await refusal(bus.publish('orders', 1))).toMatchObject({ code: 'DURABILITY' });
    expect(await statusOf(bus, 'persistence')).toBe('problem');
  });

  test.for([
    ['maxmemory:0', 'memory'],
    // Valkey gives a version under its own name too.
    ['_version', 'version'],
  ])('that hides %s gets a warning from doctor', async ([text, check], context) => {
    const bus = await openBus({ url: await imitate(context, text, '') }, context);
    expect(await statusOf(bus, check)).toBe('warning');
  });
});

test('the relay checks each Cluster node that answers, and does not clear one that has gone silent', async () => {
  const cluster = await startCluster({ persistence: 'none' });
  const check = relayCheckOf(await openBus(cluster.connection));
  const [, dead, evicting] = await cluster.primaries();
  await dead.kill();
  await check.run();

  await evicting.client.config('SET', 'maxmemory-policy', 'allkeys-lru');
  await expect(check.run()).rejects.toThrow('allkeys-lru');
  await evicting.kill();
  await expect(check.run()).rejects.toThrow('allkeys-lru');
  expect(check.isAtRisk).toBe(true);
});
