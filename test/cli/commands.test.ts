import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { failing, idsOf, obey, sharedRedis, topicWithLetters } from '../admin/support.js';
import { collect, openBus, uniqueName, untilStats } from '../support/bus.js';
import { inProcess } from './in-process.js';
import { runner, start } from './support.js';

const redis = sharedRedis();
const ackline = inProcess(redis);
const json = async (line, options) => JSON.parse((await ackline(`${line} --json`, options)).stdout);
const billing = async (bus, name) => (await bus.admin.stats(name)).groups.billing;

describe.concurrent('ackline', () => {
  test('goes through an incident', async (context) => {
    const env = { ACKLINE_PREFIX: uniqueName('prefix') };
    const run = (line) => ackline(line, { env });
    const bus = await openBus({ url: redis.url, prefix: env.ACKLINE_PREFIX, monitor: false }, context);
    const orders = await topicWithLetters(bus, [...failing(12), { id: 'odd', data: { dead: 'no such user' } }]);
    const group = `${orders} billing`;

    // A real process, which must exit by itself and with this status.
    const check = await runner(redis)('check', { env });
    const [list, show, find] = await Promise.all(
      [`dead ${group} --limit 2`, `dead show ${group} --error USER`, `find ${orders} m3`].map(run),
    );
    expect(check).toMatchObject({ code: 2, stdout: expect.stringContaining(`$ ackline dead ${group}`) });
    expect(list.stdout).toMatch(
      /13 dead letters\n\nCOUNT +CAUSE\n +12 +DeadLetter: card declined\n.* odd .* m11 .*--cursor \d/s,
    );
    expect(show.stdout).toMatch(/^Id +odd\n.*Attempt 1 at .*\n +at .*obey/s);
    expect(find.stdout).toMatch(/billing +dead +after 1 failure, DeadLetter: card declined/);

    expect((await run(`dead review ${group} --id odd --note refunded`)).stdout).toBe('Reviewed 1 dead letter.\n');
    expect((await runner(redis)(`dead redrive ${group} --unreviewed --since 1h --yes`, { env })).stdout).toBe(
      'Redrove 12 dead letters.\n',
    );
    await bus.subscribe(orders, 'billing', () => {});
    await untilStats(bus, orders, 'billing', ({ handled }) => handled === 12);

    const [after, actions] = await Promise.all([run('check'), run('actions')]);
    expect(after).toMatchObject({ code: 0, stdout: 'No alert is firing.\n' });
    expect(actions.stdout).toMatch(/redrive .* 12 messages, by .*review .* 1 message, .*note="refunded"/s);
  });

  test('check follows the thresholds, and never passes what it cannot see', async (context) => {
    const env = { ACKLINE_PREFIX: uniqueName('prefix') };
    const bus = await openBus({ url: redis.url, prefix: env.ACKLINE_PREFIX, monitor: false }, context);
    const orders = await topicWithLetters(bus, failing(1));

    const [thresholds, misspelled] = await Promise.all([
      json(`thresholds ${orders} billing --unreviewed 1ms --discards off --dead-letters 5`, { env }),
      ackline('check odrers', { env }),
    ]);
    expect(thresholds).toMatchObject({ unreviewed: 1, discards: false, deadLetters: 5, oldestAge: 300_000 });
    expect(misspelled.code).toBe(3);
    const { code, stdout } = await ackline(`check ${orders} --json`, { env });
    expect([code, JSON.parse(stdout)]).toMatchObject([1, [{ kind: 'unreviewed' }]]);
    expect(await bus.admin.actions()).toMatchObject([{ action: 'thresholds', details: { deadLetters: 5 } }]);
  });

  test('changes nothing without a yes', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, [...failing(3), { data: { discard: 'stale' } }]);
    const group = `${orders} billing`;

    const lines = [`dead purge ${group}`, `replay ${group}`, `delete-group ${group}`, `delete-topic ${orders}`];
    for (const { code, stderr } of await Promise.all(lines.map((line) => ackline(line, { input: 'y\n' })))) {
      expect([code, stderr]).toEqual([1, expect.stringMatching(/^ackline: This would .* pass --yes\.\n$/)]);
    }
    expect(await json(`dead redrive ${group} --dry-run --yes`)).toMatchObject({ count: 3 });
    expect(await bus.admin.actions({ topic: orders })).toEqual([]);

    const changes = [
      `discarded purge ${group} -y`,
      `dead purge ${group} --limit 2 -y`,
      `replay ${group} -y`,
      `pause ${group}`,
    ];
    expect(await Promise.all(changes.map((line) => json(line)))).toEqual([
      { count: 1 },
      { count: 2 },
      { count: 4 },
      { paused: true },
    ]);
    expect(await billing(bus, orders)).toMatchObject({ discarded: 0, dead: 1, waiting: 4, paused: true });
    await ackline(`resume ${group}`);
    expect(await billing(bus, orders)).toMatchObject({ paused: false });
    await ackline(`delete-group ${group} -y`);
    expect(await billing(bus, orders)).toBeUndefined();
    await ackline(`delete-topic ${orders} -y`);
    expect(await bus.admin.topics()).not.toContain(orders);
  });

  test.runIf(process.platform === 'linux').for([
    ['\r', 1, 3],
    ['y\r', 0, 1],
  ])('on a terminal it asks, and %j takes only what was shown', async ([answer, code, dead], context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(2));
    const { child, printed, ended } = start(['dead', 'purge', orders, 'billing'], { url: redis.url, terminal: true });
    await printed(/delete 2 dead letters.*Go ahead/s);
    await bus.subscribe(orders, 'billing', obey);
    await bus.publish(orders, { dead: 'while asking' });
    await untilStats(bus, orders, 'billing', (stats) => stats.dead === 3);

    child.stdin.write(answer);
    expect(await ended).toMatchObject({ code });
    expect(await billing(bus, orders)).toMatchObject({ dead });
  });

  describe.runIf(process.platform === 'linux')('while it waits for a yes', () => {
    /** Runs a command on four dead letters, and calls `meanwhile` before it answers the question. */
    async function answerAfter(context, line, { before = undefined, meanwhile }) {
      const bus = await openBus({ url: redis.url }, context);
      const orders = await topicWithLetters(bus, failing(4));
      await before?.(bus, orders);
      const { child, printed, ended } = start(line.replace('orders', orders).split(' '), { ...redis, terminal: true });
      await printed(/Go ahead/);
      await meanwhile(bus, orders);
      child.stdin.write('y\r');
      return { ...(await ended), left: idsOf(await collect(bus.admin.deadLetters(orders, 'billing'))) };
    }
    const change = (name, ids) => (bus, orders) => bus.admin[name](orders, 'billing', { ids });

    test('older letters are reviewed, and a purge leaves them', async (context) => {
      const steps = { before: change('review', ['m2', 'm3']), meanwhile: change('review', ['m0', 'm1']) };
      const result = await answerAfter(context, 'dead purge orders billing --reviewed', steps);
      expect(result).toMatchObject({ code: 0, left: ['m0', 'm1'] });
    });

    test('a letter within the limit is redriven, and no other is purged in its place', async (context) => {
      const steps = { meanwhile: change('redrive', ['m0']) };
      const result = await answerAfter(context, 'dead purge orders billing --limit 2', steps);
      expect(result).toMatchObject({ code: 0, left: ['m2', 'm3'] });
      expect(result.stdout).toMatch(/the oldest 2 of 4 dead letters.* 2 +DeadLetter.*Purged 1 dead letter/s);
    });

    test.for([
      ['delete-group orders billing', (bus, orders) => bus.publish(orders, {})],
      ['delete-topic orders', (bus, orders) => bus.subscribe(orders, 'audit', () => {})],
    ])('more arrives, and %s deletes nothing', async ([line, meanwhile], context) => {
      const result = await answerAfter(context, line, { meanwhile });
      expect(result).toMatchObject({ code: 1, stdout: expect.stringContaining('nothing was deleted') });
      expect(result.left).toHaveLength(4);
    });
  });

  test('a slow redrive shows progress, and Ctrl-C leaves the rest', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = await topicWithLetters(bus, failing(200));
    const { child, printed, ended } = start(['dead', 'redrive', orders, 'billing', '--rate', '3', '-y'], redis);
    await printed(/Redrove \d+ dead letters? of 200/);
    child.kill('SIGINT');

    const { code, stdout } = await ended;
    const { dead, waiting } = await billing(bus, orders);
    expect([code, stdout, dead + waiting]).toEqual([130, expect.stringContaining(`Redrove ${waiting} dead`), 200]);
    expect(await bus.admin.actions({ topic: orders })).toMatchObject([{ outcome: 'cancelled', count: waiting }]);
  });

  test('stats gives the value of admin.stats, and can be watched', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = topic(uniqueName(), { groups: ['billing'] });
    await bus.publish(orders, 1);
    const [printedStats, stats] = [await json(`stats ${orders.name}`), await bus.admin.stats(orders)];
    expect(Object.keys(printedStats.groups.billing)).toEqual(Object.keys(stats.groups.billing));
    expect(printedStats).toMatchObject({ topic: orders.name, bytes: stats.bytes, groups: { billing: { waiting: 1 } } });

    const { child, printed, ended } = start(['stats', orders.name, '--watch'], redis);
    await printed(/GROUP +OLDEST +WAITING.*\nbilling +\S+ +1 /);
    await bus.publish(orders, 2);
    await printed(/\nbilling +\S+ +2 /);
    child.kill('SIGINT');
    expect(await ended).toMatchObject({ code: 0, stderr: '' });
  });

  test('stats fits 80 columns with an ordinary name', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = topic(uniqueName(), { groups: ['notifications'] });
    await bus.publish(orders, 1);
    const { stdout } = await ackline(`stats ${orders.name}`, { env: { COLUMNS: '80' } });
    const [, titles, row] = stdout.split('\n');
    expect(titles.split(/ +/).join(' ')).toBe('GROUP OLDEST WAITING RUNNING RETRYING DEAD DISCARDED HANDLED/S WORKERS');
    expect(row).toMatch(/^notifications /);
    expect(Math.max(titles.length, row.length)).toBeLessThanOrEqual(80);
  });

  test('tail follows a topic, and ends quietly when its reader does', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = uniqueName();
    await bus.publish(orders, 'before', { key: 'k' });
    const { child, printed, ended } = start(['tail', orders, '--key', 'k', '--json'], redis);
    await printed(/Following/);
    await bus.publishMany(orders, [{ data: 'other' }, { data: 'after', key: 'k' }]);
    await printed(/after.*\n/);
    child.stdout.destroy();
    await bus.publish(orders, 'unread', { key: 'k' });

    const { code, stdout, stderr } = await ended;
    expect([code, JSON.parse(stdout).data, stderr.split('\n').length]).toEqual([0, 'after', 2]);
  });

  test('message text stays text, and tables fit the terminal', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const hostile = '\u001b]0;title\u0007\u009b2J\r\u202e';
    const message = {
      id: 'm',
      key: hostile,
      headers: { [hostile]: hostile },
      data: { dead: `${hostile}\n${'long '.repeat(40)}` },
    };
    const orders = await topicWithLetters(bus, [message]);
    await bus.admin.review(orders, 'billing', {}, { note: hostile, by: hostile });

    const lines = [`dead ${orders} billing`, `dead ${orders} billing --json`, `dead show ${orders} billing`];
    lines.push(
      `find ${orders} m`,
      `find ${orders} ${hostile}`,
      `tail ${orders} --since 1h --limit 1`,
      `actions ${orders}`,
    );
    const results = await Promise.all(lines.map((line) => ackline(line, { env: { COLUMNS: '80' } })));
    for (const { stdout, stderr } of results) {
      expect(stdout + stderr).toContain('\\u001b');
      expect(stdout + stderr).toMatch(/^[\n -~…]*$/);
    }
    expect(Math.max(...results[0].stdout.split('\n').map((line) => line.length))).toBe(80);
    expect(JSON.parse(results[1].stdout).letters).toMatchObject([message]);
  });
});
