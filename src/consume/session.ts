import saveLua from '../queue/jobs/save.lua';
import type { Connection } from '../redis/connection.js';
import { Envelope, type Provenance } from '../storage/envelope.js';
import type { Group } from '../storage/group.js';
import { presenceChannels } from '../storage/keys.js';
import { sizeOf, unpackEntries } from '../storage/packed.js';
import type { StoredWork } from '../storage/saved.js';
import { fromLua, type LuaList, ON_GROUP, ON_WORKER, Script } from '../storage/script.js';
import type { ClaimResult, Delivery, Save, Turn } from './delivery.js';
import membershipLua from './membership.lua';
import { Progress } from './progress.js';
import type { Demand, Fetched, Heartbeat, Joined, Status, Stored } from './protocol.js';
import { type Report, toLists, toSaves } from './report.js';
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
