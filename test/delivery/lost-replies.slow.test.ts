import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { drained } from '../support/bus.js';
import { FAULTS, strikeEveryRequest } from './faults.js';
import { dataOf, range, record, sorted, storedData, test } from './harness.js';

test.concurrent.for(['never arrives', 'arrives late, on the old socket'])(
  'a call that %s, at any point from connect to the last ack, changes nothing',
  (fault, { redis, open, bus, subject }) => strikeEveryRequest(FAULTS[fault], { redis, open, bus, subject }),
);

describe.concurrent('a broken connection', () => {
  test('again and again, under hasty publishers and three workers, repeats nothing', async ({
    redis,
    proxy,
    open,
    bus,
    subject,
  }) => {
    const isFlaky = (n: number) => n % 13 === 0;
    const handler = ({ data, attempt }) =>
      isFlaky(data) && attempt === 1 ? Promise.reject(new Error('once')) : sleep(data % 3);
    const options = { retry: { base: 1 }, concurrency: 50 };
    const workers = await Promise.all(
      range(3).map(async () => record(await open({ url: proxy.url }), subject, 'g', handler, options)),
    );
    const producer = await open({ url: proxy.url });
    const send = (n: number) => {
      const key = n % 2 ? `k${n % 40}` : undefined;
      const repeat = ({ id }) => producer.publish(subject, n, { key, id });
      return producer.publish(subject, n, { key, timeout: 1 + (n % 50) }).catch(repeat);
    };

    const publishing = [];
    for (const round of range(100)) {
      publishing.push(...range(20).map((n) => send(round * 20 + n)));
      await sleep(round % 20);
      if (round % 7 === 0) proxy.cut();
    }
    await Promise.all(publishing);
    expect(await drained(bus, subject, 'g')).toMatchObject({ handled: 2000, bytes: 0 });
    expect(sorted(await storedData(redis, subject))).toEqual(range(2000));
    expect(sorted(dataOf(workers.flat()))).toEqual(sorted([...range(2000), ...range(2000).filter(isFlaky)]));
  });
});
