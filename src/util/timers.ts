import { setTimeout as sleep } from 'node:timers/promises';
import { LONGEST_TIMER } from './units.js';

/** Waits for the time to pass or the signal to abort, whichever is first. */
export async function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await sleep(milliseconds, undefined, { signal }).catch(() => {});
}

/** The result of `work`, or that of `late` once the time has passed. */
export async function within<T>(milliseconds: number, work: Promise<T>, late: () => T): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<void>((resolve) => {
    timer = setTimeout(resolve, Math.max(0, milliseconds));
  });
  try {
    return await Promise.race([work, expiry.then(late)]);
  } finally {
    clearTimeout(timer);
  }
}

const LONGEST_TICK = 250;
/** Opening a socket takes several turns of the event loop. */
const FEWEST_TICKS = 8;

/**
 * As `within`, for work that waits for a server. The time is counted in ticks of a timer, so a blocked event loop uses
 * up only one of them. Replies that have arrived by the last tick are still read.
 */
export async function withinUnblocked<T>(milliseconds: number, work: Promise<T>, late: () => T): Promise<T> {
  let ticks = Math.max(Math.ceil(milliseconds / LONGEST_TICK), FEWEST_TICKS);
  let timer: NodeJS.Timeout | undefined;
  let isOver = false;
  const expiry = new Promise<void>((resolve) => {
    timer = setInterval(
      () => --ticks === 0 && setImmediate(() => isOver || resolve()),
      Math.ceil(milliseconds / ticks),
    );
  });
  try {
    return await Promise.race([work, expiry.then(late)]);
  } finally {
    isOver = true;
    clearInterval(timer);
  }
}

/** One timer for many deadlines: it rings at the earliest, and its owner then sets it for the next. */
export class Alarm {
  readonly #ring: () => void;
  #timer: NodeJS.Timeout | undefined;
  #at = Infinity;
  #keepsAlive = true;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** When it will ring. */
  get at(): number {
    return this.#at;
  }

  /** `at` is on the clock of `performance.now()`. */
  set(at: number): void {
    if (at >= this.#at) return;
    this.clear();
    this.#at = at;
    const wait = Math.min(LONGEST_TIMER, Math.max(0, Math.ceil(at - performance.now())));
    this.#timer = setTimeout(() => {
      this.#at = Infinity;
      this.#ring();
    }, wait);
    if (!this.#keepsAlive) this.#timer.unref();
  }

  /** Whether the process stays alive for it from now on, as it does at first. */
  keepAlive(keepsAlive: boolean): void {
    if (keepsAlive === this.#keepsAlive) return;
    this.#keepsAlive = keepsAlive;
    if (keepsAlive) this.#timer?.ref();
    else this.#timer?.unref();
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#at = Infinity;
  }
}

/** A time limit that can be brought forward, and never put back. */
export class Deadline {
  readonly #passed: Promise<void>;
  #alarm: Alarm | undefined;

  constructor() {
    this.#passed = new Promise((resolve) => {
      this.#alarm = new Alarm(resolve);
    });
  }

  within(milliseconds: number): void {
    this.#alarm?.set(performance.now() + milliseconds);
  }

  /** Waits for `work`, or until the time is up. */
  async allow(work: Promise<unknown>): Promise<void> {
    await Promise.race([work, this.#passed]);
  }

  cancel(): void {
    this.#alarm?.clear();
    this.#alarm = undefined;
  }
}

/** Lets code wait for a condition that other code changes. */
export class Condition {
  #waiters: { holds: () => boolean; resolve: () => void }[] = [];

  until(holds: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      this.#waiters.push({ holds, resolve });
      this.check();
    });
  }

  check(): void {
    if (this.#waiters.length === 0) return;
    this.#waiters = this.#waiters.filter(({ holds, resolve }) => {
      if (!holds()) return true;
      resolve();
      return false;
    });
  }
}
