import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { obey, sharedRedis, topicWithLetters } from '../admin/support.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { inProcess } from './in-process.js';

const redis = sharedRedis();
const ackline = inProcess(redis);
const card = { number: '4111111111111111' };
const redact = ['card.number'];

async function withLetters(context) {
  const bus = await openBus({ url: redis.url, monitor: false }, context);
  const letters = ['m0', 'm1'].map((id) => ({ id, key: id, data: { card, cents: 5, dead: 'Too little' } }));
  const orders = await topicWithLetters(bus, letters, { redact });
  return { bus, orders, group: `${orders} billing` };
}

describe.concurrent('ackline', () => {
  test('every command that shows a message hides its redact paths', async (context) => {
    const { bus, orders, group } = await withLetters(context);
    await bus.subscribe(orders, 'billing', () => Promise.reject(new Error('Later')), {
      retry: { base: '1h', cap: '1h' },
    });
    await bus.publish(topic(orders, { redact }), { card }, { id: 'live', key: 'k' });
    await bus.publish(topic(orders, { redact }), { card }, { id: 'later', delay: '1h' });
    await untilStats(bus, orders, 'billing', ({ retrying }) => retrying === 1);

    const lines = [`dead show ${group}`, `dead export ${group}`, `dead ${group} --json`, `blockers ${group} --json`];
    lines.push(`messages ${group} --id live`, `delayed ${orders} --id later`, `find ${orders} m0`);
    for (const line of [...lines, `tail ${orders} --since 1h --limit 1`]) {
      const { stdout } = await ackline(line);
      expect(stdout, line).toContain('"number":"[redacted]"');
      expect(stdout, line).not.toContain(card.number);
    }
    expect(await ackline(`dead show ${group} --unredacted`)).toMatchObject({ code: 1, stdout: '' });
  });

  test('publish takes an export only if it is whole', async (context) => {
    const { group } = await withLetters(context);
    const [hidden, whole] = [await ackline(`dead export ${group}`), await ackline(`dead export ${group} --unredacted`)];
    expect([hidden.stderr, whole.stderr]).toEqual([expect.stringContaining('hidden in 2 dead letters'), '']);
    expect(whole.stdout).toContain(card.number);
    const publish = ({ stdout }) => ackline(`publish ${uniqueName()}`, { input: stdout });
    expect(await publish(hidden)).toMatchObject({ code: 1, stderr: expect.stringMatching(/Line 1: .*--unredacted/) });
    expect((await publish(whole)).stdout).toContain('Sent 2 messages');
  });

  test('correct redrives one letter with other data, and keeps what was hidden', async (context) => {
    const { bus, orders, group } = await withLetters(context);
    const { stdout: exported } = await ackline(`dead export ${group} --id m0`);
    const edited = exported.replace('"cents":5,"dead":"Too little"', '"cents":500');
    const correct = (flags, input) => ackline(`dead correct ${group} ${flags}`, { input });

    expect((await correct('--yes', edited)).stderr).toContain('More than one dead letter matches');
    expect((await correct('--id m1 --yes', edited)).stderr).toContain('the field "id" differs');
    expect((await correct('--id m1 --yes', '{}\n{}')).stderr).toContain('Line 2: more follows');
    expect((await correct('--id m1 --yes', '\n')).stderr).toContain('empty');
    expect((await correct('--id m0 --dry-run', edited)).stdout).toMatch(/Changes +cents, dead \(removed\)\n$/);
    expect(await correct('--id m0 --yes', edited)).toMatchObject({ code: 0 });
    expect(await correct('--id m1 --yes', '\ufeff[1,\r\n 2]\r\n')).toMatchObject({ code: 0 });

    const seen = {};
    await bus.subscribe(orders, 'billing', (message) => {
      seen[message.id] = message.data;
      obey(message);
    });
    await drained(bus, orders, 'billing');
    expect(seen).toEqual({ m0: { card, cents: 500 }, m1: [1, 2] });
  });
});
