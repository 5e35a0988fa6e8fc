// Usage: npm run bench:schedules
// Measures how late ticks are, on a Redis that syncs every write. Three buses declare the same twenty schedules.
import { connect } from '../dist/esm/index.js';
import { startRedis, stopAll, until } from '../test/support/index.js';
import { format, median, p99Of } from './report.js';

const TICKS = 600;

async function measure(keep: boolean): Promise<void> {
  await using redis = await startRedis();
  const buses = await Promise.all([1, 2, 3].map(() => connect({ url: redis.url })));
  const [published, handled]: number[][] = [[], []];
  for (const bus of buses) {
    await bus.subscribe('reports', 'main', ({ scheduledAt, publishedAt }) => {
      published.push(Number(publishedAt) - Number(scheduledAt));
      handled.push(Date.now() - Number(scheduledAt));
    });
    for (let n = 0; n < 20; n++) await bus.schedule('reports', `s${n}`, { every: 900 + 11 * n, keep, data: n });
  }
  await until(() => handled.length >= TICKS, `${TICKS} ticks`, { timeout: 120_000 });
  await Promise.all(buses.map((bus) => bus.close()));

  for (const [stage, lateness] of Object.entries({ published, handled })) {
    const p99 = p99Of(lateness);
    const figures = `median ${format(median(lateness))} ms, p99 ${p99} ms, most ${Math.max(...lateness)} ms`;
    console.log(`${keep ? 'Kept' : 'Declared'}, until ${stage}: ${figures}`);
  }
}

for (const keep of [false, true]) await measure(keep);
await stopAll();
