import { isLastAttempt } from '../core/outcome.js';
import type { Priority } from '../core/priority.js';
import type { Headers } from '../storage/envelope.js';
import type { Delivery } from './delivery.js';
import { type Message, RUN_TIMEOUT } from './message.js';
import type { Settings } from './options.js';
import type { Run } from './run.js';
import { Steps } from './steps.js';

/** The `Message` that a worker gives its handler. */
export class RunningMessage implements Message {
  readonly id: string;
  readonly topic: string;
  readonly group: string;
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly priority: Priority;
  readonly data: unknown;
  readonly headers: Headers;
  readonly attempt: number;
  readonly publishedAt: Date;
  readonly scheduledAt: Date | undefined;
  readonly #delivery: Delivery;
  readonly #settings: Settings;
  readonly #run: Run;
  /** Most handlers never ask for it. */
  #steps: Steps | undefined;

  constructor(
    topic: string,
    group: string,
    delivery: Delivery,
    settings: Settings,
    run: Run,
    data: unknown,
    headers: Headers,
  ) {
    const { envelope, attempt } = delivery;
    this.id = envelope.id;
    this.topic = topic;
    this.group = group;
    this.key = envelope.key;
    this.tenant = envelope.tenant;
    this.priority = envelope.priority;
    this.data = data;
    this.headers = headers;
    this.attempt = attempt;
    this.publishedAt = new Date(envelope.publishedAt);
    this.scheduledAt = envelope.scheduledAt === undefined ? undefined : new Date(envelope.scheduledAt);
    this.#delivery = delivery;
    this.#settings = settings;
    this.#run = run;
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  get isLastAttempt(): boolean {
    return isLastAttempt(this.#delivery, this.#settings.policy);
  }

  get [RUN_TIMEOUT](): number {
    return this.#settings.timeout;
  }

  get checkpoint(): unknown {
    return this.#delivery.progress?.readCheckpoint();
  }

  get steps(): Record<string, unknown> {
    return this.#delivery.progress?.readSteps() ?? {};
  }

  // These two are getters, so that a handler can take them out of its message.
  get step(): Message['step'] {
    return this.#openSteps().step as Message['step'];
  }

  get save(): Message['save'] {
    return this.#openSteps().save;
  }

  #openSteps(): Steps {
    this.#steps ??= new Steps(this, this.#delivery, this.#run);
    return this.#steps;
  }
}
