import { randomUUID } from 'node:crypto';
import { setImmediate as afterPendingWork } from 'node:timers/promises';
import { type Connection, LONGEST_BLOCK } from '../redis/connection.js';
import type { Deployment, Purpose } from '../redis/deployment.js';
import type { Partition } from '../storage/partition.js';
import { onKey, Script } from '../storage/script.js';
import { BEFORE_ALL, isBefore } from '../storage/stream-id.js';
import type { BackgroundTasks } from '../util/background-tasks.js';
import { SECOND } from '../util/units.js';
import interruptLua from './interrupt.lua';

const INTERRUPT = new Script<unknown>(onKey('interrupt'), interruptLua, 'send');

type ReadReply = [key: string, entries: [id: string, fields: unknown][]][] | null;

/** For this long after a worker got two messages in a row, the next is expected to be for it too. */
const LONGEST_GUESS = 10 * SECOND;

/** A stream that gets an entry whenever the partition does, and the last id in it that has been seen. */
export interface Cursor {
  stream: string;
  after: string;
}

/** One worker's interest in one partition. */
export interface Watch {
  /** Asks to be woken by an entry past `cursor` or by the wake-up stream; without a cursor, by the wake-up stream alone. */
  sleep(cursor: Cursor | undefined): void;
  /** Asks not to be woken at all. */
  rest(): void;
  noteMessage(): void;
  /** The socket that is now blocked, if the next message is likely to be for this watch. What is sent on it runs next. */
  blockedConnection(): Connection | undefined;
  close(): void;
}

interface Sleeper {
  /** The key of its partition's wake-up stream. */
  wakeUp: string;
  wake: () => void;
  state: 'asleep' | 'awake' | 'resting';
  /** A worker that is woken twice without sleeping in between is busy, so this is cleared until it sleeps again. */
  cursor: Cursor | undefined;
}

/** One blocking read for many streams. It takes no message. It only wakes a worker, which then fetches. */
class Watcher {
  readonly #redis: Deployment;
  readonly #purpose: Purpose;
  readonly #interruptKey: string;
  readonly #tasks: BackgroundTasks;
  readonly #onUnused: () => void;
  readonly #sleepers = new Set<Sleeper>();
  /** The last id seen in each wake-up stream, and in the interrupt stream. */
  readonly #lastSeen = new Map<string, string>();
  #connection: Connection | undefined;
  /** The streams of the read in flight, with their ids. */
  #reading: Map<string, string> | undefined;
  #isRunning = false;
  /** Who got the last message and when, and whether it also got the one before. */
  #latest: { sleeper: Sleeper; at: number; isRepeat: boolean } | undefined;

  constructor(redis: Deployment, purpose: Purpose, interruptKey: string, tasks: BackgroundTasks, onUnused: () => void) {
    this.#onUnused = onUnused;
    this.#tasks = tasks;
    this.#redis = redis;
    this.#purpose = purpose;
    this.#interruptKey = interruptKey;
  }

  watch(partition: Partition, wake: () => void): Watch {
    const sleeper: Sleeper = { wakeUp: partition.keys.of('wakeUp'), wake, state: 'awake', cursor: undefined };
    this.#sleepers.add(sleeper);
    return {
      sleep: (cursor) => {
        // If an entry woke the worker and was not fetched, it is not for this group and must not wake it again.
        const seen = sleeper.cursor?.stream === cursor?.stream ? sleeper.cursor : undefined;
        sleeper.cursor = cursor && seen && isBefore(cursor.after, seen.after) ? seen : cursor;
        sleeper.state = 'asleep';
        if (!this.#isRunning) this.#run();
        else if (this.#reading && !covers(this.#reading, sleeper)) this.#interrupt();
      },
      rest: () => {
        sleeper.state = 'resting';
        sleeper.cursor = undefined;
      },
      noteMessage: () => {
        this.#latest = { sleeper, at: performance.now(), isRepeat: (this.#latest?.sleeper ?? sleeper) === sleeper };
      },
      blockedConnection: () => {
        const latest = this.#latest;
        const isLikely =
          latest?.sleeper === sleeper && latest.isRepeat && performance.now() - latest.at < LONGEST_GUESS;
        return isLikely && sleeper.state === 'asleep' && this.#reading ? this.#connection : undefined;
      },
      close: () => {
        this.#sleepers.delete(sleeper);
        const isShared = [...this.#sleepers].some(({ wakeUp }) => wakeUp === sleeper.wakeUp);
        if (!isShared) this.#lastSeen.delete(sleeper.wakeUp);
        if (this.#sleepers.size > 0) return;
        this.#onUnused();
        this.#redis.release(this.#purpose);
        this.#tasks.forget(this.#purpose);
      },
    };
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    let failures = 0;
    while (!this.#redis.closed.aborted && [...this.#sleepers].some(({ state }) => state === 'asleep')) {
      try {
        await this.#read();
        failures = 0;
        this.#tasks.forget(this.#purpose);
        // The fetch of a worker that has just been woken goes first.
        await afterPendingWork();
      } catch (error) {
        this.#tasks.noteFailure(this.#purpose, { what: 'Waiting for new messages' }, error);
        // The workers are woken after each failed read, so that they poll, and their own calls find out what is wrong.
        this.#reading = undefined;
        if (this.#sleepers.size > 0) await this.#redis.backOff(++failures);
        for (const sleeper of this.#sleepers) wakeSleeper(sleeper, undefined);
      }
    }
    this.#isRunning = false;
  }

  async #read(): Promise<void> {
    const connection = await this.#redis.connection(this.#purpose, this.#interruptKey);
    // Another server may number its wake-up entries differently.
    if (connection !== this.#connection) this.#lastSeen.clear();
    this.#connection = connection;

    const streams = this.#streams();
    this.#reading = streams;
    const args = ['count', 1, 'block', LONGEST_BLOCK, 'streams', ...streams.keys(), ...streams.values()];
    const reply = (await connection.send('xread', ...args)) as ReadReply;
    this.#reading = undefined;
    for (const [key, [entry]] of reply ?? []) if (entry) this.#notice(key, entry[0]);
  }

  #streams(): Map<string, string> {
    const streams = new Map([[this.#interruptKey, this.#lastSeen.get(this.#interruptKey) ?? BEFORE_ALL]]);
    for (const { wakeUp, cursor, state } of this.#sleepers) {
      if (state !== 'resting') streams.set(wakeUp, this.#lastSeen.get(wakeUp) ?? BEFORE_ALL);
      const other = cursor && streams.get(cursor.stream);
      if (cursor && (!other || isBefore(cursor.after, other))) streams.set(cursor.stream, cursor.after);
    }
    return streams;
  }

  #notice(key: string, id: string): void {
    if (key === this.#interruptKey) this.#lastSeen.set(key, id);
    for (const sleeper of this.#sleepers) {
      const { wakeUp, cursor, state } = sleeper;
      if (wakeUp === key) {
        this.#lastSeen.set(key, id);
        if (state !== 'resting') wakeSleeper(sleeper, cursor);
      } else if (cursor?.stream === key && isBefore(cursor.after, id)) {
        wakeSleeper(sleeper, state === 'asleep' ? { stream: key, after: id } : undefined);
      }
    }
  }

  /** A read cannot be changed once it is sent, so it is ended. If this fails, it ends by itself within a second. */
  #interrupt(): void {
    this.#reading = undefined;
    this.#redis
      .connection('work', this.#interruptKey)
      .then((connection) => INTERRUPT.call(connection, [this.#interruptKey], {}))
      .catch(() => {});
  }
}

function covers(streams: Map<string, string>, { wakeUp, cursor }: Sleeper): boolean {
  const reading = cursor && streams.get(cursor.stream);
  return streams.has(wakeUp) && (!cursor || (reading !== undefined && !isBefore(cursor.after, reading)));
}

function wakeSleeper(sleeper: Sleeper, cursor: Cursor | undefined): void {
  sleeper.cursor = cursor;
  sleeper.state = 'awake';
  sleeper.wake();
}

/** A bus's blocking reads: one in all or, since a Cluster reads only one slot at a time, one for each partition. */
export class Watchers {
  readonly #token = randomUUID();
  readonly #watchers = new Map<Purpose, Watcher>();
  readonly #tasks: BackgroundTasks;

  constructor(tasks: BackgroundTasks) {
    this.#tasks = tasks;
  }

  watch(partition: Partition, wake: () => void): Watch {
    const { redis, prefix } = partition.topic;
    const key = redis.kind === 'cluster' ? partition.keys.interrupt(this.#token) : `${prefix}:interrupt:${this.#token}`;
    const purpose: Purpose = `watch ${key}`;
    const watcher =
      this.#watchers.get(purpose) ??
      new Watcher(redis, purpose, key, this.#tasks, () => this.#watchers.delete(purpose));
    this.#watchers.set(purpose, watcher);
    return watcher.watch(partition, wake);
  }
}
