import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { collect, drained } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { env, inRepository, startExample } from './example.js';
import { runProgram, TOKEN } from './support.js';

test("Python and the manual's curl commands publish, and Python handles", async () => {
  await using redis = await startRedis();
  const { url, bus, charges } = await startExample(redis);
  const publish = (...args: string[]) =>
    runProgram('python3', [inRepository('examples/other-language/publish.py'), ...args], {
      env: { ...env, GATEWAY_URL: url },
    });

  const { id } = JSON.parse(await publish('zoë & co', '500'));
  await publish('zoë & co', '0');
  await drained(bus, 'orders', 'billing');
  await until(() => charges.length > 0, 'the charge to be printed');
  expect(charges).toEqual([{ id, customer: 'zoë & co', cents: 500 }]);
  expect(await collect(bus.admin.deadLetters('orders', 'billing'))).toMatchObject([
    { error: { message: 'The service answered 422: {"error": "The amount must be positive"}' } },
  ]);

  // Each command is followed by what it prints. Its figures differ from run to run, and so only their names are held.
  const samples = [...readFileSync(inRepository('docs/http.md'), 'utf8').matchAll(/^\$ (curl (?:.*\\\n)*.*)\n(.*)/gm)];
  expect(samples.length).toBeGreaterThan(4);
  for (const [, command, shown] of samples) {
    const local = command
      .replace('http://127.0.0.1:7380/', url)
      .replace('curl', `curl -H 'authorization: Bearer ${TOKEN}'`);
    const printed = JSON.parse(await runProgram('sh', ['-c', local]));
    if (command.includes('/backlog')) expect(Object.keys(printed)).toEqual(Object.keys(JSON.parse(shown)));
    else expect(printed).toEqual(JSON.parse(shown));
    await drained(bus, 'orders', 'billing');
  }
});
