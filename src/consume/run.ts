import type { CurrentRun } from '../core/current-run.js';
import { type FailurePolicy, HANDLED, meaningOf, type Outcome, outcomeOf, RETURNED } from '../core/outcome.js';
import type { Redaction } from '../core/redact.js';
import { AcklineError } from '../util/errors.js';
import type { Link } from '../util/linked-list.js';
import type { Charge, Claim, ClaimResult, Delivery, Save, Settlement } from './delivery.js';
import type { Snapshot } from './progress.js';
import { redactionOf } from './redaction.js';

/** How a run ended. */
export type Ending = 'returned' | 'cut short' | { thrown: unknown; isTimeout?: true };

/** Calls the user's code for a run: middleware, the schema, and then the handler or `onDead`. It may return a promise. */
export type Invoker = (run: Run) => unknown;

/** What a run asks of its worker. */
export interface RunHost {
  claim(claim: Claim): Promise<ClaimResult>;
  /** Whether the lease under which it holds a message is sure to be in force. */
  hasLease(delivery: Delivery): boolean;
  /** Resolves the save once it is durable. */
  save(save: Save): void;
  /** A message whose tenant has a rate limit is about to reach the handler. */
  starting(delivery: Delivery, run: Run): void;
  /** The topic's `redact` paths, as they are stored. */
  hiddenPaths?(): string | undefined;
}

/** The outcomes of a run, and the smaller batches in which its messages that have none must run again. */
interface Result {
  settlements: Settlement[];
  again: Delivery[][];
}

const isLimited = ({ turn }: Delivery): boolean => turn?.isLimited === true;
const takesTurns = ({ turn }: Delivery): boolean => turn !== undefined;

function halve(deliveries: Delivery[]): Delivery[][] {
  const middle = Math.ceil(deliveries.length / 2);
  return [deliveries.slice(0, middle), deliveries.slice(middle)].filter((half) => half.length > 0);
}

export function byTenant(deliveries: Delivery[]): Delivery[][] {
  const batches = new Map<string | undefined, Delivery[]>();
  for (const delivery of deliveries) {
    const { tenant } = delivery.envelope;
    if (!batches.get(tenant)?.push(delivery)) batches.set(tenant, [delivery]);
  }
  return [...batches.values()];
}

/** One call of a handler. */
export class Run implements CurrentRun {
  readonly deliveries: readonly Delivery[];
  /** On the clock of `performance.now()`. */
  readonly startedAt: number;
  /** When it last saved its progress, or else started. */
  activeAt: number;
  /** Its place among the runs in progress. */
  slot: Link<Run> | undefined;

  readonly #host: RunHost;
  /** Those that are not confirmed yet. */
  #saves: Save[] | undefined;
  #openSteps = 0;
  #afterSteps: (() => void) | undefined;
  /** The outcomes that were decided before the run ended. */
  #decided: Map<Delivery, Outcome> | undefined;
  /** Costly to make, and most handlers never ask for it. */
  #controller: AbortController | undefined;
  #openClaims = 0;
  #hasEnded = false;
  #fullTopic: string | undefined;

  constructor(deliveries: readonly Delivery[], startedAt: number, host: RunHost) {
    this.deliveries = deliveries;
    this.startedAt = startedAt;
    this.activeAt = startedAt;
    this.#host = host;
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Whether it is waiting for Redis to answer an idempotency claim, or to confirm a save. */
  get isWaitingForRedis(): boolean {
    return this.#openClaims > 0 || (this.#saves?.length ?? 0) > 0;
  }

  get isAborted(): boolean {
    return this.#controller?.signal.aborted === true;
  }

  get hasOpenSteps(): boolean {
    return this.#openSteps > 0;
  }

  /** The topic in which a publish of the handler's is waiting for room, if one is. */
  get fullTopic(): string | undefined {
    return this.#fullTopic;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
    for (const save of this.#saves?.splice(0) ?? []) {
      save.delivery.progress?.putBack(save.snapshot);
      save.reject(reason);
    }
  }

  noteWaitingForRoom(topic: string | undefined): void {
    this.#fullTopic = topic;
  }

  redaction(): Redaction | undefined {
    const envelopes = this.deliveries.map(({ envelope }) => envelope);
    return redactionOf(envelopes, this.#host.hiddenPaths?.());
  }

  noteStart(delivery: Delivery): void {
    if (isLimited(delivery)) this.#host.starting(delivery, this);
  }

  async claim(delivery: Delivery, key: string): Promise<ClaimResult> {
    this.#openClaims++;
    const result = await this.#host.claim({ delivery, key, run: this });
    this.#openClaims--;
    return result;
  }

  requireActive(): void {
    this.#controller?.signal.throwIfAborted();
    if (this.#hasEnded) throw new AcklineError('The run has ended, so it can save nothing more', 'LEASE_LOST');
  }

  hasLease(delivery: Delivery): boolean {
    return this.#host.hasLease(delivery);
  }

  beginStep(): void {
    this.#openSteps++;
  }

  endStep(): void {
    if (--this.#openSteps > 0) return;
    const afterSteps = this.#afterSteps;
    this.#afterSteps = undefined;
    afterSteps?.();
  }

  /** Calls back once the steps and saves that are under way have ended. */
  afterSteps(callback: () => void): void {
    this.#afterSteps = callback;
  }

  save(delivery: Delivery, snapshot: Snapshot, isNew: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const save = { delivery, run: this, snapshot, isNew, resolve, reject };
      this.#saves ??= [];
      this.#saves.push(save);
      this.#host.save(save);
    });
  }

  confirm(save: Save): void {
    if (this.#saves?.[0] === save) this.#saves.shift();
    else this.#saves?.splice(this.#saves.indexOf(save), 1);
    if (save.isNew) save.delivery.expiry = undefined;
    save.resolve();
  }

  /** Gives one message its outcome, however the run ends. The first that it is given counts. */
  decide(delivery: Delivery, outcome: Outcome): void {
    this.#decided ??= new Map();
    if (!this.#decided.has(delivery)) this.#decided.set(delivery, outcome);
  }

  /** Replaces the outcome that a message has been given. */
  overrule(delivery: Delivery, outcome: Outcome): void {
    this.#decided?.delete(delivery);
    this.decide(delivery, outcome);
  }

  /** The outcome that a message has been given, if it has. */
  decided(delivery: Delivery): Outcome | undefined {
    return this.#decided?.get(delivery);
  }

  end(ending: Ending, policy: FailurePolicy): Result {
    this.#hasEnded = true;
    const charge = this.deliveries.some(takesTurns) ? this.#charge(ending) : undefined;
    if (typeof ending === 'object') return this.#fail(ending, policy, charge);
    const outcome = ending === 'returned' ? HANDLED : RETURNED;
    const settle = (delivery: Delivery): Settlement => ({
      delivery,
      outcome: this.#decided?.get(delivery) ?? outcome,
      charge,
    });
    return { settlements: this.deliveries.map(settle), again: [] };
  }

  #charge(ending: Ending): Charge {
    const time = (performance.now() - this.startedAt) / this.deliveries.length;
    return { time: Math.round(time * 100) / 100, isTimeout: typeof ending === 'object' ? ending.isTimeout : undefined };
  }

  /** If a batch threw and the error may be one message's fault or one tenant's, none of its messages is blamed for it. */
  #fail({ thrown, isTimeout }: Extract<Ending, object>, policy: FailurePolicy, charge: Charge | undefined): Result {
    const open = this.deliveries.filter((delivery) => !this.#decided?.has(delivery));
    const isShared = open.length > 1;
    const meaning = isShared ? meaningOf(thrown, policy.classify) : undefined;
    const blamesOne = meaning === 'retry' || meaning === 'discard' || meaning === 'dead';
    const tenants = isShared && !blamesOne ? byTenant(open) : [];

    const [settlements, spared]: [Settlement[], Delivery[]] = [[], []];
    for (const delivery of this.deliveries) {
      const decided = this.#decided?.get(delivery);
      // Even a timeout or an outage may be one message's doing, so none is given up for an error that it shared.
      const isSpared = blamesOne || tenants.length > 1 || (isShared && delivery.attempt >= policy.attempts);
      // A probe that times out uses an attempt, since the message itself may be why the handler hangs.
      const tried = isTimeout ? { ...delivery, isFree: false } : delivery;
      if (decided)
        settlements.push({ delivery, outcome: decided, charge: charge && { ...charge, isTimeout: undefined } });
      else if (isSpared) spared.push(delivery);
      else settlements.push({ delivery, outcome: outcomeOf(thrown, tried, policy), charge });
    }
    // Under a tenant's rate limit each run counts, so those messages go back to Redis for another turn.
    const parts = tenants.length > 1 ? tenants : halve(spared);
    for (const part of parts) {
      const outcome: Outcome = { kind: 'returned', batchSize: part.length };
      for (const delivery of part.filter(isLimited)) settlements.push({ delivery, outcome, charge });
    }
    const again = parts.map((part) => part.filter((delivery) => !isLimited(delivery)));
    return { settlements, again: again.filter((part) => part.length > 0) };
  }
}
