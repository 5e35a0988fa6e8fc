import type { Connection } from '../redis/connection.js';
import { presenceChannels } from '../storage/keys.js';
import type { Partition } from '../storage/partition.js';
import { SingleFlight } from '../util/single-flight.js';
import { within } from '../util/timers.js';

/**
 * A Pub/Sub subscription that shows that a worker is alive. A killed process drops it at once, while one whose event loop
 * is blocked keeps it, so other workers can tell the two apart. It is also how they wake a worker that rests.
 */
export class Presence {
  readonly #partition: Partition;
  readonly #channel: string;
  readonly #wake: () => void;
  readonly #refreshing = new SingleFlight();
  #connection: Connection | undefined;
  #unsubscribe: (() => void) | undefined;
  #isClosed = false;

  constructor(partition: Partition, worker: string, wake: () => void) {
    this.#wake = wake;
    this.#partition = partition;
    this.#channel = presenceChannels(partition.topic.prefix) + worker;
  }

  /**
   * Subscribes on the server that now has the partition, and waits up to `timeLimit` for that. A heartbeat that came
   * first would find no subscription, and a worker killed just then would keep its messages for the whole lease. The
   * same holds where subscribing is not allowed.
   */
  refresh(timeLimit: number): Promise<void> {
    const subscribed = this.#refreshing.run(() => this.#subscribe());
    return within(timeLimit, subscribed, () => {});
  }

  close(): void {
    this.#isClosed = true;
    this.#unsubscribe?.();
  }

  async #subscribe(): Promise<void> {
    try {
      const connection = await this.#partition.connection('presence');
      if (connection === this.#connection) return;
      this.#connection = connection;
      const unsubscribe = await connection.subscribe(this.#channel, (partition) => {
        if (Number(partition) === this.#partition.index) this.#wake();
      });
      this.#unsubscribe?.();
      this.#unsubscribe = unsubscribe;
      if (this.#isClosed) unsubscribe();
    } catch {
      // The next heartbeat tries again, if there is a new socket to try.
    }
  }
}
