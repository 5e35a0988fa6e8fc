import { type Command, Option } from 'commander';
import type { Pool } from 'pg';
import type { Admin, ErasePreview, EraseSelector } from '../../index.js';
import { counted } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { databaseOption, withPool } from '../database.js';
import { runChange } from '../terminal/change.js';
import { type ConfirmFlags, confirmed, withConfirmFlags } from '../terminal/confirm.js';
import { table } from '../terminal/layout.js';
import { remark } from '../terminal/output.js';
import { whileShowing } from '../terminal/progress.js';
import { number } from '../terminal/text.js';

interface EraseFlags extends BusFlags, ConfirmFlags, EraseSelector {
  /** False with `--no-database`. */
  database?: string | false;
}

const NAME_DATABASE = 'Name its database with --database or DATABASE_URL';

function describe({ id, key, tenant }: EraseSelector): string {
  if (id !== undefined) return `with the id ${JSON.stringify(id)}`;
  const owner = tenant === undefined ? 'and no tenant' : `of tenant ${JSON.stringify(tenant)}`;
  return key === undefined ? owner : `with the key ${JSON.stringify(key)} ${owner}`;
}

const placesView = ({ places }: ErasePreview): string[] =>
  table<[string, number]>(
    [
      { title: 'COPIES', kind: 'number', cell: ([, copies]) => number(copies) },
      { title: 'PLACE', cell: ([place]) => place },
    ],
    Object.entries(places),
  ).filter(Boolean);

/** It goes ahead even if no message matches, since an erase that was cut short may have left their traces. */
async function erase(admin: Admin, topic: string, flags: EraseFlags, database?: Pool): Promise<void> {
  const selector = { id: flags.id, key: flags.key, tenant: flags.tenant };
  // Redis cannot tell whether the outbox has rows of the customer's, such as pending or long delivered ones.
  if (!database && flags.database !== false && (await admin.stats(topic)).outbox) {
    throw new Error(`${topic} has an outbox. ${NAME_DATABASE}, or pass --no-database to leave its rows.`);
  }
  const preview = await whileShowing('Counting', admin.previewErase(topic, selector, { database }));
  if (!database && preview.outboxRows > 0) {
    throw new Error(`An outbox has the rows of ${counted(preview.outboxRows, 'such message')}. ${NAME_DATABASE}.`);
  }
  if (selector.key !== undefined && selector.tenant === undefined) {
    remark('A key belongs to its tenant, so this leaves out any message that has one. Name one with --tenant.');
  }

  const messages = `${counted(preview.count, 'message')} ${describe(selector)}`;
  const action = `permanently erase ${messages} from ${topic}, and any more that come before it ends`;
  if (!(await confirmed(flags, { action, details: placesView(preview), value: preview }))) return;
  // `false` tells the erase that leaving the outbox's rows is meant.
  const given = flags.database === false ? false : database;
  await runChange(flags, { done: 'Erased', noun: 'message' }, (controls) =>
    admin.erase(topic, selector, { ...controls, confirm: true, database: given }),
  );
}

export function addErase(program: Command): void {
  withConfirmFlags(busCommand(program, 'erase <topic>', "remove a customer's messages from every place that has them"))
    .addOption(databaseOption())
    .option('--no-database', "erase only in Redis, and leave the outbox's rows")
    .optionsGroup('Which messages:')
    .option('--tenant <tenant>', 'those of this tenant or, with --key, of one of its keys')
    .option('--key <key>', 'those with this key')
    .addOption(new Option('--id <id>', 'those with this id').conflicts(['key', 'tenant']))
    .action((topic: string, flags: EraseFlags) => {
      const { id, key, tenant, database } = flags;
      if ((id ?? key ?? tenant) === undefined) throw new Error('Say which messages, with --key, --tenant or --id.');
      const run = (pool?: Pool): Promise<void> => withBus(flags, ({ admin }) => erase(admin, topic, flags, pool));
      return database ? withPool({ database }, run) : run();
    });
}
