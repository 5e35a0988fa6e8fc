import { describe, expect, test } from 'vitest';
import { breaksNoPromise, chaos } from './support.js';

// The two suites run side by side, each with one run at a time. That leaves two cores enough to keep every lease.
const ONE_BY_ONE = { concurrent: false, timeout: 240_000 };

describe.concurrent('a short chaos run on one server', () => {
  test('breaks no promise', ONE_BY_ONE, async () => {
    const { figures } = await breaksNoPromise('standalone', [
      ...['upgrade', 'kill-fleet', 'kill-redis', 'freeze-worker', 'drop-replies'],
      ...['fill-memory', 'crowd-memory', 'clock-forward', 'clock-back'],
    ]);
    expect(figures['publishes with no room']).toBeGreaterThan(0);
    expect(figures['follow-ups with no room']).toBeGreaterThan(0);
  });

  test('leaves every balance exact with the outbox', ONE_BY_ONE, async () => {
    const faults = ['flush-redis', 'old-snapshot', 'kill-relay', 'kill-worker', 'kill-postgres'];
    const { figures } = await chaos('outbox', faults, { messages: 320 });
    expect(figures).toMatchObject({ faults: faults.length, 'wrong balances': 0, lost: 0 });
    expect(figures.postings).toBeGreaterThanOrEqual(640);
  });

  test('reports losses under unchecked durability with no persistence', ONE_BY_ONE, async () => {
    const { figures } = await chaos('unchecked', ['stall-sender', 'kill-redis'], { expectedCode: 1 });
    expect(figures.lost).toBeGreaterThan(0);
  });
});

describe.concurrent('a short chaos run on several servers', () => {
  test.for([
    ['sentinel', ['kill-primary', 'planned-failover', 'cut-connections']],
    ['stock-sentinel', ['quiet-failover']],
    ['cluster', ['upgrade', 'kill-primary', 'move-slot', 'late-requests']],
  ] as [string, string[]][])('breaks no promise on %s', ONE_BY_ONE, async ([run, faults]) => {
    await breaksNoPromise(run, faults);
  });
});
