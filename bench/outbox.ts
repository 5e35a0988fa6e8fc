// Usage: npm run bench:outbox -- [--rounds 3] [--rows 200000] [--flood 1000000] [--seconds 5] [--relays 1]
//   [many] [backlog] [latency] [pooled] [writers] [queries] [flood] [idle]
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { connect, type PublishItem } from '../dist/esm/index.js';
import { outbox, startRelay } from '../dist/esm/postgres.js';
import { startChild, startPgBouncer, until } from '../test/support/index.js';
import { fill, relayed, runCases, type Servers, timeCommits, withServers } from './outbox-servers.js';
import { format, median, p99Of } from './report.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: 'string', default: '3' },
    rows: { type: 'string', default: '200000' },
    flood: { type: 'string', default: '1000000' },
    relays: { type: 'string', default: '1' },
    seconds: { type: 'string', default: '5' },
  },
});

const MB = 2 ** 20;
const LONG_WAIT = { timeout: 1_200_000, interval: 50 };

/** The least that any relay asks of PostgreSQL: read 1,000 rows in order, and mark them. */
async function selectAndMark({ pool }: Servers): Promise<void> {
  for (;;) {
    const { rows } = await pool.query(`
      SELECT seq, id, key, data, headers, created_at FROM ackline.outbox
      WHERE state = 'pending' AND topic = 'bench0' ORDER BY turn LIMIT (SELECT 1000)`);
    if (rows.length === 0) return;
    const mark = "UPDATE ackline.outbox SET state = 'processing', partition = 0, position = seq WHERE seq = ANY ($1)";
    await pool.query(mark, [rows.map(({ seq }) => seq)]);
  }
}

async function relayAll({ pool, redis }: Servers, rows: number): Promise<void> {
  await using bus = await connect({ url: redis.url });
  await using _relay = await startRelay(bus, pool);
  await until(async () => (await relayed(pool)) === rows, 'the backlog to be relayed', LONG_WAIT);
}

async function backlog(): Promise<void> {
  const rows = Number(values.rows);
  const variants = [relayAll, selectAndMark].map((move) => ({ move, rates: [] as number[] }));
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const { move, rates } of round % 2 ? variants.toReversed() : variants) {
      await withServers(async (servers) => {
        await fill(servers.pool, rows);
        const start = performance.now();
        await move(servers, rows);
        rates.push((rows / (performance.now() - start)) * 1000);
      });
    }
  }
  const [relay = [], alone = []] = variants.map(({ rates }) => rates);
  console.log(`A backlog of ${format(rows)} rows`);
  console.log(`  Relay             ${format(median(relay))} rows/s (${relay.map(format).join('; ')})`);
  console.log(`  PostgreSQL alone  ${format(median(alone))} rows/s (${alone.map(format).join('; ')})`);
  console.log(`  Ratio             ${format(median(relay) / median(alone))} ×\n`);
}

/** The relay gets a process of its own, which answers each message with its use of memory and CPU. */
function startRelayProcess({ redis, databaseUrl }: Servers): () => Promise<{ rss: number; cpu: number }> {
  const child = startChild(new URL('trials/relay.mjs', import.meta.url), { args: [redis.url, databaseUrl] });
  return async () => {
    await child.message();
    const asked = child.messages.length;
    child.send('usage');
    return until(() => child.messages[asked], 'the relay to answer');
  };
}

async function latency(servers: Servers, route = 'directly'): Promise<void> {
  for (let relays = 0; relays < Number(values.relays); relays++) await startRelayProcess(servers)();
  await using bus = await connect({ url: servers.redis.url });
  const arrivals = new EventTarget();
  await bus.subscribe('bench', 'workers', () => arrivals.dispatchEvent(new Event('timed')));

  const times = await timeCommits(servers.pool, 'bench', arrivals, 200);
  console.log(`From sending COMMIT to the handler, 200 times on an idle system, connected ${route}`);
  console.log(`  Median ${format(median(times))} ms, 99th percentile ${format(p99Of(times))} ms\n`);
}

/** The writer and the relay both connect through transaction pooling. */
async function pooled(servers: Servers): Promise<void> {
  const databaseUrl = (await startPgBouncer(servers.postgres)).urlFor(servers.databaseUrl);
  const pool = new pg.Pool({ connectionString: databaseUrl });
  await latency({ ...servers, pool, databaseUrl }, 'through PgBouncer').finally(() => pool.end());
}

/** Commits a second, of writers that each publish one row in a transaction, again and again. */
async function commitRate(clients: pg.PoolClient[], commit: string): Promise<number> {
  const start = performance.now();
  let commits = 0;
  const write = async (tx: pg.PoolClient, writer: number): Promise<void> => {
    for (; performance.now() - start < Number(values.seconds) * 1000; commits++) {
      await tx.query('BEGIN');
      await outbox.publish(tx, 'bench', commits, { key: `key${writer}` });
      await tx.query(commit);
    }
  };
  await Promise.all(clients.map(write));
  return (commits / (performance.now() - start)) * 1000;
}

/** A slow flush stands for a network disk or a synchronous replica, where commits gain most from sharing one. */
async function writers(servers: Servers): Promise<void> {
  const count = 32;
  await startRelayProcess(servers)();
  const pool = new pg.Pool({ connectionString: servers.databaseUrl, max: count });
  const clients = await Promise.all(Array.from({ length: count }, () => pool.connect()));
  console.log(`Commits a second of ${count} writers, with a relay running`);
  for (const delay of [0, 5]) {
    await Promise.all(clients.map((tx) => tx.query(`SET commit_siblings = 0; SET commit_delay = ${delay * 1000}`)));
    const [plain, notifying]: [number[], number[]] = [[], []];
    for (let round = 0; round < Number(values.rounds); round++) {
      plain.push(await commitRate(clients, 'COMMIT'));
      notifying.push(await commitRate(clients, 'NOTIFY bench; COMMIT'));
    }
    const rates = `${format(median(plain))} (${plain.map(format).join('; ')})`;
    console.log(`  With ${delay} ms added to each flush: ${rates}, or ${format(median(notifying))} if all sent NOTIFY`);
  }
  for (const tx of clients) tx.release();
  await pool.end();
  console.log();
}

/** A query is one round trip, and may hold several statements. */
async function queries({ pool, postgres, databaseUrl, redis }: Servers): Promise<void> {
  const seconds = 3 * Number(values.seconds);
  let [sent, statements] = [0, 0];
  class Client extends pg.Client {
    constructor(config?: pg.ClientConfig) {
      super(config);
      this.connection.on('readyForQuery', () => sent++).on('commandComplete', () => statements++);
    }
  }
  await fill(pool, 1);
  await using bus = await connect({ url: redis.url });
  await bus.subscribe('bench0', 'workers', () => {});
  const routes = { Directly: databaseUrl, 'Through PgBouncer': (await startPgBouncer(postgres)).urlFor(databaseUrl) };
  console.log('What an idle relay with one topic asks of PostgreSQL each second');
  for (const [route, connectionString] of Object.entries(routes)) {
    const counted = new pg.Pool({ connectionString, Client });
    const relay = await startRelay(bus, counted);
    await sleep(2000);
    [sent, statements] = [0, 0];
    await sleep(seconds * 1000);
    console.log(
      `  ${route.padEnd(19)}${format(sent / seconds)} queries, of ${format(statements / seconds)} statements`,
    );
    await relay.close();
    await counted.end();
  }
  console.log();
}

async function flood(servers: Servers): Promise<void> {
  const { pool, redis } = servers;
  const rows = Number(values.flood);
  await fill(pool, rows);
  const usage = startRelayProcess(servers);

  // The worker starts only once Redis is full, and the relay has stopped.
  let held = -1;
  const hasStopped = async (): Promise<boolean> => {
    const before = held;
    held = await relayed(pool);
    return held > 0 && held === before;
  };
  await until(hasStopped, 'Redis to fill', { ...LONG_WAIT, interval: 3000 });
  console.log(`${format(rows)} rows through a Redis of 64 MB, which took ${format(held)} before a worker started`);

  await using bus = await connect({ url: redis.url });
  let handled = 0;
  await bus.subscribe('bench0', 'workers', () => void handled++, { concurrency: 100 });
  for (let tenth = 1, [since, before] = [performance.now(), 0]; tenth <= 10; tenth++) {
    await until(() => handled >= (rows * tenth) / 10, 'the next tenth', LONG_WAIT);
    const rate = ((handled - before) / (performance.now() - since)) * 1000;
    [since, before] = [performance.now(), handled];
    const { rss } = await usage();
    console.log(`  ${String(tenth * 10).padStart(3)}%  ${format(rate)} handled/s, relay RSS ${format(rss / MB)} MB`);
  }
  const isDelivered = async (): Promise<boolean> => (await outbox.stats(pool)).bench0?.processing === 0;
  await until(isDelivered, 'every row to be delivered', { ...LONG_WAIT, interval: 1000 });
  const peak = Number((await redis.info('memory')).used_memory_peak);
  console.log(`  Handled ${handled} times in all; Redis peaked at ${format(peak / MB)} MB\n`);
}

async function idle(servers: Servers): Promise<void> {
  const [topics, seconds] = [500, 15];
  const { pool, redis } = servers;
  await fill(pool, topics, topics);
  const usage = startRelayProcess(servers);
  await until(async () => (await relayed(pool)) === topics, 'every topic to be made', LONG_WAIT);
  await pool.query("UPDATE ackline.outbox SET state = 'delivered'");
  await sleep(4000);

  const read = async (): Promise<number[]> => {
    const { used_cpu_sys, used_cpu_user } = await redis.info('cpu');
    const { rows } = await pool.query('SELECT sum(xact_commit)::int AS commits FROM pg_stat_database');
    return [(await usage()).cpu * 100, (Number(used_cpu_sys) + Number(used_cpu_user)) * 100, rows[0].commits];
  };
  const before = await read();
  await sleep(seconds * 1000);
  const [relay, server, transactions] = (await read()).map((after, at) =>
    format((after - (before[at] ?? 0)) / seconds),
  );
  console.log(`An idle relay with ${topics} topics`);
  console.log(`  Relay ${relay}% of a core, Redis ${server}% of a core, ${transactions} SQL transactions/s\n`);
}

/** Each round is one transaction, from BEGIN to the end of COMMIT. */
async function many({ pool }: Servers): Promise<void> {
  const rows = 5000;
  const kinds: Record<string, (n: number) => Omit<PublishItem, 'data'>> = {
    'With a key': (n) => ({ key: `key${n % 1000}` }),
    'With a tenant, headers and a delay': (n) => ({ tenant: `t${n % 50}`, headers: { n: String(n) }, delay: '1h' }),
    'Each replacing a timer': (n) => ({ key: `key${n}`, timer: `timer${n}`, delay: '1h' }),
  };
  const tx = await pool.connect();
  console.log(`outbox.publishMany of ${format(rows)} rows of 100 bytes, in one transaction`);
  for (const [kind, optionsOf] of Object.entries(kinds)) {
    const messages = Array.from({ length: rows }, (_, n) => ({ data: String(n).padStart(98, '0'), ...optionsOf(n) }));
    const times: number[] = [];
    // The first round is not counted. It writes the timers that the others replace.
    for (let round = 0; round <= Number(values.rounds); round++) {
      const start = performance.now();
      await tx.query('BEGIN');
      await outbox.publishMany(tx, 'bench', messages);
      await tx.query('COMMIT');
      if (round > 0) times.push(performance.now() - start);
    }
    console.log(`  ${kind.padEnd(36)}${format(median(times))} ms (${times.map(format).join('; ')})`);
  }
  tx.release();
  console.log();
}

const CASES: Record<string, () => Promise<void>> = {
  many: () => withServers(many),
  backlog,
  latency: () => withServers(latency),
  pooled: () => withServers(pooled),
  writers: () => withServers(writers),
  queries: () => withServers(queries),
  flood: () => withServers(flood, '64mb'),
  idle: () => withServers(idle),
};

await runCases(CASES, positionals);
