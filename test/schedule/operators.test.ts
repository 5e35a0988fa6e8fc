import { describe, test } from 'vitest';
import { topic } from '../../src/index.js';
import { drain, runNextTick, testBus } from '../../src/testing/index.js';
import { runner } from '../cli/support.js';
import { moreTicks, setUp } from './support.js';

const YEARLY = { cron: '0 0 1 7 *', data: 1 };

describe.concurrent('an operator', () => {
  test('pages through the schedules of every partition by name', async (context) => {
    const bus = await (await setUp(context)).open();
    const reports = topic('reports', { partitions: 3 });
    for (const name of 'ecadb') await bus.schedule(reports, name, YEARLY);
    const pages = [];
    for (let cursor: string | undefined; pages.length === 0 || cursor; ) {
      const { schedules, next } = await bus.admin.schedules(reports, { limit: 2, cursor });
      pages.push(schedules.map(({ name }) => name).join(''));
      cursor = next;
    }
    context.expect(pages).toEqual(['ab', 'cd', 'e']);
  });

  test('pauses, runs, resumes and deletes a schedule, on the record', async (context) => {
    const { expect } = context;
    const { open, ticks } = await setUp(context);
    const [bus, { admin }] = [await open(), await open()];
    const read = async (key) => (await ticks()).filter((tick) => tick.key === key);
    const declare = (name) => bus.schedule('reports', name, { every: 100, missed: 'all', data: 1 });
    for (const name of ['a', 'other']) await declare(name);
    await moreTicks(() => read('a'), 1);

    await admin.pauseSchedule('reports', 'a', { by: 'ann' });
    const before = await read('a');
    expect(await declare('a')).toMatchObject({ paused: true, next: null, last: new Date(before.at(-1).time) });
    await moreTicks(() => read('other'), 5);
    const { id } = await admin.runSchedule('reports', 'a');
    expect(await read('a')).toEqual([...before, expect.objectContaining({ id })]);

    const resumedAt = Date.now();
    await admin.resumeSchedule('reports', 'a');
    expect((await moreTicks(() => read('a'), 1))[before.length + 1].time).toBeGreaterThanOrEqual(resumedAt);

    await admin.deleteSchedule('reports', 'a');
    await moreTicks(() => read('other'), 15);
    await expect(admin.runSchedule('reports', 'a')).rejects.toThrow('Topic "reports" has no schedule "a"');
    expect((await admin.actions()).reverse()).toMatchObject([
      { action: 'pause-schedule', by: 'ann', topic: 'reports', details: { schedule: 'a' }, outcome: 'done' },
      ...['run', 'resume', 'delete'].map((verb) => ({ action: `${verb}-schedule`, outcome: 'done' })),
    ]);
    expect(await declare('a')).toMatchObject({ last: null, paused: false });
  });

  test('does the same from the command line', async (context) => {
    const { expect } = context;
    const { redis, open, ticks } = await setUp(context);
    const run = (line) => runner(redis)(line, { env: { ACKLINE_DURABILITY: 'unchecked' } });
    const bus = await open();
    await bus.schedule('reports', 'yearly', { ...YEARLY, timeZone: 'Europe/Berlin' });

    const row = /reports +yearly +0 0 1 7 \* Europe\/Berlin +- +\d{4}-06-30T22:00:00Z +declared/;
    expect((await run('schedules')).stdout).toMatch(row);
    await run('schedules pause reports yearly');
    expect(JSON.parse((await run('schedules reports --json')).stdout)).toMatchObject([{ paused: true }]);
    await run('schedules resume reports yearly');
    expect((await run('schedules run reports yearly')).stdout).toBe(`Published ${(await ticks())[0].id}.\n`);
    expect(await run('schedules delete reports yearly')).toMatchObject({ code: 1 });
    expect(await bus.admin.schedule('reports', 'yearly')).toMatchObject({ paused: false });
    expect((await run('schedules delete reports yearly --yes')).stdout).toContain('comes back when');
    expect((await run('schedules list reports')).stdout).toBe('There is no schedule.\n');
  });
});

test('a test runs the next ticks without waiting', async ({ expect }) => {
  await using bus = await testBus();
  const seen = [];
  await bus.subscribe('reports', 'main', ({ id, scheduledAt }) => seen.push({ id, scheduledAt }));
  const { next } = await bus.schedule('reports', 'yearly', YEARLY);
  const ticks = [await runNextTick(bus, 'reports', 'yearly'), await runNextTick(bus, 'reports', 'yearly')];
  await drain(bus, 'reports', 'main', { timeout: '60s' });

  expect(seen).toEqual(ticks);
  expect(ticks.map(({ scheduledAt }) => +scheduledAt)).toEqual([+next, Date.UTC(next.getUTCFullYear() + 1, 6)]);
});
