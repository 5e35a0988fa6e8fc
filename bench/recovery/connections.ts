import assert from 'node:assert/strict';
import { connect, topic } from '../../dist/esm/index.js';
import { startCluster, startProxy, startRedis, type TestRedis, until } from '../../test/support/index.js';
import { PATIENCE, range, repeat, sideBySide, startWorker, untilSent } from './support.js';
import type { Row } from './table.js';

const ROUNDS = 3;

/** From SIGCONT until the confirm. Redis has closed the idle socket, and a stalled proxy hides that from the process. */
async function timeThaw(): Promise<number> {
  await using redis = await startRedis({ args: ['--timeout', '3'] });
  await using proxy = await startProxy(redis);
  await using child = await startWorker({ role: 'publisher', connection: { url: proxy.url }, topic: 'orders' });
  child.send(1);
  await untilSent(child, 1);

  void child.kill('SIGSTOP');
  proxy.stall({ newConnections: false });
  await until(async () => (await redis.info()).connected_clients === '1', 'Redis to close the idle sockets', PATIENCE);
  const { accepted } = proxy;
  child.send(2);
  const thawedAt = performance.now();
  void child.kill('SIGCONT');
  await untilSent(child, 2, 2);
  const time = performance.now() - thawedAt;

  assert.ok(proxy.accepted > accepted, 'The publish needed a new connection');
  await using bus = await connect({ url: redis.url });
  assert.equal((await bus.admin.stats('orders')).entries, 2, 'Each publish is one message');
  return time;
}

export async function frozen(): Promise<Row[]> {
  return [{ label: 'first publish', values: await repeat(ROUNDS, timeThaw), unit: 'ms', limit: 3000 }];
}

/** The Cluster has not given up on the node yet, and so still sends clients to it. */
async function timeDoctor(fault: 'kill' | 'freeze'): Promise<number[]> {
  await using cluster = await startCluster({ nodeTimeout: 60_000 });
  const names = range(24).map((n) => `topic-${n}`);
  const home = await cluster.ownerOf('ackline:topics');
  const down = cluster.nodes.find((node) => node !== home) as TestRedis;
  const owners = await Promise.all(names.map((name) => cluster.ownerOf(`{${name}:0}`)));
  const lost = names.filter((_, index) => owners[index] === down).sort();

  return await repeat(ROUNDS, async () => {
    // A new bus each time, since one that knows of the fault might answer sooner.
    await using bus = await connect(cluster.connection);
    for (const name of names) await bus.publish(topic(name, { groups: ['main'] }), 1);
    await down[fault]();
    const start = performance.now();
    const findings = await bus.admin.doctor();
    const time = performance.now() - start;
    await (fault === 'kill' ? cluster.rejoin(down) : down.thaw());

    const problems = findings.filter(({ status }) => status === 'problem').map(({ subject }) => subject);
    assert.deepEqual(problems, [down.address, ...lost], 'It names the node and its topics');
    assert.equal(findings.filter(({ check }) => check === 'version').length, 2, 'It checks the other nodes');
    return time;
  });
}

export function deadNode(): Promise<Row[]> {
  const faults = { killed: 'kill', frozen: 'freeze' } as const;
  return sideBySide(
    Object.entries(faults).map(async ([label, fault]): Promise<Row> => {
      return { label, values: await timeDoctor(fault), unit: 'ms', limit: 4000 };
    }),
  );
}
