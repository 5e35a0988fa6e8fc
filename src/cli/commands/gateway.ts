import { once } from 'node:events';
import type { Command } from 'commander';
import { type Topic, topic } from '../../index.js';
import { withBus } from '../connection.js';
import { portFlag } from '../flags.js';
import { readSecret } from '../secrets.js';
import { repeated, type ServiceFlags, serviceCommand, topicOptions } from '../service.js';
import { remark, report } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';

interface GatewayFlags extends ServiceFlags {
  port?: number;
  host?: string;
  allowHost?: string[];
  timeout?: string;
  maxMessageBytes?: string;
}

const HELP = `
Write a topic as orders=billing,email to have those groups created before its
first message.

Environment:
  ACKLINE_GATEWAY_TOKEN  the token; needed behind a proxy, with --allow-host,
                         or with a --host that is not loopback`;

function toTopic(argument: string, flags: GatewayFlags): Topic {
  const [name = '', groups] = argument.split(/=(.*)/);
  return topic(name, { ...topicOptions(flags), groups: groups?.split(','), maxMessageBytes: flags.maxMessageBytes });
}

async function gateway(names: string[], flags: GatewayFlags): Promise<void> {
  const { port, host, allowHost: hosts, timeout, token: given, tokenFile: file } = flags;
  const token = await readSecret({ flag: '--token', given, file, variable: 'ACKLINE_GATEWAY_TOKEN' });
  const topics = names.map((name) => toTopic(name, flags));
  const { serveGateway } = await import('../../http/index.js');
  await withBus(flags, async (bus) => {
    const { url, close } = await serveGateway(bus, { topics, token, port, host, hosts, timeout });
    const stopped = once(interruption(), 'abort');
    const served = topics.map(({ name }) => name).join(', ');
    await report(flags, { url }, `The gateway for ${served} is at ${url}. Ctrl-C stops it.`);
    await stopped;
    remark('Finishing the requests that are under way.');
    await close({ timeout: flags.closeTimeout });
    // Every client has had its answer, so nobody waits for what is still unconfirmed.
    await bus.close({ timeout: 0 });
  });
}

export function addGateway(program: Command): void {
  serviceCommand(
    program,
    'gateway <topics...>',
    'accept publishes over HTTP, until stopped',
    'the token that clients must send as Authorization: Bearer',
  )
    .option('--port <port>', 'the port to listen on, or 0 for any (default: 7380)', portFlag)
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .option('--allow-host <name>', 'a host name under which clients reach it; may be repeated', repeated)
    .option('--timeout <duration>', 'how long a publish may take to be confirmed (default: 5s)')
    .option('--max-message-bytes <size>', 'the largest message (default: 8mb)')
    .addHelpText('after', HELP)
    .action(gateway);
}
