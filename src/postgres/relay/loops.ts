import { backoffDelay } from '../../core/backoff.js';
import { describeFailure } from '../../core/failure.js';
import { writeOutboxReport } from '../../stats/outbox-report.js';
import { pause } from '../../util/timers.js';
import { HOUR, MINUTE, SECOND } from '../../util/units.js';
import { type SurveyedCheckpoint, surveyCheckpoints } from '../sql/checkpoints.js';
import { type OutboxFigures, stats } from '../status.js';
import type { RelayContext } from './context.js';
import type { EvictionCheck } from './eviction.js';
import { pruneInbox, pruneOutbox } from './prune.js';
import { RETRY, Scheduler } from './scheduler.js';

const CHECK_EVERY = SECOND;
/** A topic with no row in Redis has less to lose, and is checked only in every so many surveys. */
const QUIET_SURVEYS = 3;
const REPORT_EVERY = 3 * SECOND;
const SEARCH_EVERY = 3 * SECOND;
/** A loop pauses for a multiple of the time that its work took, up to a limit, so that it cannot hog the database. */
const PACE = { perWork: 20, longest: 10 * SECOND };
/** The poll's pause is shorter, since a row that nobody announces waits for it. */
const POLL_PACE = { perWork: 5, longest: 75 };
const NO_ROWS: OutboxFigures = { pending: 0, processing: 0, setAside: 0, oldestAgeMs: 0 };

/** The relay's periodic tasks. Each repeats until the relay stops, and makes it unhealthy for as long as it fails. */
export class Loops {
  /** Resolves once the relay is stopping and no work is under way. */
  readonly ended: Promise<void>;

  readonly #context: RelayContext;
  readonly #scheduler: Scheduler;
  /** Why each loop that is failing fails. */
  readonly #errors = new Map<string, string>();
  #figures = new Map<string, OutboxFigures>();
  #surveys = 0;

  constructor(context: RelayContext, poll: number, eviction: EvictionCheck) {
    this.#context = context;
    this.#scheduler = new Scheduler(context);
    const { keepDelivered, keepInbox, waiting } = context;
    // Topics that have pending rows get their turns before the idle ones that the first survey finds.
    this.#noteWaiting();
    this.ended = Promise.all([
      this.#repeat('poll', poll, () => this.#poll(), POLL_PACE),
      this.#repeat('search', SEARCH_EVERY, () => waiting.searchFromStart()),
      this.#repeat('survey', CHECK_EVERY, () => this.#survey(), { ...PACE, longest: CHECK_EVERY }),
      this.#repeat('eviction', CHECK_EVERY * QUIET_SURVEYS, () => this.#checkEviction(eviction)),
      this.#repeat('count', REPORT_EVERY, () => this.#count()),
      this.#repeat('prune outbox', Math.min(keepDelivered / 4, MINUTE), () => pruneOutbox(context)),
      this.#repeat('prune inbox', Math.min(keepInbox / 4, HOUR), () => pruneInbox(context)),
    ]).then(() => this.#scheduler.settled());
  }

  /** Why the relay is unhealthy, if it is. */
  get error(): string | undefined {
    return this.#sharedError ?? this.#scheduler.topics.find(({ error }) => error)?.error;
  }

  /** Takes the hint that a row of this topic has just been committed. */
  wake(topic: string): void {
    this.#scheduler.wake(topic);
  }

  get #sharedError(): string | undefined {
    return this.#errors.values().next().value;
  }

  async #repeat(task: string, every: number, work: () => Promise<void>, { perWork, longest } = PACE): Promise<void> {
    const { stopping, logger } = this.#context;
    for (let failures = 0; !stopping.aborted; ) {
      const start = performance.now();
      try {
        await work();
        failures = 0;
        if (this.#errors.delete(task) && this.#errors.size === 0) logger.info({}, 'The outbox relay is working again');
      } catch (thrown) {
        if (stopping.aborted) return;
        const error = describeFailure(thrown).message;
        if (this.#errors.size === 0) logger.warn({ task, error }, 'The outbox relay is failing; retrying');
        this.#errors.set(task, error);
        failures++;
      }
      const gap = Math.max(every, Math.min(perWork * (performance.now() - start), longest));
      await pause(failures > 0 ? backoffDelay(RETRY, failures) : gap, stopping);
    }
  }

  async #poll(): Promise<void> {
    await this.#context.waiting.poll();
    this.#noteWaiting();
    this.#scheduler.run();
  }

  #noteWaiting(): void {
    for (const name of this.#context.waiting.topics) this.#scheduler.notePending(name);
  }

  /** Reads every topic's checkpoints in one statement, and has them compared with Redis's, which is how a loss is found. */
  async #survey(): Promise<void> {
    const readAt = performance.now();
    const byTopic = new Map<string, SurveyedCheckpoint[]>();
    for (const at of await surveyCheckpoints(this.#context.db))
      byTopic.set(at.topic, [...(byTopic.get(at.topic) ?? []), at]);
    const isThorough = this.#surveys++ % QUIET_SURVEYS === 0;
    for (const [name, checkpoints] of byTopic) {
      if (isThorough || checkpoints.some((at) => at.isBusy)) this.#scheduler.check(name, checkpoints, readAt);
    }
    this.#scheduler.run();
  }

  async #checkEviction(eviction: EvictionCheck): Promise<void> {
    try {
      await eviction.run();
    } finally {
      this.#scheduler.isHeld = eviction.isAtRisk;
    }
  }

  /** While PostgreSQL is down, the last figures are reported again, with the error. */
  async #count(): Promise<void> {
    try {
      this.#figures = new Map(Object.entries(await stats(this.#context.db.read)));
    } finally {
      await this.#report();
    }
  }

  async #report(): Promise<void> {
    const reports = this.#scheduler.topics.map(({ relay: { name, stored }, error = this.#sharedError }) => {
      const report = { ...(this.#figures.get(name) ?? NO_ROWS), error };
      return stored && writeOutboxReport(stored, report, this.#context.outbox);
    });
    // A topic that cannot take its report fails its own rounds too, which say why.
    await Promise.allSettled(reports);
  }
}
