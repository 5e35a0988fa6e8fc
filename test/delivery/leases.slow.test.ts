import { expect } from 'vitest';
import { until } from '../support/index.js';
import { eventsOf, numbered, record, test } from './harness.js';

test.for(['was running already', 'starts afterwards'])(
  'a killed worker has its messages handled within 5 s, on defaults, by one that %s',
  async (survivor, { bus, subject, startWorker }) => {
    await bus.publishMany(subject, numbered(10));
    const victim = await startWorker();
    await until(() => eventsOf(victim, 'started').length === 10, '10 runs');
    const early = survivor === 'was running already' && (await record(bus, subject));

    const killedAt = performance.now();
    await victim.kill();
    const runs = early || (await record(bus, subject));
    await until(() => runs.length >= 10, 'all ten messages');
    expect(performance.now() - killedAt).toBeLessThan(5000);
  },
);
