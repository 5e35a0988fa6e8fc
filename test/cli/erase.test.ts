import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { idsOf } from '../admin/support.js';
import { usePostgres } from '../postgres/setup.js';
import { until } from '../support/index.js';
import { inProcess } from './in-process.js';
import { messagesIn, start } from './support.js';

const { system, server } = usePostgres();
const orders = topic('orders', { groups: ['billing'] });

describe.concurrent('ackline erase', () => {
  test('shows the copies, and then takes only the key or the tenant that it names', async (context) => {
    const { bus, redis } = await system(context);
    const ackline = inProcess(redis);
    await bus.publishMany(orders, [
      { id: 'plain', key: 'k', data: 1 },
      { id: 'later', key: 'k', data: 1, delay: '1h' },
      ...['acme', 'other'].map((tenant) => ({ id: tenant, key: 'k', tenant, data: 1 })),
    ]);
    for (const flags of ['--key k', '--yes', '--key= --yes', '--id plain --key k --yes']) {
      expect(await ackline(`erase orders ${flags}`), flags).toMatchObject({ code: 1, stdout: '' });
    }
    expect((await ackline('erase orders --key k --dry-run')).stdout).toMatch(
      /erase 2 messages with the key "k" and no tenant.* 1 +delayed\n +1 +stream/s,
    );
    expect((await ackline('erase orders --key k --yes')).stdout).toBe('Erased 2 messages.\n');
    expect((await ackline('erase orders --tenant acme --yes --json')).stdout).toBe('{"count":1}\n');
    expect(idsOf(await messagesIn(bus, 'orders'))).toEqual(['other']);
  });

  test('needs the database of a topic that has an outbox', async (context) => {
    const { bus, redis, db, relay } = await system(context);
    const erase = (flags) => inProcess(redis)(`erase orders --id m1 --yes${flags}`);
    await db.publishAll(orders, [1, 2]);
    await relay();
    await db.untilStates({ processing: 2 });
    await until(async () => (await bus.admin.stats(orders)).outbox, "the relay's report");

    expect((await erase('')).stderr).toContain('orders has an outbox. Name its database with --database');
    expect((await erase(' --no-database')).stderr).toContain('An outbox has the rows of 1 such message');
    expect(await inProcess(redis)('erase orders --id none --yes --no-database')).toMatchObject({ code: 0 });
    expect((await erase(` --database ${await server().createDatabase()}`)).stderr).toContain('migrate');
    expect(await erase(` --database ${db.url}`)).toMatchObject({ code: 0, stdout: 'Erased 1 message.\n' });
    expect(await db.rows('SELECT key FROM ackline.outbox')).toEqual([{ key: 'k2' }]);

    const serve = start(['serve', '--port', '0', '--json', '--database', db.url], { url: redis.url });
    context.onTestFinished(() => void serve.child.kill('SIGKILL'));
    const { url } = JSON.parse((await once(serve.child.stdout, 'data'))[0]);
    const body = JSON.stringify({ selector: { id: 'm2' }, limit: 1, confirm: true });
    await fetch(`${url}api/erase?topic=orders`, { method: 'POST', body });
    await until(async () => (await db.rows('SELECT key FROM ackline.outbox')).length === 0, "the dashboard's erase");
  });
});
