import { beforeAll, describe, expect, test } from 'vitest';
import { started } from '../admin/support.js';
import { refusal } from '../durability/traffic.js';
import { openBus, uniqueName } from '../support/bus.js';
import { startProxy, startRedis, type TestRedis, until } from '../support/index.js';

let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis({ persistence: 'none' });
});

/** A topic whose group answers, and a bus that has yet to use it. */
async function setUp(context) {
  const open = (url: string) => openBus({ url, durability: 'unchecked', monitor: false }, context);
  const proxy = await started(startProxy(redis), context);
  const [name, worker, bus] = [uniqueName(), await open(redis.url), await open(proxy.url)];
  await worker.subscribe(name, 'main', ({ data }) => data);
  const stored = async () =>
    (await redis.client.xrange(`ackline:{${name}:0}:log`, '-', '+')).map(([, fields]) =>
      JSON.parse(fields[fields.indexOf('data') + 1]),
    );
  return { name, proxy, bus, stored };
}

describe.concurrent("a bus's first request to a group", () => {
  test.for([
    { isTopicOpen: false, hasMiddleware: false },
    { isTopicOpen: true, hasMiddleware: false },
    { isTopicOpen: true, hasMiddleware: true },
  ])('keeps its place among the calls with its key: %o', async ({ isTopicOpen, hasMiddleware }, context) => {
    const { name, bus, stored } = await setUp(context);
    if (isTopicOpen) await bus.publish(name, 0);
    const sources = [];
    if (hasMiddleware) bus.use({ publish: ({ source }, next) => sources.push(source) && next() });
    const key = { key: 'k' };
    const [first, , third] = await Promise.all([
      bus.request(name, 'main', 1, key),
      bus.publish(name, 2, key),
      bus.request(name, 'main', 3, key),
      bus.publishMany(name, [{ data: 4, ...key }]),
    ]);
    expect([first, third, (await stored()).filter(Boolean)]).toEqual([1, 3, [1, 2, 3, 4]]);
    expect(sources).toEqual(hasMiddleware ? ['request', 'publish', 'request', 'publish'] : []);
  });

  test('has its data as that was at the call', async (context) => {
    const { name, bus } = await setUp(context);
    const data = { n: 1 };
    const answer = bus.request(name, 'main', data);
    data.n = 2;
    expect(await answer).toEqual({ n: 1 });
  });

  test('that does not exist stores nothing, and lets the later calls go on', async (context) => {
    const { name, bus, stored } = await setUp(context);
    const [error] = await Promise.all([
      refusal(bus.request(name, 'mian', 1, { key: 'k' })),
      bus.publish(name, 2, { key: 'k' }),
    ]);
    expect([error.code, await stored()]).toEqual(['NOT_FOUND', [2]]);

    expect(await refusal(bus.request('unknown', 'main', 1))).toMatchObject({ code: 'NOT_FOUND' });
    expect(await bus.admin.topics()).not.toContain('unknown');
  });

  test.for(['ABORTED', 'TIMEOUT'])('holds up only its own key, until it ends as %s', async (code, context) => {
    const { name, proxy, bus, stored } = await setUp(context);
    await bus.publish(name, 'before');
    // From here on only the socket of publishes works, so the group cannot be looked up.
    proxy.refuse();
    const cut = proxy.cutBefore('ackline:topics');
    const abort = new AbortController();
    const options = { key: 'k', signal: abort.signal, timeout: code === 'TIMEOUT' ? '3s' : '1m' };
    const asking = refusal(bus.request(name, 'main', 'request', options));
    const behind = bus.publish(name, 'same key', { key: 'k' });
    await Promise.all([cut, bus.publish(name, 'other key', { key: 'other' })]);
    if (code === 'ABORTED') abort.abort();
    expect(await asking).toMatchObject({ code, mayHaveBeenWritten: false });
    await behind;
    expect(await stored()).toEqual(['before', 'other key', 'same key']);
  });

  test('holds up no other key when a large publishMany waits behind it', async (context) => {
    const { name, proxy, bus, stored } = await setUp(context);
    await bus.publish(name, 'before');
    proxy.refuse();
    const cut = proxy.cutBefore('ackline:topics');
    const abort = new AbortController();
    const asking = refusal(bus.request(name, 'main', 'request', { key: 'k', signal: abort.signal, timeout: '1m' }));
    const items = Array.from({ length: 3000 }, (_, data) => ({ data, key: 'k' }));
    const behind = bus.publishMany(name, items);
    await Promise.all([cut, bus.publish(name, 'other key', { key: 'other', timeout: '10s' })]);
    abort.abort();
    await Promise.all([asking, behind]);
    expect(await stored()).toEqual(['before', 'other key', ...items.map(({ data }) => data)]);
  });
});

test('a first publish opens and checks its socket without waiting for the topic to be opened', async (context) => {
  const { name, proxy, bus } = await setUp(context);
  // The socket that opens topics is the only one so far.
  proxy.stall({ newConnections: false });
  const before = proxy.accepted;
  let socketsAtCheck = 0;
  void proxy.cutBefore((bytes) => {
    if (bytes.includes('appendfsync')) socketsAtCheck ||= proxy.accepted - before;
    return false;
  });
  const publishing = bus.publish(name, 1);
  await until(() => socketsAtCheck, "the server's settings to be read");
  proxy.resume();
  await publishing;
  // Had it waited, the stalled socket would have been replaced first.
  expect(socketsAtCheck).toBe(1);
});
