import { Holdup } from '../publish/holdup.js';
import { describeOverdue, type Overdue } from '../stats/schedule-report.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { ON_SCHEDULES, scheduleKeys } from '../storage/schedule-keys.js';
import { fromLua, type LuaList, Script } from '../storage/script.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { BackgroundTasks } from '../util/background-tasks.js';
import { NotFoundError } from '../util/errors.js';
import { Alarm, within } from '../util/timers.js';
import { MINUTE, SECOND } from '../util/units.js';
import type { Declaration, Identity } from './declaration.js';
import { finishMove } from './move.js';
import type { WithMessage } from './stored.js';
import tickLua from './tick.lua';
import { TickBatch } from './ticks.js';

interface Poll {
  wall: number;
  skew: number;
  revision?: string;
  schedules: LuaList<WithMessage>;
  /** The names that were asked for, and are gone. */
  absent: LuaList<string>;
  /** The names whose moves have been left unfinished. */
  moves: LuaList<string>;
  /** When there is next something to do for kept schedules. */
  pollAt?: number;
  overdue?: Overdue;
}

const POLL = new Script<Poll>(ON_SCHEDULES, tickLua, 'poll');
const LEAVE = new Script<unknown>(ON_SCHEDULES, tickLua, 'leave');

const POLL_GAP = SECOND;
const RETRY_GAP = 250;
/** Keeps one round short, however many schedules the process declares. */
const MOST_PER_ROUND = 100;
const OVERDUE_WARNING = MINUTE;
/** As in tickers.lua, which can tell only when every ticker has been silent. */
const LONGEST_SILENCE = MINUTE;

const causeOf = (error: unknown): unknown => (error instanceof Holdup ? error.cause : error);

/** Fires the schedules of one partition: those that this process declares, and those that are kept. */
export class Ticker {
  readonly declarations = new Map<string, Declaration>();
  readonly #catalog: Catalog;
  readonly #identity: Identity;
  readonly #topic: StoredTopic;
  readonly #partition: Partition;
  readonly #onDeleted: () => void;
  readonly #tasks: BackgroundTasks;
  readonly #alarm = new Alarm(() => this.#run());
  readonly #startedAt = performance.now();
  /** The server's clock less `performance.now()`, as of the last poll. It is unknown until Redis knows this ticker. */
  #offset: number | undefined;
  /** By the server's clock: when it last polled, and when it did so after a long silence. */
  #polledAt = Infinity;
  #resumedAt = 0;
  #revision: string | undefined;
  #overdue: Overdue | undefined;
  #hasLease = false;
  #isRunning = false;
  #wasWoken = false;
  #isStopped = false;

  /** `onDeleted` is called if the topic is deleted. */
  constructor(catalog: Catalog, identity: Identity, topic: StoredTopic, partition: Partition, onDeleted: () => void) {
    this.#catalog = catalog;
    this.#identity = identity;
    this.#topic = topic;
    this.#partition = partition;
    this.#onDeleted = onDeleted;
    this.#tasks = new BackgroundTasks(catalog.redis.logger, { topic: partition.topic.name });
    this.#alarm.set(0);
  }

  get warnings(): string[] {
    const overdue = this.#overdue && this.#overdue.forMs >= OVERDUE_WARNING ? this.#overdue : undefined;
    return [...this.#tasks.warnings, ...(overdue ? [describeOverdue(this.#partition.topic.name, overdue)] : [])];
  }

  /** A declaration has just been stored, which gave this ticker a lease. The schedule is due at a time. */
  expect(dueAt: number): void {
    this.#hasLease = true;
    this.#alarm.keepAlive(this.declarations.size > 0);
    this.#alarm.set(this.#offset === undefined ? 0 : dueAt - this.#offset);
  }

  /** Gives up the lease, so that an older process's declarations count at once. Failing that, the lease runs out. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#alarm.clear();
    if (!this.#hasLease) return;
    const partition = this.#partition;
    const leaving = partition
      .connection()
      .then((connection) => partition.call(connection, LEAVE, this.#identity.request, scheduleKeys(partition)));
    await within<unknown>(SECOND, leaving, () => {}).catch(() => {});
  }

  async #run(): Promise<void> {
    if (this.#isRunning) {
      this.#wasWoken = true;
      return;
    }
    this.#isRunning = true;
    const nextRound = await this.#attempt('poll', 'Reading schedules', () => this.#round());
    const at = this.#wasWoken ? 0 : (nextRound ?? Infinity);
    [this.#isRunning, this.#wasWoken] = [false, false];
    // A kept schedule outlives this process, so it is no reason to stay.
    this.#alarm.keepAlive(this.declarations.size > 0);
    if (!this.#isStopped) this.#alarm.set(Math.min(at, performance.now() + POLL_GAP));
  }

  /** Returns when the next round is needed, on the clock of `performance.now()`. */
  async #round(): Promise<number> {
    if (!this.#isStopped) this.#tasks.retry();
    if ((this.declarations.size === 0 && !(await this.#hasSchedules())) || this.#isStopped) {
      this.#overdue = undefined;
      for (const task of ['fire', 'compute']) this.#tasks.forget(task);
      return Infinity;
    }
    const poll = await this.#poll();
    const isStuck = !(await this.#attempt('fire', "Publishing a schedule's tick", () => this.#fire(poll)));
    this.#renew();
    for (const name of fromLua(poll.moves)) {
      this.#inBackground(`move ${name}`, 'Moving a schedule', () => finishMove(this.#catalog, this.#topic, name));
    }

    let [dueAt, renewAt] = [poll.pollAt ?? Infinity, Infinity];
    for (const declaration of this.declarations.values()) {
      dueAt = Math.min(dueAt, declaration.dueAt);
      renewAt = Math.min(renewAt, declaration.renewAt);
    }
    return Math.min(renewAt, Math.max(dueAt - (this.#offset as number), isStuck ? performance.now() + RETRY_GAP : 0));
  }

  /** This one command is all that a topic with no schedules costs. */
  async #hasSchedules(): Promise<boolean> {
    const connection = await this.#partition.connection();
    return Number(await connection.send('hget', this.#partition.keys.of('meta'), 'scheduleBytes')) > 0;
  }

  async #poll(): Promise<Poll> {
    const now = performance.now();
    const due = [...this.declarations.values()].filter(({ dueAt }) => dueAt <= now + (this.#offset ?? Infinity));
    const request = {
      ...this.#identity.request,
      names: due
        .sort((a, b) => a.dueAt - b.dueAt)
        .slice(0, MOST_PER_ROUND)
        .map(({ name }) => name),
      random: Math.random(),
      watchedFor: Math.floor(now - this.#startedAt),
    };
    this.#hasLease = true;
    const { result: poll } = await this.#partition.run(POLL, request, scheduleKeys(this.#partition));
    this.#offset = poll.wall - performance.now();
    this.#resumedAt = poll.wall - this.#polledAt > LONGEST_SILENCE ? poll.wall : Math.min(this.#resumedAt, poll.wall);
    this.#polledAt = poll.wall;
    this.#overdue = poll.overdue;

    const absent = new Set(fromLua(poll.absent));
    for (const declaration of this.declarations.values()) {
      if (absent.has(declaration.name)) declaration.dueAt = Infinity;
      if (absent.has(declaration.name) || poll.revision !== this.#revision) declaration.renewAt = 0;
    }
    this.#revision = poll.revision;
    for (const schedule of fromLua(poll.schedules)) this.declarations.get(schedule.name)?.note(schedule);
    return poll;
  }

  /** Publishes what is due. Returns false if an immediate second try would get no further. */
  async #fire({ schedules, wall, skew }: Pick<Poll, 'schedules' | 'wall' | 'skew'>): Promise<boolean> {
    const due = fromLua(schedules).filter(({ dueAt = Infinity }) => dueAt <= wall);
    if (due.length === 0 || this.#isStopped) return true;

    const batch = new TickBatch(this.#partition, skew);
    const failures = due.flatMap((schedule) => {
      // Other tickers fire kept schedules while this one is cut off, but perhaps none declares what it does.
      const runningSince = Math.max(schedule.runningSince, schedule.keep ? 0 : this.#resumedAt);
      try {
        if (!batch.isFull) batch.addDue({ ...schedule, runningSince }, wall);
        return [];
      } catch (error) {
        // This process may not know a zone that a newer one has used, and that must not stop the other schedules.
        return error;
      }
    });
    if (failures.length > 0) this.#tasks.noteFailure('compute', { what: "Computing a schedule's tick" }, failures[0]);
    else this.#tasks.forget('compute');
    if (batch.advances.length === 0) return false;

    const { status, changed } = await batch.fire(this.#catalog);
    if (status !== 'fired') {
      // The rest go out without another poll, so that a schedule that keeps changing cannot hold them up.
      const unchanged = changed ? due.filter(({ name }) => !changed.includes(name)) : [];
      return this.#fire({ schedules: unchanged, wall, skew });
    }
    for (const { name, next, last } of batch.advances) {
      const schedule = due.find((one) => one.name === name) as WithMessage;
      this.declarations.get(name)?.note({ ...schedule, next, dueAt: next, last: last ?? schedule.last });
      if (!schedule.hasJumped) continue;
      const fields = { topic: this.#partition.topic.name, schedule: name, next: new Date(next) };
      this.#catalog.redis.logger.warn(fields, "Redis's clock jumped by over a day; a schedule starts anew");
    }
    return true;
  }

  #renew(): void {
    const now = performance.now();
    const due = [...this.declarations.values()].filter(({ renewAt }) => renewAt <= now).slice(0, MOST_PER_ROUND);
    for (const declaration of due) {
      const isCurrent = (): boolean => this.declarations.get(declaration.name) === declaration;
      declaration.renewAt = now + POLL_GAP;
      this.#inBackground(`renew ${declaration.name}`, 'Declaring a schedule again', async () => {
        if (!isCurrent()) return;
        const isWithdrawn = !(await declaration.store());
        if (!isCurrent() || this.#isStopped) return;
        if (isWithdrawn) this.declarations.delete(declaration.name);
        else this.expect(declaration.dueAt);
      });
    }
  }

  /** For work that may wait for another partition, which this one's ticks must not do. */
  #inBackground(id: string, what: string, work: () => Promise<unknown>): void {
    if (!this.#isStopped) this.#tasks.start(id, what, () => work().catch((error) => Promise.reject(causeOf(error))));
  }

  /** The result of `work`, or nothing if it fails. */
  async #attempt<T>(task: string, what: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      const result = await work();
      this.#tasks.forget(task);
      return result;
    } catch (error) {
      if (error instanceof NotFoundError) this.#onDeleted();
      this.#tasks.noteFailure(task, { what }, causeOf(error));
      return undefined;
    }
  }
}
