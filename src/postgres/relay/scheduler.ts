import { backoffDelay } from '../../core/backoff.js';
import { describeFailure } from '../../core/failure.js';
import type { SavedCheckpoint } from '../sql/checkpoints.js';
import type { RelayContext } from './context.js';
import { TopicRelay } from './topic-relay.js';

/** Each round holds a batch in memory and a client of the pool. */
const MOST_ROUNDS = 4;

export const RETRY = { base: 100, cap: 1000 };

interface Entry {
  relay: TopicRelay;
  hasPending: boolean;
  /** Checkpoints that are as new as any that this relay has seen. */
  surveyed?: SavedCheckpoint[];
  isRunning: boolean;
  endedAt: number;
  failures: number;
  retryAt: number;
  error?: string;
}

/** Gives each topic that has work a round in turn, a few at a time. A round is one step on each of its partitions. */
export class Scheduler {
  /** Set while Redis may evict keys. No round starts meanwhile. */
  isHeld = false;

  readonly #context: RelayContext;
  readonly #entries = new Map<string, Entry>();
  /** Those that have work now or at a known time, in the order in which they get their turn. */
  readonly #active = new Set<Entry>();
  readonly #rounds = new Set<Promise<void>>();

  constructor(context: RelayContext) {
    this.#context = context;
  }

  get topics(): { relay: TopicRelay; error?: string }[] {
    return [...this.#entries.values()];
  }

  notePending(name: string): void {
    this.#activate(name).hasPending = true;
  }

  /** Starts a topic's round now. Any session can send a name, so one that is not known is left to the poll. */
  wake(name: string): void {
    if (!this.#entries.has(name)) return;
    this.notePending(name);
    this.run();
  }

  /** Has every partition of a topic checked. The checkpoints were read from `readAt` on. */
  check(name: string, checkpoints: SavedCheckpoint[], readAt: number): void {
    const entry = this.#activate(name);
    entry.relay.checkAll();
    if (!entry.isRunning && entry.endedAt < readAt) entry.surveyed = checkpoints;
  }

  async settled(): Promise<void> {
    await Promise.all(this.#rounds);
  }

  #activate(name: string): Entry {
    const entry = this.#entries.get(name) ?? {
      relay: new TopicRelay(this.#context, name),
      ...{ hasPending: false, isRunning: false, endedAt: 0, failures: 0, retryAt: 0 },
    };
    this.#entries.set(name, entry);
    this.#active.add(entry);
    return entry;
  }

  /** Starts the rounds that are due. */
  run(): void {
    const now = performance.now();
    for (const entry of this.#active) {
      if (this.isHeld || this.#context.stopping.aborted || this.#rounds.size >= MOST_ROUNDS) return;
      const { relay, hasPending, isRunning, retryAt } = entry;
      if (isRunning || now < retryAt) continue;
      if (!relay.isAttached || relay.dueAt <= now || (hasPending && relay.isAccepting)) {
        const round = this.#runRound(entry).finally(() => {
          this.#rounds.delete(round);
          this.run();
        });
        this.#rounds.add(round);
      } else if (!hasPending && relay.dueAt === Infinity) {
        this.#active.delete(entry);
      }
    }
  }

  async #runRound(entry: Entry): Promise<void> {
    const { relay, hasPending, surveyed } = entry;
    const { logger, stopping } = this.#context;
    Object.assign(entry, { isRunning: true, hasPending: false, surveyed: undefined });
    let more: boolean | 'gone' = hasPending;
    try {
      more = await relay.round(hasPending, surveyed);
      if (entry.error) logger.info({ topic: relay.name }, 'The outbox relay is working again');
      Object.assign(entry, { failures: 0, error: undefined });
    } catch (thrown) {
      const error = describeFailure(thrown).message;
      entry.retryAt = performance.now() + backoffDelay(RETRY, ++entry.failures);
      // One failure is usually no more than a topic that has to be put back.
      if (entry.failures > 1 && !stopping.aborted) {
        if (!entry.error) logger.warn({ topic: relay.name, error }, 'The outbox relay is failing; retrying');
        entry.error = error;
      }
    }
    Object.assign(entry, { isRunning: false, endedAt: performance.now(), hasPending: entry.hasPending || more });
    this.#active.delete(entry);
    if (more === 'gone') this.#entries.delete(relay.name);
    else this.#active.add(entry);
  }
}
