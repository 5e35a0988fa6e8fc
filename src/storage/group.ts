import { randomUUID } from 'node:crypto';
import type { Connection } from '../redis/connection.js';
import controlsLua from './controls.lua';
import { PARTITION_KEYS } from './keys.js';
import lifecycleLua from './lifecycle.lua';
import type { Partition } from './partition.js';
import { AROUND_GROUP, fromLua, type LuaList, ON_GROUP, Query, type Reply, Script } from './script.js';
import { lastIdBefore } from './stream-id.js';

const COUNT_UNREAD = new Query<{ done: boolean; count?: object; unread?: number }>(
  ON_GROUP,
  controlsLua,
  'count_unread',
);
const PAUSE = new Script<unknown>(ON_GROUP, controlsLua, 'pause');
const REPLAY = new Script<unknown>(ON_GROUP, controlsLua, 'replay');
const DELETE = new Script<{ done: boolean; workers?: LuaList<string> }>(AROUND_GROUP, lifecycleLua, 'delete_group');

/** The bytes that a topic stores for a group's sake, by kind. */
export interface GroupUsage {
  /** Messages that it has yet to settle, and that have not failed. */
  backlog: number;
  /** Retries, dead letters and discards. */
  failures: number;
  /** The idempotency keys that it has handled. */
  idempotency: number;
  /** The saved steps and checkpoints of its messages and letters. */
  steps: number;
  /** The outcomes of tracked messages and requests. */
  results: number;
}

export const totalOf = ({ backlog, failures, idempotency, steps, results }: GroupUsage): number =>
  backlog + failures + idempotency + steps + results;

/** One group on one partition. */
export class Group {
  readonly partition: Partition;
  readonly name: string;
  readonly #keys: string[];
  /** The workers that a script last said the group has. */
  #workers: string[] = [];

  constructor(partition: Partition, name: string) {
    this.partition = partition;
    this.name = name;
    this.#keys = partition.groupKeys(name);
  }

  /** One call, on the given socket. A script that concerns a worker also gets that worker's `held` set. */
  call<Result>(
    connection: Connection,
    script: Script<Result>,
    request: object,
    worker?: string,
  ): Promise<Reply<Result>> {
    const keys = worker ? [...this.#keys, this.partition.keys.held(worker)] : this.#keys;
    return this.partition.call(connection, script, Object.assign({ group: this.name, worker }, request), keys);
  }

  /** A call that is repeated through an outage, and that restores the group if it finds it lost. */
  run<Result>(script: Script<Result>, request: object = {}, worker?: string): Promise<Reply<Result>> {
    return this.partition.withRetry(async () => this.call(await this.partition.connection(), script, request, worker));
  }

  /** As `run`, but with every worker's `held` set, for a script that has to know who holds what; see queue/places.lua. */
  async runWithWorkers<Result>(script: Script<Result>, request: object): Promise<Reply<Result>> {
    const { partition, name } = this;
    for (;;) {
      const workers = this.#workers;
      const keys = [...this.#keys, ...workers.map((worker) => partition.keys.held(worker))];
      const reply = await partition.run(script, { ...request, group: name, workers }, keys);
      const { lacksWorkers } = reply.result as { lacksWorkers?: string[] };
      if (!lacksWorkers) return reply;
      this.#workers = lacksWorkers;
    }
  }

  /** Counts the unread entries one by one. Returns their number, unless it turned out to need no counting. */
  async countUnread(): Promise<number | undefined> {
    for (let count: object | undefined; ; ) {
      const { result } = await this.run(COUNT_UNREAD, { count });
      if (result.done) return result.unread;
      count = result.count;
    }
  }

  async setPaused(paused: boolean): Promise<void> {
    await this.run(PAUSE, { paused });
  }

  /** Makes the group read again what was added from a time on. */
  async replay(from: number): Promise<void> {
    await this.run(REPLAY, { after: lastIdBefore(from), token: randomUUID() });
    await this.countUnread();
  }

  async delete(): Promise<void> {
    const { partition } = this;
    for (let workers: string[] = []; ; ) {
      const request = { group: this.name, workers, firstKey: PARTITION_KEYS.length + 1 };
      const keys = [...this.#keys, ...workers.map((worker) => partition.keys.held(worker))];
      const { result } = await partition.run(DELETE, request, keys);
      if (result.done) break;
      workers = fromLua(result.workers);
    }
    partition.noteGroups([this.name, 'deleted']);
  }
}
