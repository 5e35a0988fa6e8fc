import { ClosedError, ConnectionError, messageOf, NotFoundError } from './errors.js';
import type { Logger } from './logger.js';
import { shorten } from './shorten.js';
import { KeyedSingleFlight } from './single-flight.js';

type Work = () => Promise<unknown>;

interface Failure {
  what: string;
  /** Absent if the owner repeats the task itself. */
  work?: Work;
  /** Absent after a first failure, which may only be a hiccup. */
  warning?: string;
}

const LONGEST_ERROR = 300;

/** An outage is logged by the connection, and a closed bus or a deleted group leaves nothing to do. */
const isReportedElsewhere = (error: unknown): boolean =>
  error instanceof ConnectionError || error instanceof ClosedError || error instanceof NotFoundError;

/** Runs work that nobody awaits, one run of each task at a time, and warns of a task that fails twice in a row. */
export class BackgroundTasks {
  readonly #logger: Logger;
  readonly #fields: object;
  readonly #tasks = new KeyedSingleFlight<string>();
  readonly #failures = new Map<string, Failure>();

  /** `fields` go into each line of the log. */
  constructor(logger: Logger, fields: object = {}) {
    this.#logger = logger;
    this.#fields = fields;
  }

  /** A sentence for each way in which tasks keep failing. */
  get warnings(): string[] {
    return [...new Set([...this.#failures.values()].flatMap(({ warning }) => warning ?? []))];
  }

  /** Starts a task, unless the one with this id is still running. `what` begins its warning, as "Trimming" does. */
  start(id: string, what: string, work: Work): void {
    this.#tasks.run(id, () =>
      work().then(
        () => this.forget(id),
        (error) => this.noteFailure(id, { what, work }, error),
      ),
    );
  }

  /** Starts every task again whose last run failed. */
  retry(): void {
    for (const [id, { what, work }] of this.#failures) if (work) this.start(id, what, work);
  }

  /** Drops the failure of a task that is no longer needed. */
  forget(id: string): void {
    this.#failures.delete(id);
  }

  /** Resolves once the task is not running. */
  async finished(id: string): Promise<void> {
    await this.#tasks.running(id);
  }

  /** Also for work that its owner runs in a loop of its own. */
  noteFailure(id: string, task: Failure, cause: unknown): void {
    if (isReportedElsewhere(cause)) return;
    const before = this.#failures.get(id);
    const error = shorten(messageOf(cause), LONGEST_ERROR);
    const warning = before && `${task.what} keeps failing: ${error}`;
    this.#failures.set(id, { ...task, warning });

    const fields = { ...this.#fields, task: task.what, error };
    if (!before) this.#logger.debug(fields, 'A background task failed');
    else if (warning !== before.warning) this.#logger.warn(fields, 'A background task keeps failing');
  }
}
