import { type CurrentRun, runTracker } from '../core/current-run.js';
import type { MiddlewareStack } from '../core/middleware.js';
import type { Topic } from '../core/topic.js';
import { DueWatcher } from '../maintenance/due-watcher.js';
import type { Catalog } from '../storage/catalog.js';
import { type Draft, encode, encodeCancel } from '../storage/envelope.js';
import { onAbort } from '../util/abort.js';
import { AcklineError, ClosedError, OptionError } from '../util/errors.js';
import type { Deadline } from '../util/timers.js';
import { PublishBuffer } from './buffer.js';
import { Bulk } from './bulk.js';
import {
  checkSchema,
  DEFAULT_TIMEOUT,
  readCancel,
  readItem,
  readPublishOptions,
  readWaitOptions,
  toDraft,
} from './draft.js';
import { type Interception, intercept } from './intercept.js';
import { Pending, type Receipt } from './pending.js';
import { type Place, TopicPublisher } from './topic-publisher.js';

type Prepare = (item: unknown) => unknown;

/** What makes a message a request. */
export type RequestFields = Required<Pick<Draft, 'ask' | 'track'>>;

/** Everything that one bus publishes. */
export class Publisher {
  readonly middleware: MiddlewareStack;
  readonly #catalog: Catalog;
  readonly #buffer = new PublishBuffer();
  readonly #topics = new Map<string, TopicPublisher>();
  readonly #dueWatcher = new DueWatcher();
  #isClosed = false;

  constructor(catalog: Catalog, middleware: MiddlewareStack) {
    this.middleware = middleware;
    this.#catalog = catalog;
    catalog.onDeleted((topic) => {
      this.#dueWatcher.unwatch(topic);
      this.#topics.get(topic.name)?.retireIfUnused();
    });
  }

  /** Throws, not rejects, on bad input. */
  publish(topic: Topic, data: unknown, given: unknown): Promise<Receipt> {
    return this.publishChecked(topic, data, readPublishOptions(given, 'publish'));
  }

  /** The same, with options that have been read already. A request takes its place before its `fields` are known. */
  publishChecked(
    topic: Topic,
    data: unknown,
    options: ReturnType<typeof readPublishOptions>,
    fields?: RequestFields | Promise<RequestFields>,
  ): Promise<Receipt> {
    const { timeout = DEFAULT_TIMEOUT, signal } = options;
    const run = runTracker.publishingRun();
    this.#admit(signal, run);
    const draft = toDraft(topic, data, options);
    const lookup = fields instanceof Promise ? fields : undefined;
    if (fields && !lookup) Object.assign(draft, fields);

    let message: Pending | undefined;
    const receipt = new Promise<Receipt>((resolve, reject) => {
      message = this.#enqueue(topic, draft, performance.now() + timeout, run, resolve, reject, undefined, lookup);
    });
    // If it is aborted during the lookup, the messages behind it go on.
    if (lookup) receipt.catch(() => this.#topics.get(topic.name)?.resumeSoon());
    return signal && message ? abortable(receipt, signal, message) : receipt;
  }

  /** Each item goes through `prepare` as it is read. */
  async publishMany(topic: Topic, items: unknown, given: unknown, prepare: Prepare): Promise<Receipt[]> {
    if (!Array.isArray(items)) throw new OptionError('publishMany takes an array of { data, id, key, … }');
    const { timeout = DEFAULT_TIMEOUT, signal } = readWaitOptions(given, 'publishMany');
    const run = runTracker.publishingRun();
    this.#admit(signal, run);

    const deadline = performance.now() + timeout;
    const [bulk, publisher] = [new Bulk(items), this.#publisherOf(topic.name)];
    const place = publisher.reserve(topic, { deadline, stop: (cause) => bulk.stop(cause) });
    const noteEnd = this.#buffer.expectMore();
    const receipts = bulk.run({
      send: (item, settle) => {
        const options = readItem(prepare(item), 'message');
        return this.#enqueue(topic, toDraft(topic, options.data, options), deadline, run, settle, settle, place);
      },
      isInTheWay: () => publisher.isInTheWay(place),
      end: () => {
        publisher.release(place);
        noteEnd();
      },
    });
    return signal ? abortable(receipts, signal, bulk) : receipts;
  }

  async cancel(topic: Topic, name: unknown, given: unknown): Promise<boolean> {
    const { timer, timeout = DEFAULT_TIMEOUT, signal, ...address } = readCancel(name, given, 'cancel');
    const run = runTracker.publishingRun();
    this.#admit(signal, run);

    let cancel!: Pending;
    const receipt = new Promise<Receipt>((resolve, reject) => {
      const [outgoing, deadline] = [encodeCancel(timer, address), performance.now() + timeout];
      cancel = new Pending(this.#buffer, outgoing, undefined, deadline, run, resolve, reject);
      this.#publisherOf(topic.name).add(topic, cancel);
    });
    // Redis reports a cancel that changed nothing as it does a duplicate.
    return !(await (signal ? abortable(receipt, signal, cancel) : receipt)).duplicate;
  }

  /** Waits for what has been published to be confirmed, and fails what is not by then. */
  async close(deadline: Deadline): Promise<void> {
    this.#isClosed = true;
    await deadline.allow(this.#buffer.emptied());
    const cause = new ClosedError('The bus was closed before the publish was confirmed.');
    for (const topic of this.#topics.values()) topic.close(cause);
    this.#dueWatcher.clear();
  }

  #admit(signal: AbortSignal | undefined, run: CurrentRun | undefined): void {
    if (this.#isClosed) throw new ClosedError('The bus is closed');
    if (signal?.aborted) throw Object.assign(aborted(signal), { mayHaveBeenWritten: false });
    this.#buffer.requireRoom(run);
  }

  #enqueue(
    topic: Topic,
    draft: Draft,
    deadline: number,
    run: CurrentRun | undefined,
    resolve: (receipt: Receipt) => void,
    reject: (error: AcklineError) => void,
    place?: Place,
    lookup?: Promise<RequestFields>,
  ): Pending {
    let message!: Pending;
    let changed: Promise<Draft> | undefined;
    if (this.middleware.publish.length > 0) {
      const receipt = new Promise<Receipt>((confirm, fail) => {
        message = new Pending(this.#buffer, encode(draft), draft.id, deadline, run, confirm, fail);
      });
      receipt.then(resolve, reject);
      // The message takes its place before any middleware runs, so it has its turn and its deadline like any other.
      this.#publisherOf(topic.name).add(topic, message, place);
      changed = this.#intercept(topic, draft, message, receipt, draft.ask || lookup ? 'request' : 'publish');
    } else {
      const checking = checkSchema(topic, draft);
      const publisher = this.#publisherOf(topic.name);
      message = new Pending(this.#buffer, encode(draft), draft.id, deadline, run, resolve, reject);
      if (checking) publisher.holdUntil(message, checking);
      publisher.add(topic, message, place);
    }
    if (lookup) this.#completeRequest(topic, message, changed ?? draft, lookup);
    return message;
  }

  /** Runs the middleware, and resolves with what that has made of the draft. */
  #intercept(
    topic: Topic,
    draft: Draft,
    message: Pending,
    receipt: Promise<Receipt>,
    source: Interception['source'],
  ): Promise<Draft> {
    const publisher = this.#publisherOf(topic.name);
    const changing = intercept(topic, draft, { middleware: this.middleware, source, outcome: () => receipt });
    publisher.holdUntil(
      message,
      changing.then((changed) => message.replace(encode(changed))),
    );
    // If it is aborted while its middleware hangs, the messages behind it go on.
    receipt.catch(() => publisher.flushSoon());
    return changing;
  }

  #completeRequest(
    topic: Topic,
    message: Pending,
    draft: Draft | Promise<Draft>,
    lookup: Promise<RequestFields>,
  ): void {
    const completing = Promise.all([draft, lookup]).then(([ready, fields]) => {
      message.replace(encode({ ...ready, ...fields }));
    });
    this.#publisherOf(topic.name).setAsideUntil(message, completing);
  }

  #publisherOf(name: string): TopicPublisher {
    return this.#topics.get(name) ?? this.#addPublisher(name);
  }

  #addPublisher(name: string): TopicPublisher {
    const publisher = new TopicPublisher(this.#catalog, this.#dueWatcher, () => {
      if (this.#topics.get(name) === publisher) this.#topics.delete(name);
    });
    this.#topics.set(name, publisher);
    return publisher;
  }
}

function aborted(signal: AbortSignal): AcklineError {
  return new AcklineError('The publish was aborted.', 'ABORTED', { cause: signal.reason });
}

function abortable<T>(result: Promise<T>, signal: AbortSignal, call: Pending | Bulk): Promise<T> {
  return result.finally(onAbort(signal, () => call.fail(aborted(signal))));
}
