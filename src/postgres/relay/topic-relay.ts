import { type Topic, topic } from '../../core/topic.js';
import type { Listing } from '../../storage/registry.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { OptionError } from '../../util/errors.js';
import { readCheckpoints, type SavedCheckpoint } from '../sql/checkpoints.js';
import { type Declared, readDeclarations, readLost } from '../sql/rows.js';
import { forgetTopic, readListing, saveTopic } from '../sql/topics.js';
import { toBatch } from './batch.js';
import type { RelayContext } from './context.js';
import { PartitionRelay } from './partition-relay.js';
import { PendingReader } from './pending-reader.js';
import { setAside } from './set-aside.js';
import { isNotFound } from './step.js';

/** A topic's first steps apply its rows' declaration and set up its checkpoints, and only the next one sends rows. */
const FIRST_STEPS = 3;

/** Moves one topic's rows: it reads them in order, and shares them out among the partitions. */
export class TopicRelay {
  readonly name: string;
  /** The topic in Redis, as it was last found. */
  stored: StoredTopic | undefined;
  /** False until the topic has been found or made, and again once it has been lost, deleted or changed. */
  isAttached = false;

  readonly #context: RelayContext;
  #reader: PendingReader;
  #relays: PartitionRelay[] = [];
  readonly #applied = new Set<string | null>();
  /** Whether the last round read the checkpoints, and found no pending row. */
  #isCaughtUp = false;

  constructor(context: RelayContext, name: string) {
    this.#context = context;
    this.name = name;
    this.#reader = new PendingReader(context, name);
  }

  /** When a round is needed even with no new rows, by `performance.now()`. */
  get dueAt(): number {
    return Math.min(...this.#relays.map((relay) => relay.dueAt));
  }

  /** Whether a pending row would be taken now. */
  get isAccepting(): boolean {
    return this.#relays.length === 0 || this.#relays.some((relay) => relay.backsOffUntil <= performance.now());
  }

  /** Makes the next round check every partition. */
  checkAll(): void {
    for (const relay of this.#relays) relay.dueAt = Math.min(relay.dueAt, relay.backsOffUntil);
  }

  /**
   * One step on each partition that needs it. `surveyed` saves reading the checkpoints. Returns whether there may be
   * more pending rows, or 'gone' if the topic is neither in Redis nor has rows.
   */
  async round(hasPending: boolean, surveyed?: SavedCheckpoint[]): Promise<boolean | 'gone'> {
    const wasCaughtUp = this.#isCaughtUp;
    this.#isCaughtUp = false;
    try {
      if (this.isAttached) {
        if (hasPending && wasCaughtUp && !surveyed && (await this.#stepFromMemory())) return true;
        this.#isCaughtUp = !(await this.#stepFrom(surveyed, hasPending));
        return !this.#isCaughtUp;
      }
      if (!(await this.#attach())) return 'gone';
      // These steps share one round, or no row would be sent until every other topic had been attached too.
      let more = await this.#stepFrom(undefined, hasPending);
      for (let steps = 1; more && this.isAttached && steps < FIRST_STEPS; steps++) {
        more = await this.#stepFrom(undefined, true);
      }
      return more;
    } catch (error) {
      if (isNotFound(error)) this.isAttached = false;
      throw error;
    }
  }

  /**
   * Sends the first rows after a lull without reading the checkpoints first. A partition whose checkpoint has moved
   * gives no rows, so an ordinary round must follow. Returns false, with nothing done, if it cannot be tried.
   */
  async #stepFromMemory(): Promise<boolean> {
    const remembered = this.#relays.flatMap(({ lastSeen: at }) => (at && at.sent === at.last ? [at] : []));
    if (remembered.length < this.#relays.length) return false;
    await this.#stepAll(remembered, true, { onlyBatches: true });
    return true;
  }

  async #stepFrom(surveyed: SavedCheckpoint[] | undefined, hasPending: boolean): Promise<boolean> {
    const checkpoints = surveyed ?? (await readCheckpoints(this.#context.db, this.name));
    if (checkpoints.length === this.#relays.length) return this.#stepAll(checkpoints, hasPending);
    this.isAttached = false;
    return true;
  }

  async #stepAll(checkpoints: SavedCheckpoint[], hasPending: boolean, { onlyBatches = false } = {}): Promise<boolean> {
    const { db, outbox } = this.#context;
    const now = performance.now();
    const relayOf = ({ partition }: SavedCheckpoint): PartitionRelay => this.#relays[partition] as PartitionRelay;
    for (const at of checkpoints) relayOf(at).lastSeen = at;
    const available = checkpoints.filter((at) => relayOf(at).backsOffUntil <= now);

    const open = hasPending ? available.filter((at) => at.sent === at.last) : [];
    const bytes = Math.min(...open.map((at) => relayOf(at).batchBytes));
    const reading = await this.#reader.next(open, this.#relays.length, bytes);
    const { rows, batches } = reading;
    const isAllOpen = open.length === this.#relays.length;
    const took = performance.now() - now;
    if (!(await this.#applyDeclarations(rows))) return true;

    if (isAllOpen) this.#reader.readAhead(reading, open, bytes);
    const steps = available.map(async (at) => {
      const relay = relayOf(at);
      if (at.sent < at.last) return relay.step(at, toBatch(outbox, at, await readLost(db, at, relay.batchBytes)));
      const batch = batches.get(at.partition);
      return batch !== undefined || (!onlyBatches && relay.dueAt <= now) ? relay.step(at, batch) : false;
    });
    const results = await Promise.allSettled(steps);
    const working = available.filter((_, index) => results[index]?.status === 'fulfilled').map((at) => at.partition);
    if (rows.length > 0 && working.length > 0 && working.length < available.length) {
      // The backlog of a partition that keeps failing would fill every reading, so the others get one of their own.
      const current = await readCheckpoints(db, this.name);
      const others = current.filter((at) => working.includes(at.partition));
      if (current.length === this.#relays.length) await this.#stepAll(others, true);
    }
    if ((await Promise.all(steps)).filter(Boolean).length === batches.size) this.#reader.noteRelayed();

    // The read was slow, since it had to skip the backlog of a partition that takes no rows. So the next one waits.
    if (!isAllOpen) for (const at of open) relayOf(at).deferRows(took);

    // If someone has changed the settings, the topic is attached again, which updates PostgreSQL's copy of them.
    const known = this.stored?.listing.revision ?? Infinity;
    for (const relay of this.#relays) {
      if (relay.revision > known) this.isAttached = false;
      relay.revision = 0;
    }
    return rows.length > 0;
  }

  /** Finds the topic in Redis, puts it back if Redis has lost it, or makes it as its first row describes it. */
  async #attach(): Promise<boolean> {
    const { catalog, db } = this.#context;
    const copy = await this.#readLiveCopy();
    if (copy) {
      const stored = await catalog.restore(this.name, copy);
      await Promise.all(stored.partitions.map((partition) => partition.restore()));
      await this.#adopt(stored);
      return true;
    }

    this.#applied.clear();
    while (!this.isAttached) {
      const rows = await readDeclarations(db, this.name);
      if (rows.length === 0) return false;
      await this.#applyDeclarations(rows);
    }
    return true;
  }

  /** PostgreSQL's copy of the listing. If it is that of a deleted topic, the topic is forgotten and there is none. */
  async #readLiveCopy(): Promise<Listing | undefined> {
    const { catalog, db } = this.#context;
    const copy = await readListing(db, this.name);
    if (!copy || (await catalog.deletionTime(this.name)) < copy.created) return copy;
    await forgetTopic(db, this.name, copy);
    return undefined;
  }

  async #adopt(stored: StoredTopic): Promise<void> {
    // An operator may delete the topic at any moment, so each try checks the copy and the topic in Redis for that.
    for (let isSaved = false; !isSaved; ) {
      const copy = await this.#readLiveCopy();
      await stored.restore();
      isSaved = await saveTopic(this.#context.db, stored, copy);
    }
    if (this.stored !== stored) {
      this.#relays = stored.partitions.map((partition) => new PartitionRelay(this.#context, partition));
      this.#reader = new PendingReader(this.#context, this.name);
      this.#applied.clear();
    }
    this.#context.dueWatcher.watch(stored);
    this.stored = stored;
    this.isAttached = true;
  }

  /** Stores the settings and creates the groups that rows declare. Returns whether there was nothing to do. */
  async #applyDeclarations(rows: Declared[]): Promise<boolean> {
    const first = rows.find((row) => !this.#applied.has(row.declaration));
    if (!first) return true;
    const { declaration } = first;
    try {
      await this.#adopt(await this.#open(topic(this.name, JSON.parse(declaration ?? '{}'))));
      this.#applied.add(declaration);
    } catch (error) {
      if (!(error instanceof OptionError)) throw error;
      const alike = rows.filter((row) => row.declaration === declaration);
      await setAside(this.#context, alike, error);
    }
    return false;
  }

  /** After a loss, another process may have recreated the topic with other partitions. The rows are relayed anyway. */
  async #open(declared: Topic): Promise<StoredTopic> {
    const { catalog, logger } = this.#context;
    const { partitions, ...settings } = declared.settings;
    try {
      return await catalog.open(declared);
    } catch (error) {
      if (!(error instanceof OptionError && partitions)) throw error;
      const stored = await catalog.open({ ...declared, settings });
      const fields = { topic: this.name, declared: partitions, actual: stored.partitions.length };
      logger.warn(fields, 'Outbox rows declare another number of partitions than the topic has');
      return stored;
    }
  }
}
