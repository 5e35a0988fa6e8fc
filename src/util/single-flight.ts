/** Runs work one at a time. Whoever asks while a run is under way shares that run, and its result. */
export class SingleFlight<T = void> {
  #running: Promise<T> | undefined;

  /** The run that is under way, if there is one. */
  get running(): Promise<T> | undefined {
    return this.#running;
  }

  run(work: () => Promise<T>): Promise<T> {
    this.#running ??= work().finally(() => {
      this.#running = undefined;
    });
    return this.#running;
  }
}

/** As {@link SingleFlight}, for each key by itself. */
export class KeyedSingleFlight<Key, T = void> {
  readonly #running = new Map<Key, Promise<T>>();

  running(key: Key): Promise<T> | undefined {
    return this.#running.get(key);
  }

  run(key: Key, work: () => Promise<T>): Promise<T> {
    const running = this.#running.get(key) ?? work().finally(() => this.#running.delete(key));
    this.#running.set(key, running);
    return running;
  }
}

/** Runs the work for each key in the order in which it was given, each piece after the last has ended. */
export class KeyedMutex<Key> {
  readonly #last = new Map<Key, Promise<unknown>>();

  run<T>(key: Key, work: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work, work).finally(() => {
      if (this.#last.get(key) === result) this.#last.delete(key);
    });
    this.#last.set(key, result);
    return result;
  }

  /** Resolves once all the work that has been given so far has ended. */
  idle(): Promise<unknown> {
    return Promise.allSettled(this.#last.values());
  }
}
