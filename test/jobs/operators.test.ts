import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { DeadLetter, RetryLater, topic } from '../../src/index.js';
import { Keys } from '../../src/storage/keys.js';
import { gate, useRedis } from '../failure/support.js';
import { drained, uniqueName, untilStats } from '../support/bus.js';
import { until } from '../support/index.js';
import { failureOf, lettersOf, untilState } from './support.js';

const shared = useRedis();

describe.concurrent('a job and an operator', () => {
  test('a running job shows its checkpoint, and a skip fences its saves and runs its onDead', async (context) => {
    const [bus, name, undone, refusals] = [await shared.bus(context), uniqueName(), [], []];
    const handler = async ({ step, save, signal }) => {
      await step('charge', () => 5);
      await save({ page: 3 });
      await once(signal, 'abort');
      refusals.push(await failureOf(save({ page: 4 })));
    };
    await bus.subscribe(name, 'main', handler, { onDead: ({ steps }, { reason }) => undone.push([reason, steps]) });
    const { id } = await bus.publish(name, 1, { track: '1h' });
    const running = async () => (await bus.admin.messages(name, 'main', { state: 'running' })).messages[0];
    await until(async () => (await running())?.checkpoint?.page === 3, 'the checkpoint');

    expect(await bus.admin.skip(name, 'main', { id })).toBe(1);
    await until(() => undone.length + refusals.length === 2, 'the onDead and the refusal');
    expect([undone, refusals[0].code]).toEqual([[['skipped', { charge: 5 }]], 'ABORTED']);
    expect(await bus.status(name, 'main', id)).toMatchObject({ state: 'dead', checkpoint: { page: 3 } });
  });

  test('a correction keeps finished steps unless it is told to drop them', async (context) => {
    const [bus, name, charges] = [await shared.bus(context), uniqueName(), []];
    await bus.subscribe(name, 'main', async ({ data, step }) => {
      await step('charge', () => charges.push(data));
      if (data < 3) throw new DeadLetter('No such address');
    });
    await bus.publish(name, 1);
    for (const [data, steps] of [[2], [3, 'drop']]) {
      await untilStats(bus, name, 'main', ({ dead }) => dead === 1);
      const [{ handle }] = await lettersOf(bus, name);
      await bus.admin.redriveCorrected(name, 'main', handle, { data }, { steps });
    }
    await untilStats(bus, name, 'main', ({ handled }) => handled === 1);
    expect(charges).toEqual([1, 3]);
  });

  test('a correction is refused while onDead has yet to undo the original', async (context) => {
    const [bus, name, refund] = [await shared.bus(context), uniqueName(), gate()];
    await bus.subscribe(name, 'main', () => Promise.reject(new DeadLetter('No')), { onDead: () => refund.opened });
    await bus.publish(name, 1);
    await untilStats(bus, name, 'main', ({ onDeadPending }) => onDeadPending === 1);
    const [{ handle }] = await lettersOf(bus, name);
    await expect(bus.admin.redriveCorrected(name, 'main', handle, { data: 2 })).rejects.toThrow('has not finished');
    refund.open();
  });

  test("an erase takes steps and results, also of trimmed messages, and leaves another tenant's", async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { history: { bytes: 0 } })];
    const handler = async ({ data, tenant, step, signal }) => {
      await step('charge', () => `${tenant} card`);
      if (data === 'dead') throw new DeadLetter('No');
      if (data === 'retrying') throw new RetryLater('1h');
      if (data === 'running') await once(signal, 'abort');
      return `${tenant} receipt`;
    };
    await bus.subscribe(orders, 'main', handler);
    const publish = (data, tenant = 'acme') => bus.publish(orders, data, { tenant, track: '1h' });
    const [handled, other] = [await publish('handled'), await publish('handled', 'other')];
    await drained(bus, orders, 'main');
    await until(async () => (await bus.admin.stats(orders)).entries === 0, 'the history to be trimmed');
    const live = await Promise.all(['dead', 'retrying', 'running'].map((data) => publish(data)));
    await untilStats(bus, orders, 'main', ({ dead, retrying }) => dead + retrying === 2);

    expect((await bus.admin.previewErase(orders, { tenant: 'acme' })).places.results).toBe(3);
    expect(await bus.admin.erase(orders, { tenant: 'acme' }, { confirm: true })).toBe(4);
    for (const { id } of [handled, ...live]) await untilState(bus, orders, id, 'unknown');
    expect(await bus.status(orders, 'main', other.id)).toEqual({ state: 'handled', result: 'other receipt' });
    const jobs = await shared.redis.client.hgetall(new Keys('ackline', orders.name, 0).ofGroup('jobs', 'main'));
    expect(Object.keys(jobs)).toEqual([`#${other.id}`]);
    expect((await drained(bus, orders, 'main')).usage.steps).toBe(0);

    expect(await bus.admin.erase(orders, { id: other.id }, { confirm: true })).toBe(1);
    expect((await drained(bus, orders, 'main')).usage.results).toBe(0);
  });

  test('hidden values stay hidden in steps, checkpoints and the errors of onDead', async (context) => {
    const [bus, orders] = [await shared.bus(context), topic(uniqueName(), { redact: ['card'] })];
    const handler = async ({ data, step, save }) => {
      await step('charge', () => ({ paidWith: data.card, card: 'another' }));
      await save(`after ${data.card}`);
      throw new DeadLetter('No');
    };
    const onDead = ({ data }) => Promise.reject(new Error(`Cannot refund ${data.card}`));
    await bus.subscribe(orders, 'main', handler, { onDead });
    await bus.publish(orders, { card: 'dead' });
    const letter = await until(async () => (await lettersOf(bus, orders)).find((one) => one.onDead.error), 'a failure');
    expect(letter.onDead.error.message).toBe('Cannot refund [redacted]');
    expect(await bus.admin.redacted.letter(orders, 'main', letter.handle)).toMatchObject({
      kind: 'dead',
      steps: { charge: { paidWith: '[redacted]', card: '[redacted]' } },
      checkpoint: 'after [redacted]',
    });
  });
});
