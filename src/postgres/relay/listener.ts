import { backoffDelay } from '../../core/backoff.js';
import { describeFailure } from '../../core/failure.js';
import type { PgPool } from '../../storage/sql-client.js';
import { untilAborted } from '../../util/abort.js';
import { TimeoutError } from '../../util/errors.js';
import { pause, within } from '../../util/timers.js';
import { formatDuration, SECOND } from '../../util/units.js';
import {
  FREE_CONNECTIONS,
  HEARTBEAT,
  LISTEN,
  LONGEST_SILENCE,
  SERVER_PROCESS,
  TAKE_LISTENER_LOCK,
} from '../sql/listen.js';
import type { RelayContext } from './context.js';

const HEARTBEAT_EVERY = LONGEST_SILENCE / 3;
const ANSWER_TIMEOUT = 10 * SECOND;
const CLOSE_TIMEOUT = SECOND;
const RECONNECT = { base: 100, cap: 5 * SECOND };

/** What the listener needs of `pg.Client`. */
interface Client {
  /** The server process that the connection was told it has. */
  processID?: number;
  connect(): Promise<unknown>;
  query(text: string): Promise<{ rows: { pid?: string }[] }>;
  on(event: 'error', listener: (error: Error) => void): unknown;
  on(event: 'notification', listener: (notification: { payload: string }) => void): unknown;
  unref(): void;
  end(): Promise<void>;
}

/** How a `pg.Pool` makes its clients. */
interface ClientSource {
  Client?: new (options: unknown) => Client;
  options: { max: number };
  totalCount: number;
}

function giveUp(): never {
  throw new TimeoutError(`PostgreSQL has not answered for ${formatDuration(ANSWER_TIMEOUT)}`);
}

/**
 * Hears which topics have just had a row committed. That is only a hint, so no failure here makes the relay unhealthy.
 * It opens a connection of its own, since one from the pool would never be given back.
 */
export class Listener {
  readonly #context: RelayContext;
  readonly #source: ClientSource;
  readonly #onCommit: (topic: string) => void;
  #failures = 0;

  constructor(context: RelayContext, pool: PgPool, onCommit: (topic: string) => void) {
    this.#context = context;
    this.#source = pool as PgPool & ClientSource;
    this.#onCommit = onCommit;
  }

  /** Listens until the relay is stopping, or finds that it cannot. */
  async run(): Promise<void> {
    const { stopping, logger } = this.#context;
    const { Client, options } = this.#source;
    while (Client && !stopping.aborted) {
      try {
        await this.#requireRoom();
        return await this.#listenOn(new Client(options));
      } catch (thrown) {
        if (stopping.aborted) return;
        const error = describeFailure(thrown).message;
        if (this.#failures++ === 0) logger.info({ error }, 'The outbox relay cannot listen for commits; retrying');
        await pause(backoffDelay(RECONNECT, this.#failures), stopping);
      }
    }
  }

  /** The listener must not take a connection that the pool may yet need. */
  async #requireRoom(): Promise<void> {
    const [row] = await this.#context.db.read<{ free: string }>(FREE_CONNECTIONS);
    const { options, totalCount } = this.#source;
    if (Number(row?.free) > options.max - totalCount) return;
    throw new Error(`PostgreSQL's limits on connections leave none to spare beside the pool's ${options.max}`);
  }

  async #listenOn(client: Client): Promise<void> {
    const { stopping, logger } = this.#context;
    stopping.throwIfAborted();
    const over = new AbortController();
    const stop = (): void => over.abort();
    const answer = <T>(call: Promise<T>): Promise<T> => within(ANSWER_TIMEOUT, untilAborted(call, over.signal), giveUp);
    stopping.addEventListener('abort', stop);
    client.on('error', (error) => over.abort(error));
    client.on('notification', ({ payload }) => this.#onCommit(payload));

    try {
      await answer(client.connect());
      // A pooler gives its clients a made-up process id. Behind one, LISTEN and the lock would stay on a shared session.
      const { rows } = await answer(client.query(SERVER_PROCESS));
      if (rows[0]?.pid !== String(client.processID)) {
        return logger.info({}, 'The outbox relay is behind a pooler, so it finds new rows by polling alone');
      }
      await answer(client.query(LISTEN));
      await answer(client.query(TAKE_LISTENER_LOCK));
      this.#failures = 0;
      for (;;) {
        await pause(HEARTBEAT_EVERY, over.signal);
        over.signal.throwIfAborted();
        await answer(client.query(HEARTBEAT));
      }
    } finally {
      stopping.removeEventListener('abort', stop);
      await within(CLOSE_TIMEOUT, client.end(), () => client.unref());
    }
  }
}
