import { describe, test } from 'vitest';
import { timetableOf } from '../../src/schedule/timing.js';
import { startProxy, until } from '../support/index.js';
import { caughtUp, DAY, expectEachOnce, HOUR, iso, MINUTE, moreTicks, setUp, timesOf } from './support.js';

const suite = describe.runIf(process.platform === 'linux').concurrent;

suite('ticks that passed while nothing ran', () => {
  const RULES = [
    [undefined, 1],
    ['skip', 0],
    ['all', 1000],
  ] as const;
  const cases = RULES.flatMap(([missed, count]) => [false, true].map((keep) => ({ missed, count, keep })));

  test.for(cases)('missed: $missed, keep: $keep', async ({ missed, count, keep }, context) => {
    const { open, ticks, setClock } = await setUp(context, '2030-01-01T00:10Z');
    const options = { cron: '0 * * * *', missed, keep, data: 1 };
    const first = await open();
    await first.schedule('reports', 'a', options);
    await first.close();
    setClock('2030-03-01T00:10Z');

    const second = await open();
    await (keep ? second.subscribe('reports', 'main', () => {}) : second.schedule('reports', 'a', options));
    const latest = Date.parse('2030-03-01T00:00Z');
    await caughtUp(second, 'a', latest);
    const expected = Array.from({ length: count }, (_, index) => latest - index * HOUR).reverse();
    context.expect(timesOf(await ticks())).toEqual(expected);
    context.expect(+(await second.admin.schedule('reports', 'a')).next).toBe(latest + HOUR);
  });

  test('include those for which its only process was cut off for minutes, while others ran', async (context) => {
    const { redis, open, ticks, clock } = await setUp(context, '2030-01-01T00:00:01Z');
    await using proxy = await startProxy(redis);
    const [cutOff, other] = [await open({ url: proxy.url }), await open()];
    await cutOff.schedule('reports', 'a', { every: '1m', data: 1 });
    await other.schedule('reports', 'other', { every: '1s', data: 1 });
    await moreTicks(ticks, 2);
    proxy.refuse();
    proxy.cut();
    for (let step = 0; step < 3; step++) {
      clock.step(45_000);
      await caughtUp(other, 'other', clock.now());
    }
    proxy.resume();
    await caughtUp(other, 'a', clock.now());
    const own = (await ticks()).filter(({ key }) => key === 'a');
    context.expect(timesOf(own).map(iso)).toEqual(['2030-01-01T00:02:00.000Z']);
  });
});

suite('daylight saving', () => {
  // Each time of day is inside the hour that is missing or repeated. `tick` is the one tick of the day of the change.
  test.for([
    { zone: 'Europe/Berlin', cron: '30 2 * * *', change: '2026-03-29T01:00Z', tick: '2026-03-29T01:00Z' },
    { zone: 'Europe/Berlin', cron: '30 2 * * *', change: '2026-10-25T01:00Z', tick: '2026-10-25T00:30Z' },
    { zone: 'America/New_York', cron: '30 2 * * *', change: '2026-03-08T07:00Z', tick: '2026-03-08T07:00Z' },
    { zone: 'America/New_York', cron: '30 1 * * *', change: '2026-11-01T06:00Z', tick: '2026-11-01T05:30Z' },
    { zone: 'America/Santiago', cron: '30 0 * * *', change: '2026-09-06T04:00Z', tick: '2026-09-06T04:00Z' },
    { zone: 'America/Santiago', cron: '30 23 * * *', change: '2026-04-05T03:00Z', tick: '2026-04-05T02:30Z' },
    { zone: 'Australia/Lord_Howe', cron: '15 2 * * *', change: '2026-10-03T15:30Z', tick: '2026-10-03T15:30Z' },
    { zone: 'Australia/Lord_Howe', cron: '45 1 * * *', change: '2026-04-04T15:00Z', tick: '2026-04-04T14:45Z' },
  ])('a daily schedule fires once a day in $zone, with restarts around $change', async (row, context) => {
    const change = Date.parse(row.change);
    const { open, ticks, clock, setClock } = await setUp(context, iso(change - 30 * HOUR));
    const options = { cron: row.cron, timeZone: row.zone, data: 1 };
    for (const minutes of [-1800, -720, -50, -20, -5, 5, 20, 40, 70, 720, 1800]) {
      setClock(change + minutes * MINUTE);
      const bus = await open();
      await bus.schedule('reports', 'a', options);
      await caughtUp(bus, 'a', clock.now());
      // A schedule that starts here has no stored tick to tell it that the day's has passed.
      const { next } = await bus.schedule('reports', 'new', { ...options, keep: true });
      context.expect(next).toEqual((await bus.admin.schedule('reports', 'a')).next);
      await bus.unschedule('reports', 'new');
      await bus.close();
    }

    const times = timesOf(await ticks());
    const days = times.map((time) => Date.parse(new Date(time).toLocaleDateString('sv', { timeZone: row.zone })));
    context.expect(times).toHaveLength(3);
    context.expect(times[1]).toBe(Date.parse(row.tick));
    expectEachOnce(days, DAY);
  });

  test.for([
    ['30 23 * * *', ['2026-03-28T01:30Z', '2026-03-29T01:00Z', '2026-03-30T00:30Z']],
    ['30 23 * * SAT', ['2026-03-22T01:30Z', '2026-03-29T01:00Z', '2026-04-05T00:30Z']],
    ['0,30 23 28 3 *', ['2025-03-29T01:30Z', '2026-03-29T01:00Z', '2027-03-29T00:00Z']],
    ['30 23 * * *', ['2026-10-24T00:30Z', '2026-10-25T00:30Z', '2026-10-26T01:30Z']],
    ['*/30 23 * * *', ['2026-03-28T01:30Z', '2026-03-30T00:00Z', '2026-03-30T00:30Z']],
  ])('%s keeps to the rules where the clocks change at midnight: %s', ([cron, ticks], { expect }) => {
    const { after, before } = timetableOf({ cron, timeZone: 'America/Nuuk' });
    const times = ticks.map(Date.parse);
    expect(times.slice(0, -1).map(after)).toEqual(times.slice(1));
    expect(times.slice(1).map(before)).toEqual(times.slice(0, -1));
  });

  test('a list of times of day fires each once, too', async (context) => {
    const { open, ticks, clock, setClock } = await setUp(context, '2026-10-24T20:00Z');
    for (const time of ['2026-10-24T20:00Z', '2026-10-25T20:00Z']) {
      setClock(time);
      const bus = await open();
      await bus.schedule('reports', 'a', { cron: '30 2,14 * * *', timeZone: 'Europe/Berlin', missed: 'all', data: 1 });
      await caughtUp(bus, 'a', clock.now());
      await bus.close();
    }
    context.expect(timesOf(await ticks()).map(iso)).toEqual(['2026-10-25T00:30:00.000Z', '2026-10-25T13:30:00.000Z']);
  });
});

suite("a step of the server's clock", () => {
  test.for([-3000, 40_000])('by %i ms leaves one message for each tick', async (step, context) => {
    const { open, ticks, clock } = await setUp(context, '2030-01-01T00:00Z');
    const buses = [await open(), await open()];
    for (const bus of buses) await bus.schedule('reports', 'a', { every: 200, data: 1 });
    await moreTicks(ticks, 3);
    const before = clock.now();
    clock.step(step);
    await caughtUp(buses[0], 'a', Math.max(before, clock.now()) + 600);
    expectEachOnce(timesOf(await ticks()), 200);
  });

  test('far forward makes the ticks in between missed ones', async (context) => {
    const { open, ticks, clock } = await setUp(context, '2030-01-01T00:10Z');
    const bus = await open();
    await bus.schedule('reports', 'a', { every: '1h', data: 1 });
    clock.step(5 * HOUR);
    await caughtUp(bus, 'a', clock.now());
    context.expect(timesOf(await ticks()).map(iso)).toEqual(['2030-01-01T05:00:00.000Z']);
  });

  test('back repeats no tick when the pattern then changes', async (context) => {
    const { open, ticks, clock } = await setUp(context, '2030-01-01T12:00Z');
    const bus = await open();
    await bus.schedule('reports', 'a', { every: 100, data: 1 });
    await moreTicks(ticks, 2);
    clock.step(-HOUR);
    const { last, next } = await bus.schedule('reports', 'a', { every: 200, data: 1 });
    context.expect(next - last).toBeOneOf([100, 200]);
  });

  test.for([-400, 400])('by %i days computes every next tick anew, with an alert', async (days, context) => {
    const { expect } = context;
    const { open, ticks, clock } = await setUp(context, '2030-01-01T12:00Z');
    const bus = await open();
    const daily = { cron: '0 0 * * *', missed: 'all', data: 1 } as const;
    await bus.schedule('reports', 'declared', daily);
    await Promise.all(
      Array.from({ length: 150 }, (_, n) => bus.schedule('reports', `k${n}`, { ...daily, keep: true })),
    );
    clock.step(days * DAY);

    const midnight = Date.parse('2030-01-02T00:00Z') + days * DAY;
    const listed = async () => (await bus.admin.schedules('reports', { limit: 1000 })).schedules;
    await until(async () => (await listed()).every(({ next }) => +next === midnight), 'new next ticks');
    expect(await ticks()).toEqual([]);
    expect(await bus.admin.alerts()).toMatchObject([
      { kind: 'clock-stepped', action: expect.stringContaining('computed anew') },
    ]);
    expect(bus.logs.some(({ message }) => message.includes('a schedule starts anew'))).toBe(true);
  });
});
