import { randomUUID } from 'node:crypto';
import { HTTPException } from 'hono/http-exception';
import { messageOf } from '../util/errors.js';
import { integer, text } from '../util/options.js';
import { within } from '../util/timers.js';
import type { Job } from './views.js';

const MOST_RUNNING = 8;
/** Ended jobs stay listed, so that someone who closed the tab still learns how theirs ended. */
const MOST_ENDED = 10;
/** A request waits this long for its job, so that its answer can have the result of a small one, or a refusal. */
const ANSWER_AFTER = 300;

type Work = (controls: { signal: AbortSignal; onProgress(count: number): void }) => Promise<number>;

type JobRequest = Pick<Job, 'action' | 'topic' | 'group' | 'limit'> & { id?: string };

/** What the body of every request for a job has. */
export const jobReaders = { id: text(64), limit: integer(1, Number.MAX_SAFE_INTEGER) };

/** Work on many messages. It runs in the server, so that it outlasts the tab that asked for it. */
export class Jobs {
  readonly #jobs = new Map<string, { job: Job; cancelled: AbortController; ended: Promise<void> }>();

  list(): Job[] {
    return Array.from(this.#jobs.values(), ({ job }) => job);
  }

  /** A request that is sent again, because its answer was lost, has the same id and gets the job that it started. */
  async start({ id = randomUUID(), ...what }: JobRequest, work: Work): Promise<Job> {
    const started = this.#jobs.get(id);
    if (started) return started.job;
    if (this.list().filter(({ state }) => state === 'running').length >= MOST_RUNNING) {
      throw new HTTPException(429, {
        message: `${MOST_RUNNING} actions are running already. Wait for one, or cancel it.`,
      });
    }
    const job: Job = { ...what, id, count: 0, state: 'running', startedAt: Date.now() };
    const cancelled = new AbortController();
    const ended = this.#run(job, cancelled.signal, work);
    this.#jobs.set(job.id, { job, cancelled, ended });
    await within(ANSWER_AFTER, ended, () => {}).catch((error: unknown) => {
      if (job.count > 0) return;
      this.#jobs.delete(job.id);
      throw error;
    });
    return job;
  }

  cancel(id: string): void {
    const found = this.#jobs.get(id);
    if (!found) throw new HTTPException(404, { message: 'This server knows of no such action.' });
    found.cancelled.abort();
  }

  /** Waits for each to end, so that its count is on the record before the bus closes. */
  async cancelAll(): Promise<void> {
    for (const { cancelled } of this.#jobs.values()) cancelled.abort();
    await Promise.allSettled(Array.from(this.#jobs.values(), ({ ended }) => ended));
  }

  async #run(job: Job, signal: AbortSignal, work: Work): Promise<void> {
    try {
      job.count = await work({ signal, onProgress: (count) => Object.assign(job, { count }) });
      job.state = signal.aborted ? 'cancelled' : 'done';
    } catch (error) {
      Object.assign(job, { state: 'failed', error: messageOf(error) });
      throw error;
    } finally {
      const others = this.list().filter((other) => other !== job && other.state !== 'running');
      for (const { id } of others.slice(0, 1 - MOST_ENDED)) this.#jobs.delete(id);
    }
  }
}
