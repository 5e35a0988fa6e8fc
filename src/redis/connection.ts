import { isIP } from 'node:net';
import { Redis, type RedisOptions } from 'ioredis';
import { type AcklineError, ConnectionError, DurabilityError, ServerError } from '../util/errors.js';
import { withinUnblocked } from '../util/timers.js';
import {
  isLoggedOut,
  isLoginNeedless,
  isRefusal,
  isUnknownCommand,
  isUnknownScript,
  isWrongServer,
  refusedLogin,
  translate,
} from './errors.js';
import { type Info, parseInfo, replicaSetVersion } from './info.js';
import { laggingServers, replicasCatchUp } from './lagging-replicas.js';
import type { ClientOptions } from './options.js';
import { RenewablePassword } from './password.js';
import { guardSentinelSockets, unrefFailoverDetector } from './sentinel-sockets.js';
import { ServerClock } from './server-clock.js';
import { Watchdog } from './watchdog.js';

export type Argument = string | number | Buffer;

export interface LuaSource {
  readonly source: string;
  readonly sha: string;
}

/** ioredis must never queue, resend or reconnect by itself: only the caller knows what is safe to repeat. */
const CLIENT: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  maxRetriesPerRequest: 0,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  disconnectTimeout: 0,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  enableReadyCheck: false,
  protocol: 2,
};

/** The number is the stored format's, so that an upgrade can tell which connections are an older release's. */
const CONNECTION_NAME = 'ackline-2';
const CONNECT_TIMEOUT = 2000;
export const OPEN_TIMEOUT = 5000;
/** No server closes a socket as idle sooner than this after its last reply. */
const SHORTEST_IDLE = 1000;

/** The longest that a blocking command may wait, which is well inside what counts as a silent socket. */
export const LONGEST_BLOCK = 1000;

function explainBlockedWait(error: unknown): never {
  if (!isUnknownCommand(error)) throw error;
  throw new DurabilityError(
    "Redis has replicas but blocks WAIT, so none can confirm a write. Connect with durability: 'unchecked', and " +
      'publish what must not be lost through the outbox.',
  );
}

/**
 * One socket, for as long as it lives. What is sent on it runs in order, or not at all. It keeps the process alive only
 * while it is in use, and closes itself when it has been idle for a while, unless it is kept.
 */
export class Connection {
  /** Changes whenever the server restarts. */
  runId = '';
  isCluster = false;
  alive = true;
  /** Under Sentinel, the replicas as they were when a failover was last ruled out. Every `WAIT` asks for that many. */
  trustedReplicas: { count: number; version: string } | undefined;
  /** Whether it is to stay open however long it is idle. */
  isKept = (): boolean => false;
  readonly clock = new ServerClock(() => this.send('time'));
  /** Resolves when the socket has ended: with the cause, if it broke while it was in use. */
  readonly ended: Promise<AcklineError | undefined>;

  readonly #client: Redis;
  readonly #login: Pick<ClientOptions, 'username' | 'password' | 'db'>;
  readonly #server: string;
  readonly #onWrongServer: () => void;
  readonly #scripts = new Map<LuaSource, Promise<unknown>>();
  readonly #listeners = new Map<string, Set<(payload: Buffer) => void>>();
  /** The channels whose subscriptions do not count as a use of the socket. */
  readonly #weakChannels = new Set<string>();
  readonly #waits = new Map<number, Promise<boolean>>();
  #end: (cause: AcklineError | undefined) => void = () => {};
  #lastError: unknown;
  #watchdog: Watchdog | undefined;
  /** It awaits a reply, or somebody listens on it. */
  #isInUse = true;
  #heardAt = 0;

  constructor({ username, password, db, ...options }: ClientOptions, server: string, onWrongServer: () => void) {
    const servername = options.host && !isIP(options.host) ? options.host : undefined;
    const tls = options.tls && Object.assign({ servername }, options.tls);
    // ioredis's own timer takes a blocked event loop for a silent server. Under Sentinel it is needed even so, since
    // only ioredis can reach the sockets that it opens to the Sentinels.
    const connectTimeout = options.sentinels ? CONNECT_TIMEOUT : 0;
    this.#client = new Redis({ ...CLIENT, ...options, connectTimeout, tls });
    guardSentinelSockets(this.#client);
    this.#login = { username, password, db };
    this.#server = server;
    this.#onWrongServer = onWrongServer;
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
    this.#client.on('error', (error) => {
      this.#lastError = error;
    });
    this.#client.on('connect', () => {
      // ioredis listens for only the first error of a socket.
      this.#client.stream.on('data', () => this.#noteReply()).on('error', () => {});
      unrefFailoverDetector(this.#client);
    });
    this.#client.on('close', () => {
      this.close(this.#isCloseRoutine() ? undefined : translate(this.#lastError ?? 'the connection closed', server));
    });
    this.#client.on('messageBuffer', (channel: Buffer, payload: Buffer) => {
      for (const listener of this.#listeners.get(channel.toString()) ?? []) listener(payload);
    });
  }

  /** Connects and logs in, and no more. That is enough for a question or two; anything else calls `open`. */
  async connect(): Promise<void> {
    const { username, password: given } = this.#login;
    const password = given instanceof RenewablePassword ? await given.current() : given;
    // RESP3 is asked for in the same command as the login, and only ioredis can send that.
    const isResp3 = this.#client.options.protocol === 3;
    if (isResp3) Object.assign(this.#client.options, { username, password });
    if (!this.alive) throw translate('the connection closed', this.#server);
    const connecting = this.#client.connect().catch(async (error) => {
      if (/Last error: Connection is closed/.test(error.message)) await this.#checkSentinelCertificate();
      throw this.#hideToken(translate(this.#lastError ?? error, this.#server));
    });
    await (this.#client.options.sentinels ? connecting : withinUnblocked(CONNECT_TIMEOUT, connecting, this.#giveUp));
    if (!isResp3 && (username || password)) await this.#logIn(password);
  }

  async open(): Promise<void> {
    const startedAt = performance.now();
    try {
      const info = await withinUnblocked(OPEN_TIMEOUT, this.#greet(), this.#giveUp);
      this.runId = info.run_id ?? this.#server;
      this.isCluster = info.cluster_enabled === '1';
      if (this.alive) this.#watch(performance.now() - startedAt);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** After the process has been frozen: resolves once the socket has answered, or has been closed. */
  probeIfInDoubt(): Promise<void> | undefined {
    return this.alive && this.#watchdog?.isInDoubt ? this.#watchdog.probe() : undefined;
  }

  /** Whether somebody relies on a subscription of this socket. */
  get isListening(): boolean {
    return this.#listeners.size > this.#weakChannels.size;
  }

  /** The start of a shell command that reaches this very server. */
  get cliCommand(): string {
    const { remoteAddress, remotePort } = this.#client.stream;
    return `redis-cli -h ${remoteAddress} -p ${remotePort}${this.#client.options.tls ? ' --tls' : ''}`;
  }

  send(command: string, ...args: Argument[]): Promise<unknown> {
    this.#use();
    return this.#client.call(command, args).catch(this.#fail);
  }

  async info(...sections: string[]): Promise<Info> {
    return parseInfo((await this.send('info', ...sections)) as string);
  }

  /** The script is loaded ahead of its first call on this socket, since a fallback to `EVAL` would reorder calls. */
  evaluate(script: LuaSource, keys: readonly string[], args: readonly Argument[]): Promise<unknown[]> {
    if (!this.#scripts.has(script)) {
      const refusal = this.send('script', 'load', script.source).then(
        () => undefined,
        (error: unknown) => error,
      );
      this.#scripts.set(script, refusal);
    }
    const loading = this.#scripts.get(script);
    this.#use();
    const reply = this.#client.callBuffer('evalsha', [script.sha, keys.length, ...keys, ...args]);
    return (reply as Promise<unknown[]>).catch(async (failure) => {
      const error = this.#translate(failure);
      if (!isUnknownScript(error)) throw error;
      this.#scripts.clear();
      throw (await loading) ?? error;
    });
  }

  /** Whether enough replicas have everything written on this socket so far. Writes of one tick share a `WAIT`. */
  replicated(needed: number): Promise<boolean> {
    let wait = this.#waits.get(needed);
    if (!wait) {
      wait = Promise.resolve().then(() => {
        this.#waits.delete(needed);
        return this.#wait(needed);
      });
      this.#waits.set(needed, wait);
    }
    return wait;
  }

  /**
   * Resolves, once the server has the subscription, with the function that ends it. A weak subscription keeps neither
   * the process alive nor an idle socket open.
   */
  async subscribe(channel: string, listener: (payload: Buffer) => void, { isWeak = false } = {}): Promise<() => void> {
    if (isWeak) this.#weakChannels.add(channel);
    const listeners = this.#listeners.get(channel) ?? new Set();
    this.#listeners.set(channel, listeners.add(listener));
    const unsubscribe = (): void => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(channel);
      this.#weakChannels.delete(channel);
      this.send('unsubscribe', channel).catch(() => {});
    };
    await this.send('subscribe', channel).catch((error) => {
      unsubscribe();
      throw error;
    });
    return unsubscribe;
  }

  close(cause?: AcklineError): void {
    if (!this.alive) return;
    this.alive = false;
    this.#watchdog?.stop();
    // The link still refers to a closed connection, so its listeners would keep a dropped bus in memory.
    this.#listeners.clear();
    this.#client.disconnect();
    this.#client.stream?.destroy();
    this.#end(cause);
  }

  /**
   * The first command goes out alone. A server that has too many clients says so and closes the socket, and a second
   * write would then fail before that reply is read.
   */
  async #greet(): Promise<Info> {
    await this.connect();
    const info = await this.info();
    if (Number.parseInt(info.redis_version ?? '7', 10) < 7) {
      throw new ServerError(`Redis at ${this.#server} is version ${info.redis_version}. Ackline needs 7.0 or later.`);
    }
    if (info.loading === '1') throw translate('it is still loading its data', this.#server);
    if (this.#client.options.sentinels && info.role === 'slave') {
      throw translate('Sentinel names a replica as the primary', this.#server);
    }
    const { db } = this.#login;
    const naming = this.send('client', 'setname', CONNECTION_NAME).catch(() => {});
    await Promise.all([naming, db && this.send('select', db), this.clock.sample()]);
    return info;
  }

  /** ioredis does not say why a Sentinel's socket closed, so one is opened here, to fail with the cause. */
  async #checkSentinelCertificate(): Promise<void> {
    const { sentinels, sentinelTLS: tls, family } = this.#client.options;
    if (!tls) return;
    const sentinel = new Connection({ ...sentinels?.[0], family, tls }, this.#server, () => {});
    await sentinel.connect().finally(() => sentinel.close());
  }

  async #logIn(password = ''): Promise<void> {
    const { username } = this.#login;
    await this.send('auth', ...(username ? [username] : []), password).catch((error) => {
      if (!isLoginNeedless(error)) throw this.#hideToken(error);
    });
  }

  /** A server may quote a token that it refuses. */
  #hideToken(error: AcklineError): AcklineError {
    const mayQuote = this.#login.password instanceof RenewablePassword && error instanceof ServerError;
    return mayQuote && !isRefusal(error) ? refusedLogin(this.#server) : error;
  }

  /** A refusal leaves the old login in force. If that runs out too, the next socket to open reports why. */
  #renewLogin(): void {
    const { password } = this.#login;
    if (!(password instanceof RenewablePassword)) return;
    const renewal = password.recent().then((recent) => this.#logIn(recent));
    renewal.catch(() => {});
  }

  #use(): void {
    if (this.#isInUse) return;
    this.#isInUse = true;
    this.#client.stream.ref();
  }

  /** Servers and proxies close sockets that are idle, and a call may be sent just then. That is no outage to report. */
  #isCloseRoutine(): boolean {
    if (!this.#isInUse || this.#watchdog?.isInDoubt) return true;
    return !this.isListening && performance.now() - this.#heardAt > SHORTEST_IDLE;
  }

  #noteReply(): void {
    this.#heardAt = performance.now();
    if (this.#client.commandQueue.length > 0 || this.isListening) return;
    this.#isInUse = false;
    this.#client.stream.unref();
  }

  /** `WAIT` counts any replicas, so it proves nothing if one has come or gone: that one may be the new primary. */
  async #wait(needed: number): Promise<boolean> {
    const trusted = this.trustedReplicas;
    const replicas = Math.max(needed, trusted?.count ?? 0);
    const readInfo = (): Promise<Info> => this.info('stats', 'replication');
    const isSameSet = (info: Info): boolean => !trusted || replicaSetVersion(info) === trusted.version;
    if (laggingServers.has(this.runId)) return replicasCatchUp(this.runId, replicas, readInfo, isSameSet);

    const [reached, isTrusted] = await Promise.all([
      this.send('wait', replicas, LONGEST_BLOCK).catch(explainBlockedWait),
      !trusted || readInfo().then(isSameSet),
    ]);
    if (Number(reached) >= replicas) return isTrusted;
    if (isTrusted) laggingServers.add(this.runId);
    return false;
  }

  readonly #giveUp = (): never => {
    throw translate('it does not answer', this.#server);
  };

  readonly #fail = (failure: unknown): never => {
    throw this.#translate(failure);
  };

  #translate(failure: unknown): AcklineError {
    if (this.#watchdog && this.#login.password instanceof RenewablePassword && isLoggedOut(failure)) {
      // The token has run out. The call is repeated on a new socket, which logs in with a new one.
      this.close();
      return translate('the login has expired', this.#server);
    }
    const error = translate(failure, this.#server);
    if (isWrongServer(error)) this.#onWrongServer();
    return error;
  }

  #watch(openingTime: number): void {
    const watched = {
      isListening: () => this.isListening,
      isKept: () => this.isKept(),
      ping: () => this.send('ping'),
      renewLogin: () => this.#renewLogin(),
      silent: () => this.close(new ConnectionError(`Redis at ${this.#server} has stopped answering`)),
      expired: () => this.close(),
    };
    this.#watchdog = new Watchdog(this.#client, watched, openingTime);
  }
}
