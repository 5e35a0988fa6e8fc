import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Redis } from 'ioredis';
import { tempFolder } from '../../src/local/after-exit.js';
import { findRedisServer } from '../../src/local/redis-server.js';
import { type ServerProcess, startServerProcess } from '../../src/local/server-process.js';
import { tlsSettings } from './certificate.js';
import { Resource } from './cleanup.js';
import { onReservedPort } from './ports.js';
import { rawClient, startManyRedis, startRedis, type TestRedis, type TestRedisOptions } from './redis.js';
import { untilInSync, withReplication } from './replication.js';
import { until } from './until.js';

const NAME = 'main';
const SHORT_PERIODS = ['INFO-PERIOD', 500, 'PUBLISH-PERIOD', 500, 'PING-PERIOD', 250, 'TILT-PERIOD', 1000];

/** The user that Redis's documentation gives to clients of a Sentinel. It may not run `INFO` or `SUBSCRIBE`. */
const RESTRICTED_USER = [
  'user restricted on >secret -@all +auth +client|getname +client|id +client|setname +command +hello +ping +role',
  '+sentinel|get-master-addr-by-name +sentinel|master +sentinel|myid +sentinel|replicas +sentinel|sentinels',
].join(' ');

export interface SentinelOptions extends TestRedisOptions {
  /** The Sentinels' own password. `connection` includes it. */
  sentinelPassword?: string;
  /** Default: 1. */
  replicas?: number;
  /** Default: 3. */
  sentinels?: number;
  /** How long a silent primary counts as alive, in ms. Default: 1000. */
  downAfter?: number;
  /** Leaves Sentinel's periods as they ship. A failover then takes over 10 s to settle. */
  stockPeriods?: boolean;
}

/** A primary and replicas under the watch of Sentinels. */
export class SentinelRedis extends Resource {
  readonly servers: TestRedis[];
  readonly sentinels: { port: number; client: Redis; process: ServerProcess }[] = [];
  readonly #folder = tempFolder('test-sentinel');
  readonly #options: SentinelOptions;
  #settings: string[] = [];

  private constructor(servers: TestRedis[], options: SentinelOptions) {
    super();
    this.#options = options;
    this.servers = servers;
  }

  /** Resolves once a failover is possible. */
  static async start({
    replicas = 1,
    sentinels = 3,
    downAfter = 1000,
    stockPeriods,
    ...options
  }: SentinelOptions = {}) {
    const set = new SentinelRedis(await startManyRedis(1 + replicas, withReplication(options)), {
      ...options,
      stockPeriods,
    });
    const [primary, ...others] = set.servers;
    await Promise.all(others.map((replica) => replica.client.replicaof('127.0.0.1', primary.port)));
    await Promise.all(others.map((replica) => untilInSync(primary, replica)));

    set.#settings = [
      `sentinel monitor ${NAME} 127.0.0.1 ${primary.port} ${Math.floor(sentinels / 2) + 1}`,
      `sentinel down-after-milliseconds ${NAME} ${downAfter}`,
      `sentinel failover-timeout ${NAME} ${stockPeriods ? 10_000 : 3000}`,
      RESTRICTED_USER,
      ...(options.sentinelPassword ? [`requirepass ${JSON.stringify(options.sentinelPassword)}`] : []),
      ...(options.password ? [`sentinel auth-pass ${NAME} ${JSON.stringify(options.password)}`] : []),
    ];
    await Promise.all(Array.from({ length: sentinels }, () => onReservedPort((port) => set.#startSentinel(port))));
    await set.settled();
    return set;
  }

  /** What `connect` takes. */
  get connection() {
    const { sentinelPassword } = this.#options;
    const login = sentinelPassword ? `redis://:${encodeURIComponent(sentinelPassword)}@` : '';
    return { sentinel: { name: NAME, nodes: this.sentinels.map(({ port }) => `${login}127.0.0.1:${port}`) } };
  }

  /** Like `connection`, but it lists only the last Sentinel, which never leads a planned failover. */
  get partialConnection() {
    return { sentinel: { name: NAME, nodes: this.connection.sentinel.nodes.slice(-1) } };
  }

  /** Like `connection`, but as the restricted user. */
  get restrictedConnection() {
    const nodes = this.sentinels.map(({ port }) => `redis://restricted:secret@127.0.0.1:${port}`);
    return { sentinel: { name: NAME, nodes } };
  }

  /** The primary, once all Sentinels name the same one. */
  primary() {
    return until(async () => {
      const answers = await this.#askAll('GET-MASTER-ADDR-BY-NAME');
      return this.servers.find((server) => answers.every(([, port]) => Number(port) === server.port));
    }, 'the Sentinels to agree on a primary');
  }

  /** A planned failover. Returns the new primary. The old one accepts writes until it is demoted: see `settled()`. */
  async failover() {
    const old = await this.primary();
    await this.startFailover();
    return this.#successorOf(old);
  }

  /** Has the first Sentinel start a failover. Returns the replica that it promotes, before any client has been told. */
  async startFailover() {
    const old = await this.primary();
    const replicas = this.servers.filter((server) => server.running && server !== old);
    await until(() => this.sentinels[0].client.call('SENTINEL', 'FAILOVER', NAME), 'a Sentinel to start a failover');
    return until(async () => {
      const infos = await Promise.all(replicas.map((replica) => replica.info('replication')));
      return replicas.find((_, index) => infos[index].role === 'master');
    }, 'a replica to be promoted');
  }

  /** Kills the primary and waits for its successor. */
  async killPrimary() {
    const killed = await this.primary();
    await killed.kill();
    return { killed, primary: await this.#successorOf(killed) };
  }

  /** Restarts a server that is not the primary as a replica, and waits until it could take over. */
  async rejoin(server: TestRedis) {
    await server.restart(['--replicaof', '127.0.0.1', String((await this.primary()).port)]);
    await this.settled();
  }

  /** Replaces a replica and a Sentinel, as if they shared a host, by new ones with other addresses. */
  async replaceHost(replica: TestRedis, sentinel: SentinelRedis['sentinels'][number]) {
    const primary = await this.primary();
    const successor = await startRedis(withReplication(this.#options));
    this.servers.push(successor);
    this.sentinels.splice(this.sentinels.indexOf(sentinel), 1);
    sentinel.client.disconnect();
    await Promise.all([replica.kill(), sentinel.process.stop('SIGKILL')]);
    await successor.client.replicaof('127.0.0.1', primary.port);
    await untilInSync(primary, successor);
    await onReservedPort((port) => this.#startSentinel(port));
    await this.settled();
  }

  /** Waits until every running server follows the primary, and every Sentinel knows that and knows its peers. */
  async settled() {
    await until(async () => {
      const primary = await this.primary();
      const replicas = this.servers.filter((server) => server.running && server !== primary);
      const knowsReplicas = (reply: string[][]) =>
        replicas.every(({ port }) =>
          reply
            .map(fieldsOf)
            .some(
              (seen) => Number(seen.port) === port && seen.flags === 'slave' && seen['master-link-status'] === 'ok',
            ),
        );
      const knowsPeers = (reply: string[][], index: number) =>
        this.sentinels.every(
          ({ port }, other) => other === index || reply.some((peer) => Number(fieldsOf(peer).port) === port),
        );
      const links = await Promise.all(replicas.map((replica) => replica.info('replication')));
      return (
        links.every((link) => Number(link.master_port) === primary.port && link.master_link_status === 'up') &&
        (await this.#askAll('REPLICAS')).every(knowsReplicas) &&
        (await this.#askAll('SENTINELS')).every(knowsPeers)
      );
    }, 'the Sentinels to know each other and every replica');
  }

  protected async release() {
    for (const { client } of this.sentinels) client.disconnect();
    await Promise.all(this.sentinels.map(({ process }) => process.stop('SIGKILL')));
    await Promise.all(this.servers.map((server) => server.stop()));
    this.#folder.remove();
  }

  #askAll(question: string) {
    return Promise.all(this.sentinels.map(({ client }) => client.call('SENTINEL', question, NAME) as Promise<never[]>));
  }

  #successorOf(old: TestRedis) {
    return until(async () => {
      const primary = await this.primary();
      return primary !== old && primary;
    }, `a successor to ${old.address}`);
  }

  async #startSentinel(port: number) {
    const file = join(this.#folder.path, `${port}.conf`);
    const { ca } = this.servers[0];
    const listening = ca ? tlsSettings(port).map((setting) => setting.join(' ')) : [`port ${port}`];
    writeFileSync(file, ['bind 127.0.0.1', ...listening, ...this.#settings, ''].join('\n'));
    const process = await startServerProcess(findRedisServer(), [file, '--sentinel'], {
      cwd: this.#folder.path,
      ready: /\+monitor/,
    });
    const client = rawClient(port, { password: this.#options.sentinelPassword, tls: ca ? { ca } : undefined });
    this.sentinels.push({ port, client, process });
    if (!this.#options.stockPeriods) await client.call('SENTINEL', 'DEBUG', ...SHORT_PERIODS);
  }
}

function fieldsOf(pairs: string[]): Record<string, string> {
  return Object.fromEntries(pairs.flatMap((field, index) => (index % 2 ? [] : [[field, pairs[index + 1]]])));
}

export const startSentinel = SentinelRedis.start;
