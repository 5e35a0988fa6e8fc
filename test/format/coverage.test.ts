// A fixture pins a format only as far as it has an example of everything in it. This compares the current format's
// fixture with what the source declares. To add what is missing, change test/format/recording and run record.ts.
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { migrate } from '../../src/postgres/index.js';
import { FORMAT, GROUP_KEYS, Keys, MONITOR_KEYS, PARTITION_KEYS } from '../../src/storage/keys.js';
import { scheduleKeys } from '../../src/storage/schedule-keys.js';
import { openPool, usePostgres } from '../postgres/setup.js';
import { startRedis, type TestRedis } from '../support/index.js';
import { loadPostgres, loadRedis } from './fixture.js';

/** What the fixture has no example of, under the reason why not. */
const EXCUSED: Record<string, string[]> = {
  'They describe the memory of one server, and maintenance works them out anew on another': [
    ...['serverLimit', 'serverUsed', 'serverExpiring', 'serverLeeway'].map((name) => `partition.${name}`),
    ...['evictableSize', 'evictableUntil', 'fullSince', 'allowance'].map((name) => `partition.${name}`),
    ...['group.fullSince', 'group.failuresAtFull'],
  ],
  'They are plain numbers that need replicas, and the fixture is recorded and opened on one server': [
    ...['partition.replicas', 'group.replicas', 'group.replicasAt', 'group.doubtUntil'],
  ],
  'They last only until the next few calls, which the process that set them makes at once': [
    ...['partition.catchUpTo', 'worker.lost', 'record.batchSize', 'tenant.starting', 'tenant.yieldsUntil'],
    ...['ticking.checkFrom', 'column.checkpoints.swept'],
  ],
  "It is a live worker's count, which the next heartbeat replaces": ['worker.suspects'],
  "Only a test's drain sets it, and only while that runs": ['group.draining'],
  "It is the record's field in the hash, and is not stored again": ['tenant.name'],
};

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const manual = read('docs/stored-format.md');

/** Fails for a name that is stored and not declared, or that is declared and neither stored nor excused. */
function expectExamples(owner: string, declared: string[], stored: Iterable<string>) {
  const found = new Set(stored);
  const excused = Object.values(EXCUSED)
    .flat()
    .flatMap((name) => (name.startsWith(`${owner}.`) ? name.slice(owner.length + 1) : []));
  expect(declared).not.toEqual([]);
  expect({
    undeclared: [...found, ...excused].filter((name) => !declared.includes(name)),
    missing: declared.filter((name) => !found.has(name) && !excused.includes(name)),
  }).toEqual({ undeclared: [], missing: [] });
}

describe('the Redis fixture has an example of', () => {
  let client: TestRedis['client'];
  beforeAll(async () => {
    ({ client } = await startRedis({ persistence: 'none' }));
    await loadRedis(FORMAT, () => client);
  });

  const hashes = async (pattern: string) => Promise.all((await client.keys(pattern)).map((key) => client.hgetall(key)));
  const records = async (pattern: string) =>
    (await hashes(pattern)).flatMap((hash) => Object.values(hash).map((json) => JSON.parse(json)));

  /** The values of hashes that are in MessagePack, or of one field of each. */
  async function unpacked(pattern: string, only = '') {
    const script = `local values, flat = {}, redis.call('HGETALL', KEYS[1])
      for i = 1, #flat, 2 do
        if ARGV[1] == '' or ARGV[1] == flat[i] then values[#values + 1] = cjson.encode((cmsgpack.unpack(flat[i + 1]))) end
      end
      return values`;
    const replies = await Promise.all((await client.keys(pattern)).map((key) => client.eval(script, 1, key, only)));
    return replies.flat().map((json) => JSON.parse(json as string));
  }

  test('every kind of key, and the manual names each', async () => {
    const keys = new Keys('ackline', 'topic', 0);
    const kindOf = (key: string) =>
      key.includes(':schedules')
        ? key.slice(key.indexOf('schedules'))
        : key.replace(/^ackline:(\{[^}]*:\d+\}:|\{[^}]*\}:adopted:[^:]*:)?((\{\w+\}:)?\w+).*/, '$2');
    const declared = [
      ...PARTITION_KEYS.map((name) => keys.of(name)),
      ...GROUP_KEYS.map((name) => keys.ofGroup(name, 'group')),
      ...scheduleKeys({ keys } as never),
      keys.held('worker'),
      ...[...MONITOR_KEYS, 'history'].map((name) => `ackline:{monitor}:${name}`),
      ...['topics', '{actions}:order', '{actions}:records'].map((name) => `ackline:${name}`),
    ].map(kindOf);

    expectExamples('key', declared, (await client.keys('ackline:*')).map(kindOf));
    expect(declared.filter((kind) => !manual.includes(`${kind}\``) && !manual.includes(`${kind}:<`))).toEqual([]);
  });

  const declarations = [
    ...(read('src/storage/fields.lua') + read('src/storage/schedule-fields.lua')).matchAll(
      /^function \w+\.(\w+)\(\)\n {2}return (?:Fields\.)?declare\(([\s\S]*?)^end/gm,
    ),
  ];
  const examples = {
    partition: () => hashes('*:meta'),
    group: () => hashes('*:state:*'),
    worker: () => records('*:workers:*'),
    record: () => records('*:records:*'),
    tenant: () => unpacked('*:tenants:*'),
    share: async () => (await unpacked('*:tenants:*')).flatMap(({ shares }) => Object.values(shares)),
    priority: async () =>
      (await unpacked('*:state:*', 'turns')).flatMap(({ high, normal, low }) => [high, normal, low]),
    letter: () => records('*:letters:*'),
    producer: () => records('*:producers'),
    monitor: () => hashes('*{monitor}:state'),
    schedule: () => records('*:schedules'),
    ticker: () => records('*:schedules:tickers'),
    ticking: () => hashes('*:schedules:state'),
  };

  test('every kind of hash and record', () => {
    expect(declarations.map(([, owner]) => owner)).toEqual(Object.keys(examples));
  });

  test.for(declarations.map(([, owner, body]) => [owner, body]))('every field of a %s', async ([owner, body]) => {
    const declared = Array.from(body.matchAll(/^ {4}(?:\[')?([\w:]+)(?:'\])? = /gm), ([, name]) => name);
    // A number that is 0 reads the same as one that is absent, so it is no example.
    const stored = (await examples[owner]()).flatMap(Object.entries).filter(([, value]) => String(value) !== '0');
    expectExamples(
      owner,
      declared,
      stored.map(([name]) => name.replace(/:.*/, ':')),
    );
  });

  test('every field of the envelope, as the manual lists them', async () => {
    const table = manual.split('## The envelope')[1].split('\n## ')[0];
    const declared = Array.from(table.matchAll(/^\| `(\w+)` \|/gm), ([, name]) => name);
    const streams = await Promise.all((await client.keys('*:log')).map((key) => client.xrange(key, '-', '+')));
    const entries = [...streams.flat().map(([, fields]) => fields), ...(await unpacked('*:timers'))];
    expectExamples(
      'envelope',
      declared,
      entries.flatMap((fields) => fields.filter((_, at) => at % 2 === 0)),
    );
  });

  test("every one of a topic's settings", async () => {
    const [, body] = /interface TopicSettings \{([\s\S]*?)^\}/m.exec(read('src/core/topic.ts'));
    const declared = Array.from(body.matchAll(/^ {2}(\w+)\?:/gm), ([, name]) => name);
    const listings = await records('ackline:topics');
    expectExamples(
      'settings',
      declared,
      listings.flatMap(({ settings = {} }) => Object.keys(settings)),
    );
  });
});

describe('the PostgreSQL fixture', () => {
  const { server } = usePostgres();

  test('has a value in every column, and an outbox row in every state', async (context) => {
    const recorded = await loadPostgres(FORMAT, await server().createDatabase(), context);
    const current = openPool(await server().createDatabase(), context);
    await migrate(current);
    const valuesOf = async (pool, sql: string) => (await pool.query({ text: sql, rowMode: 'array' })).rows.flat();

    const inSchema = "FROM information_schema.columns WHERE table_schema = 'ackline'";
    const filled: string[] = [];
    for (const table of await valuesOf(recorded, `SELECT DISTINCT table_name::text ${inSchema}`)) {
      const sql = `SELECT jsonb_object_keys(jsonb_strip_nulls(to_jsonb(r))) FROM ackline.${table} r`;
      filled.push(...(await valuesOf(recorded, sql)).map((column) => `${table}.${column}`));
    }
    expectExamples('column', await valuesOf(current, `SELECT table_name || '.' || column_name ${inSchema}`), filled);

    const constraint = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'outbox_state_check'";
    const [check] = await valuesOf(current, constraint);
    const states = Array.from<string[], string>(check.matchAll(/'([^']+)'/g), ([, state]) => state);
    expectExamples('state', states, await valuesOf(recorded, 'SELECT state FROM ackline.outbox'));
  });
});
