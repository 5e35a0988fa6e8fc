import { once } from 'node:events';
import type { Command } from 'commander';
import { migrate, migrationSql, type RelayOptions, startRelay } from '../../postgres/index.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { databaseOption, withPool } from '../database.js';
import { print, report } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';

interface DatabaseFlags {
  database?: string;
  json?: boolean;
}

export function addMigrate(program: Command): void {
  program
    .command('migrate')
    .description('create or upgrade the tables of the outbox and the inbox')
    .addOption(databaseOption())
    .option(
      '--sql [version]',
      'print the SQL without running it, starting from this version of the tables (default: 0)',
    )
    .option('--json', 'print JSON')
    .action((flags: DatabaseFlags & { sql?: string | true }) => {
      if (flags.sql) return print(...migrationSql({ from: flags.sql === true ? 0 : Number(flags.sql) }).split('\n'));
      return withPool(flags, async (pool) => {
        const { from, to } = await migrate(pool);
        const line = from === to ? `The tables are up to date, at version ${to}.` : `Migrated to version ${to}.`;
        await report(flags, { from, to }, line);
      });
    });
}

export function addRelay(program: Command): void {
  busCommand(program, 'relay', "copy the outbox's rows to Redis, until stopped")
    .addOption(databaseOption())
    .option('--poll <duration>', 'how often to look for new rows (default: 25ms)')
    .option('--no-listen', 'only poll, and keep no LISTEN connection open')
    .option('--keep-delivered <duration>', 'how long a delivered row is kept (default: 24h)')
    .option('--keep-inbox <duration>', 'how long an inbox row is kept after its message is gone (default: 7d)')
    .action((flags: BusFlags & DatabaseFlags & RelayOptions) =>
      withPool(flags, (pool) =>
        withBus(flags, async (bus) => {
          const { poll, listen, keepDelivered, keepInbox } = flags;
          const relay = await startRelay(bus, pool, { poll, listen, keepDelivered, keepInbox });
          const stopped = once(interruption(), 'abort');
          await report(flags, { relaying: true }, 'Relaying the outbox. Ctrl-C stops it.');
          await stopped;
          await relay.close();
        }),
      ),
    );
}
