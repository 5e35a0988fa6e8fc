import assert from 'node:assert/strict';
import { connect, topic } from '../../dist/esm/index.js';
import { startRedis, until } from '../../test/support/index.js';
import { PATIENCE, range, repeat } from './support.js';
import type { Row } from './table.js';

const MESSAGES = 20;
const GROUPS = ['a', 'b', 'c'];

export async function delays(): Promise<Row[]> {
  const { url } = await startRedis();
  const orders = topic<number>('orders', { partitions: 2 });
  await using bus = await connect({ url });
  const workers = await repeat(GROUPS.length, () => connect({ url }));
  const runs: { name: string; lateness: number }[] = [];
  try {
    for (const [index, worker] of workers.entries()) {
      await worker.subscribe(orders, GROUPS[index] as string, ({ group, id, data: due }) => {
        runs.push({ name: `${group} ${id}`, lateness: Date.now() - due });
      });
    }
    // The latest first, so that each publish has to bring the workers' alarms forward.
    const start = Date.now();
    for (const n of range(MESSAGES)) {
      const due = Math.max(start + 1300 - n * 53, Date.now() + 20);
      await bus.publish(orders, due, n % 2 ? { at: new Date(due) } : { delay: Math.max(due - Date.now(), 0) + 1 });
    }
    await until(() => runs.length >= MESSAGES * GROUPS.length, 'every group to get every message', PATIENCE);
  } finally {
    await Promise.all(workers.map((worker) => worker.close()));
  }

  const values = runs.map(({ lateness }) => lateness);
  assert.equal(new Set(runs.map(({ name }) => name)).size, runs.length, 'No group gets a message twice');
  assert.ok(Math.min(...values) >= 0, 'No message is early');
  return [{ label: 'lateness', values, unit: 'ms', limit: 250, isPromised: true }];
}
