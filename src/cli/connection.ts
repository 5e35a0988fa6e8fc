import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import { type Command, type CommandOptions, Option } from 'commander';
import { type Bus, type ConnectOptions, connect } from '../index.js';

/** The flags that every command which talks to Redis has. */
export interface BusFlags {
  url?: string;
  sentinels?: string;
  primary: string;
  prefix?: string;
  tlsCa?: string;
  tlsServername?: string;
  tlsInsecure?: boolean;
  json?: boolean;
}

/** Adds a command, such as `'pause <topic> <group>'`, that has the {@link BusFlags}. */
export function busCommand(parent: Command, usage: string, description: string, settings?: CommandOptions): Command {
  const command = parent.command(usage, settings).description(description).option('--json', 'print JSON');
  const options = [
    new Option('--url <url>', 'Redis, or any node of a Cluster (default: REDIS_URL, else 127.0.0.1:6379)'),
    new Option('--sentinels <list>', 'Sentinels, as host:port,host:port').env('ACKLINE_SENTINELS'),
    new Option('--primary <name>', "the primary's name, as the Sentinels know it")
      .env('ACKLINE_PRIMARY')
      .default('mymaster'),
    new Option('--prefix <prefix>', 'the prefix that the application connects with (default: "ackline")').env(
      'ACKLINE_PREFIX',
    ),
    new Option('--tls-ca <file>', 'use TLS, and trust the certificates in this PEM file').env('ACKLINE_TLS_CA'),
    new Option('--tls-servername <name>', 'use TLS, and expect this name in certificates').env(
      'ACKLINE_TLS_SERVERNAME',
    ),
    // Commander would take any value of a variable as a yes, even "false".
    new Option('--tls-insecure', 'use TLS, and accept any certificate (env: ACKLINE_TLS_INSECURE=1)'),
  ];
  for (const option of options) command.addOption(option.helpGroup('Connection:'));
  return command;
}

/** Node ignores a CA that it cannot read, and would then blame the server's certificate. */
async function readCertificates(file: string): Promise<string> {
  const pem = new TextDecoder().decode(await readFile(file));
  try {
    new X509Certificate(pem);
  } catch {
    throw new Error(
      `${file} has no certificate in PEM form. It must be UTF-8 text, with nothing changed in its lines.`,
    );
  }
  return pem;
}

async function toTlsOptions({ tlsCa, tlsServername, tlsInsecure }: BusFlags): Promise<TlsOptions | undefined> {
  const tls: TlsOptions = {};
  if (tlsCa) tls.ca = await readCertificates(tlsCa);
  if (tlsServername) tls.servername = tlsServername;
  if (tlsInsecure || /^(1|true)$/.test(process.env.ACKLINE_TLS_INSECURE ?? '')) tls.rejectUnauthorized = false;
  return Object.keys(tls).length > 0 ? tls : undefined;
}

export async function toConnectOptions(flags: BusFlags): Promise<ConnectOptions> {
  const { url, sentinels, primary, prefix } = flags;
  const nodes = url ? undefined : sentinels?.split(',').map((node) => node.trim());
  return {
    url,
    sentinel: nodes && { name: primary, nodes },
    username: process.env.REDIS_USERNAME || undefined,
    password: process.env.REDIS_PASSWORD || undefined,
    prefix,
    tls: await toTlsOptions(flags),
  };
}

/** Connects as the flags say, and closes the bus when `work` has ended. */
export async function withBus<T>(flags: BusFlags, work: (bus: Bus) => Promise<T>, more?: ConnectOptions): Promise<T> {
  const bus = await connect({ ...(await toConnectOptions(flags)), ...more });
  try {
    return await work(bus);
  } finally {
    await bus.close();
  }
}
