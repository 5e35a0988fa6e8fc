import { createHash } from 'node:crypto';
import type { HandleContext, MiddlewareStack } from '../core/middleware.js';
import { expiredOutcome, FILTERED, type Outcome, outcomeOf, RETURNED, rejection } from '../core/outcome.js';
import { validate } from '../core/schema.js';
import type { Topic } from '../core/topic.js';
import { MessageError } from '../util/errors.js';
import { refuse } from '../util/options.js';
import type { Delivery } from './delivery.js';
import type { Filter } from './filter.js';
import { openContext } from './handle-context.js';
import type { Message } from './message.js';
import type { Settings } from './options.js';
import type { Run } from './run.js';
import { RunningMessage } from './running-message.js';

const LONGEST_IDEMPOTENCY_KEY = 128;

/** All that is needed to call a subscription's handler and its `onDead`. */
export interface SubscriptionSetup {
  topic: Topic;
  group: string;
  settings: Settings;
  middleware: MiddlewareStack;
  filter: Filter | undefined;
}

/** The message to give the handler, or nothing if the delivery has its outcome already. */
export type Prepared = Message | undefined;

/** Decodes, filters, validates and claims a delivery. It is synchronous unless the schema or idempotency needs to wait. */
export class Preparer {
  readonly #topic: Topic;
  readonly #group: string;
  readonly #settings: Settings;
  readonly #filter: Filter | undefined;

  constructor({ topic, group, settings, filter }: SubscriptionSetup) {
    this.#topic = topic;
    this.#group = group;
    this.#settings = settings;
    this.#filter = filter;
  }

  /** The context for middleware, or nothing if the delivery cannot be decoded and so has its outcome. */
  open(delivery: Delivery, run: Run, target: HandleContext['target']): HandleContext | undefined {
    const { envelope, attempt } = delivery;
    try {
      const about = { topic: this.#topic.name, group: this.#group, target, attempt, signal: run.signal };
      return openContext(envelope, envelope.contents(), about);
    } catch (error) {
      return void run.decide(delivery, this.#outcomeOf(delivery, error));
    }
  }

  /** `changed` is what middleware has made of the contents. */
  prepare(delivery: Delivery, run: Run, changed?: HandleContext): Prepared | Promise<Prepared> {
    const { name, schema } = this.#topic;
    try {
      const { data, headers } = changed ?? delivery.envelope.contents();
      if (this.#filter?.accepts(delivery, data, headers) === false) return void run.decide(delivery, FILTERED);
      const valid = schema ? validate(schema, data) : data;
      if (!(valid instanceof Promise) && !this.#settings.idempotency && !delivery.claimsById) {
        return new RunningMessage(name, this.#group, delivery, this.#settings, run, valid, headers);
      }
      return Promise.resolve(valid)
        .then((output) => new RunningMessage(name, this.#group, delivery, this.#settings, run, output, headers))
        .then((message) => this.#claim(delivery, message, run))
        .catch((error) => void run.decide(delivery, this.#outcomeOf(delivery, error)));
    } catch (error) {
      return void run.decide(delivery, this.#outcomeOf(delivery, error));
    }
  }

  /** The outcome of a message that cannot be given to the handler. */
  #outcomeOf(delivery: Delivery, error: unknown): Outcome {
    const { policy, invalid } = this.#settings;
    // Its asker has been told that it expired, and a failure would let it run later.
    const expired = expiredOutcome({ expiry: delivery.tracking?.startBy });
    if (expired) return expired;
    if (!(error instanceof MessageError)) return outcomeOf(error, delivery, policy);
    if (error.code !== 'SCHEMA_MISMATCH') return rejection('dead', 'undecodable', error);
    // The data may come from a newer producer, so by default a later worker gets the chance to accept it.
    return invalid === 'retry'
      ? outcomeOf(error, delivery, policy, 'invalid')
      : rejection('discarded', 'invalid', error);
  }

  async #claim(delivery: Delivery, message: Message, run: Run): Promise<Prepared> {
    const { idempotency } = this.#settings;
    const byId = idempotency || delivery.claimsById ? message.id : undefined;
    const key = idempotency?.key ? idempotency.key(message) : byId;
    if (run.hasEnded) return undefined;
    if (key === undefined) return message;
    if ((await run.claim(delivery, toIdempotencyKey(key))) === 'run' && !run.hasEnded) return message;
    return void run.decide(delivery, RETURNED);
  }
}

function toIdempotencyKey(key: unknown): string {
  if (typeof key !== 'string' && !Number.isFinite(key)) {
    refuse('The result of idempotency.key', 'a string, a number or undefined', key);
  }
  const text = String(key);
  if (text.length <= LONGEST_IDEMPOTENCY_KEY && text.isWellFormed()) return text;
  return `sha256:${createHash('sha256').update(text, 'utf16le').digest('hex')}`;
}
