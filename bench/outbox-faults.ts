// Usage: npm run bench:outbox-faults -- [--rows 300000] [--topics 500] [snapshot] [topics]
import { parseArgs } from 'node:util';
import { connect } from '../dist/esm/index.js';
import { outbox, startRelay } from '../dist/esm/postgres.js';
import { until } from '../test/support/index.js';
import { fill, relayed, runCases, type Servers, timeCommits, withServers } from './outbox-servers.js';
import { format, median } from './report.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rows: { type: 'string', default: '300000' }, topics: { type: 'string', default: '500' } },
});

const LONG_WAIT = { timeout: 300_000, interval: 100 };
const SAMPLES = 40;

/** Rows pass in three parts while a transaction that has a snapshot, and has written, stays open. */
async function snapshot({ pool, redis }: Servers): Promise<void> {
  await using bus = await connect({ url: redis.url });
  await using _relay = await startRelay(bus, pool);
  const arrivals = new EventTarget();
  await bus.subscribe('bench0', 'workers', ({ key }) => arrivals.dispatchEvent(new Event(`${key}`)), {
    concurrency: 100,
  });
  const holder = await pool.connect();
  try {
    await holder.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()');
    console.log(`From sending COMMIT to the handler, ${SAMPLES} times, while a snapshot is held`);
    const part = Math.ceil(Number(values.rows) / 3);
    for (let parts = 0; parts <= 3; parts++) {
      if (parts > 0) await fill(pool, part);
      const isDelivered = async (): Promise<boolean> =>
        Object.values(await outbox.stats(pool)).every(({ pending, processing }) => pending + processing === 0);
      await until(isDelivered, 'every row to be delivered', { ...LONG_WAIT, interval: 1000 });
      const times = await timeCommits(pool, 'bench0', arrivals, SAMPLES, 'timed');
      const figures = `median ${format(median(times))} ms, slowest ${format(Math.max(...times))} ms`;
      console.log(`  After ${format(parts * part)} rows: ${figures}`);
    }
  } finally {
    holder.release(true);
  }
}

async function topics({ pool, redis }: Servers): Promise<void> {
  const count = Number(values.topics);
  await using bus = await connect({ url: redis.url });
  console.log(`A relay starts with one row pending on each of ${count} topics`);
  for (const kind of ['New topics', 'Known topics']) {
    const before = await relayed(pool);
    await fill(pool, count, count);
    const start = performance.now();
    const timeUntil = async (rows: number, interval: number): Promise<string> => {
      await until(async () => (await relayed(pool)) >= before + rows, 'rows to be relayed', { ...LONG_WAIT, interval });
      return format(performance.now() - start);
    };
    await using _relay = await startRelay(bus, pool);
    console.log(
      `  ${kind}: the first is sent after ${await timeUntil(1, 20)} ms, all after ${await timeUntil(count, 100)} ms`,
    );
  }
}

await runCases({ snapshot: () => withServers(snapshot), topics: () => withServers(topics) }, positionals);
