import { expireInGroups } from '../../maintenance/trim.js';
import { makeRoom } from '../../publish/backpressure.js';
import type { Connection } from '../../redis/connection.js';
import type { Partition } from '../../storage/partition.js';
import { MessageError } from '../../util/errors.js';
import { formatSize, MB } from '../../util/units.js';
import { commitStep, readCheckpoints, type SavedCheckpoint, sweep } from '../sql/checkpoints.js';
import { hasRowsOf, readLostLetters } from '../sql/rows.js';
import { type Batch, toBatch } from './batch.js';
import type { RelayContext } from './context.js';
import { setAside } from './set-aside.js';
import { restoreLetters, type Step, takeStep } from './step.js';

const MOST_BATCH_BYTES = MB;

/** How long a relay has to record its step in PostgreSQL before another does that for it. */
const RIVAL_TIMEOUT = 500;
const FULL_PAUSE = 100;

/** How soon a step is followed by another, since workers usually leave receipts just after rows arrive. */
const FOLLOW_UP = 100;

/** Takes the relay's steps on one partition: each first in Redis, then in PostgreSQL, under the checkpoint's token. */
export class PartitionRelay {
  readonly partition: Partition;
  /** When to take another step even with no new rows, by `performance.now()`. */
  dueAt = 0;
  /** No rows are to be offered before this time. */
  backsOffUntil = 0;
  /** Of the topic's settings, as Redis last gave it. */
  revision = 0;
  /** The checkpoint as this relay last read or wrote it. Another relay may have moved it since. */
  lastSeen: SavedCheckpoint | undefined;

  readonly #context: RelayContext;
  /** Halves while the partition is full, so that whatever room there is gets used. */
  #batchBytes = MOST_BATCH_BYTES;
  #lacksLetters = false;

  constructor(context: RelayContext, partition: Partition) {
    this.#context = context;
    this.partition = partition;
  }

  get batchBytes(): number {
    return Math.ceil(Math.min(this.#batchBytes, this.partition.limits.maxBytes / 4));
  }

  /** With no batch, it only checks the checkpoint and collects receipts. Returns whether it relayed pending rows. */
  async step(known: SavedCheckpoint, batch: Batch | undefined): Promise<boolean> {
    const { db, outbox } = this.#context;
    if (known.isSweeping) await sweep(db, known, this.#keep);
    const { maxBytes } = this.partition.limits;
    if (batch && (await this.#setAsideOversized(batch, maxBytes, "the topic's maxBytes"))) return false;

    // One socket, so that the letters and the batch that passes over them cannot land on either side of a failover.
    const connection = await this.partition.connection();
    const hasLetters = this.#lacksLetters && (await this.#restoreAllLetters(connection, known));
    const isRefused = this.#lacksLetters && !hasLetters;
    // If the number of partitions has changed, a lost row gets its position only now, so its letters go with its batch.
    const isReady = batch && !isRefused && (await this.#restoreLetters(connection, known, batch));
    const request = { outbox, known, hasLetters, batch: isReady ? batch : undefined };
    const result = await takeStep(this.partition, connection, request);
    this.#lacksLetters = result.lacksLetters === true;
    this.dueAt = known.isSweeping || known.sent < known.last ? this.backsOffUntil : Infinity;
    this.revision = result.revision;

    if (result.status === 'stepped') {
      return (await this.#record(known, result.step, result.more)) && result.step.rows !== '';
    }
    if (result.status === 'ahead') await this.#takeOver(known, result.step, result.age);
    else if (result.status === 'mismatch') await this.#recover(known, result);
    else if (batch && result.obstacle) await this.#waitForRoom(batch, result.maxmemory);
    else if (batch && !isReady) {
      // Nothing else explains the refusal, so another client has destroyed the group in the stream.
      await this.partition.restore();
      this.#backOff(FOLLOW_UP);
    }
    return false;
  }

  /** Offers the partition no rows for a while. Unlike a backoff, this asks for no step at the end. */
  deferRows(milliseconds: number): void {
    this.backsOffUntil = Math.max(this.backsOffUntil, performance.now() + milliseconds);
  }

  /** How long a delivered row is kept. */
  get #keep(): number {
    return Math.max(this.#context.keepDelivered, this.partition.limits.dedupWindow);
  }

  async #record(known: SavedCheckpoint, step: Step, hasMore: boolean): Promise<boolean> {
    const recorded = await commitStep(this.#context.db, known, step, this.#keep);
    this.lastSeen = recorded;
    const { sent, last } = step.checkpoint;
    if (sent > known.sent) this.#batchBytes = Math.min(this.#batchBytes * 2, MOST_BATCH_BYTES);
    const isUrgent = hasMore || step.regrouped || sent < last;
    this.dueAt = Math.min(this.dueAt, performance.now() + (isUrgent ? 0 : FOLLOW_UP));
    return recorded !== undefined;
  }

  /** Finishes a step that Redis has and PostgreSQL does not, unless whoever took it may still be at it. */
  async #takeOver(known: SavedCheckpoint, step: Step, age: number): Promise<void> {
    if (age < RIVAL_TIMEOUT) this.#backOff(RIVAL_TIMEOUT);
    else if (await hasRowsOf(this.#context.db, known.topic, step)) await this.#record(known, step, true);
    else await this.#recover(known, { found: step.checkpoint.token, absent: [] });
  }

  #backOff(milliseconds: number): void {
    this.backsOffUntil = performance.now() + milliseconds;
    this.dueAt = this.backsOffUntil;
  }

  async #restoreAllLetters(connection: Connection, known: SavedCheckpoint): Promise<boolean> {
    const { db, outbox } = this.#context;
    for await (const rows of readLostLetters(db, known, MOST_BATCH_BYTES)) {
      if (!(await this.#restoreLetters(connection, known, toBatch(outbox, known, rows)))) return false;
    }
    return true;
  }

  async #restoreLetters(connection: Connection, known: SavedCheckpoint, { letters }: Batch): Promise<boolean> {
    const request = { outbox: this.#context.outbox, known };
    for (const [group, lost] of letters) {
      if (!(await restoreLetters(this.partition, group, connection, request, lost))) return false;
    }
    return true;
  }

  /**
   * Redis does not have the known checkpoint. If PostgreSQL's has moved on, another relay has only taken a step.
   * Otherwise writes were lost, and the republishing begins.
   */
  async #recover(known: SavedCheckpoint, { found, absent }: { found: string; absent: string[] }): Promise<void> {
    const { db, outbox, logger } = this.#context;
    const { partition } = this;
    const current = (await readCheckpoints(db, known.topic))[known.partition];
    if (current?.token !== known.token) return this.#backOff(RIVAL_TIMEOUT);

    // Lost groups are created first, since only PostgreSQL is sure to know where each one started.
    for (const { name, start } of known.groups) {
      if (absent.includes(name)) await partition.createGroup(name, start);
    }
    await partition.restore();
    if (known.step > 0) {
      // What the groups have lost is counted now, or it would look like a second loss later.
      await expireInGroups(partition);
      await partition.noteLoss();
    }
    const result = await takeStep(partition, await partition.connection(), { outbox, known, replace: found });
    if (result.status !== 'stepped') return this.#backOff(FOLLOW_UP);

    if ((await this.#record(known, result.step, true)) && known.step > 0) {
      const where = { topic: known.topic, partition: known.partition };
      logger.warn(where, 'Redis or PostgreSQL has lost writes; republishing what Redis may lack');
    }
  }

  async #waitForRoom(batch: Batch, maxmemory = 0): Promise<void> {
    // While a message arrives, Redis holds it several times over.
    if (await this.#setAsideOversized(batch, maxmemory / 3 || Infinity, "Redis's maxmemory")) return;
    const full = await makeRoom(this.#context.catalog, this.partition, batch.bytes);
    this.#batchBytes = Math.max(1, Math.min(this.#batchBytes, batch.bytes) / 2);
    if (!full) return this.#backOff(batch.sources.length > 1 ? 0 : FULL_PAUSE);
    this.#backOff(FULL_PAUSE);
    if (batch.sources.length > 1) return;
    const fields = { topic: this.partition.topic.name, reason: full.message };
    this.#context.logger.info(fields, 'The outbox is waiting for room in Redis');
  }

  async #setAsideOversized({ sources, messages }: Batch, limit: number, setting: string): Promise<boolean> {
    const oversized = sources.filter((_, index) => (messages[index]?.outgoing.bytes ?? 0) > limit);
    if (oversized.length === 0) return false;
    const { maxBytes } = this.partition.limits;
    await this.partition.restore();
    this.dueAt = 0;
    // Someone may just have raised the limit.
    if (this.partition.limits.maxBytes > maxBytes) return true;
    const problem = `The message takes more than ${formatSize(Math.floor(limit))}, and will never fit. Raise ${setting}.`;
    await setAside(this.#context, oversized, new MessageError(problem, 'MESSAGE_TOO_LARGE'));
    return true;
  }
}
