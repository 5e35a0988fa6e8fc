import { type Action, listActions } from '../actions/actions.js';
import { handleOf, Selection } from '../dead-letters/selection.js';
import { loadLetters, refOfSerial, serialOfRef } from '../dead-letters/store.js';
import { Group } from '../storage/group.js';
import type { Partition } from '../storage/partition.js';
import type { SavedWork } from '../storage/saved.js';
import { type Attempt, type StoredMessage, toAttempts, toMessage } from '../storage/stored-message.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { isBefore } from '../storage/stream-id.js';
import { itemsOf, toArray } from '../util/iterables.js';
import { abortSignal, shape, text } from '../util/options.js';
import { readSaved } from './saved-work.js';
import { type Copy, dueTimeOf, positionsOf, searchDelayed, searchKept, searchLog, startOf } from './search.js';

/** Where a message is, for one group, and what it has saved there. */
export interface Place extends SavedWork {
  group: string;
  /**
   * `'waiting'`: read, and not with a worker. `'blocked'`: behind another message with its key. `'settled'`: the group
   * has nothing left to do with it.
   */
  state: 'delayed' | 'unread' | 'waiting' | 'blocked' | 'in-flight' | 'retrying' | 'dead' | 'discarded' | 'settled';
  /**
   * Only for a settled message that the group may not have handled. `'never-received'`: it came before the group began.
   * `'handled-or-purged'`: some of the group's letters were purged after it was published, and a purge keeps no ids.
   */
  settledAs?: 'never-received' | 'handled-or-purged';
  /** Who has it, if it is running. */
  worker?: string;
  /** When it is due, if it is delayed or retrying. */
  dueAt?: Date;
  /** Its letter, if it is dead or discarded. */
  handle?: string;
  /** The failures so far. A settled message keeps none. */
  attempts: Attempt[];
}

/** A message that `find` found. */
export interface Found {
  message: StoredMessage;
  /** By the group's name. A group has several if the id was published again or replayed. */
  places: Place[];
}

interface Trace {
  copies: Copy[];
  places: Place[];
}

interface PartitionTrace extends Trace {
  /** For each of the message's entries in the stream and each group, whether it came after the group began. */
  arrivals: { group: string; isAfterStart: boolean }[];
}

const ACTIONS_KEPT = 1000;

const readOptions = shape({ signal: abortSignal });

/** Looks in the order in which a message moves, so that one which moves meanwhile is met further on. */
class Search {
  readonly #id: string;
  readonly #signal: AbortSignal | undefined;

  constructor(id: string, signal: AbortSignal | undefined) {
    this.#id = id;
    this.#signal = signal;
  }

  async inPartition(partition: Partition): Promise<PartitionTrace> {
    const names = await partition.readGroups();
    const waiting = await toArray(itemsOf(searchDelayed(partition, this.#id), this.#signal));
    const entries = await toArray(itemsOf(searchLog(partition, this.#id), this.#signal));
    // One that came due between the two searches is in both.
    const delayed = waiting.filter((copy) => !entries.some((entry) => dueTimeOf(entry) === dueTimeOf(copy)));

    const trace: PartitionTrace = { copies: [...delayed, ...entries], places: [], arrivals: [] };
    for (const group of names) {
      const { copies, places } = await this.#inGroup(new Group(partition, group), entries);
      trace.copies.push(...copies);
      trace.places.push(...places);
      for (const { ref } of entries) {
        trace.arrivals.push({ group, isAfterStart: isBefore(await startOf(new Group(partition, group)), ref) });
      }
      for (const copy of delayed) {
        trace.places.push({ group, state: 'delayed', dueAt: new Date(dueTimeOf(copy)), attempts: [] });
      }
    }
    return trace;
  }

  async #inGroup(group: Group, entries: Copy[]): Promise<Trace> {
    const letters = await this.#letters(group);
    const kept = await toArray(itemsOf(searchKept(group, this.#id), this.#signal));
    const copies = [...letters, ...kept];
    const places = await this.#placesOf(group, copies, entries);
    if (places.length > 0) return { copies, places };
    // It may have become a letter just now, under a new ref.
    const latest = await this.#letters(group);
    return { copies: [...copies, ...latest], places: await this.#placesOf(group, latest, []) };
  }

  async #letters(group: Group): Promise<Copy[]> {
    const copies: Copy[] = [];
    for (const kind of ['dead', 'discarded'] as const) {
      const selection = new Selection([group], { id: this.#id }, { kind, signal: this.#signal });
      for await (const { serial } of selection.matches()) {
        for (const { envelope } of await loadLetters(group, [serial]))
          copies.push({ ref: refOfSerial(serial), envelope });
      }
    }
    return copies;
  }

  async #placesOf(group: Group, copies: Copy[], entries: Copy[]): Promise<Place[]> {
    const inStream = new Set(entries.map(({ ref }) => ref));
    const places: Place[] = [];
    for (const ref of new Set([...inStream, ...copies.map(({ ref }) => ref)])) {
      for (const { history, dueAt, ...position } of await positionsOf(group, ref, inStream.has(ref))) {
        const saved = position.state === 'unread' ? {} : await readSaved(group, ref);
        const place: Place = { group: group.name, ...position, ...saved, attempts: toAttempts(history) };
        if (dueAt !== undefined) place.dueAt = new Date(dueAt);
        if (place.state === 'dead' || place.state === 'discarded') place.handle = handleOf(group, serialOfRef(ref));
        places.push(place);
      }
    }
    return places;
  }
}

/** Nothing is stored of a settled message, so how it ended is worked out from what operators have done since. */
function settledPlace(group: string, traces: PartitionTrace[], actionsSince: Action[]): Place {
  const place: Place = { group, state: 'settled', attempts: [] };
  const has = (name: Action['action']): boolean =>
    actionsSince.some((done) => done.group === group && done.action === name);
  const arrivals = traces.flatMap((trace) => trace.arrivals).filter((arrival) => arrival.group === group);
  const cameTooEarly = arrivals.length > 0 && !arrivals.some(({ isAfterStart }) => isAfterStart);
  if (cameTooEarly && !has('replay')) return { ...place, settledAs: 'never-received' };
  return has('purge') ? { ...place, settledAs: 'handled-or-purged' } : place;
}

export async function find(topic: StoredTopic, id: unknown, options: unknown): Promise<Found | undefined> {
  const search = new Search(text(256)(id, 'The id of a message'), readOptions(options, 'find').signal);
  const traces: PartitionTrace[] = [];
  for (const partition of topic.partitions) traces.push(await search.inPartition(partition));
  const [copy] = traces.flatMap((trace) => trace.copies);
  if (!copy) return undefined;

  const message = toMessage(copy.envelope);
  const actions = await listActions(topic, { topic: topic.name, limit: ACTIONS_KEPT });
  const actionsSince = actions.filter(({ at }) => at >= message.publishedAt);
  const groups = [...new Set(topic.partitions.flatMap((partition) => partition.groups))].sort();
  const places = groups.flatMap((group): Place[] => {
    const own = traces.flatMap((trace) => trace.places).filter((place) => place.group === group);
    return own.length > 0 ? own : [settledPlace(group, traces, actionsSince)];
  });
  return { message, places };
}
