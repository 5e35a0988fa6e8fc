import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { DeadLetter, Discard, NotFoundError, RequestError, RetryLater, topic } from '../../src/index.js';
import { busOn, gate, numbered, QUICK, range, useRedis } from '../failure/support.js';
import { collect, drained, openBus, uniqueName, untilStats } from '../support/bus.js';
import { startCluster, startProxy, until } from '../support/index.js';
import { failureOf, untilState } from './support.js';

const shared = useRedis();
const declared = (options = {}) => topic(uniqueName(), { groups: ['main'], ...options });
const keysOf = ({ name }) => shared.redis.client.keys(`ackline:{${name}:*`).then((keys) => keys.join(' '));

describe.concurrent('status', () => {
  test('follows a message from its delay to its result, for any process, after its entry is trimmed', async (context) => {
    const [bus, other] = [await shared.bus(context), await shared.bus(context)];
    const [jobs, saved] = [declared({ partitions: 3, history: { age: 0 } }), gate()];
    const { id } = await bus.publish(jobs, 1, { id: 'job-1', key: 'k', track: '1h', delay: '1h' });
    expect(await other.status(jobs, 'main', id)).toEqual({ state: 'waiting' });
    await bus.admin.releaseDelayed(jobs, (await bus.admin.delayed(jobs)).messages[0].handle);
    expect(await other.status(jobs, 'main', id)).toEqual({ state: 'waiting' });

    await bus.subscribe(jobs, 'main', async ({ save, checkpoint }) => {
      if (checkpoint) return { pages: checkpoint };
      await save(7).then(() => saved.opened);
      throw new DeadLetter('Disk full');
    });
    await until(async () => (await other.status(jobs, 'main', id)).checkpoint, 'the checkpoint');
    expect(await other.status(jobs, 'main', id)).toEqual({ state: 'running', checkpoint: 7 });
    saved.open();
    const error = { name: 'DeadLetter', message: 'Disk full' };
    expect(await untilState(other, jobs, id, 'dead')).toEqual({
      state: 'dead',
      reason: 'rejected',
      error,
      checkpoint: 7,
    });

    await until(async () => (await bus.admin.stats(jobs)).entries === 0, 'the entry to be trimmed');
    await bus.admin.pause(jobs, 'main');
    await bus.admin.redrive(jobs, 'main');
    expect(await other.status(jobs, 'main', id)).toEqual({ state: 'waiting', checkpoint: 7, error });
    await bus.admin.resume(jobs, 'main');
    expect(await untilState(other, jobs, id, 'handled')).toEqual({ state: 'handled', result: { pages: 7 } });
  });

  test('knows a retry, and not a cancelled timer or a strange id', async (context) => {
    const [bus, jobs] = [await shared.bus(context), declared()];
    await bus.subscribe(jobs, 'main', () => Promise.reject(new RetryLater('1h', 'Busy')));
    const retried = await bus.publish(jobs, 1, { track: '1h' });
    expect((await untilState(bus, jobs, retried.id, 'retrying')).error.message).toBe('Busy');
    const timer = await bus.publish(jobs, 1, { track: '1h', timer: 't', delay: '1h' });
    await bus.cancel(jobs, 't');
    for (const id of [timer.id, 'strange']) expect(await bus.status(jobs, 'main', id)).toEqual({ state: 'unknown' });
    expect(await failureOf(bus.status(jobs, 'other', 'strange'))).toBeInstanceOf(NotFoundError);
  });

  test('results expire and leave nothing, and an untracked message never stores any', async (context) => {
    const [bus, jobs] = [await shared.bus(context), declared({ history: { age: 0 } })];
    await bus.subscribe(jobs, 'main', () => 'x'.repeat(1000));
    const plain = await bus.publish(jobs, 1);
    await untilStats(bus, jobs, 'main', ({ handled }) => handled === 1);
    expect(await bus.status(jobs, 'main', plain.id)).toEqual({ state: 'unknown' });
    expect(await keysOf(jobs)).not.toMatch(/:(jobs|resultExpiry|tracked|onDead)\b/);

    const { id } = await bus.publish(jobs, 1, { track: '2s' });
    await untilStats(bus, jobs, 'main', ({ usage }) => usage.results > 1000);
    await untilState(bus, jobs, id, 'unknown');
    await untilStats(bus, jobs, 'main', ({ bytes }) => bytes === 0);
    await until(async () => !/:(jobs|resultExpiry|tracked)\b/.test(await keysOf(jobs)), 'the keys to go');
  });

  test('a late success keeps its result', async (context) => {
    const [proxy, bus, jobs] = [await startProxy(shared.redis), await shared.bus(context), declared()];
    const [cutOff, takenOver] = [gate(), gate()];
    const slow = () => {
      proxy.stall();
      cutOff.open();
      return takenOver.opened.then(() => 'late');
    };
    await (await busOn(proxy, context)).subscribe(jobs, 'main', slow, { lease: '1s', concurrency: 1 });
    const { id } = await bus.publish(jobs, 1, { track: '1h' });
    await cutOff.opened;
    await bus.subscribe(jobs, 'main', () => Promise.reject(new RetryLater('1h')));
    await untilState(bus, jobs, id, 'retrying');
    takenOver.open();
    proxy.resume();
    expect(await untilState(bus, jobs, id, 'handled')).toMatchObject({ result: 'late' });
  });

  test('results can be erased by id, by key and by tenant', async (context) => {
    const [bus, jobs] = [await shared.bus(context), declared()];
    await bus.subscribe(jobs, 'main', ({ data }) => data);
    await bus.publishMany(
      jobs,
      numbered(600, (n) => ({ id: `${n}`, tenant: `t${n % 2}`, key: `k${n % 3}`, track: '1h' })),
    );
    await untilStats(bus, jobs, 'main', ({ handled }) => handled === 600);
    for (const selector of [{ id: '1' }, { tenant: 't0' }, { tenant: 't1', key: 'k0' }]) {
      await bus.admin.erase(jobs, selector, { confirm: true });
    }
    const statuses = await Promise.all(range(600).map((n) => bus.status(jobs, 'main', `${n}`)));
    expect(statuses.flatMap(({ result }) => result ?? [])).toEqual(range(600).filter((n) => n > 1 && n % 2 && n % 3));
  });
});

describe.concurrent('requests', () => {
  test('get their own answers, large or small, from the asked group only, on a Cluster too', async (context) => {
    const bus = await openBus(
      { ...(await startCluster({ persistence: 'none' })).connection, durability: 'unchecked' },
      context,
    );
    const sums = declared({
      partitions: 6,
      groups: ['main', 'audit'],
      result: z.object({ text: z.string(), at: z.coerce.date() }),
    });
    await bus.subscribe(sums, 'main', ({ data }) => ({ text: 'x'.repeat(data * 200), at: new Date(data) }));
    await bus.subscribe(sums, 'audit', () => 'noted');
    const answers = await Promise.all(
      range(200).map((n) => bus.request(sums, 'main', n, n % 2 ? { key: `${n}` } : {})),
    );
    expect(answers).toEqual(range(200).map((n) => ({ text: 'x'.repeat(n * 200), at: new Date(n) })));
    expect(await drained(bus, sums, 'audit')).toMatchObject({ handled: 200, usage: { results: 0 } });
  });

  test('to an unknown group fail at once, and publish nothing', async (context) => {
    const [bus, jobs] = [await shared.bus(context), declared()];
    await bus.publish(jobs, 0);
    expect(await failureOf(bus.request(jobs, 'mian', 1, { timeout: '1h' }))).toBeInstanceOf(NotFoundError);
    expect((await bus.admin.stats(jobs)).published).toBe(1);
    const waiting = failureOf(bus.request(jobs, 'main', 1, { timeout: '1h' }));
    await until(async () => (await bus.admin.stats(jobs)).published === 2, 'the request');
    await bus.admin.deleteGroup(jobs, 'main');
    expect(await waiting).toBeInstanceOf(NotFoundError);
  });

  test('tell the ways of having no answer apart', async (context) => {
    const [bus, jobs] = [await shared.bus(context), declared({ result: z.number() })];
    const handlers = {
      dead: () => Promise.reject(new DeadLetter('No')),
      discarded: () => Promise.reject(new Discard('No')),
      unstorable: () => 1n,
      mistyped: () => 'one',
      fine: () => 1,
    };
    await bus.subscribe(jobs, 'main', ({ data }) => handlers[data]());
    const errors = await Promise.all(
      ['dead', 'discarded', 'unstorable', 'mistyped'].map((data) => failureOf(bus.request(jobs, 'main', data))),
    );
    expect(errors.map(({ code }) => code)).toEqual(['DEAD', 'DISCARDED', 'INVALID_DATA', 'SCHEMA_MISMATCH']);
    expect(errors[0]).toBeInstanceOf(RequestError);
    expect(errors[0]).toMatchObject({ id: expect.any(String), cause: { name: 'DeadLetter', message: 'No' } });
    expect(await drained(bus, jobs, 'main')).toMatchObject({ handled: 2 });

    const repeated = () => bus.request(jobs, 'main', 'fine', { id: 'once' });
    expect([await repeated(), await repeated()]).toEqual([1, 1]);
    await bus.publish(jobs, 'fine', { id: 'untracked' });
    await drained(bus, jobs, 'main');
    expect(await failureOf(bus.request(jobs, 'main', 'fine', { id: 'untracked' }))).toMatchObject({ code: 'UNKNOWN' });
    expect(await failureOf(bus.request(jobs, 'main', 'fine', { delay: 5 }))).toMatchObject({ code: 'INVALID_OPTION' });
  });

  test('end when they are aborted, or their bus is closed', async (context) => {
    const [bus, jobs, controller] = [await shared.bus(context), declared(), new AbortController()];
    const errors = [controller.signal, undefined].map((signal) => failureOf(bus.request(jobs, 'main', 1, { signal })));
    await until(async () => (await bus.admin.stats(jobs)).published === 2, 'the requests');
    controller.abort();
    expect(await errors[0]).toMatchObject({ code: 'ABORTED' });
    await bus.close();
    expect(await errors[1]).toMatchObject({ code: 'CLOSED', id: expect.any(String) });
  });

  test.for(['the subscription', 'the publish', 'its confirm', 'the answer'])(
    'are answered once when the connection is cut at %s',
    async (moment, context) => {
      const [proxy, worker, jobs] = [await startProxy(shared.redis), await shared.bus(context), declared()];
      const [asker, runs] = [await busOn(proxy, context), []];
      const faults = {
        'the subscription': () => proxy.cutBefore(':asker:'),
        'the publish': () => proxy.cutBefore('question'),
        'its confirm': () => proxy.dropReply('question'),
        'the answer': async () => {
          await untilStats(worker, jobs, 'main', ({ handled }) => handled === 1);
          proxy.resume();
        },
      };
      await worker.subscribe(jobs, 'main', () => {
        if (moment === 'the answer') proxy.refuse();
        if (moment === 'the answer') proxy.cut();
        return runs.push(1);
      });
      const [, answer] = await Promise.all([faults[moment](), asker.request(jobs, 'main', 'question')]);
      expect(answer).toBe(1);
      expect(await drained(worker, jobs, 'main')).toMatchObject({ handled: 1 });
    },
  );

  test('are answered where an ACL forbids Pub/Sub', async (context) => {
    await shared.redis.client.acl('SETUSER', 'deaf', 'on', '>secret', '~*', '+@all', '-@pubsub');
    const login = { url: shared.redis.url, username: 'deaf', password: 'secret', durability: 'unchecked' };
    const [bus, jobs] = [await openBus(login, context), declared()];
    await bus.subscribe(jobs, 'main', ({ data }) => data + 1);
    expect(await bus.request(jobs, 'main', 1)).toBe(2);
  });
});

// The asker has half a second to find out that its request expired, so no other test may keep the event loop busy.
test('requests that have not started by their timeout expire, in the asked group only', async (context) => {
  const [bus, jobs, runs] = [await shared.bus(context), declared({ groups: ['main', 'audit'] }), []];
  await bus.publish(jobs, 'first');
  const error = await failureOf(bus.request(jobs, 'main', 'asked', { timeout: '2s' }));
  expect(error.code).toBe('EXPIRED');
  for (const group of ['main', 'audit']) await bus.subscribe(jobs, group, ({ data }) => runs.push(`${group} ${data}`));
  await untilState(bus, jobs, error.id, 'expired');
  await drained(bus, jobs, 'audit');
  expect(runs.sort()).toEqual(['audit asked', 'audit first', 'main first']);
  expect(await collect(bus.admin.discarded(jobs, 'main'))).toMatchObject([{ reason: 'expired' }]);
});

test('requests that have started go on past their timeout, and another process picks the answer up by id', async (context) => {
  const [bus, jobs, timedOut] = [await shared.bus(context), declared(), gate()];
  const handler = ({ attempt }) => (attempt > 1 ? 'done' : timedOut.opened.then(() => Promise.reject(new Error('No'))));
  await bus.subscribe(jobs, 'main', handler, { retry: QUICK });
  const error = await failureOf(bus.request(jobs, 'main', 1, { timeout: '2s' }));
  expect(error.code).toBe('TIMEOUT');
  timedOut.open();
  expect(await untilState(await shared.bus(context), jobs, error.id, 'handled')).toMatchObject({ result: 'done' });
});
