import { checkResult, lookUp, type Status, statusIn } from '../admin/status.js';
import type { Topic } from '../core/topic.js';
import { DEFAULT_TIMEOUT, type PublishOptions, readPublishOptions } from '../publish/draft.js';
import type { Publisher, RequestFields } from '../publish/publisher.js';
import type { Connection } from '../redis/connection.js';
import { isTransient } from '../redis/errors.js';
import type { Catalog } from '../storage/catalog.js';
import type { Group } from '../storage/group.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { onAbort } from '../util/abort.js';
import {
  AcklineError,
  ClosedError,
  copyError,
  NotFoundError,
  OptionError,
  RequestError,
  TimeoutError,
} from '../util/errors.js';
import { keyName } from '../util/options.js';
import { Alarm, within } from '../util/timers.js';
import { type Duration, formatDuration, MINUTE, SECOND } from '../util/units.js';
import { Answers } from './answers.js';

/** The options of `request`. */
export interface RequestOptions extends Omit<PublishOptions, 'delay' | 'at' | 'timer' | 'maxDelay'> {
  /** How long to wait for the answer. A request that has not started by then expires. Default `'30s'`. */
  timeout?: Duration;
  /** How long the answer is kept. Default: `timeout`, and at least a minute or, with an `id`, the `dedupWindow`. */
  track?: Duration;
}

/** A group that is known to exist, and a connection that has its server's clock. */
interface Target {
  stored: StoredTopic;
  groups: Group[];
  connection: Connection;
}

interface Place {
  group: Group;
  id: string;
}

interface OpenRequest {
  readonly number: number;
  readonly topic: Topic;
  readonly group: string;
  readonly timeout: number;
  /** This and the next are on the clock of `performance.now()`. */
  readonly deadline: number;
  readAt: number;
  /** Where it was written. Until that is confirmed, the publish heeds the deadline and the signal. */
  place: Place | undefined;
  isReading: boolean;
  /** It has the id of an earlier publish, which expires by its own timeout and not by this one. */
  isRepeat: boolean;
  /** An answer that came before the publish was confirmed. Null stands for one that has to be read. */
  early: Status | null | undefined;
  readonly signal: AbortSignal | undefined;
  readonly stopListening: (() => void) | undefined;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** How often Redis is asked about a request, in case its answer was not announced. */
const READ_GAP = SECOND;
const READ_GAP_UNSUBSCRIBED = 20;
/** How long the last look, after the timeout, may take. */
const LAST_LOOK = 500;
const SHORTEST_SWEEP_GAP = 10;

const CODES = { dead: 'DEAD', discarded: 'DISCARDED', expired: 'EXPIRED', unknown: 'UNKNOWN' } as const;
const PROBLEMS = {
  dead: 'The request became a dead letter.',
  discarded: 'The request was discarded.',
  expired: 'The request expired.',
  unknown: 'Redis has no record of the request. It was erased or lost, or its answer is no longer kept.',
};

type Options = ReturnType<typeof readPublishOptions>;

function readOptions(given: unknown): Options {
  const options = readPublishOptions(given, 'request');
  if ((options.delay ?? options.at ?? options.timer) === undefined) return options;
  throw new OptionError('A request cannot be delayed. Publish it with track, and read its status.');
}

/** The requests of one bus that wait for their answers. */
export class Requests {
  readonly #catalog: Catalog;
  readonly #publisher: Publisher;
  readonly #answers: Answers;
  readonly #waiting = new Map<number, OpenRequest>();
  /** By topic and group. */
  readonly #targets = new Map<string, Target | Promise<Target>>();
  readonly #alarm = new Alarm(() => this.#sweep());
  #lastNumber = 0;
  #isClosed = false;

  constructor(catalog: Catalog, publisher: Publisher) {
    this.#catalog = catalog;
    this.#publisher = publisher;
    this.#answers = new Answers(catalog, {
      answered: (number, status) => this.#hear(this.#waiting.get(number), status),
      subscribed: () => {
        for (const request of this.#waiting.values()) this.#hear(request, null);
      },
      isWaiting: () => this.#waiting.size > 0,
    });
    catalog.onDeleted((topic) => {
      for (const [name, target] of this.#targets) {
        if (!(target instanceof Promise) && target.stored === topic) this.#targets.delete(name);
      }
    });
  }

  request(topic: Topic, group: string, data: unknown, given: unknown): Promise<unknown> {
    if (this.#isClosed) throw new ClosedError('The bus is closed');
    const options = readOptions(given);
    const { timeout = DEFAULT_TIMEOUT, signal } = options;
    const target = this.#target(topic, group);

    return new Promise((resolve, reject) => {
      const [number, deadline] = [++this.#lastNumber, performance.now() + timeout];
      const request: OpenRequest = {
        number,
        topic,
        group,
        timeout,
        deadline,
        readAt: Infinity,
        place: undefined,
        isReading: false,
        isRepeat: false,
        early: undefined,
        signal,
        stopListening: signal && onAbort(signal, () => this.#endIfUnwanted(request)),
        resolve,
        reject,
      };
      this.#waiting.set(number, request);
      this.#answers.start();
      this.#alarm.keepAlive(true);
      this.#send(request, target, data, options).catch((error) => this.#fail(request, error));
    });
  }

  /** Fails those that still wait. Their messages go on. */
  close(): void {
    this.#alarm.clear();
    this.#isClosed = true;
    for (const request of this.#waiting.values()) this.#endIfUnwanted(request);
  }

  #target(topic: Topic, group: string): Target | Promise<Target> {
    const name = `${topic.name} ${group}`;
    const known = this.#targets.get(name);
    if (known && (known instanceof Promise || !known.stored.isDeleted)) return known;

    keyName(group, 'The name of a group');
    const finding = this.#find(topic, group);
    this.#targets.set(name, finding);
    finding.then(
      (target) => this.#targets.set(name, target),
      () => this.#targets.delete(name),
    );
    return finding;
  }

  async #find(topic: Topic, group: string): Promise<Target> {
    const stored = await (topic.groups.includes(group) ? this.#catalog.open(topic) : this.#catalog.find(topic.name));
    const groups = await stored.group(group);
    const { partition } = groups[0] as Group;
    return { stored, groups, connection: await partition.withRetry(() => partition.connection()) };
  }

  /** The clock of a closed connection is no longer corrected, so a new one is found for later requests. */
  async #reconnect(target: Target): Promise<void> {
    target.connection = await (target.groups[0] as Group).partition.connection().catch(() => target.connection);
  }

  /** Outlasts an outage for as long as the request waits. */
  async #awaitTarget(request: OpenRequest, finding: Promise<Target>): Promise<Target> {
    for (let attempt: Target | Promise<Target> = finding; ; attempt = this.#target(request.topic, request.group)) {
      try {
        return await attempt;
      } catch (error) {
        if (!isTransient(error) || !this.#waiting.has(request.number)) throw error;
      }
    }
  }

  #fieldsFor({ number, group, timeout, deadline }: OpenRequest, target: Target, options: Options): RequestFields {
    const { clock, alive } = target.connection;
    if (!alive) this.#reconnect(target);
    const startBy = clock.readLatest() + Math.max(Math.ceil(deadline - performance.now()), 1);
    const repeatable = options.id ? (target.groups[0] as Group).partition.limits.dedupWindow : 0;
    return {
      ask: { group, asker: this.#answers.asker, number: String(number), startBy },
      track: options.track ?? Math.max(timeout, MINUTE, repeatable),
    };
  }

  /** It publishes before its first `await`, and so in call order, even if the group has yet to be found. */
  async #send(request: OpenRequest, known: Target | Promise<Target>, data: unknown, options: Options): Promise<void> {
    const target = known instanceof Promise ? this.#awaitTarget(request, known) : known;
    const fields =
      target instanceof Promise
        ? target.then((found) => this.#fieldsFor(request, found, options))
        : this.#fieldsFor(request, target, options);
    // A failed lookup is reported by the publish, unless that has refused its input first.
    if (fields instanceof Promise) fields.catch(() => {});
    const { id, duplicate } = await this.#publisher.publishChecked(request.topic, data, options, fields);
    request.isRepeat = duplicate;

    const { stored, groups } = target instanceof Promise ? await target : target;
    const index = stored.partitionFor(options, id);
    request.place = { group: groups.find(({ partition }) => partition.index === index) ?? (groups[0] as Group), id };
    // The answer to a duplicate is announced to whoever sent the first.
    if (duplicate) request.early ??= null;
    if (request.early) this.#finish(request, request.early);
    else if (!this.#endIfUnwanted(request)) this.#readLater(request, request.early === null ? 0 : undefined);
  }

  #hear(request: OpenRequest | undefined, status: Status | null): void {
    if (!request) return;
    if (!request.place) request.early ??= status;
    else if (status) this.#finish(request, status);
    else this.#readLater(request, 0);
  }

  #readLater(request: OpenRequest, gap = this.#answers.isListening ? READ_GAP : READ_GAP_UNSUBSCRIBED): void {
    request.readAt = Math.min(request.readAt, performance.now() + gap);
    this.#alarm.set(Math.min(request.readAt, request.deadline));
  }

  #sweep(): void {
    const now = performance.now();
    const due = new Map<Group, OpenRequest[]>();
    let next = Infinity;
    for (const request of this.#waiting.values()) {
      const { place, deadline, readAt } = request;
      if (!place) continue;
      if (deadline <= now) this.#timeOut(request, place);
      else if (readAt <= now && !request.isReading) {
        if (!due.get(place.group)?.push(request)) due.set(place.group, [request]);
      }
      if (deadline > now) next = Math.min(next, deadline, readAt > now ? readAt : Infinity);
    }
    for (const [group, requests] of due) this.#read(group, requests);
    this.#alarm.set(Math.max(next, now + SHORTEST_SWEEP_GAP));
  }

  async #read(group: Group, requests: OpenRequest[]): Promise<void> {
    for (const request of requests) [request.isReading, request.readAt] = [true, Infinity];
    try {
      const found = await lookUp(
        group,
        requests.map(({ place }) => place?.id as string),
      );
      for (const [index, { outcome, ref, isUnread }] of found.entries()) {
        if (outcome) this.#finish(requests[index] as OpenRequest, JSON.parse(outcome));
        else if (!ref && !isUnread) this.#finish(requests[index] as OpenRequest, { state: 'unknown' });
      }
    } catch (error) {
      // After any other failure they are read again, until their timeouts.
      if (error instanceof NotFoundError) {
        this.#targets.delete(`${group.partition.topic.name} ${group.name}`);
        for (const request of requests) this.#fail(request, error);
      }
    }
    for (const request of requests) {
      request.isReading = false;
      if (this.#waiting.has(request.number)) this.#readLater(request);
    }
  }

  /** One last look tells a request that has not started from one that is still running. */
  async #timeOut(request: OpenRequest, { group, id }: Place): Promise<void> {
    this.#forget(request);
    const status = await within(LAST_LOOK, statusIn(group, id), () => undefined).catch(() => undefined);
    const time = formatDuration(request.timeout);
    if (status?.state === 'waiting' && !status.error && !('checkpoint' in status) && !request.isRepeat) {
      this.#fail(request, new RequestError(`The request expired: it had not started after ${time}.`, 'EXPIRED'));
    } else if (status && (status.state === 'handled' || status.state in CODES)) {
      this.#finish(request, status);
    } else {
      const advice = 'It may still be handled: read its status by its id.';
      this.#fail(request, new TimeoutError(`The request had no answer after ${time}. ${advice}`));
    }
  }

  #finish(request: OpenRequest, status: Status): void {
    const { topic } = request;
    const { state, error } = status;
    if (state !== 'handled') {
      const cause = error && Object.assign(new Error(error.message), { name: error.name });
      const ending = state as keyof typeof CODES;
      const problem = cause ? `${PROBLEMS[ending]} ${cause}` : PROBLEMS[ending];
      this.#fail(request, new RequestError(problem, CODES[ending], cause && { cause }));
      return;
    }
    this.#forget(request);
    if (!topic.result && !error) request.resolve(status.result);
    else checkResult(topic, status).then(request.resolve, (refusal) => this.#fail(request, refusal));
  }

  #fail(request: OpenRequest, error: unknown): void {
    const { place, reject } = request;
    this.#forget(request);
    // One cause may fail several requests, and each error names its own.
    reject(place && error instanceof AcklineError ? Object.assign(copyError(error), { id: place.id }) : error);
  }

  #forget({ number, stopListening }: OpenRequest): void {
    stopListening?.();
    this.#waiting.delete(number);
    this.#alarm.keepAlive(this.#waiting.size > 0);
  }

  /** Fails a request whose signal has aborted or whose bus is closed, and returns whether it did. */
  #endIfUnwanted(request: OpenRequest): boolean {
    const { signal, place } = request;
    if (!place || !(signal?.aborted || this.#isClosed)) return false;
    const error = signal?.aborted
      ? new AcklineError('The request was aborted.', 'ABORTED', { cause: signal.reason })
      : new ClosedError('The bus was closed before the answer came.');
    this.#fail(request, error);
    return true;
  }
}
