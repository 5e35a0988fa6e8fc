import { fromLua, type LuaList, ON_PARTITION, Script } from '../../storage/script.js';
import { DELETE, DELETE_FROM_INBOX, FIND, IDENTITY, PAGE } from '../../storage/sql/erase.js';
import { readFrom, TRANSACTION_ID, writeTo } from '../../storage/sql/transaction.js';
import { hasCode, type Queryable, SERIALIZATION_FAILURE } from '../../storage/sql-client.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { OptionError, TimeoutError } from '../../util/errors.js';
import { chunksOf } from '../../util/iterables.js';
import { pause } from '../../util/timers.js';
import { SECOND } from '../../util/units.js';
import partitionLua from './partition.lua';
import type { Copy, Place } from './places.js';
import type { EraseSelector } from './selector.js';

const LIST_OUTBOXES = new Script<{ outboxes: LuaList<string> }>(ON_PARTITION, partitionLua, 'list_outboxes');
const FENCE_RELAYS = new Script<unknown>(ON_PARTITION, partitionLua, 'fence_relays');

const LOCKED_PAUSE = 100;
const LONGEST_LOCK = 30 * SECOND;

/** PostgreSQL refuses this character, so no row has it. */
const hasNul = (text: string | undefined): boolean => text?.includes('\0') ?? false;

/** The selected rows of one database's outbox, in every state. */
export class OutboxRows implements Place {
  readonly name = 'outbox';
  readonly #db: Queryable;
  readonly #topic: string;
  readonly #selector: EraseSelector;
  readonly #signal: AbortSignal | undefined;

  constructor(db: Queryable, topic: string, selector: EraseSelector, signal: AbortSignal | undefined) {
    this.#db = db;
    this.#topic = topic;
    this.#selector = selector;
    this.#signal = signal;
  }

  /** The id of the outbox. It refuses a client in a transaction, whose deletes a relay would not see in time. */
  async identify(): Promise<string | undefined> {
    const read = async (text: string) => (await readFrom<{ id: string }>(this.#db, text))[0]?.id;
    const [first, second] = [await read(TRANSACTION_ID), await read(TRANSACTION_ID)];
    if (first !== second) return read(IDENTITY);
    throw new OptionError('erase cannot be part of a transaction. Pass a pool as the database.');
  }

  async *find(): AsyncGenerator<Copy[]> {
    const { id, tenant, key } = this.#selector;
    if ([id, tenant, key].some(hasNul)) return;
    for (let after: string | undefined = '0'; after; ) {
      const rows: Copy[] = await readFrom(this.#db, FIND, this.#topic, after, id ?? null, tenant ?? null, key ?? null);
      yield rows;
      after = rows[PAGE - 1]?.ref;
    }
  }

  /** A timer's row is locked for as long as a transaction that cancels or replaces it is open. */
  async remove(copies: Pick<Copy, 'ref'>[]): Promise<void> {
    const deadline = performance.now() + LONGEST_LOCK;
    for (let left = copies; left.length > 0 && !this.#signal?.aborted; ) {
      if (performance.now() > deadline)
        throw new TimeoutError('An open transaction has one of the rows locked. Erase again when it has ended.');
      try {
        left = await writeTo(this.#db, DELETE, this.#topic, `{${left.map(({ ref }) => ref)}}`);
      } catch (error) {
        // A session of the caller's may be at a stricter isolation level, where a relay's step makes the delete fail.
        if (!hasCode(error, SERIALIZATION_FAILURE)) throw error;
      }
      if (left.length > 0) await pause(LOCKED_PAUSE, this.#signal);
    }
  }

  /** Call it only once no copy can come back from Redis, since one that then ran would repeat its effects. */
  async forgetInInbox(all: string[]): Promise<void> {
    for (const ids of chunksOf(all, PAGE)) {
      await writeTo(this.#db, DELETE_FROM_INBOX, this.#topic, JSON.stringify(ids.filter((id) => !hasNul(id))));
    }
  }
}

/** The ids of the outboxes that have fed a topic. */
export async function outboxesOf({ partitions }: StoredTopic): Promise<string[]> {
  const replies = await Promise.all(partitions.map((partition) => partition.run(LIST_OUTBOXES)));
  return replies.flatMap(({ result }) => fromLua(result.outboxes));
}

/** Makes Redis refuse every batch that a relay has read until now, since it may hold erased rows. */
export async function fenceRelays({ partitions }: StoredTopic): Promise<void> {
  await Promise.all(partitions.map((partition) => partition.run(FENCE_RELAYS)));
}
