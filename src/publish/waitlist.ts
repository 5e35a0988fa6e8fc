import type { Pending } from './pending.js';

/** The messages that wait for room in a full partition, in call order, while others overtake them. */
export class Waitlist {
  /** Each with its position in the order of calls. */
  readonly #messages = new Map<Pending, number>();
  #added = 0;
  /** By order key. It is built only once a message that has one tries to overtake. */
  #byKey: Map<string, Pending[]> | undefined;

  add(message: Pending): void {
    this.#messages.set(message, this.#added++);
    if (this.#byKey) addToIndex(this.#byKey, message);
  }

  /** Whether a waiting message has one of these order keys. */
  has(keys: readonly string[]): boolean {
    return keys.some((key) => this.#index().has(key));
  }

  /** Removes the messages with these order keys, then those with their other keys, and returns them all in order. */
  take(keys: readonly string[]): Pending[] {
    const taken: [Pending, number][] = [];
    const wanted = new Set(keys);
    for (const key of wanted) {
      for (const message of this.#index().get(key) ?? []) {
        const position = this.#messages.get(message);
        if (position === undefined) continue;
        this.#messages.delete(message);
        taken.push([message, position]);
        for (const other of message.orderKeys) wanted.add(other);
      }
      this.#index().delete(key);
    }
    return taken.sort((a, b) => a[1] - b[1]).map(([message]) => message);
  }

  takeAll(): Pending[] {
    const messages = this.unsettled();
    this.#messages.clear();
    return messages;
  }

  unsettled(): Pending[] {
    for (const message of this.#messages.keys()) if (message.isSettled) this.#messages.delete(message);
    this.#byKey = undefined;
    return [...this.#messages.keys()];
  }

  #index(): Map<string, Pending[]> {
    if (!this.#byKey) {
      this.#byKey = new Map();
      for (const message of this.#messages.keys()) addToIndex(this.#byKey, message);
    }
    return this.#byKey;
  }
}

function addToIndex(byKey: Map<string, Pending[]>, message: Pending): void {
  for (const key of message.orderKeys) {
    const earlier = byKey.get(key);
    if (earlier) earlier.push(message);
    else byKey.set(key, [message]);
  }
}
