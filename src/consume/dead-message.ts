import type { Failure } from '../core/failure.js';
import { runChain } from '../core/middleware.js';
import type { Reason } from '../core/outcome.js';
import { validate } from '../core/schema.js';
import type { Topic } from '../core/topic.js';
import type { Envelope, Headers } from '../storage/envelope.js';
import { type StoredWork, toSavedWork } from '../storage/saved.js';
import { type History, toAttempts, toMessage } from '../storage/stored-message.js';
import { OptionError } from '../util/errors.js';
import { openContext } from './handle-context.js';
import { inOwnContext } from './invokers.js';
import { type DeadFailure, INBOX_ID, type Marked, type OnDead, RUN_TIMEOUT } from './message.js';
import type { SubscriptionSetup } from './preparer.js';
import { Run, type RunHost } from './run.js';

/** What Redis says of a letter beside its fields. */
interface Note {
  letter: {
    reason: Reason;
    error: Failure;
    history?: History;
    at: number;
    redrives?: number;
    drops?: number;
    onDead: { attempts: number };
  };
  saved?: StoredWork;
  isAlone: boolean;
}

function refuseToSave(): Promise<never> {
  return Promise.reject(new OptionError('onDead cannot run steps or save. It can read message.steps.'));
}

const NO_HOST: RunHost = { claim: refuseToSave, hasLease: () => false, save: refuseToSave, starting() {} };

/** One call of `onDead`. */
export class DeadRun extends Run {
  readonly partition: number;
  /** The letter's ref. */
  readonly ref: string;
  readonly envelope: Envelope;
  readonly note: Note;
  readonly attempt: number;
  readonly isLastAttempt: boolean;
  /** Two workers in a row were lost while running it, so no other `onDead` runs beside it. */
  readonly isAlone: boolean;
  /** Whether it skips middleware and the schema, which may be what keeps `onDead` from being called. */
  isDirect: boolean;
  hasCalledOnDead = false;
  /** The letter has been removed, or has gone to another worker. */
  isLost = false;
  readonly #attempts: number;

  constructor(partition: number, ref: string, envelope: Envelope, note: Note, attempts: number) {
    super([], performance.now(), NO_HOST);
    this.partition = partition;
    this.ref = ref;
    this.envelope = envelope;
    this.note = note;
    this.attempt = note.letter.onDead.attempts;
    this.isLastAttempt = this.attempt >= attempts;
    this.isAlone = note.isAlone;
    // If the attempts before this one have killed their processes, there will be no chance for a fallback.
    this.isDirect = this.isLastAttempt && this.isAlone;
    this.#attempts = attempts;
  }

  /** The direct run that is owed if this one has failed on the last attempt without reaching `onDead`. */
  fallback(): DeadRun | undefined {
    if (!this.isLastAttempt || this.isDirect || this.hasCalledOnDead || this.isLost) return undefined;
    const run = new DeadRun(this.partition, this.ref, this.envelope, this.note, this.#attempts);
    run.isDirect = true;
    return run;
  }
}

export type OnDeadInvoker = (run: DeadRun) => unknown;

interface Checked {
  data: unknown;
  isDataValid: boolean;
}

/** The schema's output or, if the data is what failed, the data as it was stored. */
async function dataOf({ schema }: Topic, stored: unknown): Promise<Checked> {
  try {
    return { data: schema ? await validate(schema, stored) : stored, isDataValid: stored !== undefined };
  } catch {
    return { data: stored, isDataValid: false };
  }
}

export function onDeadInvoker(
  { topic, group, middleware, settings }: SubscriptionSetup,
  onDead: OnDead,
): OnDeadInvoker {
  const call = async (run: DeadRun, headers: Headers, { data, isDataValid }: Checked): Promise<unknown> => {
    const { envelope, note, attempt, isLastAttempt, signal } = run;
    if (run.hasEnded) throw signal.reason;
    const { id, key, tenant, priority, scheduledAt } = envelope;
    const { reason, error, history, at, redrives = 0, drops = 0 } = note.letter;
    const { checkpoint, steps = {} } = toSavedWork(note.saved);
    const message: Marked = {
      id,
      topic: topic.name,
      group,
      key,
      tenant,
      priority,
      data,
      headers,
      attempt,
      isLastAttempt,
      signal,
      publishedAt: new Date(envelope.publishedAt),
      scheduledAt: scheduledAt === undefined ? undefined : new Date(scheduledAt),
      checkpoint,
      steps,
      step: refuseToSave,
      save: refuseToSave,
      [RUN_TIMEOUT]: settings.timeout,
      // A message that is redriven or replayed and dies again has something new to undo.
      [INBOX_ID]: `onDead\0${redrives}.${drops}\0${id}`,
    };
    const failure: DeadFailure = { reason, error, attempts: toAttempts(history), failedAt: new Date(at), isDataValid };
    run.hasCalledOnDead = true;
    return onDead(message, failure);
  };

  const invoke = async (run: DeadRun): Promise<unknown> => {
    const { envelope, attempt, signal } = run;
    const stored = toMessage(envelope);
    const hasMiddleware = middleware.handle.length > 0 && !stored.raw;
    if (run.isDirect && (hasMiddleware || topic.schema)) {
      return call(run, stored.headers, { data: stored.data, isDataValid: false });
    }
    if (!hasMiddleware) return call(run, stored.headers, await dataOf(topic, stored.data));

    const context = openContext(envelope, stored, { topic: topic.name, group, target: 'onDead', attempt, signal });
    return runChain(middleware.handle, context, async () => {
      const checked = await dataOf(topic, context.data);
      return call(run, context.headers, checked);
    });
  };
  return inOwnContext(invoke);
}
