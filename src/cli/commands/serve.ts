import { once } from 'node:events';
import type { Command } from 'commander';
import type { Pool } from 'pg';
import { connectEvenIfDown } from '../../bus/connect.js';
import { type BusFlags, busCommand, toConnectOptions } from '../connection.js';
import { withPool } from '../database.js';
import { portFlag } from '../flags.js';
import { report } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';

interface ServeFlags extends BusFlags {
  port?: number;
  host?: string;
  allowHost?: string[];
  readOnly?: boolean;
  webhook?: string;
  database?: string;
}

/** A secret comes from the environment, since other users of a machine can read a command's arguments. */
const TOKEN_HELP = `
Environment:
  ACKLINE_DASHBOARD_TOKEN  the token to sign in with; needed behind a proxy,
                           with --allow-host, or with a --host that is not
                           loopback`;

async function serve(flags: ServeFlags, database?: Pool): Promise<void> {
  const { port, host, allowHost: hosts, readOnly, webhook } = flags;
  const token = process.env.ACKLINE_DASHBOARD_TOKEN || undefined;
  const { serveDashboard } = await import('../../dashboard/index.js');
  await using bus = await connectEvenIfDown({ ...(await toConnectOptions(flags)), monitor: { webhook } });
  const { url, close } = await serveDashboard(bus, { port, host, hosts, readOnly, token, database });
  const stopped = once(interruption(), 'abort');
  await report(
    flags,
    { url },
    `The dashboard is at ${url}${readOnly ? ' (read-only)' : ''}. Watching for alerts; Ctrl-C stops.`,
  );
  await stopped;
  await close();
}

export function addServe(program: Command): void {
  busCommand(program, 'serve', 'serve the dashboard, and raise alerts even if no worker is running')
    .option('--port <port>', 'the port to listen on, or 0 for any (default: 7379)', portFlag)
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .option('--allow-host <names...>', 'the host names under which people reach it')
    .option('--read-only', 'refuse every change')
    .option('--webhook <url>', 'where to post alerts (default: ACKLINE_WEBHOOK_URL)')
    .option('--database <url>', "the outbox's PostgreSQL, so that its messages can be erased")
    .addHelpText('after', TOKEN_HELP)
    .action((flags: ServeFlags) => (flags.database ? withPool(flags, (pool) => serve(flags, pool)) : serve(flags)));
}
