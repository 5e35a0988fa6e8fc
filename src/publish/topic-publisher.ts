import type { Topic } from '../core/topic.js';
import type { DueWatcher } from '../maintenance/due-watcher.js';
import { isTransient } from '../redis/errors.js';
import type { Catalog } from '../storage/catalog.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { type AcklineError, BackpressureError, DurabilityError, MessageError, TimeoutError } from '../util/errors.js';
import { Queue } from '../util/queue.js';
import { Alarm } from '../util/timers.js';
import { formatSize } from '../util/units.js';
import type { Pending } from './pending.js';
import { Producer } from './producer.js';
import { prepareRoute } from './route.js';

/** Deadlines are checked no more often than this, since each check looks at every waiting message. */
const SHORTEST_SWEEP_GAP = 20;

/** A description of a topic, which takes effect before the first message that was published with it. */
interface Declaration {
  topic: Topic;
  isApplied: boolean;
}

/** A call that has more messages to add. */
interface Source {
  deadline: number;
  stop(cause: AcklineError): void;
}

/** A run of messages in call order. While its `source` may add more, no later message goes to a producer. */
export interface Place {
  declaration: Declaration;
  messages: Queue<Pending>;
  source: Source | undefined;
  /** A handler's message or a cancel has come after it, and those must not wait for room behind other messages. */
  hasUrgentBehind: boolean;
  /** Some of its messages have been set aside behind a request. */
  hasSetAside: boolean;
}

/** Takes one topic's messages in call order, hands each to its partition's producer, and keeps their deadlines. */
export class TopicPublisher {
  readonly #catalog: Catalog;
  readonly #dueWatcher: DueWatcher;
  readonly #onRetired: () => void;
  readonly #intake = new Queue<Place>();
  readonly #reserved = new Set<Place>();
  /** Incomplete requests and the later messages with their keys, in call order. All came before those in `#intake`. */
  #setAside: Place[] = [];
  readonly #setAsideKeys = new Set<string>();
  readonly #declarations = new Map<string, Declaration>();
  /** After a blocked event loop, timers run before sockets are read, and a confirm may be waiting there. */
  readonly #alarm = new Alarm(() => setImmediate(() => this.#expire()));
  #latest: Declaration | undefined;
  #stored: StoredTopic | undefined;
  #producers: Producer[] = [];
  /** The producers of a topic that was deleted, while they still have messages. */
  #replaced: Producer[] = [];
  #holdup: AcklineError | undefined;
  #nextPartition = 0;
  #isOpening = false;
  #isFlushDue = false;
  #isResumeDue = false;

  constructor(catalog: Catalog, dueWatcher: DueWatcher, onRetired: () => void) {
    this.#catalog = catalog;
    this.#dueWatcher = dueWatcher;
    this.#onRetired = onRetired;
  }

  add(topic: Topic, message: Pending, place: Place = this.#lastPlace(topic)): void {
    place.messages.push(message);
    if (this.#reserved.size > 0 && (message.isFromHandler || message.outgoing.isCancel)) this.#noteUrgent(place);
    this.#alarm.set(message.deadline);
    this.flushSoon();
  }

  /** Keeps a place for the messages of one call, until it is released. */
  reserve(topic: Topic, source: Source): Place {
    const place = newPlace(this.#declare(topic), source);
    this.#intake.push(place);
    this.#reserved.add(place);
    this.#alarm.set(source.deadline);
    return place;
  }

  release(place: Place): void {
    place.source = undefined;
    this.#reserved.delete(place);
    this.flushSoon();
  }

  /** Whether a partition or a key is held up, and the place keeps back messages that would not be. */
  isInTheWay(place: Place): boolean {
    if (place.hasSetAside && this.#setAside.length > 0 && this.#intake.length > 1) return true;
    if (!this.#producers.some((producer) => producer.holdup)) return false;
    const couldWrite = (producer: Producer): boolean => producer.isIdle && !producer.holdup;
    return place.hasUrgentBehind || (place === this.#intake.first && this.#producers.some(couldWrite));
  }

  /** Keeps a message's place while a schema or middleware is at work, or a quicker one would overtake it. */
  holdUntil(message: Pending, work: Promise<unknown>): void {
    message.isBeingChecked = true;
    work
      .catch((error) => message.fail(error))
      .then(() => {
        message.isBeingChecked = false;
        this.flushSoon();
      });
  }

  /**
   * Keeps a request's place among the messages with its key until `work` has completed it. The work may wait for a node
   * that is down, so messages with other keys go on.
   */
  setAsideUntil(message: Pending, work: Promise<unknown>): void {
    message.isIncomplete = true;
    work
      .catch((error) => message.fail(error))
      .then(() => {
        message.isIncomplete = false;
        this.resumeSoon();
      });
  }

  /** Looks again at the messages that were set aside. */
  resumeSoon(): void {
    this.#isResumeDue = true;
    this.flushSoon();
  }

  /** Publishes made in one tick share a batch. */
  flushSoon(): void {
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    process.nextTick(() => this.#flush());
  }

  /** Fails whatever is left. */
  close(cause: AcklineError): void {
    this.#alarm.clear();
    for (const place of this.#places()) fail(place, cause);
    for (const message of this.#allProducers().flatMap((producer) => producer.unsettled())) message.fail(cause);
  }

  /** Lets the bus drop it if its topic is gone and it has no messages. It is called again at each deadline. */
  retireIfUnused(): void {
    if (this.#stored?.isDeleted === false || this.#isOpening) return;
    const isWaiting = ({ source, messages }: Place): boolean => source !== undefined || messages.length > 0;
    if (this.#places().some(isWaiting)) return;
    if (this.#allProducers().some((producer) => producer.unsettled().length > 0)) return;
    this.#alarm.clear();
    this.#onRetired();
  }

  #places(): Place[] {
    return [...this.#setAside, ...this.#intake];
  }

  #lastPlace(topic: Topic): Place {
    const declaration = this.#declare(topic);
    const { last } = this.#intake;
    if (last?.declaration === declaration && !last.source) return last;
    const place = newPlace(declaration);
    this.#intake.push(place);
    return place;
  }

  #noteUrgent(own: Place): void {
    for (const earlier of this.#reserved) {
      if (earlier === own) return;
      earlier.hasUrgentBehind = true;
    }
  }

  #declare(topic: Topic): Declaration {
    if (this.#latest?.topic === topic) return this.#latest;
    const signature = JSON.stringify([topic.settings, topic.groups]);
    const declaration = this.#declarations.get(signature) ?? { topic, isApplied: false };
    declaration.topic = topic;
    this.#declarations.set(signature, declaration);
    this.#latest = declaration;
    return declaration;
  }

  #flush(): void {
    this.#isFlushDue = false;
    if (this.#isResumeDue) this.#resume();
    while (this.#intake.first && this.#handOver(this.#intake.first)) this.#intake.shift();
    // A producer keeps the process alive by its socket or its back-off, and so only until its last confirm.
    this.#alarm.keepAlive(this.#intake.first !== undefined || this.#setAside.length > 0);
    for (const producer of this.#producers) producer.flush();
  }

  #resume(): void {
    this.#isResumeDue = false;
    this.#intake.prepend(this.#setAside);
    this.#setAside = [];
    this.#setAsideKeys.clear();
  }

  /** Sets a message aside if it is an incomplete request, or has to stay behind one. Returns whether it did. */
  #trySetAside(message: Pending, from: Place): boolean {
    const keys = this.#setAsideKeys;
    if (!message.isIncomplete && !(keys.size > 0 && message.orderKeys.some((key) => keys.has(key)))) return false;
    for (const key of message.orderKeys) keys.add(key);
    from.hasSetAside = true;
    const { declaration } = from;
    if (this.#setAside.at(-1)?.declaration !== declaration) this.#setAside.push(newPlace(declaration));
    this.#setAside.at(-1)?.messages.push(message);
    return true;
  }

  /** Gives the producers as many of a place's messages as may go. Returns whether the place is done with. */
  #handOver(place: Place): boolean {
    const { declaration, messages, source } = place;
    const maxBytes = this.#stored?.partitions[0]?.limits.maxBytes ?? Infinity;
    for (let message = messages.first; message; message = messages.first) {
      if (!message.isSettled && !this.#trySetAside(message, place)) {
        if (message.isBeingChecked) return false;
        if (!declaration.isApplied) {
          this.#open(declaration);
          return false;
        }
        if (message.outgoing.bytes > maxBytes) message.fail(neverFits(message, maxBytes));
        else this.#producerFor(message).add(message);
      }
      messages.shift();
    }
    return !source;
  }

  #allProducers(): Producer[] {
    return [...this.#replaced, ...this.#producers];
  }

  #producerFor({ outgoing, givenId }: Pending): Producer {
    // A timer stands in for a key, so that whatever replaces or cancels it comes to the same partition.
    const address = outgoing.timer && !outgoing.key ? { tenant: outgoing.tenant, key: outgoing.timer } : outgoing;
    const index = this.#stored?.partitionFor(address, givenId) ?? this.#nextPartition++ % this.#producers.length;
    return this.#producers[index] as Producer;
  }

  async #open(declaration: Declaration): Promise<void> {
    if (this.#isOpening) return;
    this.#isOpening = true;
    if (!this.#stored) prepareRoute(this.#catalog, declaration.topic);
    try {
      const stored = await this.#catalog.open(declaration.topic);
      if (stored !== this.#stored) this.#adopt(stored);
      declaration.isApplied = true;
      this.#holdup = undefined;
    } catch (error) {
      this.#holdup = error as AcklineError;
      const refused = isTransient(error) ? [] : [...this.#intake].filter((place) => place.declaration === declaration);
      for (const place of refused) fail(place, error as AcklineError);
    }
    this.#isOpening = false;
    this.flushSoon();
  }

  #adopt(stored: StoredTopic): void {
    this.#stored = stored;
    this.#dueWatcher.watch(stored);
    this.#replaced = this.#allProducers().filter((producer) => producer.unsettled().length > 0);
    this.#producers = stored.partitions.map((partition) => {
      const producer: Producer = new Producer(this.#catalog, partition, this.#dueWatcher, () => this.#reopen(producer));
      return producer;
    });
  }

  /** The topic was deleted, so it is created again for the messages that are left. */
  #reopen(producer: Producer): void {
    if (this.#producers.includes(producer)) {
      for (const declaration of this.#declarations.values()) declaration.isApplied = false;
    }
    const place = newPlace(this.#latest as Declaration);
    place.messages.prepend(producer.takeAll());
    this.#resume();
    this.#intake.prepend([place]);
    this.flushSoon();
  }

  #expire(): void {
    this.#resume();
    const now = performance.now();
    const sweep = (messages: Pending[], error: AcklineError): void => {
      let next = Infinity;
      for (const message of messages) {
        if (message.deadline > now) next = Math.min(next, message.deadline);
        else message.fail(error);
      }
      this.#alarm.set(Math.max(next, now + SHORTEST_SWEEP_GAP));
    };
    for (const { messages } of this.#intake) messages.extract((message) => message.isSettled);
    const error = this.#intakeTimedOut();
    for (const { messages, source } of this.#intake) {
      sweep([...messages], error);
      if (source && source.deadline <= now) source.stop(error);
      else if (source) this.#alarm.set(source.deadline);
    }
    for (const producer of this.#allProducers()) sweep(producer.unsettled(), timedOut(producer.holdup));
    this.flushSoon();
    process.nextTick(() => this.retireIfUnused());
  }

  #intakeTimedOut(): AcklineError {
    const front = [...this.#intake].find(({ messages }) => messages.first)?.messages.first;
    if (front?.isBeingChecked) return heldUp();
    // Behind a reserved place, messages wait for whatever its earlier messages wait for.
    const held = this.#reserved.size > 0 ? this.#producers.find((producer) => producer.holdup) : undefined;
    return timedOut(this.#catalog.redis.trouble ?? this.#holdup ?? held?.holdup);
  }
}

function newPlace(declaration: Declaration, source?: Source): Place {
  return { declaration, messages: new Queue(), source, hasUrgentBehind: false, hasSetAside: false };
}

function fail({ messages, source }: Place, cause: AcklineError): void {
  source?.stop(cause);
  for (const message of messages) message.fail(cause);
}

function timedOut(holdup: AcklineError | undefined): AcklineError {
  if (holdup instanceof BackpressureError || holdup instanceof DurabilityError) return holdup;
  const cause = holdup?.message.replace(/\.$/, '') ?? 'Redis has not answered';
  return new TimeoutError(`The publish timed out. ${cause}. Check that Redis is up, or give a longer timeout.`);
}

function heldUp(): AcklineError {
  return new TimeoutError(
    'The publish timed out. Publish middleware or the schema had not passed this message, or one before it in the topic.',
  );
}

function neverFits({ outgoing }: Pending, maxBytes: number): MessageError {
  return new MessageError(
    `The message takes ${formatSize(outgoing.bytes)}, but a partition of this topic holds only ` +
      `${formatSize(maxBytes)}. Raise the topic's maxBytes.`,
    'MESSAGE_TOO_LARGE',
  );
}
