import { HANDLED } from '../core/outcome.js';
import { Queue } from '../util/queue.js';
import type { CallNumber, Claim, ClaimResult, Delivery, Settlement } from './delivery.js';
import type { Report } from './report.js';
import type { Run } from './run.js';

interface PendingClaim extends Claim {
  answer(result: ClaimResult): void;
}

interface Sent extends Report {
  seq: number;
  claims: PendingClaim[];
}

/** Bounds the work of one script call, in units of what one success costs. */
const COST_LIMIT = 500;
const COSTS = { handled: 1, filtered: 2, returned: 2, retry: 8, dead: 16, discarded: 16 };
/** What it costs to load the record of one more tenant. */
const TENANT_COST = 3;
/** A result costs one more unit for each so many bytes. */
const RESULT_BYTES = 2048;
const MOST_CLAIMS = 100;
const MOST_STARTS = 100;

const isAfter = (a: CallNumber, b: CallNumber): boolean => (a.epoch - b.epoch || a.seq - b.seq) > 0;

/** What a worker has to tell one partition. It keeps each outcome until Redis is known to have stored it. */
export class PendingOutcomes {
  readonly #settlements = new Queue<Settlement>();
  readonly #claims = new Queue<PendingClaim>();
  /** Messages that Redis no longer counts as this worker's. Only a success of theirs still matters. */
  readonly #lost = new WeakSet<Delivery>();
  #starts: { delivery: Delivery; run: Run }[] = [];
  #unseen: string[] = [];
  #hasUrgent = false;
  /** Oldest first. */
  #sent: Sent[] = [];

  get hasUnsent(): boolean {
    return this.#settlements.length + this.#claims.length + this.#unseen.length + this.#starts.length > 0;
  }

  /** Whether the next call may be put off, as it would carry only acks that no request or suspect waits for. */
  get canWait(): boolean {
    return !this.#hasUrgent && this.#claims.length + this.#unseen.length + this.#starts.length === 0;
  }

  get hasUnstored(): boolean {
    const isOut = this.#sent.some(({ settlements, late }) => settlements.length + late.length > 0);
    return isOut || this.#settlements.length > 0;
  }

  /** Failures cost more to store than to fetch, so a worker that fetched regardless would take in the whole backlog. */
  get isBehind(): boolean {
    return this.#settlements.length > 2 * COST_LIMIT;
  }

  /** How many messages were fetched by calls whose replies never came, and are yet to be handed back. */
  get unseen(): number {
    return this.#unseen.length;
  }

  get callsInFlight(): number {
    return this.#sent.length;
  }

  isLost(delivery: Delivery): boolean {
    return this.#lost.has(delivery);
  }

  noteLost(deliveries: Set<Delivery>): void {
    for (const delivery of deliveries) this.#lost.add(delivery);
  }

  add(settlement: Settlement): void {
    const { delivery, outcome } = settlement;
    this.#hasUrgent ||= outcome !== HANDLED || delivery.isSuspect || delivery.tracking !== undefined;
    this.#settlements.push(settlement);
  }

  /** A start is not resent if its call is lost, since Redis then counts it when it gets the outcome. */
  noteStart(delivery: Delivery, run: Run): void {
    this.#starts.push({ delivery, run });
  }

  claim(claim: Claim): Promise<ClaimResult> {
    return new Promise((answer) => this.#claims.push({ ...claim, answer }));
  }

  /** What call number `seq` is to carry. */
  take(seq: number): Report {
    const unseen = this.#unseen.splice(0, COST_LIMIT / COSTS.returned);
    const report: Sent = { seq, started: this.#takeStarts(), settlements: [], late: [], unseen, claims: [] };
    let tenant: string | undefined;
    for (let cost = unseen.length * COSTS.returned; cost < COST_LIMIT && this.#settlements.length > 0; ) {
      const settlement = this.#settlements.shift() as Settlement;
      const { delivery, outcome } = settlement;
      if (!this.#lost.has(delivery)) report.settlements.push(settlement);
      else if (outcome.kind === 'handled') report.late.push(settlement);
      cost += COSTS[outcome.kind] + (delivery.envelope.tenant === tenant ? 0 : TENANT_COST);
      if (delivery.tracking) cost += 1 + delivery.tracking.outcome.length / RESULT_BYTES;
      tenant = delivery.envelope.tenant;
    }
    while (report.claims.length < MOST_CLAIMS && this.#claims.length > 0) {
      const claim = this.#claims.shift() as PendingClaim;
      if (claim.run.hasEnded || this.#lost.has(claim.delivery)) claim.answer('wait');
      else report.claims.push(claim);
    }
    this.#hasUrgent &&= this.#settlements.length > 0;
    this.#sent.push(report);
    return report;
  }

  /** The oldest call has been answered. */
  stored(results: ClaimResult[]): void {
    for (const [index, claim] of (this.#sent.shift() as Sent).claims.entries()) {
      const result = results[index] as ClaimResult;
      if (result !== 'run') this.#lost.add(claim.delivery);
      claim.answer(result);
    }
  }

  /**
   * Brings the worker's view in line with Redis's after a break. `last` is the last call that Redis ran, `held` what it
   * says the worker holds, and `inHand` what is running or waiting to. Returns the messages that turn out to be lost.
   */
  reconcile(last: CallNumber, held: string[], inHand: Delivery[]): Set<Delivery> {
    const unapplied = this.#sent.filter(({ seq }) => seq > last.seq);
    this.#settlements.prepend(unapplied.flatMap(({ settlements, late }) => [...settlements, ...late]));
    // A claim is safe to make again, and its answer was lost either way.
    this.#claims.prepend(this.#sent.flatMap(({ claims }) => claims));
    this.#sent = [];

    const unaccounted = new Set(held);
    const ours = [...Array.from(this.#settlements, ({ delivery }) => delivery), ...inHand];
    // A new primary that never saw a message's fetch may count its ref as held all the same, from an earlier fetch. The
    // steps that came with it may be gone there.
    const isHeld = ({ ref, fetchedBy }: Delivery): boolean => !isAfter(fetchedBy, last) && unaccounted.delete(ref);
    const lost = new Set(ours.filter((delivery) => !this.#lost.has(delivery) && !isHeld(delivery)));
    for (const delivery of lost) this.#lost.add(delivery);
    // Redis lets go of a message whose claim it refuses. That one never reaches the handler, so its run is not at risk.
    for (const { delivery } of this.#claims) lost.delete(delivery);
    this.#unseen = [...unaccounted];
    return lost;
  }

  #takeStarts(): string[] {
    if (this.#starts.length === 0) return [];
    this.#starts = this.#starts.filter(({ delivery, run }) => !run.hasEnded && !this.#lost.has(delivery));
    return this.#starts.splice(0, MOST_STARTS).map(({ delivery }) => delivery.ref);
  }
}
