import { Group } from '../../storage/group.js';
import type { GroupList, Partition } from '../../storage/partition.js';
import { fromLua, type LuaList, ON_GROUP, ON_PARTITION, Script } from '../../storage/script.js';
import type { StoredTopic } from '../../storage/stored-topic.js';
import { NotFoundError } from '../../util/errors.js';
import { chunksOf } from '../../util/iterables.js';
import groupLua from './group.lua';
import partitionLua from './partition.lua';
import type { EraseSelector } from './selector.js';
import streamLua from './stream.lua';

/** One stored copy of a message that is to be erased. */
export interface Copy {
  /** What the place that has it calls it. */
  ref: string;
  id: string;
  /** In Redis, the id of the outbox that it came from. */
  outbox?: string;
}

/** Somewhere that copies of messages are kept. */
export interface Place {
  name: 'outbox' | 'delayed' | 'stream' | 'retries' | 'dead' | 'discarded' | 'results' | 'receipts';
  /** It has been searched before in this pass, so a preview does not count it again. */
  isRepeat?: true;
  /** Each bounded step yields, even with nothing. */
  find(): AsyncGenerator<Copy[]>;
  remove(copies: Copy[]): Promise<void>;
}

type Search = Script<{ copies: LuaList<Copy>; rest?: unknown }>;

const FIND_DELAYED: Search = new Script(ON_PARTITION, partitionLua, 'find_delayed');
const FIND_IN_STREAM: Search = new Script(ON_PARTITION, streamLua, 'find');
const FIND_IN_GROUP: Search = new Script(ON_GROUP, groupLua, 'find');
const FIND_RESULTS: Search = new Script(ON_GROUP, groupLua, 'find_results');
const FIND_RECEIPTS: Search = new Script(ON_PARTITION, partitionLua, 'find_receipts');
const REMOVE_DELAYED = new Script<unknown>(ON_PARTITION, partitionLua, 'remove_delayed');
const REMOVE_RESULTS = new Script<unknown>(ON_GROUP, groupLua, 'remove_results');
const REMOVE_RECEIPTS = new Script<unknown>(ON_PARTITION, partitionLua, 'remove_receipts');
const REMOVE_FROM_GROUP = new Script<{ refs: LuaList<string>; from?: string }>(ON_GROUP, groupLua, 'remove');
const DELETE_ENTRIES = new Script<{ lacksGroups?: GroupList; needed: Record<string, string[]> }>(
  ON_PARTITION,
  streamLua,
  'delete',
);

/** These keep one script call short. Deleting an entry takes a check in each group. */
const BATCH = 40;
const MOST_CHECKS = 400;

const GROUP_INDEXES = { retries: 'ages', dead: 'dead', discarded: 'discarded' } as const;

/** A group that is deleted meanwhile takes its messages with it. */
export function unlessDeleted(error: unknown): undefined {
  if (!(error instanceof NotFoundError)) throw error;
}

/** The places of one partition. */
class PartitionPlaces {
  readonly #partition: Partition;
  readonly #selector: EraseSelector;
  /** By name, each group and where its last search of a key's queue ended; see `KeyQueues.unlink`. */
  readonly #groups = new Map<string, { group: Group; from?: string }>();

  constructor(partition: Partition, selector: EraseSelector) {
    this.#partition = partition;
    this.#selector = selector;
  }

  /** In the order in which messages move, so that one which moves on is met again. */
  async *inOrder(): AsyncGenerator<Place> {
    yield this.#inPartition('delayed', FIND_DELAYED, REMOVE_DELAYED);
    yield {
      name: 'stream',
      find: () => this.#search(this.#partition, FIND_IN_STREAM),
      remove: (copies) => this.#deleteEntries(copies.map(({ ref }) => ref)),
    };
    for (const group of await this.#partition.readGroups()) {
      for (const name of ['retries', 'dead', 'discarded'] as const) yield this.#inGroup(name, group);
      // A redrive may meanwhile have moved a letter back to the retries.
      yield { ...this.#inGroup('retries', group), isRepeat: true };
      yield this.#results(new Group(this.#partition, group));
    }
    yield this.#inPartition('receipts', FIND_RECEIPTS, REMOVE_RECEIPTS);
  }

  #inPartition(name: Place['name'], search: Search, removal: Script<unknown>): Place {
    return {
      name,
      find: () => this.#search(this.#partition, search),
      remove: async (all) => {
        for (const copies of chunksOf(all, BATCH))
          await this.#partition.run(removal, { selector: this.#selector, copies });
      },
    };
  }

  #inGroup(name: keyof typeof GROUP_INDEXES, group: string): Place {
    return {
      name,
      find: () => this.#search(new Group(this.#partition, group), FIND_IN_GROUP, GROUP_INDEXES[name]),
      remove: (copies) =>
        this.#removeFromGroup(
          group,
          copies.map(({ ref }) => ref),
        ),
    };
  }

  #results(group: Group): Place {
    return {
      name: 'results',
      find: () => this.#search(group, FIND_RESULTS),
      remove: async (all) => {
        for (const copies of chunksOf(all, BATCH)) await group.run(REMOVE_RESULTS, { copies }).catch(unlessDeleted);
      },
    };
  }

  async *#search(owner: Partition | Group, script: Search, index?: string): AsyncGenerator<Copy[]> {
    let rest: unknown;
    do {
      const step = owner.run(script, { selector: this.#selector, index, rest });
      const reply = await (owner instanceof Group ? step.catch(unlessDeleted) : step);
      yield fromLua(reply?.result.copies);
      rest = reply?.result.rest;
    } while (rest);
  }

  /** The script refuses an entry that a group has pending. That is removed from the group, and tried again. */
  async #deleteEntries(all: string[]): Promise<void> {
    const partition = this.#partition;
    for (const batch of chunksOf(all, Math.ceil(MOST_CHECKS / (partition.groups.length + 4)))) {
      for (let refs = batch; refs.length > 0; ) {
        const names = partition.groups;
        const keys = names.flatMap((name) => [
          partition.keys.ofGroup('state', name),
          partition.keys.ofGroup('records', name),
        ]);
        const { result } = await partition.run(DELETE_ENTRIES, { selector: this.#selector, refs, names }, keys);
        if (result.lacksGroups) {
          partition.noteGroups(result.lacksGroups);
          continue;
        }
        for (const [name, needed] of Object.entries(result.needed)) await this.#removeFromGroup(name, needed);
        refs = [...new Set(Object.values(result.needed).flat())];
      }
    }
  }

  async #removeFromGroup(name: string, all: string[]): Promise<void> {
    const known = this.#groups.get(name) ?? { group: new Group(this.#partition, name) };
    this.#groups.set(name, known);
    // When one message is erased, those behind it with its key may run. For a key or a tenant, they are erased next.
    const request = { selector: this.#selector, isLast: this.#selector.id !== undefined };
    for (const batch of chunksOf(all, BATCH)) {
      for (let refs = batch; refs.length > 0; ) {
        const removal = known.group.runWithWorkers(REMOVE_FROM_GROUP, { ...request, refs, from: known.from });
        const rest = (await removal.catch(unlessDeleted))?.result;
        [refs, known.from] = [fromLua(rest?.refs), rest?.from];
      }
    }
  }
}

/**
 * Every place of a topic in Redis. All partitions are searched, since another program may have written to any, and the
 * one in which the messages belong comes first.
 */
export async function* placesInRedis(topic: StoredTopic, selector: EraseSelector): AsyncGenerator<Place> {
  const home = topic.partitionFor(selector, selector.id) ?? 0;
  for (const partition of [...topic.partitions.slice(home), ...topic.partitions.slice(0, home)]) {
    yield* new PartitionPlaces(partition, selector).inOrder();
  }
}
