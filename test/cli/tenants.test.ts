import { describe, expect, test } from 'vitest';
import { DeadLetter, Unavailable } from '../../src/index.js';
import { sharedRedis } from '../admin/support.js';
import { drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { inProcess } from './in-process.js';

const redis = sharedRedis();
/** It would clear the screen, and turn the rest of its line around. */
const HOSTILE = 'a\u001b[2J\u009b\u202e\nb';
const SHOWN = String.raw`"a\u001b[2J\u009b\u202e\nb"`;

async function setUp(context, handle, options) {
  const env = { ACKLINE_PREFIX: uniqueName('prefix') };
  const bus = await openBus({ url: redis.url, prefix: env.ACKLINE_PREFIX, monitor: false }, context);
  await bus.subscribe('hooks', 'sender', handle, options);
  return { bus, run: (line) => inProcess(redis)(line, { env }) };
}

describe.concurrent('ackline', () => {
  test('stats shows what holds tenants and keys, and the overview only notes it', async (context) => {
    const handle = ({ tenant, data }) => {
      if (tenant === 'down') throw new Unavailable('Refused');
      if (data === 'bad') throw new DeadLetter('Malformed');
    };
    const { bus, run } = await setUp(context, handle, { ordered: 'strict', breaker: { failures: 2 } });
    expect((await run(`pause hooks sender --tenant ${HOSTILE}`)).stdout).toContain(`Paused tenant ${SHOWN} in sender.`);
    await bus.publishMany('hooks', [
      ...['down', 'down', HOSTILE].map((tenant) => ({ data: 1, tenant })),
      { data: 'bad', tenant: 'acme', key: 'order-17', id: 'm1' },
    ]);
    await untilStats(bus, 'hooks', 'sender', (stats) => stats.openTenantBreakers === 1 && stats.heldKeys);

    const [{ stdout: detail }, { stdout: overview }] = await Promise.all([run('stats hooks'), run('stats')]);
    expect(detail).toMatch(/^sender +"down" .* open \S+ +breaker$/m);
    expect(detail.split('\n').find((line) => line.startsWith(`sender  ${SHOWN}`))).toMatch(/ 1 +0 +closed +pause$/);
    expect(detail).toContain('dead letter "m1" holds key "order-17" of tenant "acme".');
    expect(overview).toContain('breaker open for 1 tenant; 1 key held by dead letters');
    expect(overview).not.toContain('TENANT');

    await run(`resume hooks sender --tenant ${HOSTILE}`);
    await untilStats(bus, 'hooks', 'sender', ({ handled }) => handled === 1);
  });

  test('tenant changes only what it is given, and actions lists each change', async (context) => {
    const { run } = await setUp(context, () => {}, { perTenant: { concurrency: 20 } });
    const limitsAfter = async (flags) =>
      (await run(`tenant hooks sender ${HOSTILE}${flags}`)).stdout.split('\n').at(-2);

    expect(await limitsAfter(' --weight 3 --concurrency 2 --rate 50/1s')).toBe('Weight 3, concurrency 2, rate 50/1s');
    expect(await limitsAfter(' --concurrency inherit')).toBe('Weight 3, concurrency 20, rate 50/1s');
    expect(JSON.parse(await limitsAfter(' --json'))).toMatchObject({ tenant: HOSTILE, rateLimit: { per: 1000 } });
    expect(await limitsAfter(' --reset')).toBe('Weight 1, concurrency 20, rate unlimited');

    const details = (await run('actions')).stdout.match(/tenant=.*/g);
    expect(details).toEqual([
      `tenant=${SHOWN} weight=inherit concurrency=inherit rateLimit=inherit`,
      `tenant=${SHOWN} concurrency=inherit`,
      `tenant=${SHOWN} weight=3 concurrency=2 rateLimit.max=50 rateLimit.per="1s"`,
    ]);
  });

  test('refuses a bad limit or an empty tenant, and then changes nothing', async (context) => {
    const { bus, run } = await setUp(context, () => {}, {});
    const changes = ['--rate 50/1', '--rate 5/1parsec', '--weight 0', '--reset --weight 2'];
    const lines = [...changes.map((flags) => `tenant hooks sender acme ${flags}`), 'pause hooks sender --tenant='];
    for (const line of lines)
      expect(await run(line), line).toMatchObject({ stdout: '', stderr: expect.stringMatching(/^ackline: /) });
    expect(await bus.admin.actions()).toEqual([]);
    expect(await drained(bus, 'hooks', 'sender')).toMatchObject({ paused: false, tenants: [] });
  });
});
