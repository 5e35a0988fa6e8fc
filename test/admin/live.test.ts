import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { DeadLetter, RetryLater, topic } from '../../src/index.js';
import { topicStats } from '../../src/stats/stats.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { busOn, numbered, range, workerProcesses } from '../failure/support.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { startProxy, until } from '../support/index.js';
import { dataOf, expectNothingLeft, lettersOf, listed, shared, stuckGroup } from './live-support.js';

/** Waits for the reason that `stats` gives once the group has stood still, without its 10 seconds of grace. */
async function untilStalled(bus, orders, reason) {
  const stored = await catalogOf(bus).find(orders.name);
  return until(async () => {
    const { main } = (await topicStats(stored, 100)).groups;
    return main.stalled?.reason === reason && main;
  }, `the reason ${reason}`);
}

describe.concurrent('a group that is behind', () => {
  it.for([1, 4])('names what holds it up, on %i partitions', async (partitions, context) => {
    const { bus, admin, orders } = await stuckGroup(context, { partitions });
    const front = (key, data) => ({
      state: 'retrying',
      data,
      dueAt: expect.any(Date),
      attempts: [{ error: { message: `Key ${key} is broken` } }],
    });
    expect(await admin.blockers(orders, 'main')).toMatchObject([
      { key: 'a', behind: 1000, message: front('a', 36) },
      { key: 'b', behind: 30, message: front('b', 5) },
      { key: 'c', behind: 4, message: front('c', 0) },
    ]);

    const { blocker, retryError } = (await admin.stats(orders)).groups.main;
    expect([blocker, retryError]).toMatchObject([
      { key: 'a', behind: 1000, attempts: 1 },
      'RetryLater: Key a is broken',
    ]);
    await admin.setThresholds({ oldestAge: 1 }, { topic: orders });
    const { summary } = (await admin.alerts()).find(({ topic }) => topic === orders.name);
    expect(summary).toMatch(
      /Key "a" has 1,000 messages waiting behind its first and will have attempt 2 in .*Key a is broken/,
    );
    const { stalled } = await untilStalled(bus, orders, 'retrying');
    expect(stalled.detail).toMatch(/^It has 3 messages retrying. Key "a"/);
  });

  it('names a tenant that is held back, and a key that a dead letter holds', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.subscribe(orders, 'main', () => Promise.reject(new DeadLetter('Broken')), { ordered: 'strict' });
    await bus.admin.pause(orders, 'main', { tenant: 'paused' });
    await bus.publishMany(
      orders,
      numbered(30, (n) => (n < 20 ? { tenant: 'paused' } : { tenant: 'acme', key: 'k' })),
    );
    await untilStats(bus, orders, 'main', ({ dead }) => dead === 1);
    const [{ handle }] = await lettersOf(bus, orders);
    expect(await bus.admin.blockers(orders, 'main')).toMatchObject([
      { tenant: 'paused', behind: 19, heldBy: 'paused', message: { data: 0, state: 'waiting' } },
      { tenant: 'acme', key: 'k', behind: 9, message: { data: 20, state: 'dead', handle } },
    ]);
  });
});

describe.concurrent('a list of messages', () => {
  it('has each in its state', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    const handle = ({ data, signal }) =>
      data === 'fails' ? Promise.reject(new RetryLater('1h')) : data === 'done' || once(signal, 'abort');
    await bus.subscribe(orders, 'main', handle, { concurrency: 1 });
    const items = [['done'], ['fails', 'a'], ['behind', 'a'], ['hangs', 'b'], ['last', 'b']];
    for (const [data, key] of items) await bus.publish(orders, data, { key });
    await bus.publish(orders, 'later', { key: 'a', delay: '1h' });
    await until(
      async () => (await listed(bus, orders, { state: 'running' })).map(({ data }) => data).join() === 'hangs',
      'the hang',
    );
    await bus.publish(orders, 'new', { id: 'the-new-one' });

    const states = await until(async () => {
      const all = await listed(bus, orders);
      return all.at(-1).state === 'waiting' && Object.fromEntries(all.map(({ data, state }) => [data, state]));
    }, 'what was prefetched to be handed back');
    expect(states).toEqual({
      fails: 'retrying',
      behind: 'blocked',
      hangs: 'running',
      last: expect.stringMatching(/blocked|waiting/),
      new: 'waiting',
    });
    const of = async (filter) => dataOf(await listed(bus, orders, filter));
    expect(await of({ state: 'retrying' })).toEqual(['fails']);
    expect(await of({ state: 'blocked', key: 'a' })).toEqual(['behind']);
    expect(await of({ key: 'b' })).toEqual(['hangs', 'last']);
    expect(await of({ id: 'the-new-one' })).toEqual(['new']);
    expect(await listed(bus, orders, { state: 'delayed', key: 'a' })).toMatchObject([
      { data: 'later', state: 'delayed' },
    ]);
    expect(await listed(bus, orders, { state: 'running' })).toMatchObject([
      { worker: expect.stringContaining(`${process.pid}`) },
    ]);
  });

  it.for([{}, { partitions: 3 }, { tenant: 'acme' }, { history: { bytes: 0 } }])(
    'pages oldest first with no gap and no repeat, with %o',
    async (setting, context) => {
      const { bus, orders } = await stuckGroup(context, setting);
      await bus.admin.pause(orders, 'main');
      await bus.publishMany(
        orders,
        range(50).map((n) => ({ data: 1037 + n, key: 'b', tenant: setting.tenant })),
      );
      const all = await listed(bus, orders, {}, 53);
      expect(dataOf(all).sort((a, b) => a - b)).toEqual(range(1087));
      const times = all.map(({ publishedAt }) => +publishedAt);
      expect(times).toEqual(times.toSorted());
      const ofKey = await listed(bus, orders, { key: 'b', tenant: setting.tenant }, 7);
      expect(dataOf(ofKey)).toEqual([...range(31).map((n) => n + 5), ...range(50).map((n) => n + 1037)]);
    },
  );

  it("has every tenant's key of a name, which a change does not touch", async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { partitions: 4, groups: ['main'] })];
    await bus.publishMany(
      orders,
      ['a', 'b', undefined].map((tenant) => ({ data: tenant ?? 'none', tenant, key: 'k' })),
    );
    expect(dataOf(await listed(bus, orders, { key: 'k' })).sort()).toEqual(['a', 'b', 'none']);
    expect(dataOf(await listed(bus, orders, { tenant: 'b' }))).toEqual(['b']);
    expect(await bus.admin.skip(orders, 'main', { key: 'k' })).toBe(1);
    expect(dataOf(await lettersOf(bus, orders))).toEqual(['none']);
  });

  it.for([{ state: 'stuck' }, { handles: ['7'] }, { snapshot: 'x' }, { kye: 'a' }])(
    'refuses %o',
    async (filter, context) => {
      const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
      await bus.publish(orders, 0);
      await expect(bus.admin.messages(orders, 'main', filter)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    },
  );
});

describe.concurrent('retryNow', () => {
  it('ends the wait of one key, or of all, and is recorded', async (context) => {
    const { bus, admin, orders, broken, runs } = await stuckGroup(context, { behind: 50, partitions: 2 });
    broken.clear();
    expect(await admin.retryNow(orders, 'main', { key: 'b' }, { by: 'ops' })).toBe(1);
    await untilStats(bus, orders, 'main', ({ handled }) => handled === 31);
    expect(runs).toEqual(range(31).map((n) => n + 5));
    expect(await admin.retryNow(orders, 'main')).toBe(2);
    expect(await drained(bus, orders, 'main')).toMatchObject({ handled: 87, blocker: null });
    const action = { action: 'retry-now', by: 'ops', count: 1, details: { filter: { key: 'b' } } };
    expect((await admin.actions({ topic: orders.name }))[1]).toMatchObject(action);
  });
});

describe.concurrent('skip', () => {
  it("of the message in front lets its key's others go on, and a redrive runs it", async (context) => {
    const { bus, admin, orders, broken, runs } = await stuckGroup(context, { behind: 50 });
    broken.clear();
    const [{ message }] = await admin.blockers(orders, 'main');
    expect(await admin.skip(orders, 'main', { id: message.id })).toBe(1);
    await untilStats(bus, orders, 'main', ({ handled }) => handled === 50);
    expect(await lettersOf(bus, orders)).toMatchObject([{ data: 36, reason: 'skipped', attempts: [{}] }]);
    await admin.redrive(orders, 'main');
    await until(() => runs.includes(36), 'the redriven message');
  });

  it.for([undefined, 'acme'])(
    'of a key runs none of its messages, and keeps their order, with tenant %s',
    async (tenant, context) => {
      const { bus, admin, orders, broken, runs } = await stuckGroup(context, { tenant });
      broken.clear();
      expect(await admin.skip(orders, 'main', { key: 'a', tenant })).toBe(1001);
      expect(dataOf(await lettersOf(bus, orders))).toEqual(range(1001).map((n) => n + 36));
      expect([runs, (await admin.stats(orders)).groups.main.waiting]).toEqual([[], 34]);
      await admin.retryNow(orders, 'main');
      await expectNothingLeft(bus, orders);
    },
  );

  it('of blocked messages leaves the rest of their key in order', async (context) => {
    const { bus, admin, orders, broken, runs } = await stuckGroup(context, { behind: 50 });
    const skipped = [86, 60, 37];
    for (const { id } of (await listed(bus, orders)).filter(({ data }) => skipped.includes(data))) {
      expect(await admin.skip(orders, 'main', { id })).toBe(1);
    }
    expect(await admin.skip(orders, 'main', { key: 'b', state: 'blocked' })).toBe(30);
    expect(await admin.blockers(orders, 'main')).toMatchObject([
      { behind: 47 },
      { behind: 4 },
      { key: 'b', behind: 0 },
    ]);
    await bus.publish(orders, 87, { key: 'a' });
    broken.clear();
    await admin.retryNow(orders, 'main');
    await expectNothingLeft(bus, orders);
    expect(runs.filter((n) => n >= 36)).toEqual(range(88).filter((n) => n >= 36 && !skipped.includes(n)));
  });

  it('of messages that are unread or waiting takes effect at once, with no worker', async (context) => {
    const [bus, orders, runs] = [await shared.bus(context), topic(uniqueName(), { groups: ['other'] }), []];
    const worker = await bus.subscribe(orders, 'main', ({ signal }) => once(signal, 'abort'));
    await bus.publishMany(
      orders,
      numbered(40, (n) => ({ key: `k${n % 20}` })),
    );
    await untilStats(bus, orders, 'main', ({ inFlight }) => inFlight === 10);
    await worker.close({ timeout: 200 });
    for (const key of ['k3', 'k15']) expect(await bus.admin.skip(orders, 'main', { key })).toBe(2);
    const { groups } = await bus.admin.stats(orders);
    expect([groups.main.waiting, groups.main.dead, groups.other.waiting]).toEqual([36, 4, 40]);
    expect(await listed(bus, orders)).toHaveLength(36);

    await bus.subscribe(orders, 'main', ({ data }) => runs.push(data));
    await expectNothingLeft(bus, orders);
    expect(runs.sort((a, b) => a - b)).toEqual(range(40).filter((n) => n % 20 !== 3 && n % 20 !== 15));
  });

  it('of a paused tenant leaves nothing of its backlog', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.subscribe(orders, 'main', () => {});
    await bus.admin.pause(orders, 'main', { tenant: 'acme' });
    await bus.publishMany(
      orders,
      numbered(600, (n) => ({ tenant: 'acme', key: n % 2 ? `k${n % 7}` : undefined })),
    );
    await untilStats(bus, orders, 'main', ({ blocked }) => blocked === 293);
    expect(await bus.admin.skip(orders, 'main', { tenant: 'acme' })).toBe(600);
    await expectNothingLeft(bus, orders);
    expect(await bus.admin.tenant(orders, 'main', 'acme')).toMatchObject({ waiting: 0, heldBy: 'paused' });
  });

  it('of a running message aborts its signal before the next of its key starts, and no other', async (context) => {
    const [bus, orders, events] = [await shared.bus(context), topic(uniqueName()), []];
    const handle = ({ data, signal }) => {
      events.push(`start ${data}`);
      signal.addEventListener('abort', () => events.push(`${signal.reason.code} ${data}`));
      return data === 'next' || once(signal, 'abort');
    };
    await bus.subscribe(orders, 'main', handle, { ordered: 'strict', perTenant: { concurrency: 2 } });
    await bus.publishMany(orders, [{ data: 'hangs', key: 'a' }, { data: 'other' }, { data: 'next', key: 'a' }]);
    await until(() => events.length === 2, 'two runs');
    expect(await bus.admin.skip(orders, 'main', { key: 'a', state: 'running' })).toBe(1);
    const stats = await untilStats(bus, orders, 'main', ({ handled }) => handled === 1);
    expect(events.slice(2)).toEqual(['ABORTED hangs', 'start next']);
    expect(stats).toMatchObject({ dead: 1, inFlight: 1, heldKeys: null });
  });

  it('of a running message frees its key although the worker is killed before it hears', async (context) => {
    const [bus, orders, processes] = [
      await shared.bus(context),
      topic(uniqueName()),
      workerProcesses(shared.redis, context),
    ];
    await bus.publishMany(orders, [
      { data: { n: 0, work: 60_000 }, key: 'a' },
      { data: { n: 1 }, key: 'a' },
    ]);
    const doomed = await processes.start({ topics: [orders.name] });
    await until(() => processes.events().length === 1, 'the run');
    await doomed.kill('SIGKILL');
    expect(await bus.admin.skip(orders, 'main', { state: 'running' })).toBe(1);
    await processes.start({ topics: [orders.name] });
    await expectNothingLeft(bus, orders);
    expect(processes.events().map(({ event, n }) => `${event} ${n}`)).toEqual(['start 0', 'start 1', 'handled 1']);
  });

  it.for([3, 300])('touches only the %i messages that its preview showed', async (count, context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { partitions: 2, groups: ['main'] })];
    await bus.publishMany(
      orders,
      numbered(count, () => ({ key: 'a' })),
    );
    const { filter, ...preview } = await bus.admin.previewMessages(orders, 'main', { key: 'a' });
    expect(preview).toEqual({ count, states: { waiting: count } });
    await bus.publish(orders, 'later', { key: 'a' });
    expect(await bus.admin.skip(orders, 'main', filter)).toBe(count);
    expect(dataOf(await listed(bus, orders))).toEqual(['later']);
    await expect(bus.admin.skip(orders, 'main')).rejects.toThrow('needs a filter');
  });

  it('of a key takes what the worker reads meanwhile too, in order', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.publishMany(
      orders,
      numbered(6000, () => ({ key: 'a' })),
    );
    await bus.subscribe(orders, 'main', ({ signal }) => once(signal, 'abort'), { concurrency: 1 });
    await untilStats(bus, orders, 'main', ({ inFlight }) => inFlight === 1);
    expect(await bus.admin.skip(orders, 'main', { key: 'a' })).toBe(6000);
    expect(dataOf(await lettersOf(bus, orders))).toEqual(range(6000));
  });

  it('of everything takes messages that fail meanwhile too', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    await bus.publishMany(orders, numbered(4000));
    let worker: Promise<unknown> | undefined;
    const onProgress = () => {
      worker ??= bus.subscribe(orders, 'main', () => Promise.reject(new RetryLater('1h')), { concurrency: 100 });
    };
    expect(await bus.admin.skip(orders, 'main', {}, { onProgress })).toBe(4000);
    await worker;
  });

  it("of everything keeps each key's order, also of messages that have left the stream", async (context) => {
    const { bus, admin, orders } = await stuckGroup(context, { history: { bytes: 0 } });
    await bus.publishMany(
      orders,
      range(600).map((n) => ({ data: 'x'.repeat(5000), key: `other-${n}` })),
    );
    await until(async () => (await admin.stats(orders)).entries < 100, 'the blocked messages to be copied out');
    await untilStats(bus, orders, 'main', ({ handled }) => handled === 600);
    expect(await admin.skip(orders, 'main', {})).toBe(1037);
    const letters = await lettersOf(bus, orders);
    expect(dataOf(letters.filter(({ key }) => key === 'a'))).toEqual(range(1001).map((n) => n + 36));
  });

  it("leaves alone an outbox row that the group had settled, and counts another consumer's entries right", async (context) => {
    const [bus, stream, { client }] = [await shared.bus(context), uniqueName('events'), shared.redis];
    const events = topic(uniqueName(), { stream, groups: ['main'] });
    await client.xadd(stream, '*', 'n', 1);
    await client.xgroup('CREATE', stream, 'main', 0);
    await client.xreadgroup('GROUP', 'main', 'old', 'STREAMS', stream, '>');
    await bus.publish(events, 2);
    await client.xadd(stream, '*', 'ackline', 1, 'data', 3, 'skip', 'main');
    expect(await bus.admin.skip(events, 'main', {})).toBe(2);
    await bus.subscribe(events, 'main', () => {});
    expect(await drained(bus, events, 'main')).toMatchObject({ waiting: 0, handled: 0, dead: 2 });
  });

  it('is refused if more match than its preview showed', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    const worker = await bus.subscribe(orders, 'main', () => {});
    await bus.publishMany(orders, numbered(5));
    await drained(bus, orders, 'main');
    await worker.close();
    await bus.publishMany(orders, numbered(200));
    const { filter } = await bus.admin.previewMessages(orders, 'main');
    await bus.admin.replay(orders, 'main');
    await expect(bus.admin.skip(orders, 'main', filter)).rejects.toThrow('Preview again');
  });

  it('counts each message once through a lost reply', async (context) => {
    await using proxy = await startProxy(shared.redis);
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { groups: ['main'] })];
    const { admin } = await busOn(proxy, context);
    await bus.publishMany(orders, numbered(120));
    await admin.skip(orders, 'main', {}, { limit: 1 });
    proxy.dropReply('"isLast"');
    expect(await admin.skip(orders, 'main', {})).toBe(119);
    expect(await lettersOf(bus, orders)).toHaveLength(120);
  });
});

describe.concurrent('a paused key', () => {
  it.for([
    [true, undefined],
    [false, undefined],
    [true, 'acme'],
  ])('starts nothing until it is resumed, with ordered %s and tenant %s', async ([ordered, tenant], context) => {
    const [bus, orders, runs] = [await shared.bus(context), topic(uniqueName(), { partitions: 2 }), []];
    // A resume releases 1,000 messages in a step. In an ordered group only the first of the key waits for it.
    const each = ordered ? 60 : 1200;
    await bus.subscribe(orders, 'main', ({ key, data }) => key === 'a' && data >= 0 && runs.push(data), { ordered });
    await bus.admin.pause(orders, 'main', { key: 'a', tenant });
    await bus.publishMany(
      orders,
      numbered(2 * each, (n) => ({ tenant, key: n % 2 ? 'a1' : 'a' })),
    );
    await bus.publish(orders, -1, { key: 'a', tenant: 'another' });
    const stats = await untilStats(
      bus,
      orders,
      'main',
      ({ handled, blocked }) => handled === each + 1 && blocked === each,
    );
    expect([runs, stats]).toMatchObject([[], { pausedKeys: 1, blocker: { key: 'a', paused: true } }]);
    const [first] = (await bus.admin.messages(orders, 'main')).messages;
    expect(first).toMatchObject({ data: 0, state: 'blocked', isKeyPaused: true });
    await bus.admin.skip(orders, 'main', { handles: [first.handle] });

    await bus.admin.resume(orders, 'main', { key: 'a', tenant });
    await expectNothingLeft(bus, orders);
    expect(ordered ? runs : runs.sort((a, b) => a - b)).toEqual(range(each - 1).map((n) => 2 * n + 2));
  });

  it('is resumed by an operator who is slower than the workers', async (context) => {
    await using proxy = Object.assign(await startProxy(shared.redis), { latency: 100 });
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.subscribe(orders, 'main', () => {}, { ordered: false });
    await bus.admin.pause(orders, 'main', { key: 'a' });
    await bus.publishMany(
      orders,
      numbered(1500, () => ({ key: 'a' })),
    );
    await untilStats(bus, orders, 'main', ({ blocked }) => blocked === 1500);
    await (await busOn(proxy, context)).admin.resume(orders, 'main', { key: 'a' });
    await expectNothingLeft(bus, orders);
  });

  it('holds its retry too, and says why the group stands still', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName())];
    await bus.subscribe(orders, 'main', ({ attempt }) => attempt === 1 && Promise.reject(new RetryLater('1h')));
    await bus.publish(orders, 0, { key: 'a' });
    await untilStats(bus, orders, 'main', ({ retrying }) => retrying === 1);
    await bus.admin.pause(orders, 'main', { key: 'a' });
    await bus.admin.retryNow(orders, 'main');
    const { stalled, handled } = await untilStalled(bus, orders, 'keys-paused');
    expect([handled, stalled]).toMatchObject([
      0,
      { reason: 'keys-paused', detail: expect.stringContaining('Key "a" is paused') },
    ]);
    await bus.admin.resume(orders, 'main', { key: 'a' });
    expect(await drained(bus, orders, 'main')).toMatchObject({ handled: 1 });
  });
});
