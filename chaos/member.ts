import { appendFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ConnectOptions } from 'ackline';
import { build } from 'esbuild';
import { type Child, startChild, startProxy, type TcpProxy, until } from '../test/support/index.js';
import type { MixName } from './delivery/mix.js';
import type { Plan } from './schedule.js';
import type { Servers } from './servers.js';

/** What a member's process is told when it starts. */
export interface MemberConfig {
  /** Unique to the process: a restarted member has a new name. */
  name: string;
  seed: string;
  ledger: string;
  redis: ConnectOptions;
  /** The port of the member's own proxy, by the port of each Redis server. */
  proxyPorts: Record<number, number>;
  postgres?: string;
  /** For those that publish: their pace a second, and the least to send. */
  rate: number;
  quota: number;
  mix: MixName;
}

type SharedConfig = Omit<MemberConfig, 'name' | 'proxyPorts'>;

/** As one file, with the built package in it, a script starts several times faster. A run starts many. */
async function bundle(script: URL, outfile: string): Promise<void> {
  const js = "const require = process.getBuiltinModule('module').createRequire(import.meta.url);";
  await build({
    entryPoints: [fileURLToPath(script)],
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: { js },
    ignoreAnnotations: true,
  });
}

/** A producer, worker or relay. Its process can be ended and replaced, and reaches each server through its own proxy. */
export class Member {
  name = '';
  readonly #role: string;
  readonly #script: string;
  readonly #config: SharedConfig;
  readonly #proxies = new Map<number, TcpProxy>();
  #child!: Child;
  #starts = 0;
  #questions = 0;
  #sent = 0;
  #received = new Set<string>();

  private constructor(role: string, script: string, config: SharedConfig) {
    this.#role = role;
    this.#script = script;
    this.#config = config;
  }

  /** Starts `count` members that run one script and share the plan's messages. */
  static async startAll(
    script: URL,
    count: number,
    plan: Plan,
    servers: Servers,
    postgres?: string,
  ): Promise<Member[]> {
    const { seed, ledger, rate, messages, mix } = plan;
    const config = {
      seed,
      ledger,
      mix,
      redis: servers.connection,
      postgres,
      rate: rate / count,
      quota: messages / count,
    };
    const role = basename(script.pathname, '.ts');
    const program = join(dirname(ledger), `${role}.mjs`);
    await bundle(script, program);
    const starting = Array.from({ length: count }, async (_, index) => {
      const member = new Member(`${role}${index + 1}`, program, config);
      for (const port of servers.ports) member.#proxies.set(port, await startProxy({ port }));
      await member.start();
      return member;
    });
    return Promise.all(starting);
  }

  /** About how many messages its processes have had confirmed, and never more. */
  get sent(): number {
    return this.#sent;
  }

  get proxies(): TcpProxy[] {
    return [...this.#proxies.values()];
  }

  proxyTo(port: number): TcpProxy {
    return this.#proxies.get(port) as TcpProxy;
  }

  async start(): Promise<void> {
    const name = `${this.#role}.${++this.#starts}`;
    const proxyPorts = Object.fromEntries([...this.#proxies].map(([port, proxy]) => [port, proxy.port]));
    const config: MemberConfig = { ...this.#config, name, proxyPorts, quota: this.#config.quota - this.#sent };
    const received = new Set<string>();
    const onMessage = (message: string | number): void => {
      if (typeof message === 'number') this.#sent += message;
      else received.add(message);
    };
    const child = startChild(this.#script, { args: [JSON.stringify(config)], onMessage });
    child.exited.then(() => appendFileSync(join(dirname(config.ledger), `${name}.log`), child.stderr));
    [this.name, this.#child, this.#received] = [name, child, received];
    await this.#waitFor('started');
  }

  /** Resolves once the process is in touch with its servers again, and has told them what it had to. */
  recovered(): Promise<void> {
    const question = `recovered ${++this.#questions}`;
    this.#child.send(question);
    return this.#waitFor(question);
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    this.#child.kill(signal);
  }

  async kill(): Promise<void> {
    await this.#child.kill();
  }

  /** Asks the process to finish its work and leave, as a deploy does. */
  async stop(): Promise<void> {
    const { code } = await this.#child.kill('SIGTERM');
    if (code !== 0) throw this.#crash();
  }

  async #waitFor(word: string): Promise<void> {
    const [child, received] = [this.#child, this.#received];
    await until(() => !child.running || received.has(word), `${this.name} to say "${word}"`);
    if (!child.running) throw this.#crash();
  }

  #crash(): Error {
    return new Error(`${this.name} crashed:\n${this.#child.stderr.slice(-2000)}`);
  }
}
