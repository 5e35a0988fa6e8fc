import { isDeepStrictEqual } from 'node:util';
import type { SavedCheckpoint } from '../sql/checkpoints.js';
import { type OutboxRow, readFollowing, readPending } from '../sql/rows.js';
import { type Batch, toBatch } from './batch.js';
import type { RelayContext } from './context.js';

/** Pending rows in their order, and the same rows as a batch for each partition that has any. */
export interface Reading {
  rows: OutboxRow[];
  batches: Map<number, Batch>;
}

/** A reading of fewer rows is unlikely to have a backlog behind it. */
const FEWEST_IN_BACKLOG = 200;

/** The parts of a checkpoint that a batch depends on. */
const basisOf = ({ last, groups, erasedAt }: SavedCheckpoint): unknown => [last, groups, erasedAt];

/** Reads a topic's pending rows. In a backlog it prepares each reading while the one before is being relayed. */
export class PendingReader {
  readonly #context: RelayContext;
  readonly #topic: string;
  /** A reading, and the checkpoints that it is made for. */
  #ahead: { at: SavedCheckpoint[]; reading: Promise<Reading | undefined> } | undefined;
  #isLastRelayed = false;

  constructor(context: RelayContext, topic: string) {
    this.#context = context;
    this.#topic = topic;
  }

  /** The next rows for the `open` partitions, of `count` in all. */
  async next(open: SavedCheckpoint[], count: number, bytes: number): Promise<Reading> {
    const { db, waiting } = this.#context;
    // What was read ahead is next only if the reading before it, and nothing else, has been relayed since, and
    // no row has been erased.
    const isInStep = this.#isLastRelayed && isDeepStrictEqual(this.#ahead?.at.map(basisOf), open.map(basisOf));
    const early = isInStep ? await this.#ahead?.reading : undefined;
    this.#ahead = undefined;
    this.#isLastRelayed = false;

    const read = async (): Promise<OutboxRow[]> =>
      open.length > 0 ? readPending(db, waiting.bookmark, open, count, bytes) : [];
    return early?.rows.length ? early : this.#byPartition(await read(), open, count);
  }

  /** Starts on the reading that follows one made for all partitions. */
  readAhead({ rows, batches }: Reading, checkpoints: SavedCheckpoint[], bytes: number): void {
    if (rows.length < FEWEST_IN_BACKLOG) return;
    const at = checkpoints.map((before) => {
      const { last } = batches.get(before.partition) ?? before;
      return { ...before, sent: last, last };
    });
    const { db, waiting } = this.#context;
    const following = readFollowing(db, waiting.bookmark, this.#topic, rows, bytes);
    this.#ahead = {
      at,
      reading: following.then((next) => this.#byPartition(next, at, at.length)).catch(() => undefined),
    };
  }

  /** Says that this relay has added and recorded every batch of the last reading. */
  noteRelayed(): void {
    this.#isLastRelayed = true;
  }

  #byPartition(rows: OutboxRow[], checkpoints: SavedCheckpoint[], count: number): Reading {
    const batches = new Map<number, Batch>();
    for (const at of checkpoints) {
      const own = rows.filter(({ slot }) => slot % count === at.partition);
      if (own.length > 0) batches.set(at.partition, toBatch(this.#context.outbox, at, own));
    }
    return { rows, batches };
  }
}
