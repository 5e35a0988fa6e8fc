// The older release is played here by its recorded data, its connections' name and its SQL. `npm run test:upgrade` runs
// the real one.
import { readFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { FormatError, NotFoundError, topic } from '../../src/index.js';
import { migrate, outbox, startRelay } from '../../src/postgres/index.js';
import { Script } from '../../src/storage/script.js';
import { drain } from '../../src/testing/index.js';
import { runner } from '../cli/support.js';
import { range, usePostgres } from '../postgres/setup.js';
import { openBus } from '../support/bus.js';
import { startCluster, startRedis, startSentinel, until } from '../support/index.js';
import { rawClient } from '../support/redis.js';
import { loadPostgres, loadRedis } from './fixture.js';

const { server } = usePostgres();
const TOPICS = 'ackline:topics';
const MONITOR = 'ackline:{monitor}:state';
const key = (name: string, of = 'orders:0') => `ackline:{${of}}:${name}`;
const rejectionOf = (work: Promise<unknown>) => work.then(undefined, (error) => error);

async function setUp(context, { format = 1, rules = '' } = {}) {
  const redis = await startRedis({ persistence: 'none', users: { app: `on >secret ~* &* +@all ${rules}`.trim() } });
  context.onTestFinished(() => redis.stop());
  await loadRedis(format, () => redis.client);
  const open = () => openBus({ url: redis.url, username: 'app', password: 'secret', durability: 'unchecked' }, context);
  return { redis, client: redis.client, open, bus: await open() };
}

async function connectAsOld({ port }, context, options = {}) {
  const client = rawClient(port, { connectionName: 'ackline', ...options });
  context.onTestFinished(() => client.disconnect());
  await client.ping();
  return client;
}

async function changeJson(client, hash: string, changes: object) {
  const [[field, json]] = Object.entries<string>(await client.hgetall(hash));
  await client.hset(hash, field, JSON.stringify({ ...JSON.parse(json), ...changes }));
  return field;
}

const formatOf = async (client, name = 'orders') => JSON.parse(await client.hget(TOPICS, name)).format;

/** What every key holds, but for the record of actions. */
async function contents(client) {
  const names = (await client.keys('*')).filter((name) => !name.includes('{actions}'));
  const read = async (name) => ((await client.type(name)) === 'hash' ? client.hgetall(name) : client.dump(name));
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await read(name)])));
}

const PARTITION_BYTES = ['delayedBytes', 'idBytes', 'receiptBytes', 'groupBytes'];
const GROUP_BYTES = ['backlogBytes', 'failureBytes', 'idempotencyBytes'];
const isMeta = (name: string) => name.endsWith(':meta');
const isState = (name: string) => name.includes(':state:');
const sumOf = (hash, fields: string[]) => fields.reduce((sum, field) => sum + Number(hash[field] ?? 0), 0);

describe.concurrent('a topic in format 1', () => {
  test('is upgraded by whoever publishes or subscribes, several at once, and no other topic is', async (context) => {
    const [{ client, bus, open }, alone] = [await setUp(context), await setUp(context)];
    const others = await Promise.all(range(3).map(open));
    await Promise.all([bus.subscribe('orders', 'paused', () => {}), ...others.map((one) => one.publish('orders', 1))]);
    await alone.bus.admin.upgrade('orders');

    expect([await formatOf(client), await formatOf(client, 'wide')]).toEqual([2, 1]);
    const counts = (of) => of.hmget(key('state:billing'), 'failureBytes', 'idempotencyBytes');
    expect(await counts(client)).toEqual(await counts(alone.client));
    expect((await bus.admin.stats('orders')).groups.offline.waiting).toBe(14);
  });

  test('is left as it is by whatever only looks, which says so', async (context) => {
    const { redis, client, bus } = await setUp(context);
    const before = await contents(client);

    for (const call of [bus.admin.stats('orders'), bus.admin.pause('orders', 'billing')].map(rejectionOf)) {
      expect(await call).toMatchObject({ name: 'FormatError', message: expect.stringContaining('never upgrades') });
    }
    expect((await bus.admin.survey()).unreadable).toHaveLength(6);
    expect(await bus.admin.previewUpgrade('orders')).toEqual([{ topic: 'orders', alive: [] }]);
    expect(await runner(redis)('stats')).toMatchObject({ code: 1, stdout: expect.stringMatching(/ackline\s+upgrade/) });
    expect(await contents(client)).toEqual(before);
  });

  test('is refused while an old connection is open on its database, and on no other', async (context) => {
    const { redis, client, bus } = await setUp(context);
    await connectAsOld(redis, context, { db: 1 });
    const old = await connectAsOld(redis, context);
    const before = await contents(client);

    const error = await rejectionOf(bus.publish('orders', 1));
    expect(error).toBeInstanceOf(FormatError);
    expect(error.message).toMatch(/a connection from 127\.0\.0\.1\. Stop the old .* npx ackline upgrade orders$/);
    expect(await contents(client)).toEqual(before);

    await old.quit();
    await until(() => bus.publish('orders', 1), 'the upgrade');
  });

  test('is refused while an old worker lives, but not once it is killed', async (context) => {
    const { redis, client, bus } = await setUp(context);
    const seenOn = (await redis.info()).run_id;
    const worker = await changeJson(client, key('workers:billing'), { heard: Date.now(), lease: 60_000, seenOn });
    const presence = await connectAsOld(redis, context, { connectionName: undefined });
    await presence.subscribe(`ackline:worker:${worker}`);

    await expect(bus.subscribe('orders', 'billing', () => {})).rejects.toThrow(`${worker} of group "billing"`);
    await presence.unsubscribe();
    await bus.subscribe('orders', 'billing', () => {});
    expect(await formatOf(client)).toBe(2);
  });

  test('is refused while an old relay reports, but not once it has stopped', async (context) => {
    const { client, bus } = await setUp(context);
    const report = () => client.hset(key('meta'), 'outboxReports', JSON.stringify({ a1: { at: Date.now() } }));
    await report();
    const reporting = setInterval(report, 500);
    await expect(bus.publish('orders', 1).finally(() => clearInterval(reporting))).rejects.toThrow('an outbox relay');

    await bus.publish('orders', 1);
    expect(await formatOf(client)).toBe(2);
  });

  test.for(['-client|list', '-client|setname'])('needs a minute with no write, under %s', async (rules, context) => {
    const { client, bus } = await setUp(context, { rules });
    await changeJson(client, key('producers'), { at: Date.now() - 20_000 });
    await expect(bus.publish('orders', 1)).rejects.toThrow(/a write \d\ds ago.*a minute/);

    await changeJson(client, key('producers'), { at: Date.now() - 61_000 });
    await client.xadd(key('log'), '*', 'from', 'another program');
    await bus.publish('orders', 1);
    expect(await formatOf(client)).toBe(2);
  });

  test('is refused for a connection to any node of a Cluster', async (context) => {
    await using cluster = await startCluster({ persistence: 'none' });
    await loadRedis(1, async (name) => (await cluster.ownerOf(name)).client);
    const bus = await openBus({ ...cluster.connection, durability: 'unchecked' }, context);
    for (const node of await cluster.primaries()) {
      const old = await connectAsOld(node, context);
      await expect(bus.publish('wide', 1)).rejects.toThrow('a connection from');
      await old.quit();
    }
    await until(() => bus.publish('wide', 1), 'the upgrade');
    expect((await bus.admin.stats('wide')).groups.reader.waiting).toBe(7);
  });

  test('is refused for a connection to the primary that Sentinel names', async (context) => {
    await using set = await startSentinel({ persistence: 'none' });
    const primary = await set.primary();
    await loadRedis(1, () => primary.client);
    const bus = await openBus({ ...set.connection, durability: 'unchecked' }, context);
    const old = await connectAsOld(primary, context);
    await expect(bus.publish('wide', 1)).rejects.toThrow('a connection from');
    await old.quit();
    await until(() => bus.publish('wide', 1), 'the upgrade');
  });

  test('is upgraded by the command regardless, after asking', async (context) => {
    const { redis, client, bus } = await setUp(context);
    const cli = runner(redis);
    await connectAsOld(redis, context);

    expect((await cli('upgrade orders --dry-run')).stdout).toContain('still alive: a connection from 127.0.0.1');
    expect(await cli('upgrade')).toMatchObject({ code: 1, stderr: expect.stringMatching(/6 topics.*--yes/) });
    expect(await formatOf(client)).toBe(1);
    expect((await cli('upgrade orders --yes --json')).stdout).toBe('{"upgraded":["orders"]}\n');
    expect((await bus.admin.actions())[0]).toMatchObject({ action: 'upgrade', topic: 'orders', outcome: 'done' });
    expect(await bus.admin.upgrade('orders')).toEqual([]);
    await expect(bus.admin.upgrade('misspelt')).rejects.toThrow(NotFoundError);
  });

  test('keeps the monitor for the old release until it is the last', async (context) => {
    const { client, bus } = await setUp(context);
    await bus.admin.upgrade('orders');
    expect(await client.hmget(MONITOR, 'format', 'holder')).toEqual(['1', '0']);
    await bus.admin.upgrade();
    expect(await client.hmget(MONITOR, 'format', 'holder', 'next:log')).toEqual(['2', null, '1']);
  });

  test('that was deleted stays deleted, and its name is free at once', async (context) => {
    const { redis, client, bus } = await setUp(context);
    await client.hset(TOPICS, 'gone', JSON.stringify({ format: 1, deleted: Date.now() }));
    await connectAsOld(redis, context);

    await expect(bus.admin.stats('gone')).rejects.toThrow(NotFoundError);
    expect(await bus.admin.upgrade()).not.toContain('gone');
    await bus.publish('gone', 1);
    expect(await formatOf(client, 'gone')).toBe(2);
  });

  test.for([
    ['wide', topic('wide'), 'reader', 7],
    ['adopted', topic('adopted', { stream: 'events' }), 'audit', 3],
  ])('whose listing is lost follows the same rules: %s', async ([name, declared, group, waiting], context) => {
    const { redis, client, bus } = await setUp(context);
    await client.del(TOPICS);
    const old = await connectAsOld(redis, context);

    await expect(bus.admin.stats(declared)).rejects.toThrow(name === 'wide' ? FormatError : NotFoundError);
    await expect(bus.publish(declared, 1)).rejects.toThrow('a connection from');
    expect(await client.exists(TOPICS)).toBe(0);

    await old.quit();
    await until(() => bus.publish(declared, 1), 'the upgrade');
    expect((await bus.admin.stats(declared)).groups[group].waiting).toBe(waiting);
  });
});

describe.concurrent('an upgrade', () => {
  test('leaves only declared fields, and none that stands for nothing', async (context) => {
    const { client, bus } = await setUp(context);
    const grants = [[Date.now(), 5]];
    await client.hset(key('meta'), 'allowance', 9000);
    await client.hset(key('state:billing'), {
      ...{ inherit: 0, replayTo: 0, oldMark: 0, soloist: 'worker:w', grants: JSON.stringify(grants) },
      ...{
        opened: Date.now(),
        streak: 9,
        streakKey: 'many',
        streakHandled: 1,
        probeAt: 1,
        probeGap: 250,
        probed: '[]',
      },
    });
    await changeJson(client, key('records:runner', 'risky:0'), { alone: true });
    await bus.admin.upgrade();

    const all = await contents(client);
    const source = readFileSync(new URL('../../src/storage/fields.lua', import.meta.url), 'utf8');
    const declared = (owner: string) => source.split(`function Fields.${owner}()`)[1].split('\nend')[0];
    const undeclared = (owner: string, values: object) =>
      Object.keys(values).filter(
        (name) => !new RegExp(` (\\[')?${name.replace(/:.*/, ":'\\]")} = `).test(declared(owner)),
      );
    const strays = Object.entries<object>(all).flatMap(([name, hash]) => {
      const owner = /:(worker|record|letter)s:/.exec(name)?.[1];
      if (owner) return Object.values(hash).flatMap((json) => undeclared(owner, JSON.parse(json)));
      return isMeta(name) ? undeclared('partition', hash) : isState(name) ? undeclared('group', hash) : [];
    });
    expect(strays).toEqual([]);

    const state = all[key('state:billing')];
    expect(['inherit', 'replayTo', 'oldMark', 'opened', 'streak'].filter((field) => field in state)).toEqual([]);
    expect(JSON.parse(state.rateLimits)).toMatchObject([{ grants }]);
    expect(all[key('meta')].allowance).toBeUndefined();
    expect(all[key('adopted:adopted:meta', 'events')].foreignUpTo).toBe('2');
    expect(Object.keys(all).filter((name) => name.includes(':suspects:'))).toEqual([]);
  });

  test('does not loosen a rate limit', async (context) => {
    const { client, bus } = await setUp(context);
    await client.hset(key('state:offline'), 'grants', JSON.stringify([[Date.now(), 3]]));
    await bus.subscribe('orders', 'offline', () => {}, { rateLimit: { max: 5, per: '1h' } });
    await until(async () => (await bus.admin.stats('orders')).groups.offline.handled >= 2, 'the permits to be used');

    const [{ grants }] = JSON.parse(await client.hget(key('state:offline'), 'rateLimits'));
    expect(grants.map(([, count]) => count)).toEqual([3, 2]);
  });

  test('splits each count of bytes into parts that add up to it', async (context) => {
    const { client, bus } = await setUp(context);
    const before = await contents(client);
    await bus.admin.upgrade();
    const after = await contents(client);

    for (const name of Object.keys(before).filter(isMeta)) {
      expect(sumOf(after[name], PARTITION_BYTES), name).toBe(sumOf(before[name], ['sideBytes', 'groupBytes']));
    }
    for (const name of Object.keys(before).filter(isState)) {
      expect(sumOf(after[name], GROUP_BYTES), name).toBe(sumOf(before[name], ['bytes']));
    }
  });

  test('counts each kind of bytes as format 2 itself does', async (context) => {
    const { client, bus } = await setUp(context, { format: 2 });
    // The other topics of the recording use features that format 1 did not have.
    const comparable = ['adopted', 'orders', 'payments', 'refunds', 'risky', 'tiny', 'wide'];
    const newer = (await client.hkeys(TOPICS)).filter((name) => !comparable.includes(name));
    await client.hdel(TOPICS, ...newer);
    await client.del(
      (await client.keys('*')).filter((name) => newer.includes(/(?:\{|:adopted:)(\w+):/.exec(name)?.[1])),
    );
    const counts = async () => {
      const hashes = Object.entries(await contents(client)).filter(([name]) => isMeta(name) || isState(name));
      const of = (hash) => [...PARTITION_BYTES, ...GROUP_BYTES].map((field) => Number(hash[field] ?? 0));
      return Object.fromEntries(hashes.map(([name, hash]) => [name, of(hash)]));
    };
    const expected = await counts();
    // The recording has something of every kind.
    expect(range(7).filter((kind) => Object.values(expected).every((values) => values[kind] === 0))).toEqual([]);

    for (const name of Object.keys(expected)) {
      await client.hdel(name, ...PARTITION_BYTES, ...GROUP_BYTES, 'ready');
      if (isMeta(name)) await client.hset(name, 'format', 1);
    }
    await bus.admin.upgrade();
    // A group charges its ready messages when it next looks at its queue.
    await bus.admin.survey();
    expect(await counts()).toEqual(expected);
  });

  test("makes no suspect of an old worker's message, and keeps the old suspects apart", async (context) => {
    const { redis, client, bus } = await setUp(context);
    // A restart of Redis would excuse the worker anyway.
    await client.hset(key('state:billing'), 'run', `run:${(await redis.info()).run_id}`);
    const seen = {};
    const noteRecord = async ({ id, topic: name, group }) => {
      const records = Object.values<string>(await client.hgetall(key(`records:${group}`, `${name}:0`)));
      seen[id] = records.map((json) => JSON.parse(json)).filter(({ reaped }) => reaped);
    };
    await bus.subscribe('orders', 'billing', noteRecord);
    await bus.subscribe('risky', 'runner', noteRecord, { concurrency: 1 });
    await drain(bus, 'orders', 'billing', { timeout: '60s' });
    await drain(bus, 'risky', 'runner', { timeout: '60s' });

    expect(seen.held.map(({ losses }) => losses)).toEqual([undefined]);
    expect(seen['held-suspect']).toContainEqual(expect.objectContaining({ losses: 2 }));
    // Whatever was charged has been given back.
    expect(sumOf(await client.hgetall(key('state:runner', 'risky:0')), GROUP_BYTES)).toBe(0);
  });
});

describe('an upgrade that is cut short', () => {
  /** Makes scripts fail once so many more have run, as if the process had died. */
  function dieAfter(calls: number) {
    const { call } = Script.prototype;
    return vi.spyOn(Script.prototype, 'call').mockImplementation(function (...args) {
      const isStep = args[0].runId === args[2].run;
      return isStep && calls-- <= 0 ? Promise.reject(new Error('Died')) : call.apply(this, args);
    });
  }

  test('has shut the old release out from its first step, and resumes after any', async (context) => {
    const { redis, client, bus } = await setUp(context);
    await bus.admin.upgrade('orders');
    const expected = await contents(client);
    await connectAsOld(redis, context);

    let steps = 1;
    for (; ; steps++) {
      await client.flushall();
      await loadRedis(1, () => client);
      const dying = dieAfter(steps);
      const hasEnded = await bus.admin.upgrade('orders').then(Boolean, () => false);
      dying.mockRestore();
      if (hasEnded) break;

      // The old release refuses any format above 1.
      expect(await formatOf(client)).toBeGreaterThan(1);
      if (steps > 1) expect(Number(await client.hget(key('meta'), 'format'))).toBeGreaterThan(1);
      await expect(bus.admin.stats('orders')).rejects.toThrow('never upgrades');
      expect(await bus.admin.previewUpgrade('orders')).toEqual([{ topic: 'orders', alive: [] }]);
      await bus.admin.upgrade('orders');
      expect(await contents(client), `after step ${steps}`).toEqual(expected);
    }
    expect(steps).toBeGreaterThan(20);
  });

  test('counts every record once, though Redis restarts in the middle of them', async (context) => {
    const { redis, client, bus, open } = await setUp(context);
    const json = JSON.stringify({ attempts: 1, kept: 300, history: [{ message: 'x'.repeat(100) }] });
    await client.hset(key('adopted:adopted:records:audit', 'events'), ...range(2000).flatMap((n) => [`0-${n}`, json]));
    const dying = dieAfter(12);
    await expect(bus.admin.upgrade('adopted').finally(() => dying.mockRestore())).rejects.toThrow('Died');
    const progress = JSON.parse(await client.hget(key('adopted:adopted:meta', 'events'), 'upgrade'));
    expect(progress.cursor.count).toBeGreaterThan(0);
    await client.save();
    await redis.restart();

    await (await open()).publish('adopted', 1);
    const counted = await client.hget(key('adopted:adopted:state:audit', 'events'), 'failureBytes');
    expect(Number(counted)).toBe(2000 * (json.length + 128 + 300));
  });
});

describe.concurrent('schema 1', () => {
  const restored = async (context) => loadPostgres(1, await server().createDatabase(), context);

  test("is migrated so that an old relay's statements fail, and an old application's go on", async (context) => {
    const pool = await restored(context);
    expect(await migrate(pool)).toEqual({ from: 1, to: 2 });

    for (const statement of [
      'SELECT listing FROM ackline.topics',
      'SELECT token FROM ackline.checkpoints',
      "SELECT nextval('ackline.turns')",
    ]) {
      await expect(pool.query(statement)).rejects.toThrow('does not exist');
    }
    await pool.query(`INSERT INTO ackline.outbox (topic, id, key, slot, data, bytes, headers, declaration, due_at, state)
      VALUES ('payments', 'late', NULL, 0, '1', NULL, NULL, NULL, NULL, 'pending') ON CONFLICT (id, topic) DO NOTHING`);
    await pool.query("INSERT INTO ackline.inbox (topic, group_name, id) VALUES ('payments', 'ledger', 'late')");
    const { rows } = await pool.query('SELECT groups FROM ackline.checkpoints ORDER BY topic');
    expect(rows).toEqual([
      { groups: [{ name: 'ledger', start: '0-0', created: expect.any(Number), startPosition: 0 }] },
      { groups: [] },
    ]);
  });

  test.for(['kept', 'lost'])('has a relay that waits for the old release to stop; listing %s', async (is, context) => {
    const [{ redis, client, bus }, pool] = [await setUp(context), await restored(context)];
    if (is === 'lost') await client.del(TOPICS);
    const old = await connectAsOld(redis, context);
    await migrate(pool);
    const relay = await startRelay(bus, pool, { keepInbox: 200 });
    await until(() => relay.health().error?.includes('a connection from'), 'the refusal');
    expect(await client.hget(key('meta', 'payments:0'), 'format')).toBe('1');

    await old.quit();
    await until(async () => (await outbox.status(pool, 'payments', 'pending')).state === 'processing', 'the row');
    // The checkpoint has survived, so nothing was taken for lost and published again.
    expect(await bus.admin.stats('payments')).toMatchObject({ loss: null, published: 5 });
    await until(() => relay.health().healthy, 'the relay to be healthy');
    await relay.close();
  });
});
