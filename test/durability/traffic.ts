import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { drained } from '../support/bus.js';
import { until } from '../support/until.js';

export const KB = 1024;
export const MB = 1024 * KB;

const KEYS = 16;
const MOST_UNCONFIRMED = 1000;

export const range = (count: number, from = 0) => Array.from({ length: count }, (_, index) => from + index);

/** Messages of about a kilobyte, numbered by `n`. */
export const kilobytes = (count: number, from = 0) =>
  range(count, from).map((n) => ({ data: { n, padding: 'x'.repeat(KB - 64) } }));

/** The same at about eight kilobytes, which fill a server for far less work. */
export const large = (count: number, from = 0) =>
  range(count, from).map((n) => ({ data: { n, padding: 'x'.repeat(8 * KB - 256) } }));

/** The server arguments that remove commands, as a managed service does. */
export const blocking = (...commands: string[]) => commands.flatMap((name) => ['--rename-command', name, '']);

/** The error of a promise that must reject. */
export const refusal = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable('The call was expected to fail'),
    (error) => error,
  );

/**
 * Publishes kilobytes until there is no room for any. Returns the last error, the numbers that were confirmed, and a
 * check that a group got just those, leaving aside any that a busy machine made time out on their way.
 */
export async function fill(bus, topic, most = 40_000, first = 0, make = kilobytes) {
  const confirmed: number[] = [];
  const doubtful = new Set<number>();
  const expectIn = (numbers: number[]) => expect(sorted(numbers.filter((n) => !doubtful.has(n)))).toEqual(confirmed);
  for (let from = first; from < first + most; from += 200) {
    const error = await bus.publishMany(topic, make(200, from), { timeout: 600 }).then(
      () => void confirmed.push(...range(200, from)),
      (error) => error,
    );
    if (!error) continue;
    confirmed.push(...error.confirmed.map(({ index }) => from + index));
    for (const { index } of error.failed.filter(({ error }) => error.mayHaveBeenWritten)) doubtful.add(from + index);
    if (error.confirmed.length === 0 && /is full|near its maxmemory/.test(error.message)) {
      return { confirmed, error, expectIn };
    }
  }
  return expect.unreachable(`${most} messages were published, and there is still room`);
}

export const fillWithLarge = (bus, topic, first = 0) => fill(bus, topic, undefined, first, large);

/** Publishes until the error matches. Until then a worker may be behind, and its backlog be what fills the topic. */
export function fillUntil(bus, topic, pattern: RegExp, make = kilobytes) {
  let [round, message] = [0, ''];
  const matches = async () => {
    ({ message } = (await fill(bus, topic, undefined, 40_000 * round++, make)).error);
    return pattern.test(message);
  };
  return until(matches, () => `an error like ${pattern}, and not "${message}"`);
}

/** Subscribes, and returns the list that the number of each handled message is added to. */
export async function gather(bus, topic, group: string, options = {}) {
  const numbers: number[] = [];
  await bus.subscribe(topic, group, ({ data }) => void numbers.push(data.n), options);
  return numbers;
}

export const sorted = (numbers: Iterable<number>) => [...numbers].sort((a, b) => a - b);

/** A steady flow of keyed messages through two workers, some failing once, with a ledger kept outside Redis. */
export class Traffic {
  readonly confirmed = new Set<number>();
  readonly handled: number[] = [];
  readonly #failures: Error[] = [];
  readonly #bus;
  readonly #topic;
  #sent = 0;
  #isFlowing = true;

  private constructor(bus, topic) {
    this.#bus = bus;
    this.#topic = topic;
  }

  static async start(bus, topic) {
    const traffic = new Traffic(bus, topic);
    const handler = ({ data, attempt }) => {
      if (data % 37 === 0 && attempt === 1) throw new Error('Once more');
      traffic.handled.push(data);
    };
    for (const _ of range(2)) await bus.subscribe(topic, 'ledger', handler, { retry: { base: 5, cap: 5 } });
    void traffic.#flow();
    await traffic.flowing();
    return traffic;
  }

  get unconfirmed() {
    return this.#sent - this.confirmed.size - this.#failures.length;
  }

  /** Waits until a message of every key, published from now on, has been confirmed and handled. */
  async flowing() {
    const next = range(KEYS, this.#sent);
    await until(
      () => next.every((n) => this.confirmed.has(n) && this.handled.includes(n)),
      () => `traffic to flow, with ${this.unconfirmed} unconfirmed and the failures [${this.#failures[0] ?? ''}]`,
    );
  }

  /** Ends the flow. Every publish must be confirmed, stored once, and handled in the order of its key. */
  async verify({ mayRepeat = false } = {}) {
    await this.flowing();
    this.#isFlowing = false;
    await until(() => this.unconfirmed === 0, 'the last confirms');
    const group = await drained(this.#bus, this.#topic, 'ledger');

    expect(this.#failures).toEqual([]);
    const runs = mayRepeat ? [...new Set(this.handled)] : this.handled;
    const seen = new Set(runs);
    expect(range(this.#sent).filter((n) => !seen.has(n))).toEqual([]);
    const byKey = (numbers: number[]) => numbers.toSorted((a, b) => (a % KEYS) - (b % KEYS));
    expect(byKey(runs)).toEqual(byKey(range(this.#sent)));
    expect(group).toMatchObject({ dead: 0, discarded: 0, handled: this.#sent });
    expect(await this.#bus.admin.stats(this.#topic)).toMatchObject({ published: this.#sent, loss: null });
  }

  async #flow() {
    for (; this.#isFlowing && this.#failures.length === 0; await sleep(40)) {
      if (this.unconfirmed > MOST_UNCONFIRMED) continue;
      for (const n of range(KEYS / 2, this.#sent)) {
        this.#sent++;
        this.#bus.publish(this.#topic, n, { key: `key-${n % KEYS}` }).then(
          () => this.confirmed.add(n),
          (error) => this.#failures.push(error),
        );
      }
    }
  }
}
