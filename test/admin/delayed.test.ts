import { describe, expect, it } from 'vitest';
import { changeDelayed, pageOfDelayed } from '../../src/admin/delayed.js';
import { topic } from '../../src/index.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { busOn, numbered, range, sorted, useRedis } from '../failure/support.js';
import { uniqueName, untilStats } from '../support/bus.js';
import { startProxy } from '../support/index.js';

const shared = useRedis();
const dataOf = ({ messages }) => messages.map(({ data }) => data);
const inHours = (hours: number) => new Date(Math.floor(Date.now() / 3_600_000 + 1 + hours) * 3_600_000);

describe('delayed messages', () => {
  it('are paged soonest first across partitions, each once, while others go', async (context) => {
    const [bus, jobs] = [await shared.bus(context), topic(uniqueName(), { partitions: 3 })];
    const times = [inHours(3), inHours(2), inHours(1)];
    await bus.publishMany(
      jobs,
      numbered(900, (n) => ({ at: times[Math.floor(n / 300)], timer: n % 2 ? `t${n}` : undefined })),
    );
    const stored = await catalogOf(bus).find(jobs.name);

    const seen = [];
    let cursor: string | undefined;
    do {
      const page = await pageOfDelayed(stored, {}, { limit: 70, cursor });
      seen.push(...page.messages);
      await changeDelayed(stored, 'cancel', page.messages[0].handle);
      cursor = page.next;
    } while (cursor);
    expect(sorted(dataOf({ messages: seen }))).toEqual(range(900));
    expect(seen.map(({ dueAt }) => +dueAt)).toEqual(sorted(range(900).map((n) => +times[n % 3])));
  });

  it('are filtered, however far back the match is', async (context) => {
    const [bus, name] = [await shared.bus(context), uniqueName()];
    await bus.publishMany(
      name,
      numbered(1200, () => ({ delay: '1h' })),
    );
    await bus.publish(name, 'a', { delay: '2h', id: 'a', key: 'k', tenant: 'acme', timer: 't' });
    await bus.publish(name, 'b', { delay: '3h', key: 'k' });
    const stored = await catalogOf(bus).find(name);
    const find = async (filter) => dataOf(await pageOfDelayed(stored, filter));
    for (const filter of [{ id: 'a' }, { timer: 't' }, { key: 'k', tenant: 'acme' }]) {
      expect(await find(filter)).toEqual(['a']);
    }
    expect(await find({ key: 'k' })).toEqual(['a', 'b']);
    expect(await bus.admin.find(name, 'a')).toMatchObject({ message: { data: 'a' } });
    await expect(pageOfDelayed(stored, {}, { cursor: 'x' })).rejects.toThrow('delayed.cursor must be');
    await expect(bus.admin.delayed(name, {}, { signal: AbortSignal.abort() })).rejects.toMatchObject({
      code: 'ABORTED',
    });
  });

  it('are cancelled or released once, also if the reply is lost, and that is recorded', async (context) => {
    await using proxy = await startProxy(shared.redis);
    const [bus, name, got] = [await busOn(proxy, context), uniqueName(), []];
    await bus.subscribe(name, 'main', ({ data }) => got.push(data));
    await bus.publishMany(name, [
      { data: 'a', id: 'a', delay: '1h' },
      { data: 'b', id: 'b', delay: '2h', timer: 't' },
    ]);
    const stored = await catalogOf(bus).find(name);
    const [a, b] = (await pageOfDelayed(stored)).messages;

    const dropped = proxy.dropReply('"place":');
    expect(await changeDelayed(stored, 'cancel', a.handle, { by: 'ann' })).toBe(true);
    await dropped;
    expect(await changeDelayed(stored, 'release', a.handle)).toBe(false);
    expect(await changeDelayed(stored, 'release', b.handle)).toBe(true);
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);
    expect(got).toEqual(['b']);
    expect(await bus.cancel(name, 't')).toBe(false);
    expect((await bus.admin.stats(name)).usage.delayed).toBe(0);
    expect(await bus.admin.actions({ topic: name })).toMatchObject([
      { action: 'release', count: 1, details: { id: 'b' } },
      { action: 'release', count: 0 },
      { action: 'cancel', count: 1, by: 'ann', details: { id: 'a' } },
    ]);
  });
});
