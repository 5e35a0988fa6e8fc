import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { startChild, startRedis, TestClock } from '../support/index.js';
import { busOn } from './support.js';

const CLIENT = new URL('./clock-client.mjs', import.meta.url);

export const TEN_MINUTES = 600_000;
/** Less than a lease and far less than a step, and enough for a busy machine. */
export const SOON = { timeout: 20_000 };

export const DIRECTIONS = [
  { direction: 'back', step: -TEN_MINUTES },
  { direction: 'forward', step: TEN_MINUTES },
];

/** A killed worker's messages are taken over within this time. */
export const TAKEOVER = 5000;

export const suite = describe.runIf(process.platform === 'linux').concurrent;

export async function setUp(context) {
  const clock = new TestClock();
  const redis = await startRedis({ persistence: 'none', env: clock.env });
  return { clock, redis, bus: await busOn(redis, context) };
}

export async function startClient(context, url: string, options?: object, clock?: TestClock) {
  const child = startChild(CLIENT, { args: [JSON.stringify({ url, options })], env: clock?.env });
  context.onTestFinished(() => child.stop());
  await child.message();
  return child;
}

export const metaOf = ({ client }, field: string) => client.hget('ackline:{orders:0}:meta', field).then(Number);

/** Lets real time pass, for a test of what time does. */
export const untilAfter = (start: number, wait: number) => sleep(Math.max(start + wait - Date.now(), 0));

/**
 * Checks an age against the real time since something that was done between `from` and `to`. A step is measured only to
 * within a round trip, so across one, pass how long the test has `slept`. The rest of its time may then be error.
 */
export async function expectAge(read: () => Promise<number>, { from, to }, slept?: number) {
  const least = Date.now() - to;
  const age = await read();
  const most = Date.now() - from;
  const error = 500 + most - (slept ?? most);
  expect(age).toBeGreaterThan(least - error);
  expect(age).toBeLessThan(most + error);
}

export async function timed(action: () => Promise<unknown>) {
  const from = Date.now();
  await action();
  return { from, to: Date.now() };
}
