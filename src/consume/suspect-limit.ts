import { processWide } from '../core/process-wide.js';
import { SECOND } from '../util/units.js';
import type { Delivery } from './delivery.js';
import type { Signals, SuspectRequest } from './protocol.js';

/** What one partition last said of the messages that lost workers have held. */
interface Evidence {
  hasUnproven: boolean;
  /** On the clock of `performance.now()`. */
  relapsedAt: number;
}

interface Member {
  evidence: Evidence[];
  changed(): void;
}

interface Process {
  members: Set<Member>;
  /** When the last of them joined. */
  joinedAt: number;
  running: Set<Delivery>;
  /** When it began to run suspects, and when the last one ended. */
  since: number;
  lastEndedAt: number;
  /** Only one call asks for suspects at a time, since what it gets decides what the next may get. */
  pendingCall: { member: Member; partition: number } | undefined;
}

/** After so long with no suspect, the next is the first of new trouble, and starts alone. */
const QUIET = 10 * SECOND;
/** A process that has just started may not have all of its subscriptions yet, so it cannot speak for them. */
const START_UP = 2 * SECOND;

/**
 * One worker's view of how many suspects its process may run: one at first, and twice as many for each second that the
 * process survives them.
 */
export class SuspectLimit {
  readonly #process: Process;
  readonly #self: Member;

  constructor(partitions: number, changed: () => void) {
    // A crash ends the workers of every copy of the package alike.
    this.#process = processWide<Process>('suspects', () => ({
      members: new Set(),
      joinedAt: 0,
      running: new Set(),
      since: 0,
      lastEndedAt: -Infinity,
      pendingCall: undefined,
    }));
    const unheard = { hasUnproven: true, relapsedAt: -Infinity };
    this.#self = { evidence: Array.from({ length: partitions }, () => unheard), changed };
    this.#process.members.add(this.#self);
    this.#process.joinedAt = performance.now();
  }

  get running(): number {
    return this.#process.running.size;
  }

  observe(partition: number, { hasUnproven = false, relapsedAgo = Infinity }: Signals): void {
    this.#self.evidence[partition] = { hasUnproven, relapsedAt: performance.now() - relapsedAgo };
  }

  /** What to tell Redis when asking for up to `most` suspects, or nothing if the process can take none now. */
  request(most: number): SuspectRequest | undefined {
    const { members, running, since, joinedAt, pendingCall } = this.#process;
    const now = performance.now();
    const allowed = this.#isQuiet(now) ? 1 : 2 ** Math.floor((now - since) / SECOND);
    const room = Math.min(most, allowed - running.size);
    if (pendingCall || room <= 0) return undefined;

    const sizes = [...running].flatMap(({ setSize }) => setSize ?? []);
    const evidence = [...members].flatMap((member) => member.evidence);
    const relapsedAgo = now - evidence.reduce((last, { relapsedAt }) => Math.max(last, relapsedAt), -Infinity);
    return {
      room,
      running: running.size,
      inSets: sizes.length,
      setSize: sizes.length > 0 ? Math.min(...sizes) : undefined,
      isCalm: now - joinedAt > START_UP && !evidence.some(({ hasUnproven }) => hasUnproven),
      relapsedAgo: Number.isFinite(relapsedAgo) ? relapsedAgo : undefined,
    };
  }

  noteAsked(partition: number): void {
    this.#process.pendingCall = { member: this.#self, partition };
  }

  /** The call that asked a partition for suspects has brought these, or has failed. */
  noteAnswered(partition: number, deliveries: Delivery[]): void {
    const { pendingCall, running } = this.#process;
    if (pendingCall?.member !== this.#self || pendingCall.partition !== partition) return;
    const suspects = deliveries.filter(({ isSuspect }) => isSuspect);
    if (suspects.length > 0 && this.#isQuiet(performance.now())) this.#process.since = performance.now();
    for (const suspect of suspects) running.add(suspect);
    this.#process.pendingCall = undefined;
    this.#tellAll();
  }

  /** Its run has ended, or has saved new progress. */
  noteEnded(suspect: Delivery): void {
    if (!this.#process.running.delete(suspect)) return;
    this.#process.lastEndedAt = performance.now();
    this.#tellAll();
  }

  leave(): void {
    this.#process.members.delete(this.#self);
    if (this.#process.pendingCall?.member === this.#self) this.#process.pendingCall = undefined;
    this.#tellAll();
  }

  #isQuiet(now: number): boolean {
    return this.running === 0 && now - this.#process.lastEndedAt > QUIET;
  }

  #tellAll(): void {
    for (const member of this.#process.members) member.changed();
  }
}
