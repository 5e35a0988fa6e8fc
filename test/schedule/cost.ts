import { until } from '../support/index.js';
import { caughtUp, HOUR, setUp } from './support.js';

/** The commands, those inside scripts included, from one look at the schedules up to the third after it. */
export async function commandsOfThreeLooks({ client }): Promise<string[][]> {
  const monitor = await client.monitor();
  const commands: string[][] = [];
  const looks = () => commands.flatMap((words, index) => (words.at(-1) === 'scheduleBytes' ? index : []));
  monitor.on('monitor', (_time, words) => commands.push(words));
  await until(() => looks().length > 3, 'three looks');
  monitor.disconnect();
  return commands.slice(looks()[0], looks()[3]);
}

export const aboutSchedules = (commands: string[][]) =>
  commands
    .filter((words) => words.some((word) => word.includes('schedule')))
    .map(([name]) => name.toLowerCase())
    // The text of any script that is loaded meanwhile has that word too.
    .filter((name) => name !== 'script');

/** Declares `total` kept schedules, of which `due` later fall due together. */
export async function expectCostOfOne(context, total: number, due: number) {
  const { redis, open, clock, ticks } = await setUp(context, '2030-01-01T00:10Z');
  const declare = async (from: number, to: number, every: string) => {
    const api = await open();
    for (let first = from; first < to; first += 1000) {
      const names = Array.from({ length: Math.min(1000, to - first) }, (_, index) => `customer-${first + index}`);
      await Promise.all(names.map((name) => api.schedule('reports', name, { every, keep: true, data: 1 })));
    }
    await api.close();
  };
  const idleCommands = async () => {
    const worker = await open({ monitor: false });
    await worker.subscribe('reports', 'main', () => {});
    await until(() => redis.client.exists('ackline:{reports:0}:schedules:tickers'), 'the first poll');
    const commands = aboutSchedules(await commandsOfThreeLooks(redis));
    await worker.close();
    return commands;
  };
  await declare(0, 1, '1d');
  const withOne = await idleCommands();
  await declare(1, total - due, '1d');
  await declare(total - due, total, '1h');
  context.expect(await idleCommands()).toEqual(withOne);

  // When many of them fall due together, two subscribers share the work.
  clock.step(HOUR);
  const workers = [await open(), await open()];
  for (const worker of workers) await worker.subscribe('reports', 'main', () => {});
  await caughtUp(workers[0], `customer-${total - 1}`, clock.now());
  await until(async () => !(await workers[0].admin.stats('reports')).schedules.overdue, 'every tick');
  const keys = (await ticks()).map(({ key }) => key);
  context.expect([keys.length, new Set(keys).size]).toEqual([due, due]);
  context.expect((await workers[0].admin.stats('reports')).schedules.count).toBe(total);
}
