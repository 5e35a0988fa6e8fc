import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { pageOfDelayed } from '../../src/admin/delayed.js';
import { DeadLetter, topic } from '../../src/index.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { sharedRedis } from '../admin/support.js';
import { drained, openBus, uniqueName } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { inProcess } from './in-process.js';
import { messagesIn, start } from './support.js';

const redis = sharedRedis();
const ackline = inProcess(redis);
const linesOf = (values) => values.map((value) => `${JSON.stringify(value)}\r\n`).join('');

describe.concurrent('ackline publish', () => {
  test('sends a file in order, and adds nothing the second time', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = uniqueName();
    // More than may be unconfirmed at once.
    const records = Array.from({ length: 2500 }, (_, n) => ({ n, customer: { name: `Zoë ${n % 7}` } }));
    const file = join(redis.server.dir, `${orders}.jsonl`);
    await writeFile(file, `\uFEFF${linesOf(records)}`);
    const args = ['publish', orders, file, '--id-field', 'n', '--key-field', 'customer.name'];

    expect(await start(args, redis).ended).toMatchObject({
      code: 0,
      stdout: `Sent 2,500 messages to the new topic ${orders}.\n`,
    });
    expect(JSON.parse((await ackline(`${args.join(' ')} --json`)).stdout)).toEqual({ sent: 0, duplicates: 2500 });
    const messages = await messagesIn(bus, orders);
    expect(messages.map(({ data }) => data)).toEqual(records);
    expect(messages[8]).toMatchObject({ id: '8', key: 'Zoë 1' });
  });

  test.for([
    ['cannot be parsed', '{"k":"c",}', 'the record is not JSON'],
    ['publish refuses', JSON.stringify({ k: 'c'.repeat(2000) }), 'publish.key must be'],
  ])('stops at a record that %s, and says how to go on', async ([, bad, problem], context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = uniqueName();
    const input = (third) => `{"k":"a"}\n\n{"k":"b"}\n${third}\n{"k":"d"}\n`;

    // The input stays open, and the command must end all the same.
    const { child, ended } = start(['publish', orders, '--key-field', 'k'], redis);
    child.stdin.write(input(bad));
    const { code, stderr } = await ended;
    expect(code).toBe(1);
    expect(stderr).toMatch(
      new RegExp(`^ackline: Line 4: ${problem}.* Sent 2 records before that; go on with --skip 2.\n$`),
    );
    await ackline(`publish ${orders} --key-field k --skip 2`, { input: input('{"k":"c"}') });
    expect((await messagesIn(bus, orders)).map(({ key }) => key)).toEqual(['a', 'b', 'c', 'd']);
  });

  test('gives a tenant and a priority, which an exported letter keeps unless a flag says otherwise', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const [orders, copies] = [uniqueName(), uniqueName()];
    await bus.subscribe(orders, 'main', () => Promise.reject(new DeadLetter('no')));
    await ackline(`publish ${orders} --tenant-field shop --priority high`, { input: '{"shop":"acme"}' });
    await drained(bus, orders, 'main');

    const { stdout: input } = await ackline(`dead export ${orders} main`);
    await ackline(`publish ${copies}`, { input });
    await ackline(`publish ${copies} --new-ids --tenant other --priority low`, { input });
    expect(await messagesIn(bus, copies)).toMatchObject([
      { tenant: 'acme', priority: 'high' },
      { tenant: 'other', priority: 'low' },
    ]);
  });

  test('debounces by a field, and gives an expiry', async (context) => {
    const [bus, docs] = [await openBus({ url: redis.url }, context), uniqueName()];
    const input = linesOf([1, 2, 3].map((edit) => ({ doc: edit === 2 ? 'b' : 'a', edit })));
    await ackline(`publish ${docs} --timer-field doc --delay 2h --max-delay 1h --expires 5m`, { input });
    const { messages } = await pageOfDelayed(await catalogOf(bus).find(docs));
    expect(Object.fromEntries(messages.map(({ timer, data }) => [timer, data.edit]))).toEqual({ a: 3, b: 2 });
    const { publishedAt, dueAt, expiresAt } = messages.find(({ timer }) => timer === 'b');
    expect([dueAt - publishedAt, expiresAt - dueAt]).toEqual([3_600_000, 300_000]);
  });

  test('sends each line as it comes, and accounts for them at Ctrl-C', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = uniqueName();
    const { child, ended } = start(['publish', orders], redis);
    child.stdin.write('1\n2\n');
    await until(async () => (await bus.admin.stats(orders)).entries === 2, 'both lines to arrive');
    child.kill('SIGINT');
    expect(await ended).toMatchObject({ code: 130, stderr: expect.stringContaining('Interrupted. Sent 2 records') });
  });

  test('says exactly what a full topic took, though its input stays open', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const orders = topic(uniqueName(), { maxBytes: '64kb', groups: ['stopped'] });
    await bus.publish(orders, 0);
    const { child, ended } = start(['publish', orders.name, '--timeout', '2s'], redis);
    child.stdin.write(linesOf(Array(200).fill('x'.repeat(1000))));

    const { code, stderr } = await ended;
    const taken = (await bus.admin.stats(orders)).entries - 1;
    expect(code).toBe(1);
    expect(stderr).toContain(`ackline: Line ${taken + 1}: `);
    expect(stderr).toContain(taken > 0 ? `--skip ${taken}.` : 'Nothing was sent');
  });

  test('reads an export back, with its ids, keys, headers and bytes', async (context) => {
    const bus = await openBus({ url: redis.url }, context);
    const [orders, copy] = [uniqueName(), uniqueName()];
    const sent = [
      { id: 'a', key: 'k\u009b', headers: { trace: 't' }, data: { text: '\u001b[2J\u202e\u2028' } },
      { id: 'b', key: undefined, headers: {}, data: new Uint8Array([0, 255]) },
      { id: 'c', key: undefined, headers: {}, data: null },
    ];
    await bus.publishMany(orders, sent);
    await bus.subscribe(orders, 'billing', () => Promise.reject(new Error('no')), {
      concurrency: 1,
      retry: { attempts: 1 },
    });
    await drained(bus, orders, 'billing');

    const { stdout } = await ackline(`dead export ${orders} billing`);
    expect(await ackline(`publish ${copy}`, { input: stdout })).toMatchObject({ code: 0 });
    expect(await messagesIn(bus, copy)).toMatchObject(sent);
    const again = await ackline(`publish ${copy} --new-ids --json`, { input: stdout });
    expect(JSON.parse(again.stdout)).toEqual({ sent: 3, duplicates: 0 });
  });

  test('on a server that is not durable, gives the fix, as doctor does', async (context) => {
    const server = await startRedis({ persistence: 'none' });
    context.onTestFinished(() => server.stop());
    const [published, doctor] = await Promise.all([
      inProcess(server)('publish orders', { input: '1' }),
      inProcess(server)('doctor'),
    ]);

    expect(published.stderr).toMatch(/\n {2}redis-cli .* CONFIG SET appendonly yes.*\nNothing was sent.\n$/s);
    expect(doctor.stdout).toMatch(/PROBLEM +persistence .*\n +Fix: redis-cli .* CONFIG SET appendonly yes/);
    expect([published.code, doctor.code]).toEqual([1, 1]);
  });
});
