import type { DueWatcher } from '../maintenance/due-watcher.js';
import type { Reserve } from '../maintenance/trim.js';
import { unreplicated } from '../redis/durability.js';
import { isOutOfMemory, isTransient } from '../redis/errors.js';
import type { Catalog } from '../storage/catalog.js';
import type { Partition } from '../storage/partition.js';
import { newProducerId } from '../storage/producer-id.js';
import { MissingError } from '../storage/script.js';
import { AcklineError, type BackpressureError, messageOf, NotFoundError, ServerError } from '../util/errors.js';
import { KB, MINUTE } from '../util/units.js';
import { makeRoom, shortOfRoom } from './backpressure.js';
import { type Attempt, Batch } from './batch.js';
import { Holdup } from './holdup.js';
import type { Pending } from './pending.js';
import { findRoute, type Route } from './route.js';
import { SendQueue } from './send-queue.js';
import { findLoan, LOAN_LIFE } from './shared-reserve.js';

/** Redis keeps the results of this many batches for each producer. */
const BATCHES_IN_FLIGHT = 2;
const BATCH_COUNT = 500;
const SMALLEST_SPLIT = 64;
const BATCH_BYTES = 512 * KB;
/** A message's id counts as a duplicate while its producer's record lives, so the producer's id is renewed this often. */
const PRODUCER_LIFE = MINUTE;

/**
 * Writes messages to one partition, each once, whatever happens to the connection. They are written in the order given,
 * except that in a full partition a handler's messages and cancels overtake those with other keys and timers.
 */
export class Producer {
  readonly #catalog: Catalog;
  readonly #partition: Partition;
  readonly #dueWatcher: DueWatcher;
  readonly #onDeleted: () => void;
  readonly #queue = new SendQueue();
  /** Sent and not yet confirmed, oldest first. */
  #batches: Batch[] = [];
  #id = '';
  #idExpires = 0;
  /** The creation time of the partition in which this id was first used. */
  #born: number | undefined;
  #seq = 0;
  #route: Route | undefined;
  #batchBytes = BATCH_BYTES;
  #holdup: AcklineError | undefined;
  /** Why there was no room, until the last of the messages that waited for it is confirmed. */
  #shortage: BackpressureError | undefined;
  /** Redis has refused a batch that could use the reserve. */
  #isReserveFull = false;
  #loanExpires = 0;
  /** How many tries have failed since the last confirm. It sets the back-off. */
  #setbacks = 0;
  /** The same for the messages that are held back: how often room was looked for since one was confirmed. */
  #roomChecks = 0;
  #state: 'idle' | 'streaming' | 'recovering' = 'idle';

  constructor(catalog: Catalog, partition: Partition, dueWatcher: DueWatcher, onDeleted: () => void) {
    this.#catalog = catalog;
    this.#partition = partition;
    this.#dueWatcher = dueWatcher;
    this.#onDeleted = onDeleted;
  }

  /** Why the messages are waiting, if they are. */
  get holdup(): AcklineError | undefined {
    return this.#holdup ?? this.#shortage;
  }

  /** Whether it has nothing to write. */
  get isIdle(): boolean {
    return this.#state === 'idle' && !this.#queue.isHoldingBack;
  }

  add(message: Pending): void {
    this.#queue.add(message);
  }

  /** Sends what has been added, as far as it can now. The rest follows by itself. */
  flush(): void {
    if (this.#state === 'streaming') this.#fill();
    else if (this.#state === 'idle' && this.#queue.ready.length > 0) this.#run();
  }

  /** The messages that are not settled, in order. */
  unsettled(): Pending[] {
    this.#queue.ready.extract((message) => message.isSettled);
    const sent = this.#batches.flatMap((batch) => batch.messages).filter((message) => !message.isSettled);
    return [...sent, ...this.#queue.ready, ...this.#queue.waiting()];
  }

  /** Removes and returns every message, for another producer to write. */
  takeAll(): Pending[] {
    this.#requeueBatches();
    return this.#queue.takeAll();
  }

  async #run(): Promise<void> {
    const { redis } = this.#partition.topic;
    while (this.#hasWork() && !redis.closed.aborted) {
      try {
        this.#state = 'recovering';
        if (this.#isReserveFull) await this.#requireReserve();
        if (!this.#isRouted()) await this.#prepare();
        this.#state = 'streaming';
        const setback = await this.#stream();
        this.#state = 'recovering';
        if (!setback) continue;
        await this.#recover(setback);
      } catch (error) {
        await this.#handleError(error);
      }
      if (this.#setbacks++ > 0) await redis.backOff(this.#setbacks - 1);
    }
    // What is still held back waits for room and nothing else.
    if (this.#queue.isHoldingBack) this.#holdup = undefined;
    this.#isReserveFull = false;
    this.#state = 'idle';
  }

  #hasWork(): boolean {
    while (this.#queue.ready.first?.isSettled) this.#queue.ready.shift();
    // Nobody waits for these any more. Redis may or may not have them, so their numbers cannot be used again.
    if (this.#batches.length > 0 && this.#batches.every((batch) => batch.messages.every((sent) => sent.isSettled))) {
      this.#batches = [];
      this.#idExpires = 0;
    }
    return this.#queue.ready.length > 0 || this.#batches.length > 0;
  }

  #isRouted(): boolean {
    return this.#route?.connection.alive === true && performance.now() < this.#route.expires;
  }

  async #prepare(): Promise<void> {
    this.#partition.refreshGroups().catch(() => {});
    this.#route = await findRoute(this.#partition, this.#catalog.durability);
  }

  /** Keeps batches in flight until there are no more, or one is not confirmed. Returns how that one ended. */
  async #stream(): Promise<Attempt | undefined> {
    const closeIfFull = this.#isInDoubt() || undefined;
    for (const batch of this.#batches)
      batch.send(this.#partition, this.#route as Route, this.#catalog.durability, closeIfFull);
    if (this.#batches.length === 0) this.#sendNext();
    for (;;) {
      this.#fill();
      const oldest = this.#batches[0];
      if (!oldest) return undefined;
      const attempt = (await oldest.attempt) as Attempt;
      if (attempt.status !== 'written') return attempt;
      this.#noteConfirm(oldest);
      this.#batches.shift();
      oldest.confirm(attempt);
      if (attempt.dueIn !== undefined) this.#dueWatcher.expect(this.#partition, attempt.dueIn);
    }
  }

  #noteConfirm({ reserve }: Batch): void {
    this.#holdup = undefined;
    if (this.#queue.ready.length === 0 && !this.#queue.isHoldingBack) this.#shortage = undefined;
    this.#setbacks = 0;
    if (this.#queue.loan > 0 && performance.now() > this.#loanExpires) this.#queue.loan = 0;
    if (!reserve) this.#roomChecks = 0;
    this.#batchBytes = Math.min(2 * this.#batchBytes, BATCH_BYTES);
  }

  #fill(): void {
    while (this.#queue.ready.length > 0 && this.#batches.length < BATCHES_IN_FLIGHT && this.#isRouted()) {
      // Redis orders batches only within one producer id, so a new id waits for the last batch of the old one.
      if (this.#batches.length > 0 && performance.now() >= this.#idExpires) return;
      this.#sendNext();
    }
  }

  #sendNext(): void {
    if (performance.now() >= this.#idExpires && this.#batches.length === 0) {
      this.#id = newProducerId(this.#partition.index);
      this.#idExpires = performance.now() + PRODUCER_LIFE;
      this.#born = this.#partition.born;
      this.#seq = 0;
    }
    const batch = new Batch(this.#id, this.#seq + 1, this.#queue, this.#batchCount(), this.#maxBatchBytes());
    if (batch.messages.length === 0) return;
    this.#seq++;
    this.#batches.push(batch);
    batch.send(this.#partition, this.#route as Route, this.#catalog.durability);
  }

  /** Splits a large batch in two, so that Node encodes the second half while Redis writes the first. */
  #batchCount(): number {
    const { length } = this.#queue.ready;
    const isLarge = this.#batches.length === 0 && length >= SMALLEST_SPLIT;
    return isLarge ? Math.min(Math.ceil(length / 2), BATCH_COUNT) : BATCH_COUNT;
  }

  #maxBatchBytes(): number {
    return Math.min(this.#batchBytes, this.#partition.limits.maxBytes / 16);
  }

  #isInDoubt(): boolean {
    return this.#batches.some((batch) => batch.isInDoubt);
  }

  async #recover(setback: Attempt): Promise<void> {
    const { connection, replicas } = this.#route as Route;
    const oldest = this.#batches[0] as Batch;
    await Promise.all(this.#batches.map((batch) => batch.attempt));
    this.#route = undefined;

    const isDead =
      setback.status === 'gap' || setback.status === 'closed' || (setback.status === 'full' && setback.isClosed);
    if (isDead) this.#idExpires = 0;
    if (isDead || !this.#isInDoubt()) this.#requeueBatches();

    if (setback.status === 'full' || (setback.status === 'error' && isOutOfMemory(setback.error))) {
      this.#noteFull(oldest);
    } else if (setback.status === 'error') {
      throw setback.error;
    } else if (setback.status === 'gap') {
      // Redis has forgotten batches that it confirmed. If it lost the whole partition, that is on record already.
      if (this.#born === this.#partition.born) await this.#partition.noteLoss();
    } else if (setback.status === 'weak') {
      this.#partition.replicas = setback.replicas;
    } else if (setback.status === 'unreplicated') {
      // Under Sentinel, WAIT asks for every replica that answers, which can be more than the level needs.
      const asked = Math.max(replicas, connection.trustedReplicas?.count ?? 0);
      this.#holdup = unreplicated(asked);
      this.#partition.replicas = replicas;
      this.#partition.topic.redis.dropConnection(connection);
    }
  }

  #noteFull(refused: Batch): void {
    this.#holdup = undefined;
    this.#shortage ??= shortOfRoom(this.#partition);
    if (refused.reserve) {
      this.#isReserveFull = true;
      // The reserve is small, and each message that fits in it lets a handler finish and free more.
      this.#batchBytes = Math.ceil(refused.bytes / 2);
    } else if (this.#batches.length === 0) {
      // Only the messages of handlers are sent next, and they have no reason to back off.
      this.#setbacks = 0;
    }
    this.#holdBack();
  }

  #holdBack(): void {
    const wasHoldingBack = this.#queue.isHoldingBack;
    this.#queue.holdBack();
    if (!wasHoldingBack) this.#releaseWhenRoom();
  }

  /** Runs beside the sending of batches, so that the messages of handlers never wait for it. */
  async #releaseWhenRoom(): Promise<void> {
    const { redis } = this.#partition.topic;
    try {
      for (let isFull = true; isFull; ) {
        if (this.#roomChecks++ > 0) await redis.backOff(this.#roomChecks - 1);
        const waiting = this.#queue.waiting();
        if (waiting.length === 0 && this.#state === 'idle') break;
        if (waiting.some(({ outgoing }) => outgoing.isCancel)) this.#freeCancels();
        isFull = !(await this.#findRoom(firstBatchBytes(waiting, this.#maxBatchBytes())));
      }
    } catch (error) {
      // After an outage or a deletion, the next batch meets the same trouble, and it is dealt with there.
      const isMetAgain = isTransient(error) || error instanceof NotFoundError || error instanceof MissingError;
      if (!isMetAgain) failAll(this.#queue.waiting(), error);
    }
    this.#queue.release();
    this.#isReserveFull = false;
    // It waits a tick, as a new message does, so that it cannot come between two steps of the loop that sends batches.
    process.nextTick(() => this.flush());
  }

  /** A cancel may have been waiting behind a publish that has given up since. */
  #freeCancels(): void {
    this.#queue.holdBack();
    process.nextTick(() => this.flush());
  }

  /** Throws a `Holdup` unless a ready message fits in the reserve. */
  async #requireReserve(): Promise<void> {
    this.#holdBack();
    const { first } = this.#queue.ready;
    this.#queue.loan = first?.isFromHandler ? await findLoan(this.#partition, first.outgoing.bytes) : 0;
    this.#loanExpires = performance.now() + LOAN_LIFE;
    const fits = await this.#findMessageThatFits();
    for (const message of [...this.#batches.flatMap((batch) => batch.messages), ...this.#queue.ready]) {
      message.noteWaitingForRoom(this.#partition.topic.name);
    }
    // A batch in doubt is sent even so: if Redis has it, it needs no room.
    if (!fits && this.#batches.length === 0) throw new Holdup(this.#shortage as BackpressureError);
    this.#isReserveFull = false;
  }

  /** A message that does not fit gives way to those under half its size, so that few sizes have to be tried. */
  async #findMessageThatFits(): Promise<boolean> {
    for (;;) {
      const { first } = this.#queue.ready;
      if (!first || first.outgoing.isCancel) return true;
      if (await this.#findRoom(first.outgoing.bytes, this.#queue.reserveFor([first]))) return true;
      if (!this.#queue.preferSmallerThan(first.outgoing.bytes / 2)) return false;
    }
  }

  async #findRoom(bytes: number, reserve?: Reserve): Promise<boolean> {
    const shortage = await makeRoom(this.#catalog, this.#partition, bytes, reserve);
    if (shortage) this.#shortage = shortage;
    return !shortage;
  }

  /** Puts the messages of batches that are certainly not written back at the front of the queue. */
  #requeueBatches(): void {
    // An id that has gone out in an error must never come to name another message.
    if (this.#batches.some((batch) => batch.messages.some((message) => message.isSettled))) this.#idExpires = 0;
    this.#seq -= this.#batches.length;
    this.#queue.ready.prepend(this.#batches.flatMap((batch) => batch.unpack()));
    this.#batches = [];
  }

  /** Notes an error that may pass, so that the messages are tried again. Any other error fails them all. */
  async #handleError(error: unknown): Promise<void> {
    if (error instanceof MissingError) {
      await this.#partition
        .restore()
        .catch((next) => this.#handleError(next instanceof MissingError ? new Holdup(next) : next));
    } else if (error instanceof Holdup) {
      this.#holdup = error.cause;
    } else if (isTransient(error)) {
      this.#holdup = error as AcklineError;
    } else if (error instanceof NotFoundError) {
      this.#onDeleted();
    } else {
      failAll(this.unsettled(), error);
    }
  }
}

function failAll(messages: Pending[], error: unknown): void {
  const cause = error instanceof AcklineError ? error : new ServerError(messageOf(error));
  for (const message of messages) message.fail(cause);
}

/** The size of the first batch that these messages will make. */
function firstBatchBytes(messages: Pending[], maxBytes: number): number {
  let bytes = 0;
  for (const { outgoing } of messages.slice(0, BATCH_COUNT)) {
    if (bytes > 0 && bytes + outgoing.bytes > maxBytes) break;
    bytes += outgoing.bytes;
  }
  return bytes;
}
