import { type ActionOptions, actionReaders, recorded } from '../../actions/actions.js';
import type { Catalog } from '../../storage/catalog.js';
import { type Queryable, toQuery } from '../../storage/sql-client.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { AcklineError, OptionError, TimeoutError } from '../../util/errors.js';
import { itemsOf } from '../../util/iterables.js';
import { abortSignal, callback, flag, type Reader, shape } from '../../util/options.js';
import { fenceRelays, OutboxRows, outboxesOf } from './outbox.js';
import { type Copy, type Place, placesInRedis } from './places.js';
import { replicateErase, serversOf } from './replication.js';
import { deleteSchedules, findSchedules } from './schedules.js';
import { digestOf, type EraseSelector, readSelector } from './selector.js';
import { forgetTraces } from './traces.js';

/** The options of `previewErase`. */
export interface ErasePreviewOptions {
  /**
   * The outbox's database, as `outbox.status` takes it, or a list if several feed the topic. `false`, alone or in the
   * list, leaves the rows of any outbox that is not given. Default: none.
   */
  database?: Queryable | false | readonly (Queryable | false)[];
  /** Stops early. Default: none. */
  signal?: AbortSignal;
}

/** The options of `erase`. It refuses a topic that has an outbox unless `database` gives that, or is `false`. */
export interface EraseOptions extends ErasePreviewOptions, ActionOptions {
  /** Says that you know that an erase cannot be undone. Required. */
  confirm: true;
  /** Called with the count so far, after each batch. Default: none. */
  onProgress?: (count: number) => void;
}

/** What `erase` would remove now. */
export interface ErasePreview {
  /** Messages, each counted once however many copies it has. */
  count: number;
  /**
   * The copies in each place that has any: `outbox`, `delayed`, `stream`, `retries`, `dead`, `discarded` and `receipts`.
   * `schedules` counts kept schedules, which are not in `count`.
   */
  places: Record<string, number>;
  /** How many of the messages in Redis came from an outbox. */
  outboxRows: number;
}

/** Messages that still turn up after this many passes are being published. */
const MOST_PASSES = 10;

const databases: Reader<(Queryable | false)[]> = (value, name) => {
  const all = [value].flat() as (Queryable | false)[];
  for (const db of all) if (db !== false) toQuery(db, name);
  return all;
};

const previewReaders = { database: databases, signal: abortSignal };
const readPreviewOptions = shape(previewReaders);
const readOptions = shape({
  ...previewReaders,
  ...actionReaders,
  confirm: flag,
  onProgress: callback<(count: number) => void>(),
});

type Options = ReturnType<typeof readOptions>;

const outboxRowsOf = (topic: StoredTopic, selector: EraseSelector, { database = [], signal }: Options): OutboxRows[] =>
  database.filter((db) => db !== false).map((db) => new OutboxRows(db, topic.name, selector, signal));

export async function previewErase(topic: StoredTopic, given: unknown, givenOptions: unknown): Promise<ErasePreview> {
  const [selector, options] = [readSelector(given, 'previewErase'), readPreviewOptions(givenOptions, 'previewErase')];
  const [ids, fromOutbox] = [new Set<string>(), new Set<string>()];
  const places: ErasePreview['places'] = {};
  for (const all of [outboxRowsOf(topic, selector, options), placesInRedis(topic, selector)]) {
    for await (const place of all as AsyncIterable<Place> | Place[]) {
      if (place.isRepeat) continue;
      for await (const { id, outbox } of itemsOf(place.find(), options.signal)) {
        places[place.name] = (places[place.name] ?? 0) + 1;
        ids.add(id);
        if (outbox) fromOutbox.add(id);
      }
    }
  }
  const schedules = (await findSchedules(topic, selector)).length;
  return { count: ids.size, places: { ...places, ...(schedules > 0 && { schedules }) }, outboxRows: fromOutbox.size };
}

/** One call of `erase`. */
class Erasure {
  /** Of the messages that it has removed a copy of. */
  readonly ids = new Set<string>();
  readonly #schedules = new Set<string>();
  readonly #catalog: Catalog;
  readonly #topic: StoredTopic;
  readonly #selector: EraseSelector;
  readonly #signal: AbortSignal | undefined;
  readonly #outboxes: OutboxRows[];
  readonly #mayLeaveRows: boolean;
  #outboxIds: (string | undefined)[] = [];

  constructor(catalog: Catalog, topic: StoredTopic, selector: EraseSelector, options: Options) {
    this.#catalog = catalog;
    this.#topic = topic;
    this.#selector = selector;
    this.#signal = options.signal;
    this.#outboxes = outboxRowsOf(topic, selector, options);
    this.#mayLeaveRows = options.database?.includes(false) ?? false;
  }

  /** Refuses, before anything is removed, if rows would be left unasked or a recovery could bring a message back. */
  async check(): Promise<void> {
    this.#outboxIds = await Promise.all(this.#outboxes.map((rows) => rows.identify()));
    const missing = (await outboxesOf(this.#topic)).find((id) => !this.#outboxIds.includes(id));
    if (!missing) return;
    if (!this.#mayLeaveRows) {
      const optOut = this.#outboxes.length > 0 ? 'add false to the list' : 'pass { database: false }';
      throw new OptionError(
        `Topic "${this.#topic.name}" has an outbox, which may hold rows that are not in Redis. ` +
          `${this.#askFor(missing)}, or ${optOut} to leave its rows.`,
      );
    }
    for await (const place of placesInRedis(this.#topic, this.#selector)) {
      for await (const copy of itemsOf(place.find(), this.#signal)) this.#requireDatabase(copy);
    }
  }

  async run(onBatch: () => void): Promise<void> {
    const { id } = this.#selector;
    const ids = id ? new Set([id]) : this.ids;
    for (let passes = 0; passes < MOST_PASSES; passes++) {
      const servers = await serversOf(this.#topic);
      if ((await this.#pass(onBatch)) > 0) continue;
      await forgetTraces(this.#topic, { selector: this.#selector, ids, schedules: this.#schedules });
      // After a failover, the next pass removes what the new primary still has.
      if (!(await replicateErase(this.#catalog, this.#topic, servers))) continue;
      for (const rows of this.#outboxes) await rows.forgetInInbox([...ids]);
      return;
    }
    throw new TimeoutError('Matching messages keep arriving. Stop what publishes them, and erase again.');
  }

  /** Schedules and outbox rows go first, since they would add messages to Redis. Returns how many things it found. */
  async #pass(onBatch: () => void): Promise<number> {
    this.#stopIfAborted();
    const schedules = await findSchedules(this.#topic, this.#selector);
    await deleteSchedules(this.#topic, schedules);
    for (const name of schedules) this.#schedules.add(name);

    let found = schedules.length;
    for (const rows of this.#outboxes) found += await this.#clear(rows, onBatch);
    if (this.#outboxes.length > 0) await fenceRelays(this.#topic);
    for await (const place of placesInRedis(this.#topic, this.#selector)) found += await this.#clear(place, onBatch);
    return found;
  }

  async #clear(place: Place, onBatch: () => void): Promise<number> {
    let found = 0;
    for await (const copies of place.find()) {
      this.#stopIfAborted();
      if (copies.length === 0) continue;
      for (const copy of copies) this.#requireDatabase(copy);
      await place.remove(copies);
      for (const { id } of copies) this.ids.add(id);
      found += copies.length;
      onBatch();
    }
    return found;
  }

  #stopIfAborted(): void {
    if (this.#signal?.aborted) throw new AcklineError('The erase was aborted.', 'ABORTED');
  }

  #requireDatabase({ outbox }: Copy): void {
    if (!outbox || this.#outboxIds.includes(outbox)) return;
    throw new OptionError(
      `Some of the messages came from an outbox, which has a copy of each. ${this.#askFor(outbox)}.`,
    );
  }

  #askFor(outbox: string): string {
    return this.#outboxes.length > 0 ? `Pass the database whose ackline.identity is ${outbox}` : 'Pass its database';
  }
}

export async function erase(
  topic: StoredTopic,
  given: unknown,
  givenOptions: unknown,
  catalog: Catalog,
): Promise<number> {
  const [selector, options] = [readSelector(given, 'erase'), readOptions(givenOptions, 'erase')];
  if (!options.confirm) throw new OptionError('An erase cannot be undone. To go ahead, pass { confirm: true }.');
  const erasure = new Erasure(catalog, topic, selector, options);
  await erasure.check();

  const details = digestOf(topic.name, selector);
  return recorded(topic, { action: 'erase', topic: topic.name, by: options.by, details }, async (progress) => {
    progress.count = 0;
    try {
      await erasure.run(() => {
        progress.count = erasure.ids.size;
        options.onProgress?.(progress.count);
      });
    } catch (error) {
      if (!(error instanceof AcklineError && error.code === 'ABORTED')) throw error;
      progress.isCancelled = true;
    }
    return progress.count;
  });
}
