// The slips that someone who knows BullMQ makes first. Each must be refused with its fix, or do what was meant.
import { describe } from 'vitest';
import { connect, topic } from '../../src/index.js';
import { drained } from '../support/bus.js';
import { until } from '../support/index.js';
import { record, test } from './harness.js';

describe.concurrent('a habit from BullMQ', () => {
  test('is refused with what to write instead', async ({ bus, subject, expect }) => {
    const slips = [
      [() => bus.publish(subject, 1, { attempts: 3 }), 'Retries are set on the subscription'],
      [() => bus.publish(subject, 1, { removeOnComplete: true }), 'Leave it out'],
      [() => bus.publish(subject, 1, { repeat: { pattern: '* * * * *' } }), 'Use bus.schedule'],
      [() => bus.publish(subject, 'welcome', { id: 'u1' }, { delay: 5000 }), 'A message has no name'],
      [() => bus.publish(subject), 'pass null'],
      [() => bus.schedule(subject, 'nightly', { cron: '0 3 * * *' }), 'pass null'],
      [() => bus.schedule(subject, 'nightly', { pattern: '0 3 * * *', data: null }), 'Use cron'],
      [() => bus.subscribe(subject, () => {}), 'The name of a group comes before the handler'],
      [() => bus.subscribe(subject, 'g', () => {}, { limiter: { max: 1 } }), 'Use rateLimit'],
      [() => connect('redis://127.0.0.1:1'), /must be an object, with any of: .*url/],
    ];
    for (const [slip, fix] of slips) await expect(slip()).rejects.toThrow(fix);
  });

  test('of throwing UnrecoverableError makes a dead letter at once', async ({ bus, subject, expect }) => {
    const error = Object.assign(new Error('No such user'), { name: 'UnrecoverableError' });
    await record(bus, subject, 'g', () => Promise.reject(error));
    await bus.publish(subject, 1);

    expect(await drained(bus, subject, 'g')).toMatchObject({ dead: 1, totals: { retried: 0 } });
  });

  test('of asking for a status before the first job gets unknown for a declared group', async ({
    bus,
    subject,
    expect,
  }) => {
    const declared = topic(subject, { groups: ['g'] });

    expect(await bus.status(declared, 'g', 'job-1')).toEqual({ state: 'unknown' });
    await expect(bus.status(declared, 'misspelled', 'job-1')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  test('of expecting close to wait for any job is warned of', async ({ bus, subject, expect }) => {
    const runs = await record(bus, subject, 'g', () => new Promise(() => {}));
    await bus.publish(subject, 1);
    await until(() => runs.length === 1, 'the handler to start');

    await bus.close({ timeout: 200 });

    const warning = { level: 'warn', running: 1, message: expect.stringContaining('give close a longer timeout') };
    expect(bus.logs).toContainEqual(expect.objectContaining(warning));
  });
});
