import { type Connection, LONGEST_BLOCK } from '../redis/connection.js';
import type { Group } from '../storage/group.js';
import type { Keys } from '../storage/keys.js';
import { AcklineError } from '../util/errors.js';
import { Alarm } from '../util/timers.js';
import type { Claim, ClaimResult, Delivery, Save, Settlement } from './delivery.js';
import { FetchSize } from './fetch-size.js';
import { Lease } from './lease.js';
import { Maintenance } from './maintenance.js';
import { PendingOutcomes } from './pending-outcomes.js';
import type { Demand, Fetched, Heartbeat, Joined, Role, Signals, Status } from './protocol.js';
import type { Run } from './run.js';
import { Saver } from './saver.js';
import type { Membership } from './session.js';
import { SupplyEstimate } from './supply-estimate.js';
import type { Cursor, Watch, Watchers } from './watcher.js';

/** What a partition's consumer tells its worker, and asks of it. */
export interface PartitionHost {
  received(partition: number, demand: Demand, reply: Fetched): void;
  /** What Redis said of the group, in answer to a call that was sent at this time. */
  observed(partition: number, signals: Signals, sentAt: number): void;
  /** Gives the worker's part of a heartbeat that is about to be sent. */
  status(partition: number): Status;
  /** The calls that were out will not be answered. */
  broken(partition: number): void;
  /** The messages that are running or waiting to. */
  inHand(): Delivery[];
  /** The worker no longer holds these. */
  lost(deliveries: Set<Delivery>, reason: Error): void;
  /** This and `saved` are as in `SaverHost`. */
  replicate(partition: number, runId: string, replicas: number): Promise<void>;
  saved(saves: Save[]): void;
  /** Something has happened that may let the worker go on, or must stop it. */
  changed(): void;
  ended(cause: Error): void;
}

/** Two, so that Node works on one reply while Redis works on the next call. */
const CALLS_IN_FLIGHT = 2;
/** If a partition takes longer than this to answer, the other partitions may use its share of the slots. */
const PROMPT_ANSWER = 250;
/** For how long a call may be put off, so that it carries more. */
const LONGEST_LINGER = 5;

const leaseLost = (): Error =>
  new AcklineError('The worker lost its lease, and the message has gone to another', 'LEASE_LOST');

/** A worker's traffic with one partition: it takes outcomes there, and brings messages back. */
export class PartitionConsumer {
  readonly lease: Lease;
  readonly maintenance: Maintenance;
  readonly saver: Saver;
  readonly estimate = new SupplyEstimate();

  readonly #index: number;
  readonly #keys: Keys;
  readonly #hasSiblings: boolean;
  readonly #host: PartitionHost;
  readonly #outcomes = new PendingOutcomes();
  readonly #fetchSize: FetchSize;
  readonly #alarm = new Alarm(() => this.wake());
  readonly #lingering = new Alarm(() => this.#host.changed());
  readonly #openWatch: () => Watch;
  #watch: Watch | undefined;
  /** What the last reply said was left. After a wake-up it is 'hinted', since there may be something new. */
  #supply: Fetched['supply'] | 'hinted' = 'hinted';
  #role: Role | undefined;
  /** Goes with the next call; see `Demand.wasHinted`. */
  #wasHinted: true | undefined;
  #wakeUps = 0;
  #awaitsAcks = false;
  #requested = 0;
  #isPipelined = false;
  #isPaused = false;
  #hasSuspects = false;
  #weights: Signals['weights'];
  #slow: Signals['slow'];
  #isSorting = false;
  #calledAt = 0;
  #lingersUntil: number | undefined;

  constructor(group: Group, membership: Membership, watchers: Watchers, host: PartitionHost) {
    this.#index = group.partition.index;
    this.#keys = group.partition.keys;
    this.#hasSiblings = (group.partition.topic.listing.settings.partitions ?? 1) > 1;
    this.#host = host;
    this.maintenance = new Maintenance(group);
    const { name: topic, redis } = group.partition.topic;
    this.#fetchSize = new FetchSize((error) =>
      redis.logger.error({ topic, group: group.name, error }, 'A worker cannot fetch'),
    );
    this.#openWatch = () => watchers.watch(group.partition, () => this.wake());
    this.lease = new Lease(group, membership, {
      joined: (reply, sentAt) => this.#onJoined(reply, sentAt),
      status: () => host.status(this.#index),
      broken: () => {
        this.#requested = 0;
        this.#isPipelined = false;
        host.broken(this.#index);
      },
      heartbeat: (reply, sentAt) => this.#onHeartbeat(reply, sentAt),
      woken: () => this.wake(),
      ended: host.ended,
    });
    this.saver = new Saver(this.lease, {
      replicate: (runId, replicas) => host.replicate(this.#index, runId, replicas),
      saved: host.saved,
      refused: (deliveries) => {
        this.#outcomes.noteLost(deliveries);
        host.lost(deliveries, leaseLost());
      },
    });
  }

  /** How many messages the calls in flight have asked for. */
  get requested(): number {
    return this.#requested;
  }

  /** Whether a call is out, and nothing has ended since that could free more messages. */
  get isAwaited(): boolean {
    return this.#outcomes.callsInFlight > 0 && !this.#outcomes.hasUnsent;
  }

  /** Whether it has something to tell Redis, or may find something there. */
  get isActive(): boolean {
    const isExhausted = this.#supply === 'drained' || this.#supply === 'held';
    return !isExhausted || this.#outcomes.hasUnsent || this.#isSorting || this.#hasSuspects || this.#slow !== undefined;
  }

  get hasSuspects(): boolean {
    return this.#hasSuspects;
  }

  get weights(): Signals['weights'] {
    return this.#weights;
  }

  get slow(): Signals['slow'] {
    return this.#slow;
  }

  /** Whether the group may have more to read ahead, which takes calls even from a worker that has no room. */
  get isSorting(): boolean {
    return this.#isSorting;
  }

  /** Whether a call now, or as soon as one is answered, would be likely to bring messages. */
  get hasSupply(): boolean {
    const isPrompt = this.#outcomes.callsInFlight === 0 || performance.now() - this.#calledAt < PROMPT_ANSWER;
    return this.#supply === 'more' && this.lease.session !== undefined && isPrompt && !this.isBehind;
  }

  /** Whether Redis has stored every outcome. */
  get isSettled(): boolean {
    return !this.#outcomes.hasUnstored;
  }

  /** Whether so many outcomes wait to be stored that it should fetch nothing more. */
  get isBehind(): boolean {
    return this.#outcomes.isBehind;
  }

  get canCall(): boolean {
    // Two replies at once would count as one large one.
    const most = this.#fetchSize.isReduced ? 1 : CALLS_IN_FLIGHT;
    return this.lease.session !== undefined && !this.#isPipelined && this.#outcomes.callsInFlight < most;
  }

  /** What keeps it from fetching and settling, if anything does. */
  get trouble(): string | undefined {
    const silence = this.lease.isSure(performance.now()) ? undefined : 'Redis has not answered within the lease';
    return this.#fetchSize.trouble ?? this.lease.trouble?.message ?? silence;
  }

  /** What broke its session, unless that may be over already. */
  get lastingTrouble(): string | undefined {
    return this.lease.lastingTrouble?.message;
  }

  /** Why even the smallest fetch breaks its connection, if it does. */
  get fetchSizeTrouble(): string | undefined {
    return this.#fetchSize.trouble;
  }

  isLost(delivery: Delivery): boolean {
    return this.#outcomes.isLost(delivery);
  }

  /** Whether a message from here may start: the worker is sure that it holds it, and the group is not paused. */
  admits(delivery: Delivery, now: number): boolean {
    return !this.#isPaused && this.lease.isSure(now) && !this.#outcomes.isLost(delivery);
  }

  settle(settlement: Settlement): void {
    this.#outcomes.add(settlement);
  }

  noteStart(delivery: Delivery, run: Run): void {
    this.#outcomes.noteStart(delivery, run);
  }

  claim(claim: Claim): Promise<ClaimResult> {
    return this.#outcomes.claim(claim);
  }

  /**
   * Whether the next call is put off for a moment, since most of what it costs does not depend on how much it carries.
   * It is asked only while handlers are running. `hasPlenty` says that plenty of messages are waiting for them.
   */
  lingers(hasPlenty: boolean): boolean {
    const isUnhurried = hasPlenty || (this.#supply === 'drained' && !this.#awaitsAcks);
    if (!isUnhurried || !this.#outcomes.canWait || this.#isSorting || this.#hasSuspects) return false;
    const now = performance.now();
    this.#lingersUntil ??= now + LONGEST_LINGER;
    if (now < this.#lingersUntil) this.#lingering.set(this.#lingersUntil);
    return now < this.#lingersUntil;
  }

  isWorthCalling({ want, need, suspects, slowRoom }: Demand, maySort: boolean): boolean {
    if (this.#outcomes.hasUnsent || suspects || slowRoom) return true;
    if (maySort && this.#isSorting && this.#outcomes.callsInFlight === 0) return true;
    // While Redis lists this worker as idle, it may wake no other. So a worker that was woken and has no room must say so.
    if (want === 0) return this.#role !== undefined && this.#supply === 'hinted' && this.#outcomes.callsInFlight === 0;
    if (this.#supply === 'more') return true;
    const isPromising = this.#supply === 'hinted' || (this.#supply === 'blocked' && need > 0);
    return isPromising && this.#outcomes.callsInFlight === 0;
  }

  /**
   * Sends an idle worker's next fetch behind its blocking read, on the same socket. Redis runs the fetch the moment a
   * new entry ends the read, which saves a round trip. The read ends within a second, and until then no call is made.
   */
  pipelineFetch(demand: Demand): void {
    const connection = this.#watch?.blockedConnection();
    const isIdle = this.#supply === 'drained' && this.#outcomes.callsInFlight === 0 && !this.#outcomes.hasUnsent;
    if (!connection || !isIdle || !this.lease.session?.canUse(connection)) return;
    if (this.#alarm.at < performance.now() + 2 * LONGEST_BLOCK) return;
    this.#isPipelined = true;
    this.settleAndFetch(demand, connection);
  }

  settleAndFetch(demand: Demand, connection?: Connection): void {
    const { session } = this.lease;
    if (!session) return;
    const sentAt = performance.now();
    const wakeUps = this.#wakeUps;
    this.#calledAt = sentAt;
    this.#lingersUntil = undefined;
    this.#requested += demand.want;
    const asked = this.#wasHinted ? { ...demand, wasHinted: this.#wasHinted } : demand;
    this.#wasHinted = undefined;
    session.settleAndFetch(this.#outcomes.take(session.seq + 1), asked, this.#fetchSize.bytes, connection).then(
      (reply) => {
        // If the session broke meanwhile, the worker learns what became of this call when it joins again.
        if (session !== this.lease.session) return;
        this.#requested -= demand.want;
        this.#isPipelined = false;
        this.#onReply(demand, reply, sentAt, wakeUps !== this.#wakeUps);
      },
      (error) => this.lease.fail(session, error),
    );
  }

  /** Says that there may be something to fetch. */
  wake(): void {
    this.#wakeUps++;
    if (this.#supply !== 'more') this.#supply = 'hinted';
    if (this.#weights) this.#isSorting = true;
    this.#host.changed();
  }

  close(): void {
    this.lease.close();
    this.#watch?.close();
    this.#alarm.clear();
    this.#lingering.clear();
  }

  #onReply(demand: Demand, reply: Fetched, sentAt: number, wasWoken: boolean): void {
    this.lease.renew(sentAt);
    this.lease.noteProgress();
    this.#outcomes.stored(reply.claims);
    this.#observe(reply, sentAt);
    this.maintenance.noteFetched(reply.bytes);
    if (demand.want > 0) this.estimate.note(demand.want, reply.deliveries.length, reply.supply === 'drained');
    this.#awaitsAcks = reply.awaitsAcks === true;
    if (reply.deliveries.length > 0) {
      this.#fetchSize.noteReceived();
      this.#watch?.noteMessage();
    }
    // The suspects that are left must wait, so they are not asked for again until Redis next mentions them.
    if (demand.suspects && !reply.deliveries.some(({ isSuspect }) => isSuspect)) this.#hasSuspects = false;
    if (demand.slowRoom && reply.deliveries.length === 0) this.#slow = undefined;
    this.#isSorting = reply.unsorted === 'more' || (reply.unsorted === 'drained' && wasWoken);

    const isExhausted = reply.supply === 'drained' || reply.supply === 'held';
    // A wake-up that came while the call was out may be for something that the call did not see.
    this.#supply = isExhausted && wasWoken ? 'hinted' : reply.supply;
    this.#role = reply.role;
    if (!wasWoken) this.#wait(reply);
    this.#host.received(this.#index, demand, reply);
  }

  /** Tells the watcher what should wake this worker next. */
  #wait({ supply, unsorted, role, cursor, position }: Fetched): void {
    const next = (): Cursor =>
      cursor
        ? { stream: this.#keys.of('log'), after: cursor }
        : { stream: this.#keys.of('arrivals'), after: `${position}-0` };
    if (role === 'resting') this.#watch?.rest();
    else if (supply === 'held') this.#watch?.sleep(undefined);
    // Even with messages left here, a new entry must wake the worker: its tenant may be due before any other partition's.
    else if (supply === 'drained' || (unsorted === 'drained' && this.#hasSiblings)) this.#watch?.sleep(next());
  }

  #onJoined(reply: Joined, sentAt: number): void {
    const inHand = this.#host.inHand().filter(({ partition }) => partition === this.#index);
    const lost = this.#outcomes.reconcile(reply.lastCall, reply.held, inHand);
    const recalled = new Set(reply.recalled);
    const removed = new Set([...lost].filter(({ ref }) => recalled.has(ref)));
    // A signal keeps the first reason that it is given.
    this.#host.lost(removed, new AcklineError('An operator has skipped or erased the message', 'ABORTED'));
    this.#host.lost(lost, leaseLost());
    this.saver.resend();
    this.#fetchSize.noteLost(this.#outcomes.unseen, reply.fetched ?? 0);
    this.#observe(reply, sentAt);
    // The stream may have been replaced, so the ids that the old watch has seen mean nothing.
    const old = this.#watch;
    this.#watch = this.#openWatch();
    old?.close();
    this.wake();
  }

  #onHeartbeat(reply: Heartbeat, sentAt: number): void {
    this.maintenance.noteHeartbeat(reply);
    const wasResting = this.#role === 'resting';
    // A resting worker sets no timer for retries and delayed messages. The lookouts wake for those.
    this.#observe(reply.role === 'resting' ? { ...reply, dueIn: undefined } : reply, sentAt);
    if (reply.hasWork && wasResting) this.#wasHinted = true;
    if (reply.hasWork || (wasResting && reply.role !== 'resting')) this.wake();
    else this.#host.changed();
  }

  #observe(signals: Signals, sentAt: number): void {
    const { paused = false, hasSuspects = false, dueIn } = signals;
    this.#isPaused = paused;
    this.#hasSuspects = hasSuspects && !paused;
    this.#weights = signals.weights;
    this.#slow = paused ? undefined : signals.slow;
    this.#host.observed(this.#index, signals, sentAt);
    if (dueIn !== undefined && dueIn > 0) this.#alarm.set(performance.now() + dueIn);
  }
}
