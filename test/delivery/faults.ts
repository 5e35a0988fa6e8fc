import { expect } from 'vitest';
import { topic } from '../../src/index.js';
import { drained } from '../support/bus.js';
import { startProxy, type TcpProxy, until } from '../support/index.js';
import { dataOf, range, record, storedData } from './harness.js';

type Match = Parameters<TcpProxy['cutBefore']>[0];

/** The three ways in which a call and its connection can part. Each resolves once it has done all its harm. */
export const FAULTS = {
  'never arrives': (proxy: TcpProxy, match: Match) => proxy.cutBefore(match),
  'loses its reply': (proxy: TcpProxy, match: Match) => proxy.dropReply(match),
  'arrives late, on the old socket': async (proxy: TcpProxy, match: Match) =>
    (await proxy.holdRequest(match)).deliver(),
};

/** Goes from connect to the last ack once for each request on the way, with that request struck by the fault. */
export async function strikeEveryRequest(strike, { redis, open, bus, subject }) {
  /** Returns how many requests it took. */
  async function liveThrough(victim: number) {
    await using proxy = await startProxy(redis);
    let requests = 0;
    let isOver = false;
    const struck = strike(proxy, () => !isOver && ++requests === victim);
    await using client = await open({ url: proxy.url, timeout: '30s' });
    const orders = topic(`${subject}-${victim}`);
    const failOnce = ({ data, attempt }) => data === 0 && attempt === 1 && Promise.reject(new Error('once'));
    const runs = await record(client, orders, 'g', failOnce, { lease: '1h', retry: { base: 0 } });
    await Promise.all(range(3).map((n) => client.publish(orders, n, { key: 'k' })));
    await until(() => runs.length >= 4, `four runs, with request ${victim} struck`);
    isOver = true;
    if (victim > 0 && requests >= victim) await struck;

    const { handled } = await drained(bus, orders, 'g');
    const outcome = { victim, handled, runs: dataOf(runs), stored: await storedData(redis, orders.name) };
    expect(outcome).toEqual({ victim, handled: 3, runs: [0, 0, 1, 2], stored: [0, 1, 2] });
    return requests;
  }

  const requests = await liveThrough(0);
  expect(requests).toBeGreaterThan(10);
  // A few at a time, or the event loop would be too busy to answer any of their sockets in time.
  const victims = range(requests).values();
  await Promise.all(
    range(3).map(async () => {
      for (const n of victims) await liveThrough(n + 1);
    }),
  );
}
