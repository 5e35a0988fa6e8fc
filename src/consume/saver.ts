import { Queue } from '../util/queue.js';
import { pause } from '../util/timers.js';
import { KB } from '../util/units.js';
import type { Delivery, Save } from './delivery.js';
import type { Lease } from './lease.js';
import type { Session } from './session.js';

/** What a saver tells its worker, and asks of it. */
export interface SaverHost {
  /** Resolves once what the server with this `runId` has written is durable. `replicas` is the topic's level. */
  replicate(runId: string, replicas: number): Promise<void>;
  /** These are durable. */
  saved(saves: Save[]): void;
  /** The worker no longer holds these. */
  refused(deliveries: Set<Delivery>): void;
}

/** Two, so that one call can be stored while the other waits for replicas. */
const CALLS_IN_FLIGHT = 2;
/** These keep one script call short. */
const MOST_SAVES = 400;
const MOST_BYTES = 512 * KB;
const REPLICA_RETRY_GAP = 100;

/**
 * Takes a worker's steps and checkpoints to one partition, in batches. Storing one twice does no harm, so after any
 * doubt all that are unconfirmed are sent again, in their order.
 */
export class Saver {
  readonly #lease: Lease;
  readonly #host: SaverHost;
  readonly #unsent = new Queue<Save>();
  /** What each call carried that is not confirmed yet, oldest first. */
  #sent: Save[][] = [];
  #isFlushDue = false;

  constructor(lease: Lease, host: SaverHost) {
    this.#lease = lease;
    this.#host = host;
  }

  add(save: Save): void {
    this.#unsent.push(save);
    this.#flushSoon();
  }

  /** For when a new session has begun. */
  resend(): void {
    this.#unsent.prepend(this.#sent.flat());
    this.#sent = [];
    this.#flushSoon();
  }

  /** On the next tick, so that all the steps that finish together share a call. */
  #flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    process.nextTick(() => {
      this.#isFlushDue = false;
      const { session } = this.#lease;
      while (session && this.#unsent.length > 0 && this.#sent.length < CALLS_IN_FLIGHT) this.#send(session);
    });
  }

  /** A run that was given up may have lost its message to a later run, so its saves are left out. */
  #take(): Save[] {
    const saves: Save[] = [];
    for (let bytes = 0; this.#unsent.length > 0 && saves.length < MOST_SAVES && bytes < MOST_BYTES; ) {
      const save = this.#unsent.shift() as Save;
      if (save.run.isAborted) continue;
      saves.push(save);
      bytes += save.snapshot.text.length;
      for (const { text } of save.snapshot.pages) bytes += text.length;
    }
    return saves;
  }

  async #send(session: Session): Promise<void> {
    const saves = this.#take();
    if (saves.length === 0) return;
    this.#sent.push(saves);
    const stored = await session.save(saves).catch((error) => this.#lease.fail(session, error));
    if (!stored || !this.#sent.includes(saves)) return;

    const refused = saves.filter(({ delivery }) => stored.refused[delivery.ref]);
    if (refused.length > 0) this.#host.refused(new Set(refused.map(({ delivery }) => delivery)));
    try {
      await this.#host.replicate(session.runId, stored.replicas);
    } catch {
      await pause(REPLICA_RETRY_GAP);
      if (this.#sent.includes(saves)) this.resend();
      return;
    }
    // Whatever was sent before these is durable too.
    const durable = ([] as Save[]).concat(...this.#sent.splice(0, this.#sent.indexOf(saves) + 1));
    this.#host.saved(durable.filter(({ run }) => !run.isAborted));
    if (this.#unsent.length > 0) this.#flushSoon();
  }
}
