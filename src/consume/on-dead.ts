import { backoffDelay } from '../core/backoff.js';
import { describeFailure, type Failure } from '../core/failure.js';
import { errorFields } from '../core/logged-error.js';
import onDeadLua from '../queue/jobs/on-dead.lua';
import { Envelope } from '../storage/envelope.js';
import type { Group } from '../storage/group.js';
import { unpackEntries } from '../storage/packed.js';
import type { Partition } from '../storage/partition.js';
import { fromLua, type LuaList, ON_GROUP, Script } from '../storage/script.js';
import { BackgroundTasks } from '../util/background-tasks.js';
import { AcklineError } from '../util/errors.js';
import { Alarm } from '../util/timers.js';
import { DeadRun, type OnDeadInvoker } from './dead-message.js';
import type { FailedRun } from './failure-event.js';
import type { Settings } from './options.js';
import { redactionOf } from './redaction.js';
import type { Ending, Run } from './run.js';
import { Slots } from './slots.js';

const SETTLE_AND_FETCH = new Script<{ lost: LuaList<string>; dueIn?: number; replicas?: number }>(
  ON_GROUP,
  onDeadLua,
  'settle_and_fetch',
);

const ATTEMPTS = 10;
const MOST_PER_CALL = 50;

/** How a run has ended; see queue/jobs/on-dead.lua. */
interface RunReport {
  ref: string;
  attempt: number;
  failure?: Failure;
  delay?: number;
  isReturned?: true;
}

/** What the runner knows of one partition. */
interface PartitionState {
  readonly group: Group;
  readonly ended: RunReport[];
  /** When it may next have a letter to take, on the clock of `performance.now()`. */
  dueAt: number;
  /** The runs in progress are to be checked against Redis. */
  isCheckDue: boolean;
  isCalling: boolean;
  /** A call has failed, and the next waits for a heartbeat. */
  hasFailed: boolean;
}

/** What the runner asks of its worker. */
export interface OnDeadHost {
  /** Resolves once what the server with this `runId` has written is durable. `replicas` is the topic's level. */
  replicate(partition: Partition, runId: string, replicas: number): Promise<void>;
  changed(): void;
  failed(run: FailedRun): void;
}

/** Runs a worker's `onDead`, in slots and with calls of its own, so that no limit of the group's holds it up. */
export class OnDeadRunner {
  readonly #partitions: PartitionState[];
  readonly #worker: string;
  readonly #settings: Settings;
  readonly #host: OnDeadHost;
  readonly #slots: Slots;
  readonly #tasks: BackgroundTasks;
  readonly #alarm = new Alarm(() => this.#advance());
  /** How many letters the calls in flight have asked for. */
  #requested = 0;
  #isStopped = false;

  constructor(groups: Group[], worker: string, invoke: OnDeadInvoker, settings: Settings, host: OnDeadHost) {
    const idle = { dueAt: Infinity, isCheckDue: false, isCalling: false, hasFailed: false };
    this.#partitions = groups.map((group) => ({ group, ended: [], ...idle }));
    this.#worker = worker;
    this.#settings = settings;
    this.#host = host;
    this.#slots = new Slots(
      (run) => invoke(run as DeadRun),
      settings.timeout,
      (run, ending) => this.#conclude(run as DeadRun, ending),
    );
    const [{ partition, name }] = groups as [Group];
    this.#tasks = new BackgroundTasks(partition.topic.redis.logger, { topic: partition.topic.name, group: name });
  }

  get isEmpty(): boolean {
    return this.#slots.used === 0;
  }

  /** Whether Redis knows how every run has ended. */
  get isSettled(): boolean {
    return this.#partitions.every(({ ended, isCalling }) => ended.length === 0 && !isCalling);
  }

  get warnings(): string[] {
    return this.#tasks.warnings;
  }

  /** Redis has said in how many milliseconds a partition has a letter to look at. */
  observe(partition: number, dueIn: number | undefined): void {
    if (dueIn === undefined) return;
    const state = this.#partitions[partition] as PartitionState;
    state.dueAt = Math.min(state.dueAt, performance.now() + dueIn);
    this.#advance();
  }

  noteHeartbeat(partition: number): void {
    const state = this.#partitions[partition] as PartitionState;
    state.hasFailed = false;
    state.isCheckDue = this.#runsOf(state).length > 0;
    this.#advance();
  }

  /** Takes no more letters. */
  stop(): void {
    this.#isStopped = true;
    this.#alarm.clear();
  }

  cutShort(reason: Error): void {
    this.#slots.cutShort(reason);
  }

  #runsOf({ group }: PartitionState): DeadRun[] {
    return ([...this.#slots] as DeadRun[]).filter(({ partition }) => partition === group.partition.index);
  }

  #room(): number {
    if (this.#isStopped || [...this.#slots].some((run: Run) => (run as DeadRun).isAlone)) return 0;
    return Math.min(this.#settings.concurrency - this.#slots.used - this.#requested, MOST_PER_CALL);
  }

  #advance(): void {
    const now = performance.now();
    // The partition that has waited longest is first to get the room.
    for (const state of this.#partitions.toSorted((a, b) => a.dueAt - b.dueAt)) {
      if (state.isCalling || state.hasFailed) continue;
      // One call asks at a time, since what it gets may have to run alone.
      const want = state.dueAt <= now && this.#requested === 0 ? this.#room() : 0;
      if (want > 0 || state.ended.length > 0 || state.isCheckDue) this.#call(state, want);
      else if (state.dueAt > now && !this.#isStopped) this.#alarm.set(state.dueAt);
    }
  }

  async #call(state: PartitionState, want: number): Promise<void> {
    const id = String(state.group.partition.index);
    [state.isCalling, state.isCheckDue] = [true, false];
    if (want > 0) state.dueAt = Infinity;
    this.#requested += want;
    try {
      await this.#settleAndFetch(state, want);
      this.#tasks.forget(id);
    } catch (error) {
      state.hasFailed = true;
      this.#tasks.noteFailure(id, { what: 'Fetching dead letters for onDead' }, error);
    }
    state.isCalling = false;
    this.#requested -= want;
    this.#advance();
    this.#host.changed();
  }

  async #settleAndFetch(state: PartitionState, want: number): Promise<void> {
    const { group } = state;
    const connection = await group.partition.connection();
    const [ended, runs] = [state.ended.slice(0, MOST_PER_CALL), this.#runsOf(state)];
    // An ending that this call has no room for must not look like a run that never began.
    const running = [...runs, ...state.ended.slice(MOST_PER_CALL)].map(({ ref }) => ref);
    const request = { worker: this.#worker, ended, running, want, isIdle: this.isEmpty, attempts: ATTEMPTS };
    const { result, entries } = await group.call(connection, SETTLE_AND_FETCH, request);
    state.ended.splice(0, ended.length);

    const lost = new Set(fromLua(result.lost));
    for (const run of runs.filter(({ ref }) => lost.has(ref))) {
      run.isLost = true;
      run.abort(new AcklineError('The letter has been removed, or has gone to another worker', 'LEASE_LOST'));
    }
    const { index } = group.partition;
    const taken = unpackEntries(entries, (ref, fields, json) => {
      const note = JSON.parse(json as string);
      return new DeadRun(index, ref, new Envelope(index, ref, fields, note.letter), note, ATTEMPTS);
    });
    // A failover must not bring a message back to life, with its steps finished, after they have been undone.
    if (taken.length > 0) await this.#host.replicate(group.partition, connection.runId, result.replicas ?? 0);
    for (const run of taken) {
      if (this.#isStopped) state.ended.push({ ref: run.ref, attempt: run.attempt, isReturned: true });
      else this.#slots.start(run);
    }
    // A letter that must run alone stays due, and is asked for again when a run ends or a reply mentions it.
    const isWaitingForTurn = taken.length === 0 && !request.isIdle && (result.dueIn ?? 1) <= 0;
    if (result.dueIn !== undefined && !isWaitingForTurn) state.dueAt = performance.now() + result.dueIn;
  }

  #conclude(run: DeadRun, ending: Ending): void {
    const { ref, attempt } = run;
    const state = this.#partitions[run.partition] as PartitionState;
    run.end(ending, this.#settings.policy);
    const fallback = typeof ending === 'object' && run.fallback();
    if (fallback) this.#slots.start(fallback);
    else if (ending === 'returned') state.ended.push({ ref, attempt });
    else if (ending === 'cut short') state.ended.push({ ref, attempt, isReturned: true });
    else state.ended.push(this.#failed(state, run, ending.thrown));
    state.dueAt = Math.min(state.dueAt, performance.now());
    this.#advance();
    this.#host.changed();
  }

  #failed({ group }: PartitionState, { ref, attempt, envelope }: DeadRun, thrown: unknown): RunReport {
    const { name: topic, redis, listing } = group.partition.topic;
    const redaction = redactionOf([envelope], listing.settings.redact);
    const described = describeFailure(thrown, false);
    const failure = redaction?.scrub(described) ?? described;
    const line = { topic, group: group.name, id: envelope.id, attempt, ...errorFields(thrown, redaction) };
    const run = { thrown, envelope, attempt, source: 'onDead' } as const;
    if (attempt >= ATTEMPTS) {
      redis.logger.error(line, 'onDead has failed for the last time');
      this.#host.failed({ ...run, outcome: 'abandoned' });
      return { ref, attempt, failure };
    }
    const delay = backoffDelay(this.#settings.policy, attempt);
    redis.logger.debug(line, 'onDead will be retried');
    this.#host.failed({ ...run, outcome: 'retry', delayMs: delay });
    return { ref, attempt, failure, delay };
  }
}
