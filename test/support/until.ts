import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** A long wait polls less often, since each poll takes CPU time from the other test files. */
const intervalAfter = (waited: number) => Math.min(Math.max(waited / 20, 20), 100);

/**
 * Polls until `condition` gives something truthy, and returns that. A condition that throws counts as not yet met, and
 * one that hangs still meets the deadline. Pass a function as `what` to describe the state at the moment of failure.
 */
export async function until<T>(
  condition: () => T | Promise<T>,
  what: string | (() => string),
  { timeout = 90_000, interval }: { timeout?: number; interval?: number } = {},
): Promise<Truthy<T>> {
  let last = 'never returned';
  let over = false;
  const began = performance.now();
  const poll = async () => {
    for (; !over; await sleep(interval ?? intervalAfter(performance.now() - began))) {
      try {
        const value = await condition();
        if (value) return value as Truthy<T>;
        last = `last gave ${inspect(value)}`;
      } catch (error) {
        last = `last threw ${error}`;
      }
    }
  };

  const deadline = new AbortController();
  const value = await Promise.race([poll(), sleep(timeout, undefined, { signal: deadline.signal })]);
  over = true;
  deadline.abort();
  if (value) return value;
  throw new Error(`Waited ${timeout} ms for ${typeof what === 'string' ? what : what()}. The condition ${last}.`);
}
