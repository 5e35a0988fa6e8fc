import { toLoggedError } from '../core/logged-error.js';
import type { Logger } from '../util/logger.js';
import type { FailedRun } from './failure-event.js';
import type { Scrubbed } from './redaction.js';

/** Logs each failed message of a worker, and passes it on for the `failure` event if something was thrown. */
export class FailureReporter {
  readonly #logger: Logger;
  readonly #where: { topic: string; group: string };
  readonly #failed: (run: FailedRun) => void;

  constructor(logger: Logger, where: { topic: string; group: string }, failed: (run: FailedRun) => void) {
    this.#logger = logger;
    this.#where = where;
    this.#failed = failed;
  }

  report({ delivery: { envelope, attempt }, outcome, err }: Scrubbed): void {
    if (!('failure' in outcome)) return;
    const { name, message } = outcome.failure;
    const { topic, group } = this.#where;
    const fields: Record<string, unknown> = { topic, group, id: envelope.id, attempt, error: `${name}: ${message}` };
    if ('thrown' in outcome) {
      const { thrown } = outcome;
      // In a flood of failures most lines are dropped unread, and the copy is costly.
      Object.defineProperty(fields, 'err', { enumerable: true, get: () => err ?? toLoggedError(thrown) });
      const run: FailedRun = { thrown, envelope, attempt, source: 'handler', outcome: outcome.kind };
      if (outcome.kind === 'retry') run.delayMs = outcome.delay;
      else run.reason = outcome.reason;
      this.#failed(run);
    }
    if (outcome.kind === 'retry') fields.delay = outcome.delay;
    else fields.reason = outcome.reason;
    if (outcome.kind === 'retry') this.#logger.debug(fields, 'A message will be retried');
    else if (outcome.kind === 'discarded') this.#logger.warn(fields, 'A message was discarded');
    else this.#logger.error(fields, 'A message became a dead letter');
  }
}
