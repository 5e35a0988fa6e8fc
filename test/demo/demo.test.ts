import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { Tally } from '../../src/cli/demo/tally.js';
import { tempFolder } from '../../src/local/after-exit.js';
import { drained, openBus } from '../support/bus.js';
import { startChild } from '../support/index.js';

const ackline = (...args: string[]) => startChild(new URL('../../dist/esm/cli.js', import.meta.url), { args });

describe.concurrent('the commands that bring their own Redis', () => {
  test('demo kills a worker, loses nothing, and ends with the tally', async () => {
    const demo = ackline('demo');

    expect(await demo.exited, demo.stdout + demo.stderr).toMatchObject({ code: 0 });
    expect(demo.stdout).toMatch(/kill -9 \d+/);
    expect(demo.stdout).toContain('email, discarded: order 7. The data does not match the schema. data.cents');
    expect(demo.stdout.trimEnd().split('\n').at(-1)).toBe('1000 confirmed, 0 lost');
  });

  test('dev takes publishes on default settings, and keeps them across a restart', async (context) => {
    const folder = tempFolder('dev');
    context.onTestFinished(folder.remove);
    const dir = `${folder.path}/data`;
    const start = () => ackline('dev', '--port', '0', '--dashboard-port', '0', '--dir', dir, '--json');

    const first = start();
    const { redis, dashboard } = await first.message();
    const producer = await openBus({ url: redis }, context);
    await producer.publish('orders', { cents: 5 });
    await producer.close();
    expect((await fetch(dashboard)).status).toBe(200);
    const [sameFolder, samePort] = [start(), ackline('dev', '--port', new URL(redis).port, '--dir', folder.path)];
    expect(await Promise.all([sameFolder.exited, samePort.exited])).toMatchObject([{ code: 1 }, { code: 1 }]);
    expect(sameFolder.stderr).toContain('choose another --dir');
    expect(samePort.stderr).toMatch(/^ackline: Port \d+ is in use.* --port\.\n$/);
    // Only a folder that it has created ignores itself.
    expect(readFileSync(`${dir}/.gitignore`, 'utf8')).toMatch(/^\*$/m);
    expect(existsSync(`${folder.path}/.gitignore`)).toBe(false);
    expect(await first.kill('SIGTERM')).toMatchObject({ code: 0 });

    const worker = await openBus({ url: (await start().message()).redis }, context);
    await worker.subscribe('orders', 'billing', () => {});
    expect(await drained(worker, 'orders', 'billing')).toMatchObject({ handled: 1 });
  });
});

test('the tally counts an order as lost until every group has a trace of it', () => {
  const tally = new Tally();
  const order = (number) => ({ number, customer: 'c', cents: 1 });
  tally.confirmed.push('a', 'b');
  tally.saw({ group: 'billing', id: 'b', order: order(2), at: 1 });
  tally.saw({ group: 'billing', id: 'a', order: order(1), at: 2 });
  tally.setAside('email', 'a');

  expect(tally).toMatchObject({ lost: 1, outOfOrder: 1, repeated: 0 });
});

test('the tally goes by when orders ran, not by when their reports came', () => {
  const tally = new Tally();
  for (const n of [2, 1])
    tally.saw({ group: 'billing', id: `${n}`, order: { number: n, customer: 'c', cents: 1 }, at: n });

  expect(tally.outOfOrder).toBe(0);
});
