import { execFile } from 'node:child_process';
import { chownSync, cpSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findCommand, toolsDir } from '../../scripts/setup/programs.mjs';
import { tempFolder } from '../../src/local/after-exit.js';
import { type ServerProcess, startServerProcess } from '../../src/local/server-process.js';
import { cached } from './cache.js';
import { Resource } from './cleanup.js';
import { onReservedPort } from './ports.js';

/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as `nobody`. */
const account = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

const run = promisify(execFile);

/** The path of one of `program`'s commands, from which the account can run it. */
async function locate(program: string, command = program): Promise<string> {
  const path = findCommand(command);
  if (!path) throw new Error(`${command} is not installed. Run: node scripts/setup.mjs ${program}`);
  if (!account || !path.startsWith(toolsDir)) return path;

  // The checkout may be closed to the account, as anything under /root is.
  const copy = await cached(program, (folder) => {
    for (const part of ['bin', program]) {
      cpSync(join(path, '../..', part), join(folder, part), { recursive: true, verbatimSymlinks: true });
    }
  });
  return join(copy, 'bin', command);
}

/** A server of the PostgreSQL family, in a folder that its account owns. */
abstract class DatabaseServer extends Resource {
  port!: number;
  protected process?: ServerProcess;
  protected readonly folder = tempFolder('test-postgres');
  protected readonly spawnOptions = { cwd: this.folder.path, ...account };

  constructor() {
    super();
    if (account) chownSync(this.folder.path, account.uid, account.gid);
  }

  /** The URL of the `postgres` database, as the superuser. */
  get url() {
    return `postgres://postgres@127.0.0.1:${this.port}/postgres`;
  }

  /** Stops at once, as in a crash: connections break, and the next start has to recover. */
  async kill() {
    // Unlike SIGKILL, this also ends PostgreSQL's backends, which would otherwise block a restart.
    await this.process?.stop('SIGQUIT');
  }

  /** Kills the server if it runs, and starts it on the same port and data. */
  async restart() {
    await this.kill();
    await this.launch(this.port);
  }

  protected abstract launch(port: number): Promise<void>;

  protected async release() {
    await this.kill();
    this.folder.remove();
  }
}

export interface PostgresOptions {
  /** Server settings. By default `fsync` is off, which a killed server survives; benchmarks turn it on. */
  settings?: Record<string, string | number>;
}

export class TestPostgres extends DatabaseServer {
  #settings: PostgresOptions['settings'];
  #databases = 0;

  static async start({ settings }: PostgresOptions = {}) {
    const postgres = new TestPostgres();
    postgres.#settings = settings;
    await postgres.#createData();
    await onReservedPort((port) => postgres.launch(port));
    return postgres;
  }

  /** Creates an empty database, and returns its URL. */
  async createDatabase() {
    const name = `test_${++this.#databases}`;
    // Most test files never use PostgreSQL, and should not pay for loading its client.
    const { default: pg } = await import('pg');
    const client = new pg.Client(this.url);
    await client.connect();
    await client.query(`CREATE DATABASE ${name}`).finally(() => client.end());
    return new URL(name, this.url).href;
  }

  /** Copies the output of one `initdb`, which is much cheaper than running it again. */
  async #createData() {
    const template = await cached('postgres-data', async (folder) => {
      const args = ['-D', 'data', '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync'];
      await run(await locate('postgres', 'initdb'), args, this.spawnOptions);
      renameSync(join(this.folder.path, 'data'), folder);
    });
    await run('cp', ['-Rp', template, 'data'], this.spawnOptions);
  }

  protected async launch(port: number) {
    const settings = {
      port,
      listen_addresses: '127.0.0.1',
      unix_socket_directories: '',
      dynamic_shared_memory_type: 'mmap',
      max_connections: 200,
      fsync: 'off',
      jit: 'off',
      ...this.#settings,
    };
    const args = ['-D', 'data', ...Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`])];
    const ready = /ready to accept connections/;
    this.process = await startServerProcess(await locate('postgres'), args, { ...this.spawnOptions, ready });
    this.port = port;
  }
}

/** PgBouncer in transaction mode, in front of every database of one server. */
export class TestPgBouncer extends DatabaseServer {
  #settings: string[] = [];

  static async start(postgres: TestPostgres, { poolSize = 5 } = {}) {
    const bouncer = new TestPgBouncer();
    bouncer.#settings = [
      '[databases]',
      `* = host=127.0.0.1 port=${postgres.port} user=postgres`,
      '[pgbouncer]',
      'listen_addr = 127.0.0.1',
      'unix_socket_dir =',
      'auth_type = any',
      'pool_mode = transaction',
      `default_pool_size = ${poolSize}`,
      // Consecutive transactions of a client then land on different sessions, which exposes any reliance on one.
      'server_round_robin = 1',
      'server_login_retry = 1',
    ];
    await onReservedPort((port) => bouncer.launch(port));
    return bouncer;
  }

  /** The URL that reaches the same database through PgBouncer. */
  urlFor(databaseUrl: string) {
    return Object.assign(new URL(databaseUrl), { port: this.port }).href;
  }

  override async kill() {
    await this.process?.stop('SIGKILL');
  }

  protected async launch(port: number) {
    const file = join(this.folder.path, 'pgbouncer.ini');
    writeFileSync(file, [...this.#settings, `listen_port = ${port}`, ''].join('\n'));
    const ready = /process up/;
    this.process = await startServerProcess(await locate('pgbouncer'), [file], { ...this.spawnOptions, ready });
    this.port = port;
  }
}

export const startPostgres = TestPostgres.start;
export const startPgBouncer = TestPgBouncer.start;
