import { randomInt } from 'node:crypto';
import { IN_TRANSACTION, type Marked, RUN_TIMEOUT } from '../consume/message.js';
import { explainMissingTables, hasCode, type Query, SERIALIZATION_FAILURE } from '../storage/sql-client.js';
import { untilAborted } from '../util/abort.js';
import { TimeoutError } from '../util/errors.js';
import { within } from '../util/timers.js';
import { SECOND } from '../util/units.js';
import { type Driver, FAILED_TRANSACTION, READ_ONLY, unavailable } from './driver.js';
import { POOL_WAIT } from './pool.js';
import { PoolShare } from './pool-share.js';
import { CANCEL, CLAIM, PING } from './sql/inbox.js';

const CANCEL_TIMEOUT = 15 * SECOND;
const CANCEL_TRIES = 10;
/** The server's limit is this much longer than the run's timeout, so that a live worker always ends the run first. */
const IDLE_MARGIN = SECOND;

const COPY_WAIT =
  "The inbox was still waiting to record the message, as it does while another run's transaction has it";

const ignore = (): void => {};
const isLost = (query: Query): PromiseLike<boolean> =>
  query(PING, []).then(
    () => false,
    (error) => !hasCode(error, FAILED_TRANSACTION),
  );

/** How long the transaction may be idle. A message that no worker made, as in a test, has no timeout to go by. */
function idleLimitOf({ [RUN_TIMEOUT]: timeout }: Marked): string | null {
  return timeout === undefined ? null : `${Math.ceil(timeout) + IDLE_MARGIN}ms`;
}

/** One run of a handler, in a transaction that also records its message. */
export class InboxRun<Tx> {
  readonly #driver: Driver<Tx>;
  readonly #message: Marked;
  readonly #id: string;
  readonly #handle: (tx: Tx) => unknown;
  /** The keys of the advisory lock by which another connection can find the transaction. */
  readonly #label = [randomInt(2 ** 31), randomInt(2 ** 31)].map(String);
  #stage: 'connecting' | 'claiming' | 'handling' = 'connecting';
  #transaction: Promise<void> | undefined;

  constructor(driver: Driver<Tx>, message: Marked, id: string, handle: (tx: Tx) => unknown) {
    this.#driver = driver;
    this.#message = message;
    this.#id = id;
    this.#handle = handle;
  }

  async run(): Promise<void> {
    const { signal } = this.#message;
    signal.addEventListener('abort', this.#explainTimeout);
    try {
      const { pool } = this.#driver;
      if (!pool) throw new Error('Its pool has not been set up');
      await untilAborted(
        PoolShare.of(pool).use(signal, () => this.#commit()),
        signal,
      );
    } catch (error) {
      const isOutage = this.#stage === 'connecting' || hasCode(error, READ_ONLY);
      throw isOutage && !signal.aborted ? unavailable(error) : error;
    } finally {
      signal.removeEventListener('abort', this.#explainTimeout);
    }
  }

  /** The worker records the signal's reason as the failure, so this adds what the run was waiting for. */
  readonly #explainTimeout = (): void => {
    const { reason } = this.#message.signal;
    if (this.#stage === 'handling' || !(reason instanceof TimeoutError)) return;
    reason.cause ??= new Error(this.#stage === 'connecting' ? POOL_WAIT : COPY_WAIT);
  };

  async #commit(): Promise<void> {
    for (;;) {
      try {
        this.#transaction = this.#driver.transaction((tx) => this.#work(tx), this.#message.signal);
        return await this.#transaction;
      } catch (error) {
        // Above READ COMMITTED, the claim fails if a copy of the message commits meanwhile. The next try sees its row.
        if (this.#stage !== 'claiming' || !hasCode(error, SERIALIZATION_FAILURE)) throw error;
        this.#stage = 'connecting';
      }
    }
  }

  async #work(tx: Tx): Promise<string | undefined> {
    const { signal } = this.#message;
    signal.throwIfAborted();
    try {
      return await untilAborted(this.#claimAndHandle(tx, this.#driver.query(tx)), signal);
    } catch (error) {
      if (signal.aborted) await this.#interrupt();
      throw error;
    }
  }

  /** Gives the transaction's id, unless the message is a duplicate. */
  async #claimAndHandle(tx: Tx, query: Query): Promise<string | undefined> {
    const { topic, group, signal } = this.#message;
    this.#stage = 'claiming';
    try {
      const claiming = query(CLAIM, [topic, group, this.#id, ...this.#label, idleLimitOf(this.#message)]);
      const [claim] = (await claiming.then(undefined, explainMissingTables)) as { id: string }[];
      signal.throwIfAborted();
      this.#stage = 'handling';
      this.#message[IN_TRANSACTION] = true;
      if (claim) await this.#handle(tx);
      return claim?.id;
    } catch (error) {
      // If the connection is lost, that is the real failure, whatever error the handler has turned it into.
      throw !signal.aborted && (await isLost(query)) ? unavailable(error) : error;
    } finally {
      this.#message[IN_TRANSACTION] = false;
    }
  }

  /** Resolves when the rollback may begin. That waits for the cancel, which could otherwise hit the rollback itself. */
  async #interrupt(): Promise<void> {
    const cancelling = this.#cancel();
    await within(SECOND, cancelling, () => false);
    cancelling.then((wasFound) => (wasFound ? this.#cancelUntilEnded() : undefined));
  }

  /** The handler may have begun another statement just before the rollback. */
  async #cancelUntilEnded(): Promise<void> {
    const ended = Promise.allSettled([this.#transaction]).then(() => true);
    for (let tries = 1; tries < CANCEL_TRIES; tries++) {
      if ((await within(SECOND, ended, () => false)) || !(await this.#cancel())) return;
    }
  }

  /**
   * A statement goes on after its connection has closed, and a rollback waits behind it, so another connection has to
   * cancel it. If that fails, the transaction is still rolled back when the statement ends.
   */
  async #cancel(): Promise<boolean> {
    let wasFound = false;
    const cancel = async (tx: Tx): Promise<undefined> => {
      wasFound = (await this.#driver.query(tx)(CANCEL, this.#label)).length > 0;
    };
    await this.#driver.transaction(cancel, AbortSignal.timeout(CANCEL_TIMEOUT)).catch(ignore);
    return wasFound;
  }
}
