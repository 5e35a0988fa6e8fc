import { expect } from 'vitest';
import { RetryLater, topic } from '../../src/index.js';
import { Keys } from '../../src/storage/keys.js';
import { numbered, useRedis } from '../failure/support.js';
import { collect, drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';

/** One Redis for the file that imports this. */
export const shared = useRedis();

export async function listed({ admin }, orders, filter = {}, limit = 100) {
  const all = [];
  let cursor: string | undefined;
  do {
    const page = await admin.messages(orders, 'main', filter, { limit, cursor });
    all.push(...page.messages);
    cursor = page.next;
  } while (cursor);
  return all;
}

export const dataOf = (messages) => messages.map(({ data }) => data);
export const lettersOf = ({ admin }, orders) => collect(admin.deadLetters(orders, 'main'));

/** The keys a, b and c each fail for an hour, with `behind`, 30 and 4 messages behind. The tenant is theirs, if given. */
export async function stuckGroup(
  context,
  { behind = 1000, partitions = 1, tenant = undefined, history = undefined } = {},
) {
  const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { partitions, history })];
  const [broken, runs] = [new Set(['a', 'b', 'c']), []];
  const handle = ({ key, data }) => {
    if (broken.has(key)) throw new RetryLater(key === 'c' ? '2h' : '1h', `Key ${key} is broken`);
    runs.push(data);
  };
  await bus.subscribe(orders, 'main', handle);
  await bus.publishMany(
    orders,
    numbered(behind + 37, (n) => ({ tenant, key: n < 5 ? 'c' : n < 36 ? 'b' : 'a' })),
  );
  await untilStats(bus, orders, 'main', ({ retrying, blocked }) => retrying === 3 && blocked === behind + 34);
  return { bus, admin: bus.admin, orders, broken, runs };
}

export async function expectNothingLeft(bus, orders) {
  const stats = await drained(bus, orders, 'main');
  const keys = new Keys('ackline', orders.name, 0);
  const names = ['ready', 'retries', 'keyQueues', 'queueLengths', 'records', 'ages', 'lanes', 'running', 'pausedKeys'];
  const exists = () => Promise.all(names.map((name) => shared.redis.client.exists(keys.ofGroup(name, 'main'))));
  await until(async () => !(await exists()).includes(1), 'the last mark to be dropped');
  expect([stats.blocked, stats.totals.lost, stats.oldestAgeMs]).toEqual([0, 0, 0]);
}
