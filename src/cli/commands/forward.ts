import { once } from 'node:events';
import { type Command, Option } from 'commander';
import type { HttpHandlerOptions } from '../../http/index.js';
import { type SubscribeOptions, topic } from '../../index.js';
import { withBus } from '../connection.js';
import { type PointInTime, pointInTime, type Rate, rate, toDate, wholeNumber } from '../flags.js';
import { readSecret } from '../secrets.js';
import { repeated, type ServiceFlags, serviceCommand, topicOptions } from '../service.js';
import { remark, report } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';

interface ForwardFlags extends ServiceFlags {
  secret?: string[];
  secretFile?: string;
  unsigned?: true;
  concurrency?: number;
  attempts?: number;
  retryBase?: string;
  retryCap?: string;
  exhausted?: 'dead' | 'discard';
  timeout?: string;
  lease?: string;
  from?: 'start' | 'now' | PointInTime;
  ordered?: 'true' | 'false' | 'strict';
  idempotency?: true;
  idempotencyWindow?: string;
  rate?: Rate;
  tenantConcurrency?: number;
  tenantRate?: Rate;
  breaker: boolean;
  breakerFailures?: number;
  breakerProbe?: string;
  maxOutage?: string;
}

const HELP = `
Environment (safer than arguments, which other users of the machine can read):
  ACKLINE_FORWARD_URL     the service's URL
  ACKLINE_FORWARD_SECRET  the secret, or several with spaces between them
  ACKLINE_FORWARD_TOKEN   the token`;

const startingPoint = (text: string): ForwardFlags['from'] =>
  text === 'start' || text === 'now' ? text : pointInTime(text);

function subscribeOptions(flags: ForwardFlags): SubscribeOptions {
  const { concurrency, attempts, exhausted, timeout, lease, ordered, idempotencyWindow: window } = flags;
  return {
    concurrency,
    retry: { attempts, base: flags.retryBase, cap: flags.retryCap, exhausted },
    timeout,
    lease,
    ordered: ordered === 'strict' ? ordered : ordered !== 'false',
    idempotency: flags.idempotency || window ? { window } : undefined,
    rateLimit: flags.rate,
    perTenant: { concurrency: flags.tenantConcurrency, rateLimit: flags.tenantRate },
    breaker: flags.breaker && {
      failures: flags.breakerFailures,
      probe: flags.breakerProbe,
      maxOutage: flags.maxOutage,
    },
  };
}

async function handlerOptions(flags: ForwardFlags): Promise<HttpHandlerOptions> {
  const { secret, secretFile, unsigned, token: given, tokenFile } = flags;
  const secrets = unsigned
    ? undefined
    : await readSecret({
        flag: '--secret',
        given: secret?.join(' '),
        file: secretFile,
        variable: 'ACKLINE_FORWARD_SECRET',
      });
  const token = await readSecret({ flag: '--token', given, file: tokenFile, variable: 'ACKLINE_FORWARD_TOKEN' });
  return {
    secret: unsigned ? false : secrets?.split(/\s+/),
    headers: token ? { authorization: `Bearer ${token}` } : undefined,
  };
}

async function forward(name: string, group: string, given: string | undefined, flags: ForwardFlags): Promise<void> {
  const url = given ?? process.env.ACKLINE_FORWARD_URL;
  if (!url) throw new Error("Give the service's URL after the group, or in ACKLINE_FORWARD_URL.");
  const { httpHandler } = await import('../../http/index.js');
  const options = await handlerOptions(flags);
  const handler = httpHandler(url, options);

  await withBus(flags, async (bus) => {
    const from = typeof flags.from === 'string' ? flags.from : await toDate(flags.from, bus.admin, name);
    // Requests may start before `subscribe` has returned, and a signal must already let them finish.
    const stopped = once(interruption(), 'abort');
    await bus.subscribe(topic(name, topicOptions(flags)), group, handler, { ...subscribeOptions(flags), from });
    // The rest of the URL may hold credentials.
    const { origin } = new URL(url);
    const signed = Boolean(options.secret);
    const line = `Forwarding ${name} to ${origin} as the group ${group}, ${signed ? 'signed' : 'unsigned'}.`;
    await report(flags, { topic: name, group, origin, signed }, `${line} Ctrl-C stops it.`);
    await stopped;
    remark('Finishing the requests that are under way.');
    await bus.close({ timeout: flags.closeTimeout });
  });
}

export function addForward(program: Command): void {
  const description = 'POST each message to an HTTP service, until stopped';
  serviceCommand(program, 'forward <topic> <group> [url]', description, 'a token to send as Authorization: Bearer')
    .option('--secret <secret>', 'the secret that signs requests, as whsec_…; may be repeated', repeated)
    .option('--secret-file <file>', 'read the secrets from a file, one on each line')
    .addOption(
      new Option('--unsigned', 'do not sign requests, even to a service on another machine').conflicts([
        'secret',
        'secretFile',
      ]),
    )
    .optionsGroup('Subscription:')
    .option('--concurrency <count>', 'requests at once (default: 10)', wholeNumber)
    .option('--attempts <count>', 'attempts for each message (default: 10)', wholeNumber)
    .option('--retry-base <duration>', 'the wait after the first failure, which then doubles (default: 1s)')
    .option('--retry-cap <duration>', 'the longest wait (default: 5m)')
    .addOption(
      new Option(
        '--exhausted <outcome>',
        'what a message becomes after its last attempt fails (default: dead)',
      ).choices(['dead', 'discard']),
    )
    .option('--timeout <duration>', 'how long a request may take (default: 5m)')
    .option('--lease <duration>', 'how long a forwarder that stops responding keeps its messages (default: 30s)')
    .option('--from <time>', 'where a new group begins: start, now or a time (default: start)', startingPoint)
    .addOption(
      new Option(
        '--ordered <mode>',
        'keep order per key; with strict, a dead letter holds its key too (default: true)',
      ).choices(['true', 'false', 'strict']),
    )
    .option('--idempotency', 'do not send a message whose id has been handled already')
    .option('--idempotency-window <duration>', 'as --idempotency, and remember each id for this long')
    .option('--rate <rate>', 'how many may start in a period, in the whole group, such as 50/1s', rate)
    .option('--tenant-concurrency <count>', 'requests at once for each tenant', wholeNumber)
    .option('--tenant-rate <rate>', 'how many of each tenant may start in a period', rate)
    .option('--no-breaker', 'use no circuit breaker, and keep sending while the service is down')
    .option('--breaker-failures <count>', 'failures in a row that open the breaker (default: 10)', wholeNumber)
    .option(
      '--breaker-probe <duration>',
      'the longest time between test requests while the breaker is open (default: 5s)',
    )
    .option('--max-outage <duration>', 'how long those test requests use up no attempt (default: 1h)')
    .addHelpText('after', HELP)
    .action(forward);
}
