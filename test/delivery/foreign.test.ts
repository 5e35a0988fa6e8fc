import { describe, expect } from 'vitest';
import { z } from 'zod';
import { DeadLetter, FormatError, OptionError, topic } from '../../src/index.js';
import { FORMAT } from '../../src/storage/keys.js';
import { collect, drained, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { dataOf, logKey, range, record, rejectionOf, sorted, test } from './harness.js';

const NOT_TEXT = Buffer.of(0xff, 0x00, 0xfe);
const addNumbers = (redis, key: string, count: number) =>
  Promise.all(range(count).map((n) => redis.client.xadd(key, '*', 'n', n)));
const numbersOf = (runs) => sorted(runs.map(({ data }) => Number(data.n)));

describe.concurrent('an entry from another language', () => {
  test('is delivered with its fields as data', async ({ redis, bus, subject }) => {
    const runs = await record(bus, subject);
    const id = await redis.client.xadd(logKey(subject), '*', 'user_id', 123, 'action', 'login');
    await redis.client.xadd(logKey(subject), '*', 'id', 'a', 'key', 'b', 'data', NOT_TEXT, '__proto__', 'c');
    await drained(bus, subject, 'g');

    expect(runs[0]).toMatchObject({ id, key: undefined, headers: {}, publishedAt: new Date(Number.parseInt(id, 10)) });
    expect(runs[0].data).toEqual({ user_id: '123', action: 'login' });
    expect(runs[1].key).toBeUndefined();
    expect(Object.entries(runs[1].data).flat()).toEqual([
      'id',
      'a',
      'key',
      'b',
      'data',
      new Uint8Array(NOT_TEXT),
      '__proto__',
      'c',
    ]);
  });

  test('keeps its id through a retry, a dead letter and a redrive', async ({ redis, bus, subject }) => {
    const failTwice = () => runs.length < 3 && Promise.reject(new Error('no'));
    const runs = await record(bus, subject, 'g', failTwice, { retry: { attempts: 2, base: 1 } });
    const id = await redis.client.xadd(logKey(subject), '*', 'n', 1);
    await untilStats(bus, subject, 'g', ({ dead }) => dead === 1);
    expect(await bus.admin.redrive(subject, 'g', { id })).toBe(1);
    await drained(bus, subject, 'g');
    expect(runs).toMatchObject(Array(3).fill({ id, data: { n: '1' }, publishedAt: runs[0].publishedAt }));
  });

  test('may be an envelope, in the partition that its key picks', async ({ redis, bus, subject }) => {
    const orders = topic(subject, { partitions: 5 });
    const runs = await record(bus, orders);
    for (const key of ['c1', 'é', '{tag}rest']) {
      // The slot as a client in any language computes it, from the Redis Cluster specification.
      const partition = (crc16(/\{(.+?)\}/.exec(key)?.[1] ?? key) % 16384) % 5;
      const fields = ['ackline', 1, 'id', `theirs ${key}`, 'key', key, 'data', '{"cents":5}', 'headers', '{"a":"b"}'];
      await redis.client.xadd(logKey(subject, partition), '*', ...fields);
      await bus.publish(orders, 'ours', { key });
      expect((await redis.client.xrevrange(logKey(subject, partition), '+', '-', 'COUNT', 1))[0][1]).toContain(
        '"ours"',
      );
      await drained(bus, subject, 'g');
      expect(runs.splice(0)).toMatchObject([
        { id: `theirs ${key}`, key, data: { cents: 5 }, headers: { a: 'b' } },
        { data: 'ours' },
      ]);
    }
  });

  test.for([
    ['data that is not JSON', { ackline: '1', data: '{broken' }, /not JSON/],
    ['data that is not text', { ackline: '1', data: NOT_TEXT }, /not UTF-8/],
    ['no data', { ackline: '1' }, /no data/],
    ['an unknown type', { ackline: '1', data: '1', type: 'avro' }, /avro/],
    ['headers that are not text', { ackline: '1', data: '1', headers: '{"a":1}' }, /headers/],
    ['a newer format', { ackline: '2', data: '1' }, /format is "2"/],
  ])('with %s is a dead letter with its raw fields', async ([, fields, problem], { redis, bus, subject }) => {
    await redis.client.xadd(logKey(subject), '*', ...Object.entries(fields).flat(), 'key', 'k');
    await bus.publish(subject, 'next', { key: 'k' });
    const runs = await record(bus, subject);
    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 1, handled: 1, totals: { retried: 0 } });
    expect(dataOf(runs)).toEqual(['next']);

    const [{ reason, raw, error }] = await collect(bus.admin.deadLetters(subject, 'g'));
    expect(reason).toBe('undecodable');
    expect(raw).toEqual({ ...fields, key: 'k', ...(fields.data === NOT_TEXT && { data: new Uint8Array(NOT_TEXT) }) });
    expect(error.message).toMatch(problem);
  });

  test.for(['NaN', 'Infinity', '-1', '1e30', '1700000000000000000', '2030-01-01T00:00:00Z', ''])(
    'whose time is "%s" stops neither its group nor the figures',
    async (published, { redis, bus, subject }) => {
      await redis.client.xadd(logKey(subject), '*', 'ackline', 1, 'data', 1, 'published', published);
      await bus.publish(topic(subject, { groups: ['g'] }), 2);
      expect((await bus.admin.stats(subject)).groups.g.waiting).toBe(2);
      const failOnce = ({ attempt }) => attempt === 1 && Promise.reject(new Error('once'));
      const runs = await record(bus, subject, 'g', failOnce, { retry: { base: 1 } });
      expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 2 });
      expect(runs[0].publishedAt.getTime()).toBeGreaterThanOrEqual(0);
    },
  );
});

describe.concurrent('an adopted stream', () => {
  test('delivers what it had and what it gets, through the schema', async ({ redis, bus, subject }) => {
    await redis.client.xadd(subject, '*', 'user_id', 123, 'action', 'login');
    const events = topic(subject, {
      stream: subject,
      schema: z.object({ user_id: z.coerce.number(), action: z.string() }),
    });
    const runs = await record(bus, events, 'g', undefined, { invalid: 'discard' });
    await redis.client.xadd(subject, '*', 'user_id', 124, 'action', 'logout');
    await redis.client.xadd(subject, '*', 'user_id', 'nobody');
    await bus.publish(events, { user_id: 125, action: 'ours' });
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 3, discarded: 1 });
    expect(runs.map(({ data }) => data.user_id)).toEqual([123, 124, 125]);
    expect(await redis.client.xlen(subject)).toBe(4);
  });

  test('need not exist yet, and is then known by the topic’s bare name', async ({ redis, bus, open, subject }) => {
    await (await bus.subscribe(topic(subject, { stream: `events:${subject}` }), 'g', () => {})).close();
    const runs = await record(await open(), subject);
    await addNumbers(redis, `events:${subject}`, 2);
    await drained(bus, subject, 'g');
    expect(numbersOf(runs)).toEqual([0, 1]);
  });

  test('hands over a group, with what its old consumers had pending', async ({ redis, bus, subject }) => {
    const ids = await addNumbers(redis, subject, 1500);
    await redis.client.xgroup('CREATE', subject, 'g', '0');
    await redis.client.xreadgroup('GROUP', 'g', 'python-1', 'COUNT', 700, 'STREAMS', subject, '>');
    await redis.client.xreadgroup('GROUP', 'g', 'python-2', 'COUNT', 700, 'STREAMS', subject, '>');
    await redis.client.xack(subject, 'g', ...ids.slice(0, 100));
    await redis.client.xdel(subject, ids[100]);

    const failOnce = ({ data, attempt }) => data.n === '101' && attempt === 1 && Promise.reject(new Error('once'));
    const runs = await record(bus, topic(subject, { stream: subject }), 'g', failOnce, {
      from: 'now',
      retry: { base: 1 },
    });
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1399, totals: { lost: 1 } });
    expect(numbersOf(runs)).toEqual([101, ...range(1500).slice(101)]);
    expect((await redis.client.xpending(subject, 'g'))[0]).toBe(0);
  });

  test('takes over what an old consumer read during the handover, and never acknowledged', async ({
    redis,
    bus,
    subject,
  }) => {
    const events = topic(subject, { stream: subject });
    await redis.client.xgroup('CREATE', subject, 'g', '0', 'MKSTREAM');
    await (await bus.subscribe(events, 'g', () => {})).close();
    await addNumbers(redis, subject, 3);
    await redis.client.xreadgroup('GROUP', 'g', 'python-1', 'COUNT', 2, 'STREAMS', subject, '>');

    const runs = await record(bus, events, 'g', undefined, { lease: '1s' });
    await until(() => runs.length === 3, 'all three entries');
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 3, oldestAgeMs: 0, totals: { lost: 0 } });
  });

  test('is left as it was for its other groups', async ({ redis, bus, subject }) => {
    await addNumbers(redis, subject, 5);
    await redis.client.xgroup('CREATE', subject, 'theirs', '0');
    await redis.client.xreadgroup('GROUP', 'theirs', 'python-1', 'COUNT', 2, 'STREAMS', subject, '>');
    const snapshot = () =>
      Promise.all([redis.client.xrange(subject, '-', '+'), redis.client.xpending(subject, 'theirs')]);
    const before = await snapshot();
    await record(bus, topic(subject, { stream: subject }), 'g', () => Promise.reject(new DeadLetter()));
    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 5 });
    await bus.admin.redrive(subject, 'g');
    expect(await drained(bus, subject, 'g')).toMatchObject({ totals: { dead: 10 } });
    expect(await snapshot()).toEqual(before);
  });

  test('may number its entries itself, and may have been trimmed', async ({ redis, bus, subject }) => {
    for (const n of range(12)) await redis.client.xadd(subject, 'MAXLEN', 4, `0-${n + 1}`, 'n', n);
    const failOnce = ({ attempt }) => attempt === 1 && Promise.reject(new Error('once'));
    const runs = await record(bus, topic(subject, { stream: subject }), 'g', failOnce, { retry: { base: 1 } });
    await drained(bus, subject, 'g');
    expect(numbersOf(runs)).toEqual([8, 8, 9, 9, 10, 10, 11, 11]);
    expect((await bus.admin.stats(subject)).loss).toBeNull();
  });

  test('by two topics never splits a group between them', async ({ bus, subject }) => {
    await record(bus, topic(subject, { stream: `${subject}:events` }));
    const error = await rejectionOf(record(bus, topic('rival', { stream: `${subject}:events` })));
    expect(error).toBeInstanceOf(OptionError);
    expect(error.message).toContain(`"${subject}"`);
  });

  test('must be a stream, and a wrong key does not spoil the topic’s name', async ({ redis, bus, subject }) => {
    await redis.client.rpush(`${subject}:list`, 'item');
    const error = await rejectionOf(record(bus, topic(subject, { stream: `${subject}:list` })));
    expect(error).toBeInstanceOf(OptionError);
    expect(error.message).toContain('holds a list');
    expect(await redis.client.lrange(`${subject}:list`, 0, -1)).toEqual(['item']);

    await record(bus, topic(subject, { stream: `${subject}:stream` }));
    await addNumbers(redis, `${subject}:stream`, 1);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  });
});

describe.concurrent('a topic in a newer format', () => {
  const UPGRADES = {
    'its partition': (client, subject: string) => client.hset(`ackline:{${subject}:0}:meta`, 'format', FORMAT + 1),
    'its listing': async (client, subject: string) => {
      const listing = JSON.parse(await client.hget('ackline:topics', subject));
      await client.hset('ackline:topics', subject, JSON.stringify({ ...listing, format: FORMAT + 1 }));
    },
  };

  test.for(Object.entries(UPGRADES))(
    'is refused by %s, and left alone',
    async ([, upgrade], { redis, bus, open, subject }) => {
      await bus.publish(subject, 1);
      await upgrade(redis.client, subject);
      const older = await open();
      for (const call of [
        () => older.publish(subject, 2),
        () => record(older, subject),
        () => older.admin.stats(subject),
      ]) {
        const error = await rejectionOf(call());
        expect(error).toBeInstanceOf(FormatError);
        expect(error.message).toMatch(new RegExp(`format ${FORMAT + 1}.*Upgrade`));
      }
      expect(await redis.client.xlen(logKey(subject))).toBe(1);
      expect(await redis.client.xinfo('GROUPS', logKey(subject))).toEqual([]);
    },
  );

  test('stops those that were using it', async ({ redis, bus, subject }) => {
    const subscription = await bus.subscribe(subject, 'g', () => {});
    await bus.publish(subject, 1);
    await UPGRADES['its partition'](redis.client, subject);
    expect(await rejectionOf(bus.publish(subject, 2))).toBeInstanceOf(FormatError);
    expect(await until(() => subscription.trouble, 'trouble')).toContain(`format ${FORMAT + 1}`);
  });
});

function crc16(text: string) {
  let crc = 0;
  for (const byte of Buffer.from(text)) {
    crc ^= byte << 8;
    for (const _ of range(8)) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc;
}

test.concurrent('an entry that an old consumer claims and leaves keeps its place in its line', async ({
  bus,
  redis,
  subject,
}) => {
  const adopted = topic(subject, { stream: subject, groups: ['g'] });
  await bus.publishMany(
    adopted,
    [1, 2, 3].map((data) => ({ key: 'k', data })),
  );
  const runs = [];
  const handler = ({ data }) =>
    runs.push(data) === 1 && new Promise<void>((resolve) => Object.assign(runs, { resolve }));
  await bus.subscribe(adopted, 'g', handler, { lease: '2s' });
  await until(() => runs.length === 1, 'the first');

  await redis.client.xautoclaim(subject, 'g', 'old', 0, '0', 'COUNT', 1);
  await until(async () => (await redis.client.xpending(subject, 'g', '-', '+', 9, 'old')).length === 0, 'its return');
  runs.resolve();
  await drained(bus, subject, 'g');
  expect([...runs]).toEqual([1, 2, 3]);
});

test.concurrent("a client's own field called row leaves nothing behind", async ({ bus, redis, subject }) => {
  await redis.client.xadd(subject, '*', 'ackline', 1, 'data', 1, 'row', '17');
  await bus.subscribe(topic(subject, { stream: subject }), 'g', () => {});

  expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 1 });
  expect(await redis.client.keys(`*${subject}:receipts`)).toEqual([]);
});

test.concurrent('entries with one stream id in two partitions have ids of their own', async ({
  bus,
  redis,
  subject,
}) => {
  const ids = [];
  const fail = ({ id }) => {
    ids.push(id);
    throw new Error('No');
  };
  await bus.subscribe(topic(subject, { partitions: 2 }), 'g', fail, { retry: { attempts: 2, base: 1 } });
  for (const n of [0, 1]) await redis.client.xadd(`ackline:{${subject}:${n}}:log`, '5-0', 'n', n);
  await drained(bus, subject, 'g');

  expect(ids.sort()).toEqual(['5-0', '5-0', '5-0@1', '5-0@1']);
  expect(await collect(bus.admin.deadLetters(subject, 'g', { id: '5-0@1' }))).toMatchObject([{ data: { n: '1' } }]);
  expect(await bus.admin.find(subject, '5-0@1')).toMatchObject({ places: [{ state: 'dead' }] });
});
