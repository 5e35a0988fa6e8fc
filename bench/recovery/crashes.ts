import assert from 'node:assert/strict';
import { type ConnectOptions, connect, type Letter } from '../../dist/esm/index.js';
import { startCluster, startRedis, startSentinel, until } from '../../test/support/index.js';
import {
  isDrained,
  PATIENCE,
  randomPause,
  range,
  repeat,
  sideBySide,
  startWorker,
  superviseWorker,
  untilSent,
  untilStats,
} from './support.js';
import type { Row } from './table.js';

/** From SIGKILL until another worker starts the message. That one is running already, or starts after the kill. */
async function timeTakeover(connection: ConnectOptions, topic: string, startsLate: boolean): Promise<number> {
  await using bus = await connect(connection);
  await using victim = await startWorker({ role: 'holder', connection, topic });
  const { id } = await bus.publish(topic, 1);
  await untilSent(victim, 'started');
  const runs: { id: string; attempt: number; at: number }[] = [];
  const subscribe = (): Promise<unknown> =>
    bus.subscribe(topic, 'main', ({ id, attempt }) => void runs.push({ id, attempt, at: performance.now() }));
  if (!startsLate) await subscribe();
  await randomPause();

  assert.equal(runs.length, 0, 'The message stays with its worker while that lives');
  const killedAt = performance.now();
  assert.equal((await victim.kill()).signal, 'SIGKILL');
  if (startsLate) await subscribe();
  const { at } = await until(() => runs[0], 'the takeover', PATIENCE);
  assert.equal((await untilStats(bus, topic, isDrained)).handled, 1);
  assert.deepEqual(runs, [{ id, attempt: 1, at }], 'It runs once more, with no attempt used');
  return at - killedAt;
}

export async function takeover(): Promise<Row[]> {
  // No server fails here, so a busy machine must not cause a failover.
  const connections: Record<string, ConnectOptions> = {
    standalone: { url: (await startRedis()).url },
    Sentinel: (await startSentinel({ downAfter: 30_000 })).connection,
    Cluster: (await startCluster({ nodeTimeout: 15_000 })).connection,
  };
  return sideBySide(
    Object.entries(connections).map(async ([label, connection]): Promise<Row> => {
      const values = await repeat(4, (round) => timeTakeover(connection, `orders-${round}`, round % 2 === 1));
      return { label, values, unit: 'ms', limit: 5000, isPromised: true };
    }),
  );
}

export async function poison(): Promise<Row[]> {
  const [count, poisonAt] = [500, 250];
  const connection = { url: (await startRedis()).url };
  await using bus = await connect(connection);
  await bus.publishMany(
    'orders',
    range(count).map((n) => ({ id: `m${n}`, data: { isPoison: n === poisonAt } })),
  );

  const startedAt = Date.now();
  await using workers = superviseWorker(
    { role: 'crasher', connection, topic: 'orders', options: { concurrency: 20 } },
    50,
  );
  const { handled } = await untilStats(bus, 'orders', isDrained, { timeout: 100_000 });
  const letters: Letter[] = [];
  for await (const letter of bus.admin.deadLetters('orders', 'main')) letters.push(letter);

  const letter = letters.find(({ id }) => id === `m${poisonAt}`);
  assert.ok(letter?.reason === 'crashed', 'The poison is a dead letter, for having crashed its process');
  assert.equal(handled + letters.length, count, 'Every message is accounted for');
  return [
    { label: 'until it is dead', values: [letter.failedAt.getTime() - startedAt], unit: 'ms', limit: 40_000 },
    { label: 'restarts', values: [workers.restarts], limit: 6 },
    { label: 'other dead letters', values: [letters.length - 1], limit: 0, isPromised: true },
  ];
}
