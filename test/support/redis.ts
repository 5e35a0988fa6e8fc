import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Redis, type RedisOptions } from 'ioredis';
import { tempFolder } from '../../src/local/after-exit.js';
import { type RedisServer, startRedisServer } from '../../src/local/redis-server.js';
import { certificate, tlsSettings } from './certificate.js';
import { Resource } from './cleanup.js';
import { onReservedPort } from './ports.js';

const persistenceArgs = {
  always: ['--appendonly', 'yes', '--appendfsync', 'always'],
  everysec: ['--appendonly', 'yes', '--appendfsync', 'everysec'],
  none: [],
};

export interface TestRedisOptions {
  /** Default: `'always'`. With `'none'`, a restart keeps only what an explicit SAVE wrote. */
  persistence?: keyof typeof persistenceArgs;
  /** The default user's password. `url` includes it. */
  password?: string;
  /** ACL rules by user name, such as `{ app: 'on >secret ~* &* +@all' }`. */
  users?: Record<string, string>;
  /** Such as `'8mb'`. */
  maxmemory?: string;
  /** Accept only TLS, with a self-signed certificate: see `ca` and `caFile`. */
  tls?: boolean;
  args?: string[];
  /** Added to the server's environment. */
  env?: Record<string, string>;
}

/** A client for assertions, which quietly reconnects across restarts. */
export function rawClient(port: number, options: RedisOptions = {}) {
  const client = new Redis({ host: '127.0.0.1', port, retryStrategy: () => 50, maxRetriesPerRequest: 200, ...options });
  return client.on('error', () => {});
}

/** One real Redis process, which keeps its port and data across restarts. */
export class TestRedis extends Resource {
  client!: Redis;
  /** The TLS certificate as PEM, which a client must trust. */
  ca?: string;
  caFile?: string;
  #server!: RedisServer;
  #running = false;
  readonly #folder = tempFolder('test-redis');
  readonly #options: TestRedisOptions;
  readonly dir = join(this.#folder.path, 'data');

  private constructor(options: TestRedisOptions) {
    super();
    this.#options = options;
  }

  static async start(options: TestRedisOptions = {}) {
    const redis = new TestRedis(options);
    if (options.tls) ({ ca: redis.ca, caFile: redis.caFile } = certificate());
    await onReservedPort((port) => redis.#launch(port, []));
    redis.client = rawClient(redis.port, {
      password: options.password,
      tls: options.tls ? { ca: redis.ca } : undefined,
    });
    return redis;
  }

  get port() {
    return this.#server.port;
  }

  get pid() {
    return this.#server.pid;
  }

  get address() {
    return `127.0.0.1:${this.port}`;
  }

  get url() {
    const { tls, password } = this.#options;
    return `${tls ? 'rediss' : 'redis'}://${password ? `:${encodeURIComponent(password)}@` : ''}${this.address}`;
  }

  /** False between `kill()` and `restart()`. */
  get running() {
    return this.#running;
  }

  /** The fields of INFO, or of one section. */
  async info(section = 'default'): Promise<Record<string, string>> {
    const text = await this.client.info(section);
    return Object.fromEntries([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, field, value]) => [field, value]));
  }

  /** SIGKILL. */
  async kill() {
    this.#running = false;
    await this.#server?.stop('SIGKILL');
  }

  /** Kills the server if it runs, and starts it on the same port and data. `args` hold for this start only. */
  async restart(args: string[] = []) {
    await this.kill();
    await this.#launch(this.port, args);
  }

  async restartEmpty() {
    await this.kill();
    rmSync(this.dir, { recursive: true });
    await this.restart();
  }

  /** SIGSTOP: connections stay open, and nothing is answered until `thaw()`. */
  freeze() {
    process.kill(this.pid, 'SIGSTOP');
  }

  thaw() {
    process.kill(this.pid, 'SIGCONT');
  }

  protected async release() {
    this.client?.disconnect();
    await this.kill();
    this.#folder.remove();
  }

  async #launch(port: number, extraArgs: string[]) {
    const { persistence = 'always', password, users = {}, maxmemory, tls, args = [] } = this.#options;
    const settings = [
      ...persistenceArgs[persistence],
      ...['--repl-diskless-sync-delay', '0'],
      // That thread spins when a test sets the server's clock back.
      ...['--jemalloc-bg-thread', 'no'],
      ...(password ? ['--requirepass', password, '--masterauth', password] : []),
      ...Object.entries(users).flatMap(([name, rules]) => ['--user', name, ...rules.split(' ')]),
      ...(maxmemory ? ['--maxmemory', maxmemory] : []),
      ...(tls ? tlsSettings(port).flatMap(([name, value]) => [`--${name}`, value]) : []),
      ...args,
      ...extraArgs,
    ];
    // The server inherits the environment, and is spawned before `startRedisServer` first waits.
    const { env } = process;
    process.env = { ...env, ...this.#options.env };
    const starting = startRedisServer({ port, dir: this.dir, durable: false, args: settings });
    process.env = env;
    this.#server = await starting;
    this.#running = true;
  }
}

export const startRedis = TestRedis.start;

export const startManyRedis = (count: number, options: TestRedisOptions) =>
  Promise.all(Array.from({ length: count }, () => startRedis(options)));
