// Every command, flag and variable that the manual of 0.1.0 showed. Only its addresses and ports are replaced.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { projectDir } from '../../scripts/setup/programs.mjs';
import { DeadLetter, Discard, topic } from '../../src/index.js';
import { tempFolder } from '../../src/local/after-exit.js';
import { openBus } from '../support/bus.js';
import {
  startChild,
  startCluster,
  startPostgres,
  startRedis,
  startSentinel,
  type TestRedis,
  until,
} from '../support/index.js';
import { serve, untilGroup, withoutAddresses } from './support.js';

const CLI = join(projectDir, 'dist/esm/cli.js');
const folder = tempFolder('test-commands').path;
let redis: TestRedis;

beforeAll(async () => {
  redis = await startRedis();
});

const wordsOf = (line: string) => line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ''));
const envWith = (more: object) => ({ ...withoutAddresses, REDIS_URL: redis.url, ...more });

/** Runs a command to its end, checks its exit status, and returns what it wrote to standard output. */
async function ackline(line: string, { input = '', env = {}, status = 0 } = {}) {
  const options = { cwd: folder, env: { ...process.env, ...envWith(env) } };
  const { code, stdout, stderr } = await new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(process.execPath, [CLI, ...wordsOf(line)], options, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
  expect.soft(code, `ackline ${line}\n${stderr}`).toBe(status);
  return stdout;
}

const jsonOf = async (line: string, options?: object) => JSON.parse(await ackline(`${line} --json`, options));

/** Starts a command that runs until Ctrl-C, and waits until it has printed something that matches. */
async function running(line: string, pattern: RegExp, env = {}) {
  const child = startChild(CLI, { args: wordsOf(line), env: envWith(env) });
  await until(() => pattern.test(child.stdout) || !child.running, `${pattern} from ackline ${line}`);
  expect(child.stdout, child.stderr).toMatch(pattern);
  return child;
}

/** A topic whose group `billing` has handled one message, and has four letters of a kind. */
async function withLetters(name: string, Failure: typeof DeadLetter | typeof Discard = DeadLetter) {
  const bus = await openBus({ url: redis.url });
  const errors = [
    'Gateway answered 502 for order 1490',
    'Gateway answered 502 for order 1480',
    'Card expired',
    'Other',
    '',
  ];
  const worker = await bus.subscribe(name, 'billing', ({ data }) => data && Promise.reject(new Failure(data)));
  await bus.publishMany(
    name,
    errors.map((data, n) => ({ data, id: `order-${n}`, key: `customer-${n}` })),
  );
  await untilGroup(bus, name, 'billing', { handled: 1, [Failure === Discard ? 'discarded' : 'dead']: 4 });
  await worker.close();
  return bus;
}

test('help, stats, find, tail and doctor', async () => {
  await withLetters('seen');
  expect(await ackline('help stats')).toContain('--watch');
  const table = await ackline('stats');
  for (const heading of ['WAITING', 'WORKERS', 'RUNNING', 'OLDEST', 'RETRYING', 'DEAD', 'DISCARD']) {
    expect.soft(table).toContain(heading);
  }
  expect(await ackline('stats seen')).toContain('billing');
  expect(await jsonOf('stats seen')).toMatchObject({ groups: { billing: { handled: 1, dead: 4 } } });
  await (await running('stats --watch --json', /billing.*\n.*billing/)).kill('SIGINT');
  expect(await ackline('find seen order-0')).toContain('dead');
  expect(await ackline('find seen order-4')).toContain('settled');
  await ackline('find seen none', { status: 1 });
  expect(await jsonOf('tail seen --since 2h --key customer-2 --limit 1')).toMatchObject({ ackline: 1, id: 'order-2' });
  expect(await ackline('doctor --abandoned-after 48h')).toMatch(/persistence/);
});

test.for([
  ['dead', DeadLetter],
  ['discarded', Discard],
] as const)('%s, with its subcommands and filters', async ([kind, Failure]) => {
  const bus = await withLetters(kind, Failure);
  const group = `${kind} billing`;
  const idsOf = async (filter: string) =>
    (await ackline(`${kind} export ${group} ${filter}`))
      .match(/(?<="id":"order-)\d/g)
      ?.sort()
      .join('');

  const [cursor] = /--cursor \S+/.exec(await ackline(`${kind} list ${group} --limit 2`));
  expect(await ackline(`${kind} ${group} ${cursor}`)).toMatch(/COUNT +CAUSE|FAILED +ID +KEY +TRIES +ERROR/);
  expect(await ackline(`${kind} show ${group} --id order-2`)).toContain('Card expired');
  expect(await jsonOf(`${kind} show ${group} --id order-2`)).toMatchObject({ id: 'order-2' });
  await ackline(`${kind} show ${group} --id none`, { status: 1 });
  expect(await idsOf('--error GATEWAY')).toBe('01');
  expect(await idsOf(`--cause "${Failure.name}: Gateway answered 502 for order #"`)).toBe('01');
  expect(await idsOf('--id order-0 --id order-3')).toBe('03');
  expect(await idsOf('--key customer-1')).toBe('1');
  expect(await idsOf('--since 2020-03-01 --until 2100-03-01T14:00+01:00')).toBe('0123');
  expect(await idsOf('--until 2h')).toBeUndefined();

  await ackline(`${kind} review ${group} --error expired --note "Asked for new cards"`);
  expect([await idsOf('--reviewed'), await idsOf('--unreviewed')]).toEqual(['2', '013']);
  const exported = await ackline(`${kind} export ${group} --reviewed`);
  await ackline(`${kind} purge ${group} --reviewed`, { status: 1 });
  await ackline(`${kind} purge ${group} --reviewed --yes`);
  await ackline(`${kind} redrive ${group} --error 502 --dry-run`);
  await ackline(`${kind} redrive ${group} --error 502 --limit 1 --yes`);
  expect(await idsOf('--unreviewed')).toHaveLength(2);
  await ackline(`${kind} redrive ${group} --error 502 --rate 50 --yes`);
  expect(await idsOf('--unreviewed')).toBe('3');
  expect(await ackline(`actions ${group}`)).toMatch(/redrive.*purge|purge.*redrive/s);

  await ackline(`publish ${kind}`, { input: exported });
  expect((await bus.admin.stats(kind)).entries).toBe(5);
  await ackline(`publish ${kind} --new-ids`, { input: exported });
  expect((await bus.admin.stats(kind)).entries).toBe(6);
});

test('publish', async () => {
  const records = [1, 2, 3].map((n) => JSON.stringify({ customer: `c${n}`, order: { id: `o${n}` } }));
  writeFileSync(join(folder, 'orders.jsonl'), records.join('\n'));
  await ackline('publish sent', { input: '{"customer": "c1", "cents": 500}\n' });
  await ackline('publish sent orders.jsonl --key-field customer --id-field order.id --skip 2');
  await ackline('publish sent', { input: '[1, 2]' });
  await ackline('publish sent --no-split', { input: '[1, 2]' });
  await ackline('publish sent', { input: '{"n": 9007199254740993}', status: 1 });
  await ackline('publish sent --quote-numbers', { input: '{"n": 9007199254740993}' });

  const lines = (await ackline('tail sent --since 2h --limit 6 --json')).trim().split('\n');
  expect(lines.map((line) => JSON.parse(line))).toMatchObject([
    { data: { customer: 'c1', cents: 500 } },
    { id: 'o3', key: 'c3' },
    { data: 1 },
    { data: 2 },
    { data: [1, 2] },
    { data: { n: '9007199254740993' } },
  ]);
});

test('pause, resume, replay and the deletes', async () => {
  const bus = await withLetters('controlled');
  const billing = async () => (await bus.admin.stats('controlled')).groups.billing;
  await ackline('pause controlled billing');
  expect((await billing()).paused).toBe(true);
  await ackline('replay controlled billing --dry-run');
  expect((await billing()).waiting).toBe(0);
  await ackline('replay controlled billing --since 2h --yes');
  expect((await billing()).waiting).toBeGreaterThan(0);
  await ackline('resume controlled billing');
  expect((await billing()).paused).toBe(false);
  await ackline('delete-group controlled billing --dry-run');
  await ackline('delete-group controlled billing --yes');
  expect(await billing()).toBeUndefined();
  await ackline('delete-topic controlled --dry-run');
  await ackline('delete-topic controlled --yes');
  expect(await bus.admin.topics()).not.toContain('controlled');
});

test('thresholds, check, and the webhook of serve', async () => {
  const env = { ACKLINE_PREFIX: 'alerts' };
  const bus = await openBus({ url: redis.url, prefix: 'alerts' });
  await bus.publish(topic('reports', { groups: ['nightly'] }), {});
  await ackline('thresholds --oldest-age 10m --no-worker 1h', { env });
  await ackline('thresholds reports --oldest-age 1h --discards off', { env });
  await ackline('thresholds reports nightly --oldest-age inherit', { env });
  expect(await ackline('thresholds reports nightly', { env })).toContain('1h');
  await ackline('check', { env });
  await ackline('thresholds reports --oldest-age 1s', { env });
  await until(async () => (await bus.admin.alerts()).length > 0, 'an alert');
  expect(await ackline('check reports --prefix alerts', { status: 2 })).toContain('nightly');

  const posts = [];
  const webhook = await serve(async (request, response) => response.end(void posts.push(await json(request))));
  await using _serve = await running(`serve --port 0 --webhook ${webhook}`, /http/, env);
  expect((await until(() => posts[0], 'the webhook')).alerts).toMatchObject([{ kind: 'oldest-age' }]);
});

test('serve', async () => {
  const flags = `--url ${redis.url} --port 0 --host 127.0.0.1 --allow-host queues.example.com --read-only --json`;
  const server = await running(`serve ${flags}`, /url/, { ACKLINE_DASHBOARD_TOKEN: 'sixteen-characters-or-more' });
  expect((await fetch((await server.message()).url)).status).toBe(200);
  expect(await server.kill('SIGINT')).toMatchObject({ code: 0 });
});

test('dev and demo', async () => {
  const dev = await running(`dev --port 0 --dashboard-port 0 --dir ${join(folder, 'dev')}`, /REDIS_URL=\S+\n/);
  await ackline('publish orders', { input: '1', env: { REDIS_URL: /REDIS_URL=(\S+)/.exec(dev.stdout)[1] } });
  expect(await dev.kill('SIGINT')).toMatchObject({ code: 0 });

  const demo = await running('demo --serve --port 0', /, 0 lost.*http\S+ /s);
  expect((await fetch(/http\S+/.exec(demo.stdout)[0])).status).toBe(200);
  expect(await demo.kill('SIGINT')).toMatchObject({ code: 0 });
});

test('migrate and relay', async () => {
  await using postgres = await startPostgres();
  expect(await ackline('migrate --sql')).toMatch(/CREATE TABLE/);
  expect(await ackline('migrate --sql 1')).toMatch(/ALTER TABLE/);
  await ackline(`migrate --database ${postgres.url}`);
  const relay = await running(`relay --database ${postgres.url}`, /Relaying/);
  expect(await relay.kill('SIGINT')).toMatchObject({ code: 0 });
});

describe('connecting', () => {
  const publishes = (flags: string, env = {}) => ackline(`publish orders ${flags}`, { input: '1', env });
  const storedIn = (server: TestRedis) => server.client.xlen('ackline:{orders:0}:log');

  test('to Sentinel', async () => {
    await using set = await startSentinel();
    const nodes = set.connection.sentinel.nodes.join();
    await publishes(`--sentinels ${nodes} --primary main`);
    await publishes('', { ACKLINE_SENTINELS: nodes, ACKLINE_PRIMARY: 'main' });
    expect(await storedIn(await set.primary())).toBe(2);
  });

  test('to any node of a Cluster', async () => {
    await using cluster = await startCluster();
    for (const { url } of cluster.nodes) await publishes(`--url ${url}`);
    expect(await storedIn(await cluster.ownerOf('{orders:0}'))).toBe(3);
  });

  test('with TLS and a login', async () => {
    await using secure = await startRedis({ tls: true, password: 'other', users: { app: 'on >secret ~* &* +@all' } });
    const env = { REDIS_URL: `redis://${secure.address}`, REDIS_USERNAME: 'app', REDIS_PASSWORD: 'secret' };
    await publishes(`--tls-ca ${secure.caFile}`, env);
    await publishes('', { ...env, ACKLINE_TLS_CA: secure.caFile });
    expect(await storedIn(secure)).toBe(2);
  });
});
