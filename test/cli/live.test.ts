import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { DeadLetter, topic } from '../../src/index.js';
import { idsOf, sharedRedis } from '../admin/support.js';
import { gate } from '../failure/support.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { inProcess } from './in-process.js';
import { start } from './support.js';

const redis = sharedRedis();
const ackline = inProcess(redis);
const HOSTILE = '\u001b]0;title\u0007\u009b2J\r\u202e';
const jsonOf = async (line) => JSON.parse((await ackline(`${line} --json`)).stdout);

/** `count` messages with one key, whose ids are the key and a number. */
const line = (key, count, more = {}) =>
  Array.from({ length: count }, (_, n) => ({ id: `${more.tenant ?? key}${n}`, key, data: n, ...more }));

/** A group in which the first message of each key has failed, and waits an hour for its retry. */
async function stuck(context, messages, error = 'Gateway answered 502') {
  const bus = await openBus({ url: redis.url, monitor: false }, context);
  const [orders, code] = [uniqueName(), { isFixed: false }];
  const handle = () => {
    if (!code.isFixed) throw new Error(error);
  };
  await bus.subscribe(orders, 'billing', handle, { retry: { base: '1h', cap: '1h' }, breaker: false });
  await bus.publishMany(orders, messages);
  const until = (condition) => untilStats(bus, orders, 'billing', condition);
  await until(({ retrying, blocked }) => retrying + blocked === messages.length);
  return { bus, orders, code, until, group: `${orders} billing` };
}

describe.concurrent('ackline', () => {
  test('names the keys that hold a group up, and gets them moving after the fix', async (context) => {
    const { bus, orders, code, group } = await stuck(context, [...line('a', 7), ...line('b', 30), ...line('c', 200)]);
    const [stats, blockers] = await Promise.all([ackline(`stats ${orders}`), ackline(`blockers ${group}`)]);
    expect(stats.stdout.match(/Key "c" has 199 messages waiting behind its first/g)).toHaveLength(1);
    expect(stats.stdout).toContain(`ackline blockers ${group}`);
    expect(blockers.stdout).toMatch(/^Key "c": 199 .*\n.* c0 is retrying after 1 failure, due in .*\n.*answered 502/);
    expect(blockers.stdout.match(/(?<=^Key ")./gm)).toEqual(['c', 'b', 'a']);

    code.isFixed = true;
    expect(await ackline(`retry ${group}`)).toMatchObject({ code: 1, stderr: expect.stringContaining('--yes') });
    expect(await jsonOf(`retry ${group} --dry-run`)).toMatchObject({ count: 3 });
    expect(await jsonOf(`retry ${group} --limit 1 --yes`)).toEqual({ count: 1 });
    expect(await jsonOf(`retry ${group} --yes`)).toEqual({ count: 2 });
    expect(await drained(bus, orders, 'billing')).toMatchObject({ handled: 237, dead: 0 });
  });

  test('messages filters and pages, and shows one in full by its id', async (context) => {
    const { group } = await stuck(context, [...line('a', 3), ...line('b', 2)]);
    const first = await jsonOf(`messages ${group} --state blocked --limit 2`);
    const second = await jsonOf(`messages ${group} --state blocked --cursor ${first.next}`);
    expect([idsOf(first.messages), idsOf(second.messages), second.next]).toEqual([['a1', 'a2'], ['b1'], null]);
    expect((await ackline(`messages ${group} --key b`)).stdout).toMatch(
      / b0 +b +retrying +1 .*502\n.* b1 +b +blocked\n$/,
    );
    expect((await ackline(`messages ${group} --id b0`)).stdout).toMatch(/Data +0\nState +retrying.*Attempt 1/s);
  });

  test('a change by key leaves other tenants alone, and says so', async (context) => {
    const { bus, orders, group } = await stuck(context, [...line('k', 2), ...line('k', 3, { tenant: 'acme' })]);
    for (const change of [`pause ${group} --key k`, `skip ${group} --key k --yes`]) {
      expect((await ackline(change)).stderr).toContain('leaves out 3 messages');
    }
    expect(idsOf((await bus.admin.letters(orders, 'billing')).letters)).toEqual(['k1', 'k0']);
    expect((await ackline(`stats ${orders}`)).stdout).toContain('1 paused key');
    await ackline(`resume ${group} --key k`);
    expect((await bus.admin.stats(orders)).groups.billing).toMatchObject({ pausedKeys: 0, retrying: 1, blocked: 2 });
  });

  test('retry says what still holds its messages', async (context) => {
    const { bus, orders, group } = await stuck(context, line('k', 1));
    await bus.admin.pause(orders, 'billing');
    await bus.admin.pause(orders, 'billing', { key: 'k' });
    expect((await ackline(`retry ${group} --yes`)).stderr).toMatch(/until you resume billing.*paused key/s);
    expect((await ackline(`actions ${orders}`)).stdout).toMatch(/retry-now .* 1 message.*\n +picked=1\n/);
  });

  test.runIf(process.platform === 'linux').for([3, 150])('skip takes only the %i it showed', async (count, context) => {
    const { bus, orders, until } = await stuck(context, line('k', count));
    const { child, printed, ended } = start(['skip', orders, 'billing', '--key', 'k'], { ...redis, terminal: true });
    await printed(new RegExp(`skip ${count} messages \\(1 retrying, ${count - 1} blocked\\).* k0 .*Go ahead`, 's'));
    await bus.publish(orders, 0, { key: 'k', id: 'later' });
    await until(({ blocked }) => blocked === count);
    child.stdin.write('y\r');
    expect(await ended).toMatchObject({ code: 0 });
    expect(idsOf((await bus.admin.messages(orders, 'billing')).messages)).toEqual(['later']);
  });

  test('lists, cancels and releases delayed messages', async (context) => {
    const bus = await openBus({ url: redis.url, monitor: false }, context);
    const orders = uniqueName();
    await bus.subscribe(orders, 'billing', () => {});
    await bus.publish(orders, 0, { id: 'cart', timer: 'cart-1', delay: '1h' });
    await bus.publishMany(orders, [
      ...line('k', 101, { delay: '2h' }),
      ...line('k', 1, { delay: '2h', tenant: 'acme' }),
    ]);

    expect((await ackline(`delayed ${orders} --limit 1`)).stdout).toMatch(/ cart +cart-1 +due in .*\n.*--cursor/);
    expect(await jsonOf(`delayed cancel ${orders} --timer cart-1 --yes`)).toEqual({ count: 1 });
    expect((await ackline(`delayed release ${orders} --key k --yes`)).stderr).toContain('More than 100');
    expect(await ackline(`delayed release ${orders} --key k --limit 200 --yes`)).toMatchObject({
      stdout: 'Released 101 delayed messages.\n',
      stderr: expect.stringContaining('leaves out 1 delayed message'),
    });
    await untilStats(bus, orders, 'billing', ({ handled }) => handled === 101);
    expect(idsOf((await jsonOf(`delayed ${orders}`)).messages)).toEqual(['acme0']);
  });

  test('a change with no filter, or an empty one, is refused', async (context) => {
    const { bus, orders, group } = await stuck(context, line('k', 2));
    const changes = [`skip ${group}`, `skip ${group} --key=`, `skip ${group} --all --limit 0`];
    for (const change of [...changes, `delayed cancel ${orders}`, `retry ${group} --id=`]) {
      expect(await ackline(`${change} --yes`), change).toMatchObject({ code: 1, stdout: '' });
    }
    expect(await bus.admin.actions({ topic: orders })).toEqual([]);
  });

  test("stats shows another program's group", async (context) => {
    const bus = await openBus({ url: redis.url, monitor: false }, context);
    const stream = uniqueName();
    await redis.client.xadd(stream, `${Date.now() - 600_000}-0`, 'n', 1);
    await redis.client.xgroup('CREATE', stream, 'old reader', 0);
    await bus.publish(topic(stream, { stream }), 1);
    expect((await ackline(`stats ${stream}`)).stdout).toMatch(
      /"old reader": 2 unread, 0 pending, the oldest 10\S*m old/,
    );
  });

  test('keys, ids and errors stay text', async (context) => {
    const { orders, group } = await stuck(context, line(HOSTILE, 2), HOSTILE);
    const lines = [`stats ${orders}`, `blockers ${group}`, `messages ${group}`, `skip ${group} --all --dry-run`];
    for (const { stdout } of await Promise.all(lines.map((one) => ackline(one)))) {
      expect(stdout).toContain('\\u001b');
      expect(stdout).toMatch(/^[\n -~…]*$/);
    }
  });
});

describe.concurrent('ackline, with jobs,', () => {
  test("shows a dead letter's finished steps, and redrives with or without them", async (context) => {
    const [bus, orders] = [await openBus({ url: redis.url, monitor: false }, context), uniqueName()];
    let charges = 0;
    await bus.subscribe(orders, 'checkout', async (message) => {
      await message.step('charge', () => ({ charge: ++charges }));
      throw new DeadLetter('Out of stock');
    });
    const shownAfter = async (deaths) => {
      await untilStats(bus, orders, 'checkout', ({ totals }) => totals.dead === deaths);
      return (await ackline(`dead show ${orders} checkout`)).stdout;
    };
    await bus.publish(orders, {});
    expect(await shownAfter(1)).toMatch(/^Step +charge: {"charge":1}$/m);
    await ackline(`dead redrive ${orders} checkout --yes`);
    expect(await shownAfter(2)).toContain('{"charge":1}');
    await ackline(`dead redrive ${orders} checkout --steps drop --yes`);
    expect(await shownAfter(3)).toContain('{"charge":2}');
  });

  test("shows a running job's checkpoint", async (context) => {
    const [bus, exports] = [await openBus({ url: redis.url, monitor: false }, context), uniqueName()];
    const saved = gate();
    await bus.subscribe(exports, 'writer', async (message) => {
      await message.save({ page: 17 });
      saved.open();
      await once(message.signal, 'abort');
    });
    await bus.publish(exports, {}, { id: 'job' });
    await saved.opened;
    expect((await ackline(`find ${exports} job`)).stdout).toMatch(/^writer +running .*at checkpoint {"page":17}/m);
    expect((await ackline(`messages ${exports} writer`)).stdout).toMatch(/ job +running .* {"page":17}$/m);
    expect((await ackline(`skip ${exports} writer --state running --yes`)).stdout).toBe('Skipped 1 message.\n');
  });
});
