import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../dist/esm/index.js';
import { startRedis } from '../../test/support/index.js';
import { isDrained, range, repeat, sideBySide, startWorker, untilStats } from './support.js';
import type { Row } from './table.js';

const DOWN_FOR = 20_000;
const MESSAGES = 2000;
const BURSTS = 50;

/** The workers share a concurrency of 20. */
async function outageWith(count: number): Promise<Row[]> {
  const connection = { url: (await startRedis()).url };
  await using bus = await connect(connection);
  const options = { concurrency: 20 / count, retry: { attempts: 5, base: 500 } };
  const workers = await repeat(count, () => startWorker({ role: 'caller', connection, topic: 'orders', options }));

  const size = MESSAGES / BURSTS;
  const arrivals = range(BURSTS).map(async (burst): Promise<void> => {
    await sleep((burst * (DOWN_FOR - 1000)) / BURSTS);
    await bus.publishMany(
      'orders',
      range(size).map((n) => ({ data: n, key: `k${burst * size + n}` })),
    );
  });
  await sideBySide([sleep(DOWN_FOR), ...arrivals]);
  const during = (await bus.admin.stats('orders')).groups.main;
  assert.equal(during?.handled, 0, 'Nothing is handled while the dependency is down');

  const returnedAt = performance.now();
  for (const worker of workers) worker.send('up');
  const { handled, dead } = await untilStats(bus, 'orders', isDrained);
  const recovery = performance.now() - returnedAt;
  await Promise.all(workers.map((worker) => worker.stop()));

  const calls = workers.flatMap(({ messages }) => messages).filter((message) => message === 'refused').length;
  assert.ok(calls > 0, 'The dependency was called while it was down');
  assert.equal(handled + dead, MESSAGES, 'Every message is accounted for');
  const who = count === 1 ? '1 worker' : `${count} workers`;
  return [
    { label: `${who}, calls`, values: [calls], limit: 100 },
    { label: `${who}, dead letters`, values: [dead], limit: 0, isPromised: true },
    { label: `${who}, all handled`, values: [recovery], unit: 'ms', limit: 10_000 },
  ];
}

export async function outage(): Promise<Row[]> {
  return (await sideBySide([1, 4].map(outageWith))).flat();
}
