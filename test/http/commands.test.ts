import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { inProcess } from '../cli/in-process.js';
import { CLI } from '../cli/support.js';
import { collect, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startChild, startProxy, startRedis, type TestRedis, until } from '../support/index.js';
import { call, newSecret, startService, TOKEN } from './support.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});

function fileWith(content: string | Buffer) {
  const folder = mkdtempSync(join(tmpdir(), 'ackline-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'secret'), content);
  return join(folder, 'secret');
}

const ackline = (line: string, env = {}) =>
  startChild(CLI, { args: [...line.split(' '), '--json'], env: { REDIS_URL: redis.url, ...env } });

async function terminate(command) {
  command.kill('SIGTERM');
  await until(() => command.stderr.includes('Finishing'), 'the command to begin closing');
}

test('forward takes its flags and secrets, prints no credential, and finishes its requests on SIGTERM', async () => {
  const [bus, name, secrets] = [await openBus({ url: redis.url }), uniqueName(), [newSecret(), newSecret()]];
  const { url, requests } = await startService(({ body }, response) => {
    if (body.includes('4111')) response.writeHead(500).end(`${body} with ${TOKEN}`);
  });
  const flags = '--concurrency 3 --attempts 2 --retry-base 1ms --exhausted discard --redact card --tenant-rate 50/1s';
  await using forward = ackline(
    `forward ${name} g --secret-file ${fileWith(`\uFEFF${secrets.join('\r\n')}\r\n`)} ${flags}`,
    {
      ACKLINE_FORWARD_URL: `${url}/in?code=hunter2`,
      ACKLINE_FORWARD_TOKEN: TOKEN,
    },
  );
  expect(await forward.message()).toEqual({ topic: name, group: 'g', origin: url, signed: true });

  await bus.publishMany(
    name,
    [{ data: { card: '4111' } }, { data: 1 }, { data: 2 }].map((item) => ({ ...item, key: 'k' })),
  );
  const { body, headers, response } = await until(() => requests[2], 'the second message');
  for (const secret of secrets) expect(new Webhook(secret).verify(body, headers)).toBe(1);
  expect(headers.authorization).toBe(`Bearer ${TOKEN}`);
  await untilStats(bus, name, 'g', ({ workers }) => workers[0].concurrency === 3);
  expect(await collect(bus.admin.discarded(name, 'g'))).toMatchObject([
    { error: { message: 'The service answered 500: {"card":"[redacted]"} with …[hidden]…' } },
  ]);

  await terminate(forward);
  response.end();
  expect(await forward.exited).toMatchObject({ code: 0 });
  expect((await bus.admin.stats(name)).groups.g).toMatchObject({ handled: 1, waiting: 1, inFlight: 0 });
  expect(forward.stdout + forward.stderr).not.toMatch(new RegExp(`hunter2|whsec|4111|${TOKEN}`));
});

test('gateway creates the groups named, and answers a publish that is under way at SIGTERM', async () => {
  const [bus, name] = [await openBus({ url: redis.url }), uniqueName()];
  await using proxy = await startProxy(redis);
  const flags = `--port 0 --timeout 30s --close-timeout 30s --max-bytes 2mb --token-file ${fileWith(`${TOKEN}\n`)}`;
  await using gateway = ackline(`gateway ${name}=a,b ${flags}`, { REDIS_URL: proxy.url });
  const { url } = await gateway.message();
  const publish = (token) =>
    call(url, `topics/${name}/messages`, { body: ['unheard'], headers: { authorization: `Bearer ${token}` } });
  expect([await publish('other'), await publish(TOKEN)]).toMatchObject([{ status: 401 }, { status: 200 }]);
  expect(await bus.admin.stats(name)).toMatchObject({
    maxBytes: 2 ** 21,
    groups: { a: { waiting: 1 }, b: { waiting: 1 } },
  });

  proxy.refuse();
  const dropped = proxy.dropReply('unheard');
  const waiting = publish(TOKEN);
  await dropped;
  await terminate(gateway);
  proxy.resume();
  expect(await waiting).toMatchObject({ status: 200 });
  expect(await gateway.exited).toMatchObject({ code: 0 });
});

test('a secret that is missing, empty or misplaced stops the command, and is not shown', async () => {
  const forward = 'forward t g http://127.0.0.1';
  const cases = [
    [`${forward} --secret hunter2`, /must be whsec_/],
    [`${forward} --secret-file hunter2`, /cannot be read \(ENOENT\)/],
    [`${forward} --secret-file ${fileWith('\n')}`, /--secret-file is empty/],
    [`gateway t --token-file ${fileWith(Buffer.from(`\uFEFF${TOKEN}`, 'utf16le'))}`, /Save it as UTF-8/],
    ['gateway t --port 0 --allow-host queue.invalid', /needs a token/],
  ];
  const ended = await Promise.all(cases.map(([line]) => inProcess(redis)(line)));
  expect(ended).toMatchObject(cases.map(([, problem]) => ({ code: 1, stderr: expect.stringMatching(problem) })));
  expect(JSON.stringify(ended)).not.toContain('hunter2');
});
