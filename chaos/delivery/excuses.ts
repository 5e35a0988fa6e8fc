import type { Effect } from '../ledger.js';
import type { PastFault, Run, StepCall } from './history.js';

/** How long an outcome may take from the handler's end to Redis and its replica, on a busy machine. */
const TIME_TO_STORE = 1000;

function affects(effect: Effect, worker: string): boolean {
  if (effect.kind === 'failover') return true;
  return effect.kind === 'fleet death' ? effect.workers.includes(worker) : effect.worker === worker;
}

/** What the faults of a run can be blamed for. */
export class Excuses {
  readonly #faults: PastFault[];
  readonly #lateStarts = new Map<PastFault, Run>();
  readonly #lateBodies = new Set<PastFault>();

  constructor(faults: PastFault[]) {
    this.#faults = faults;
  }

  /** Whether a fault took `earlier`, or its outcome, out of Redis's sight before `later` began. */
  explainsRepeat(earlier: Run, later: Run, kind?: Effect['kind']): boolean {
    return this.#faults.some(
      ({ from, to, effect }) =>
        effect &&
        effect.kind === (kind ?? effect.kind) &&
        affects(effect, earlier.worker) &&
        earlier.startedAt <= to &&
        earlier.endedAt >= from - TIME_TO_STORE &&
        later.startedAt >= from,
    );
  }

  /**
   * Whether a worker was stopped between checking its lease and calling the handler, which then ran after others had
   * moved on. That can befall only the one run that it was about to start, so each such fault excuses one.
   */
  explainsLateStart(run: Run): boolean {
    const fault = this.#faults.findLast(
      ({ from, to, effect }) =>
        effect?.kind === 'freeze' &&
        effect.worker === run.worker &&
        run.startedAt >= from - TIME_TO_STORE &&
        run.startedAt <= to,
    );
    if (fault && !this.#lateStarts.has(fault)) this.#lateStarts.set(fault, run);
    return fault !== undefined && this.#lateStarts.get(fault) === run;
  }

  /**
   * Whether a worker was stopped inside `step`, between checking its lease and calling the body. It must have made the
   * call as the freeze began, and before any worker saw the step resolve at `storedLine`. Each freeze excuses one.
   */
  explainsLateBody({ run, callLine, calledAt }: StepCall, storedLine: number): boolean {
    const fault = this.#faults.find(
      ({ from, effect }) =>
        effect?.kind === 'freeze' && effect.worker === run.worker && Math.abs(calledAt - from) <= TIME_TO_STORE,
    );
    if (!fault || callLine > storedLine || this.#lateBodies.has(fault)) return false;
    this.#lateBodies.add(fault);
    return true;
  }
}
