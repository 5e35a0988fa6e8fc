import { HANDLED } from '../core/outcome.js';
import { Alarm } from '../util/timers.js';
import { MINUTE, SECOND } from '../util/units.js';
import type { Delivery, ProbeKind, Settlement } from './delivery.js';
import { Permits } from './permits.js';
import type { Signals, ThrottleAnswer, ThrottleRequest } from './protocol.js';
import { outageOf } from './report.js';

const PROBE_KINDS: readonly ProbeKind[] = ['newest', 'backlog'];
/** Keeps one script call short. */
const MOST_FAILURES = 200;
const MOST_REFUNDS = 500;
/** How often a worker probes by itself while partition 0 is out of reach. */
const OWN_PROBE_GAP = 5 * SECOND;

const ageOf = (time: number): number => Math.ceil(performance.now() - time);
const isSuccess = ({ outcome }: Settlement): boolean => outcome === HANDLED;

export interface ThrottleHost {
  running(): number;
  breakerChanged(isOpen: boolean): void;
  /** Messages that were held back may be had now. */
  released(): void;
}

/**
 * A worker's side of the breaker and the rate limit. Both cover every partition, which a Cluster puts on different
 * nodes, so Redis decides them on partition 0, and the worker carries the questions there and the answers back.
 */
export class Throttle {
  readonly #host: ThrottleHost;
  readonly #alarm = new Alarm(() => this.#onAlarm());
  readonly #permits = new Permits(() => this.#host.released());
  #signals: Pick<Signals, 'opened' | 'threshold'> = { threshold: 0 };
  #knownAt = -Infinity;
  #isReachable = false;

  /** What Redis has yet to be told. */
  #hasSucceeded = false;
  #isSuccessDue = false;
  #failures: NonNullable<ThrottleRequest['failures']> = [];
  /** When each message was received whose permit is to be given back. */
  readonly #refunds: number[] = [];
  /** Failures in a row whose report Redis has not answered yet. */
  #streak = 0;
  /** Failures of tenants' messages since the last success, whether Redis has answered for them or not. */
  #failuresInRow = 0;
  readonly #probes = new Set<ProbeKind>();
  #nextProbeAt = 0;
  #ownProbeAt = 0;
  #tenantSeenAt = -Infinity;
  #ramp: { since: number; slots: number } | undefined;
  #isAsking = false;

  constructor(host: ThrottleHost) {
    this.#host = host;
  }

  /** When the breaker opened, if it is open. */
  get opened(): number | undefined {
    return this.#signals.opened;
  }

  /** The kinds of probe that this worker may send. */
  get probes(): Partial<Record<ProbeKind, true>> | undefined {
    return this.#probes.size > 0 ? Object.fromEntries([...this.#probes].map((kind) => [kind, true])) : undefined;
  }

  /**
   * Whether so many runs have failed that all tenants may be down. The breaker needs to hear of many different tenants
   * to know that, so the worker then takes one message from each.
   */
  get suspectsOutage(): boolean {
    return this.#failuresInRow > 0 && this.#failuresInRow >= this.#signals.threshold;
  }

  get burst(): number | undefined {
    return this.#permits.burst;
  }

  /** After an outage, slots come back one with each success, and double every second. */
  concurrency(most: number): number {
    if (!this.#ramp) return most;
    const slots = this.#ramp.slots * 2 ** Math.floor((performance.now() - this.#ramp.since) / SECOND);
    if (slots >= most) this.#ramp = undefined;
    return Math.min(slots, most);
  }

  /** How many of `count` messages may start now. `startable` is how many could, in all the free slots. */
  takePermits(count: number, startable: number): number {
    const { threshold } = this.#signals;
    // Quick failures would go on by the hundred while Redis is being asked whether they open the breaker.
    if (threshold > 0 && this.#streak >= threshold && this.#isReachable) return 0;
    return this.#permits.take(count, startable);
  }

  resetPermits(): void {
    this.#permits.reset();
  }

  /** A message has taken a permit, and the filter has then passed over it. */
  refund({ receivedAt }: Delivery): void {
    if (this.#permits.burst !== undefined) this.#refunds.push(receivedAt);
  }

  noteProbeSent(kind: ProbeKind): void {
    this.#probes.delete(kind);
    this.#nextProbeAt = 0;
  }

  /** A run counts once, however many messages it had. */
  noteRun(settlements: Settlement[]): void {
    const { envelope, receivedAt } = (settlements[0] as Settlement).delivery;
    if (envelope.tenant) this.#tenantSeenAt = receivedAt;
    if (settlements.some(isSuccess)) this.#noteSuccess();
    else this.#noteNoSuccess(settlements);
  }

  /** Whether a call to partition 0 is worth making for the breaker or the rate limit alone. */
  isWorthCalling(canStart: boolean): boolean {
    const hasNews = this.#isSuccessDue || this.#failures.length > 0 || this.#refunds.length > 0;
    return hasNews || this.#wantsPermits() || this.#wantsProbes(canStart);
  }

  /** What the next call to partition 0 is to carry. */
  takeRequest(canStart: boolean): ThrottleRequest {
    const request: ThrottleRequest = {
      succeeded: this.#hasSucceeded,
      failures: this.#failures.length > 0 ? this.#failures.splice(0, MOST_FAILURES) : undefined,
      probes: this.#wantsProbes(canStart) ? PROBE_KINDS.filter((kind) => !this.#probes.has(kind)) : undefined,
      permits: this.#wantsPermits() ? this.#permits.wanted : undefined,
      refunds: this.#refunds.length > 0 ? this.#refunds.splice(0, MOST_REFUNDS).map(ageOf) : undefined,
    };
    this.#hasSucceeded = false;
    this.#isSuccessDue = false;
    if (request.permits) this.#permits.reset();
    if (request.probes || request.permits) this.#isAsking = true;
    return request;
  }

  answered(request: ThrottleRequest, { probes, probeIn, permits }: ThrottleAnswer): void {
    if (request.probes || request.permits) this.#isAsking = false;
    if (request.failures) this.#streak = Math.min(this.#streak, this.#failures.length);
    this.#permits.reset(permits);
    if (request.refunds) this.#host.released();
    if (probeIn) this.#nextProbeAt = performance.now() + probeIn;
    if (probeIn) this.#alarm.set(this.#nextProbeAt);
    const allowed = this.opened ? PROBE_KINDS.filter((kind) => probes?.[kind]) : [];
    for (const kind of allowed) this.#probes.add(kind);
    if (allowed.length > 0) this.#host.released();
  }

  /** Takes in what partition 0 said. Answers can overtake each other, so the one that was asked for last counts. */
  observe(signals: Signals, askedAt: number): void {
    this.#isReachable = true;
    if (askedAt < this.#knownAt) return;
    this.#knownAt = askedAt;
    this.#permits.observe(signals);
    this.#update(signals.opened, signals.threshold);
  }

  /** Successes on other partitions go to partition 0 with its next call, and at the latest after a heartbeat. */
  noteHeartbeat(): void {
    this.#isSuccessDue ||= this.#hasSucceeded;
  }

  /** The calls that were out to partition 0 will not be answered. */
  noteBreak(): void {
    this.#isReachable = false;
    this.#isAsking = false;
    this.#streak = this.#failures.length;
    this.#onAlarm();
  }

  close(): void {
    this.#alarm.clear();
    this.#permits.close();
  }

  #update(opened: number | undefined, threshold: number): void {
    const wasOpen = this.opened !== undefined;
    this.#signals = { opened, threshold };
    if (wasOpen === (opened !== undefined)) return;

    this.#probes.clear();
    this.#nextProbeAt = 0;
    this.#failures = [];
    this.#streak = 0;
    this.#ramp = opened ? undefined : { since: performance.now(), slots: this.#host.running() + 2 };
    this.#host.breakerChanged(opened !== undefined);
    if (!opened) this.#host.released();
  }

  /** While partition 0 is out of reach, the worker allows itself probes, or the others would be stopped with it. */
  #onAlarm(): void {
    if (!this.opened) return;
    const now = performance.now();
    if (!this.#isReachable && now >= this.#ownProbeAt) {
      for (const kind of PROBE_KINDS) this.#probes.add(kind);
      this.#ownProbeAt = now + OWN_PROBE_GAP;
    }
    const next = this.#isReachable ? this.#nextProbeAt : this.#ownProbeAt;
    if (next > now) this.#alarm.set(next);
    this.#host.released();
  }

  #noteSuccess(): void {
    this.#hasSucceeded = true;
    this.#failuresInRow = 0;
    if (this.opened) this.#isSuccessDue = true;
    if (this.opened && !this.#isReachable) this.#update(undefined, this.#signals.threshold);
    if (this.#ramp) this.#ramp.slots++;
    if (this.#streak === 0 && this.#failures.length === 0) return;
    this.#streak = 0;
    this.#failures = [];
  }

  #noteNoSuccess(settlements: Settlement[]): void {
    const failed = settlements.find(({ outcome }) => 'unavailable' in outcome && outcome.unavailable);
    const [{ delivery, outcome }] = settlements as [Settlement];
    if (failed && !this.opened) this.#noteFailure(failed);
    // A probe that has not shown whether the dependency is back is replaced at once.
    else if (!failed && delivery.probe && outcome.kind !== 'retry' && this.opened) this.#probes.add(delivery.probe);
  }

  #noteFailure({ delivery }: Settlement): void {
    // A tenant whose own breaker is open is known to be down, and says nothing about the others.
    if (this.#signals.threshold === 0 || !this.#isReachable || delivery.turn?.isProbe) return;
    // While the group has tenants, messages with no tenant count as one more tenant.
    const isAmongTenants = delivery.turn && delivery.receivedAt - this.#tenantSeenAt < MINUTE;
    const tenant = delivery.envelope.tenant ?? (isAmongTenants ? '' : undefined);
    this.#streak++;
    if (tenant !== undefined) this.#failuresInRow++;
    this.#failures.push({ ...outageOf(delivery), tenant });
  }

  #wantsPermits(): boolean {
    return !this.#isAsking && this.#permits.wanted > 0;
  }

  #wantsProbes(canStart: boolean): boolean {
    const isLacking = this.opened !== undefined && this.#probes.size < PROBE_KINDS.length;
    return isLacking && canStart && !this.#isAsking && performance.now() >= this.#nextProbeAt;
  }
}
