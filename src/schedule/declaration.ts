import { randomUUID } from 'node:crypto';
import type { Reserve } from '../maintenance/trim.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { ON_SCHEDULES, scheduleKeys } from '../storage/schedule-keys.js';
import { Script } from '../storage/script.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { BackpressureError, MessageError } from '../util/errors.js';
import { formatSize, SECOND } from '../util/units.js';
import declareLua from './declare.lua';
import { type Durably, holdupForRoom, writeDurably } from './durable.js';
import type { Copy } from './locate.js';
import { finishMove } from './move.js';
import type { Definition } from './options.js';
import { type Place, placeOf, type StoredSchedule } from './stored.js';
import { timetableOf } from './timing.js';

type Declared =
  | { status: 'declared'; schedule: StoredSchedule }
  | { status: 'withdrawn' }
  | { status: 'misdated'; from: number }
  | { status: 'full'; bytes: number; reserve?: Reserve }
  | { status: 'crowded' };

type Elsewhere = { status: 'absent' | 'deleted' | 'withdrawn' | 'outranked' | 'found'; schedule?: StoredSchedule };

/** What a declaration has learnt from the other partitions. */
type Standing = { rank: number | undefined; isDeletedElsewhere: boolean };

const DECLARE = new Script<Durably<Declared>>(ON_SCHEDULES, declareLua, 'declare');
const LOOK = new Script<Elsewhere>(ON_SCHEDULES, declareLua, 'look');

/** How one bus is known to Redis. Of two that declare a schedule, the one with the lower age counts. */
export class Identity {
  readonly #id = randomUUID();
  readonly #born = performance.now();

  get request(): { ticker: string; age: number } {
    return { ticker: this.#id, age: Math.floor(performance.now() - this.#born) };
  }
}

/** One process's declaration of one schedule. */
export class Declaration {
  readonly name: string;
  readonly partition: Partition;
  /** When the schedule has to be looked at next, by the server's clock. */
  dueAt = Infinity;
  /** When to store the declaration again, on the clock of `performance.now()`. */
  renewAt = Infinity;

  readonly #catalog: Catalog;
  readonly #identity: Identity;
  readonly #topic: StoredTopic;
  readonly #definition: Definition;
  #storedAt: number | undefined;
  #place: Place | undefined;

  constructor(catalog: Catalog, identity: Identity, topic: StoredTopic, definition: Definition) {
    this.name = definition.name;
    this.partition = topic.partitions[topic.partitionFor(definition) as number] as Partition;
    this.#catalog = catalog;
    this.#identity = identity;
    this.#topic = topic;
    this.#definition = definition;
    requireFit(definition, this.partition);
  }

  /** Remembers where the schedule stands. */
  note(schedule: StoredSchedule): void {
    this.dueAt = schedule.dueAt ?? Infinity;
    this.#place = placeOf(schedule);
  }

  /**
   * Stores the declaration unless a newer process's counts, and returns the schedule as it then is. Every later call is
   * a renewal, which returns nothing if the schedule has been deleted or replaced by a kept one.
   */
  async store(): Promise<StoredSchedule | undefined> {
    const { renewAt } = this;
    const found = await this.#lookElsewhere();
    if (found.some(({ status }) => status === 'withdrawn')) return undefined;
    const newer = found.find(({ status }) => status === 'outranked')?.schedule;
    if (newer) return this.#giveWayTo(newer);

    const copy = await this.#takeName(found);
    if (!copy) return undefined;
    if (copy.partition !== this.partition) return this.#giveWayTo(copy.schedule);
    // The ticker does not have a new declaration yet, and may hear of a change before it does. One renewal covers that.
    if (this.#storedAt === undefined) this.renewAt = 0;
    // If the ticker has asked for another renewal meanwhile, that still stands.
    else if (this.renewAt === renewAt) this.renewAt = Infinity;
    this.#storedAt ??= performance.now();
    this.note(copy.schedule);
    return copy.schedule;
  }

  /** A newer process's copy on another partition counts. Nothing announces its end here, so this tries again soon. */
  #giveWayTo(schedule: StoredSchedule): StoredSchedule {
    [this.dueAt, this.renewAt, this.#place] = [Infinity, performance.now() + SECOND, placeOf(schedule)];
    this.#storedAt ??= performance.now();
    return schedule;
  }

  /** Stores a copy that outranks those elsewhere, which fire until it has room. Returns the copy that stays. */
  async #takeName(found: Elsewhere[]): Promise<Copy | undefined> {
    const elsewhere = found.flatMap(({ schedule }) => schedule ?? []);
    const highest = Math.max(0, ...elsewhere.map(({ rank }) => rank));
    const schedule = await this.#declare({
      rank: this.#topic.partitions.length > 1 ? highest + 1 : undefined,
      isDeletedElsewhere: found.some(({ status }) => status === 'deleted'),
    });
    if (!schedule) return undefined;
    const copy = { partition: this.partition, schedule };
    return schedule.suspended || elsewhere.length > 0 ? finishMove(this.#catalog, this.#topic, this.name, copy) : copy;
  }

  get #request(): object {
    const { name, keep } = this.#definition;
    return { name, keep, isRenewal: this.#storedAt !== undefined, ...this.#identity.request };
  }

  /** What the topic's other partitions have under this name. */
  async #lookElsewhere(): Promise<Elsewhere[]> {
    const others = this.#topic.partitions.filter((partition) => partition !== this.partition);
    const replies = await Promise.all(others.map((other) => other.run(LOOK, this.#request, scheduleKeys(other))));
    return replies.map(({ result }) => result);
  }

  async #declare(standing: Standing, corrected?: number): Promise<StoredSchedule | undefined> {
    const { message, ...definition } = this.#definition;
    const from = corrected ?? (await this.partition.connection()).clock.read();
    const request = {
      ...definition,
      ...this.#request,
      ...standing,
      place: this.#place,
      from,
      next: timetableOf(JSON.parse(definition.timing)).after(from),
      isCorrected: corrected !== undefined,
      declaredFor: this.#storedAt === undefined ? 0 : Math.floor(performance.now() - this.#storedAt),
    };
    const result = await writeDurably<Declared>(this.#catalog, this.partition, DECLARE, request, [message]);
    switch (result.status) {
      case 'declared':
        return result.schedule;
      case 'withdrawn':
        return undefined;
      case 'misdated':
        return this.#declare(standing, result.from);
      case 'full':
        throw await holdupForRoom(this.#catalog, this.partition, result.bytes, result.reserve);
      case 'crowded':
        throw new BackpressureError(
          `Schedule "${this.name}" is refused, because schedules may take only half of the maxBytes of topic ` +
            `"${this.#topic.name}". Delete some, or raise maxBytes.`,
        );
    }
  }
}

/** Its ticks must fit in a partition of which schedules take half. */
function requireFit({ name, bytes }: Definition, { limits }: Partition): void {
  if (bytes <= limits.maxBytes / 4) return;
  throw new MessageError(
    `Schedule "${name}" takes ${formatSize(bytes)}, which is over a quarter of the ${formatSize(limits.maxBytes)} ` +
      "that a partition of this topic holds. Raise the topic's maxBytes.",
    'MESSAGE_TOO_LARGE',
  );
}
