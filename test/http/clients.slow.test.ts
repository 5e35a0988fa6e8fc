import { expect, onTestFinished, test } from 'vitest';
import { drained } from '../support/bus.js';
import { startRedis, until } from '../support/index.js';
import { startExample } from './example.js';
import { TOKEN } from './support.js';

test('with all three processes killed under load, nothing confirmed is lost and keys stay in order', async () => {
  await using redis = await startRedis();
  const flags = '--attempts 1000 --retry-base 20ms --retry-cap 100ms --breaker-probe 100ms'.split(' ');
  const { url, bus, charges, crash } = await startExample(redis, flags);
  const confirmed = Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`customer ${index}`, []]));
  let [isLoading, unanswered] = [true, 0];
  onTestFinished(() => {
    isLoading = false;
  });

  const total = () => Object.values(confirmed).flat().length;
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };
  const publish = async (key: string, cents: number) => {
    const target = `${url}topics/orders/messages?${new URLSearchParams({ key, id: `${key}/${cents}` })}`;
    const response = await fetch(target, { method: 'POST', headers, body: JSON.stringify({ cents }) });
    return 'duplicate' in (await response.json());
  };
  const load = Object.entries(confirmed).map(async ([key, amounts]) => {
    for (let cents = 1; isLoading; cents++) {
      const isConfirmed = () => publish(key, cents).catch(() => void unanswered++);
      await until(isConfirmed, `${key} to be confirmed`, { interval: 100 });
      amounts.push(cents);
      await until(() => !isLoading || total() < charges.length + 200, 'the service to catch up');
    }
  });
  for (const name of ['gateway', 'forwarder', 'service', undefined]) {
    const before = charges.length;
    await until(() => charges.length > before + 100, 'messages to flow');
    if (name) await crash(name);
  }
  isLoading = false;
  await Promise.all(load);

  const stats = await drained(bus, 'orders', 'billing');
  expect(stats).toMatchObject({ handled: total(), dead: 0, discarded: 0 });
  expect(Math.min(unanswered, stats.totals.retried), 'requests that the kills broke').toBeGreaterThan(0);
  await until(() => new Set(charges.map(({ id }) => id)).size === total(), 'every charge to be printed');
  // A kill may repeat a message, so order is that of first deliveries.
  const firsts = (key) => [...new Set(charges.filter(({ customer }) => customer === key).map(({ cents }) => cents))];
  expect(Object.fromEntries(Object.keys(confirmed).map((key) => [key, firsts(key)]))).toEqual(confirmed);
}, 120_000);
