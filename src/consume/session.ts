import type { Priority } from '../core/priority.js';
import saveLua from '../queue/jobs/save.lua';
import type { Connection } from '../redis/connection.js';
import { Envelope, type Provenance } from '../storage/envelope.js';
import type { Group } from '../storage/group.js';
import { presenceChannels } from '../storage/keys.js';
import { sizeOf, unpackEntries } from '../storage/packed.js';
import type { StoredWork } from '../storage/saved.js';
import { fromLua, type LuaList, ON_GROUP, ON_WORKER, Script } from '../storage/script.js';
import type { CallNumber, ClaimResult, Delivery, ProbeKind, Save, Turn } from './delivery.js';
import type { Diagnosis } from './diagnostics.js';
import membershipLua from './membership.lua';
import { Progress } from './progress.js';
import { type Outage, type Report, toLists, toSaves } from './report.js';
import settleAndFetchLua from './settle-and-fetch.lua';
import { trackingOf } from './tracking.js';

/** What operators are told about a worker. */
export interface WorkerAbout {
  host: string;
  pid: number;
  concurrency: number;
}

export interface Membership {
  worker: string;
  lease: number;
  about: WorkerAbout;
  /** JSON with the options that make up the group's definition; see queue/definition.lua. */
  options: string;
}

/** How many suspects a process can run, and what it knows of the messages that ran beside them. */
export interface SuspectRequest {
  room: number;
  running: number;
  /** How many of those have a set size, and the smallest. */
  inSets: number;
  setSize: number | undefined;
  /** Whether, in all of its subscriptions, every message that one lost worker held has since run. */
  isCalm: boolean;
  /** How long ago such a message was held by a second lost worker instead. */
  relapsedAgo: number | undefined;
}

/** What a worker tells partition 0 of the whole group, and asks of it. */
export interface ThrottleRequest {
  succeeded: boolean;
  /** Those since the last success. */
  failures: (Outage & { tenant: string | undefined })[] | undefined;
  probes: ProbeKind[] | undefined;
  permits: number | undefined;
  /** The ages of permits that were taken for messages which the filter then passed over. */
  refunds: number[] | undefined;
}

/** What was granted, and the milliseconds until there may be more. */
export interface ThrottleAnswer {
  probes?: Partial<Record<ProbeKind, true>>;
  probeIn?: number;
  permits?: number;
}

/** What a worker has room for. */
export interface Demand {
  want: number;
  /** How many could start at once. The rest of `want` is prefetch. */
  need: number;
  suspects?: SuspectRequest;
  /** When the breaker opened, if it is open, and the kinds of probe that the worker may send. */
  opened?: number;
  probes?: ThrottleAnswer['probes'];
  throttle?: ThrottleRequest;
  /** How many it accepts from tenants whose last run timed out. */
  slowRoom?: number;
  /** Asks for one message in each tenant's turn. */
  singly?: true;
  /** The runs are to be timed even if this partition has no tenants, since others have. */
  isTimed?: true;
  /** The worker was resting, and a heartbeat found work that the lookouts had left. */
  wasHinted?: true;
}

/** What an idle worker of a large group does; see queue/lookouts.lua. */
export type Role = 'lookout' | 'resting';

/** What every reply says about the group; see `Scheduler.signals`. */
export interface Signals {
  /** Milliseconds until a retry or a delayed message is due. */
  dueIn?: number;
  /** Milliseconds until a dead letter is to be looked at for `onDead`. */
  onDeadIn?: number;
  paused?: true;
  opened?: number;
  /** How many failures open the breaker, or 0. */
  threshold: number;
  /** The most messages that the rate limit lets start at once. */
  burst?: number;
  /** If the limit is reached, the milliseconds until there is a permit again. */
  permitsIn?: number;
  claimsById?: true;
  hasSuspects?: boolean;
  /** If tenants take turns, the weights of those that are waiting for one, added up. */
  weights?: Record<Priority, number>;
  /** Tenants whose last run timed out are waiting. It is `'alone'` if there is one, and no other tenant about. */
  slow?: 'alone' | 'shared';
  hasUnproven?: boolean;
  relapsedAgo?: number;
}

export interface Joined extends Signals {
  /** The last of the worker's calls that this server has run. */
  lastCall: CallNumber;
  /** The refs that Redis says the worker holds. */
  held: string[];
  /** Those that an operator has skipped or erased since its last call. */
  recalled?: string[];
  /** About how many bytes its last fetch took. */
  fetched?: number;
}

export interface Fetched extends Signals {
  /** What is left; see `Scheduler.take`. */
  supply: 'more' | 'drained' | 'held' | 'blocked';
  /** If tenants take turns, what is left to read ahead. */
  unsorted?: 'more' | 'drained' | 'held';
  /** What a new entry will be past: the stream's last position or, if other clients write to it, the last id read. */
  position?: number;
  cursor?: string;
  role?: Role;
  /** Messages are waiting that the end of another may free. */
  awaitsAcks?: true;
  claims: ClaimResult[];
  throttle?: ThrottleAnswer;
  /** How many suspects became dead letters. */
  crashed: number;
  deliveries: Delivery[];
  bytes: number;
}

/** The refs whose saves were refused, and how many replicas the others must reach. */
export interface Stored {
  refused: Partial<Record<string, true>>;
  replicas: number;
}

export interface Heartbeat extends Signals {
  lost: string[];
  sweepIn?: number;
  maintains: boolean;
  hasWork: boolean;
  role?: Role;
  /** The names of the options in which live workers have long differed. */
  differing?: string;
}

/** What a worker says of itself with each heartbeat. */
export interface Status extends Diagnosis {
  /** How many suspects its process is running, if any. */
  suspects: number | undefined;
}

/** What Redis says of a message beside its fields. */
type Note = Provenance &
  Partial<Pick<Delivery, 'failedAt' | 'probe' | 'isFree' | 'isSuspect' | 'setSize' | 'turn'>> & {
    attempts?: number;
    redriven?: true;
    saved?: StoredWork;
    drops?: number;
  };

/** Redis no longer takes this session's calls: the worker was given up, or a call of its own went missing. */
export class StaleSession extends Error {}

type Fenced<Result> = Result & { stale?: true };

const JOIN = new Script<Fenced<Joined>>(ON_WORKER, membershipLua, 'join');
const HEARTBEAT = new Script<Fenced<Heartbeat>>(ON_GROUP, membershipLua, 'heartbeat');
const REAP = new Script<{ done: boolean; reaped: number; crashed: number }>(ON_WORKER, membershipLua, 'reap');
const SETTLE_AND_FETCH = new Script<
  Fenced<
    Omit<Fetched, 'claims' | 'deliveries' | 'bytes'> & { claims: LuaList<ClaimResult>; drops?: Record<string, number> }
  >
>(ON_WORKER, settleAndFetchLua, 'settle_and_fetch');
const SAVE_KEYS = { ofPartition: ['meta', 'log', 'groups'], ofGroup: ['state', 'workers', 'records', 'jobs'] } as const;
const SAVE = new Script<Fenced<Stored>>(
  { keys: [...SAVE_KEYS.ofPartition, ...SAVE_KEYS.ofGroup, 'held'] },
  saveLua,
  'store',
);

const NO_NOTE: Note = {};
const USUAL_TURN: Turn = {};

function unlessStale<Result>(result: Fenced<Result>): Result {
  if (result.stale) throw new StaleSession('The worker has lost its lease');
  return result;
}

/** One epoch of a worker on one partition. Its calls all go to one server, and are numbered. */
export class Session {
  readonly #group: Group;
  readonly #connection: Connection;
  readonly #membership: Membership;
  readonly #identity: { epoch: number; run: string; channels: string };
  #seq = 0;

  constructor(group: Group, connection: Connection, membership: Membership, epoch: number) {
    this.#group = group;
    this.#connection = connection;
    this.#membership = membership;
    this.#identity = { epoch, run: connection.runId, channels: presenceChannels(group.partition.topic.prefix) };
  }

  /** The number of the last call sent. At first, that of the last call that Redis ran, in any epoch. */
  get seq(): number {
    return this.#seq;
  }

  /** Names the server. */
  get runId(): string {
    return this.#identity.run;
  }

  /** Fences off earlier epochs. */
  async join({ symptoms }: Status, wasCutOff: boolean): Promise<Joined> {
    const { worker } = this.#membership;
    const request = { ...this.#identity, ...this.#membership, symptoms, wasCutOff };
    const reply = await this.#group.call(this.#connection, JOIN, request, worker);
    const joined = unlessStale(reply.result);
    this.#seq = joined.lastCall.seq;
    return { ...joined, held: fromLua(joined.held) };
  }

  canUse(connection: Connection): boolean {
    return connection.runId === this.#connection.runId;
  }

  /** While a call is out on another socket than the session's own, no other may be made. */
  async settleAndFetch(report: Report, demand: Demand, bytes: number, connection = this.#connection): Promise<Fetched> {
    const { index: partition, topic } = this.#group.partition;
    const fetchedBy = { epoch: this.#identity.epoch, seq: ++this.#seq };
    const sentinel = topic.redis.kind === 'sentinel' || undefined;
    const request = Object.assign({ sentinel, bytes }, fetchedBy, demand, toLists(report));
    const { result, entries } = await this.#group.call(connection, SETTLE_AND_FETCH, request, this.#membership.worker);
    const { claims, claimsById = false, weights } = unlessStale(result);

    const receivedAt = performance.now();
    const deliveries = unpackEntries(entries, (ref, fields, json): Delivery => {
      const note: Note = json ? JSON.parse(json) : NO_NOTE;
      const { attempts = 0, failedAt, probe, isFree = false, isSuspect = false, setSize, turn } = note;
      const envelope = new Envelope(partition, ref, fields, note);
      const drops = note.redriven ? note.drops : result.drops?.[ref];
      const hasStarted = Boolean(failedAt || note.saved || note.redriven);
      const expiresAt = note.redriven || note.saved ? undefined : envelope.expiresAt;
      return {
        partition,
        ref,
        envelope,
        fetchedBy,
        attempt: attempts + 1,
        failedAt,
        probe,
        isFree,
        isSuspect,
        setSize,
        expiry: expiresAt ? { at: expiresAt, clock: connection.clock } : undefined,
        claimsById,
        turn: turn ?? (weights || demand.isTimed ? USUAL_TURN : undefined),
        cameSingly: demand.singly === true,
        receivedAt,
        tracking: trackingOf(envelope, this.#group.name, hasStarted, connection.clock),
        progress: note.saved || drops ? new Progress(note.saved, drops) : undefined,
      };
    });
    return Object.assign(result, { claims: fromLua(claims), deliveries, bytes: sizeOf(entries) });
  }

  /** It needs no number, since storing a save twice changes nothing. The epoch fences it. */
  async save(saves: readonly Save[]): Promise<Stored> {
    const [{ name: group, partition }, { worker }] = [this.#group, this.#membership];
    const keys = [
      ...SAVE_KEYS.ofPartition.map((name) => partition.keys.of(name)),
      ...SAVE_KEYS.ofGroup.map((name) => partition.keys.ofGroup(name, group)),
      partition.keys.held(worker),
    ];
    const request = { group, worker, epoch: this.#identity.epoch, ...toSaves(saves) };
    return unlessStale((await SAVE.call(this.#connection, keys, request)).result);
  }

  async heartbeat(status: Status): Promise<Heartbeat> {
    const request = { ...this.#identity, worker: this.#membership.worker, ...status };
    const reply = unlessStale((await this.#group.call(this.#connection, HEARTBEAT, request)).result);
    return { ...reply, lost: fromLua(reply.lost) };
  }
}

/** Takes back all that a worker holds. One that is `leaving` is not lost, and its messages are not suspected. */
export async function reapWorker(
  group: Group,
  worker: string,
  leaving: boolean,
): Promise<{ reaped: number; crashed: number }> {
  const total = { reaped: 0, crashed: 0 };
  for (;;) {
    const { result } = await group.call(await group.partition.connection(), REAP, { leaving }, worker);
    total.reaped += result.reaped;
    total.crashed += result.crashed;
    if (result.done) return total;
  }
}
