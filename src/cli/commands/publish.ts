import { createReadStream } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import { type Command, Option } from 'commander';
import { PRIORITIES } from '../../core/priority.js';
import { type Bus, DurabilityError } from '../../index.js';
import { messageOf } from '../../util/errors.js';
import { counted } from '../../util/units.js';
import { type BusFlags, busCommand, withBus } from '../connection.js';
import { wholeNumber } from '../flags.js';
import { type ItemFlags, toItem } from '../input/items.js';
import { InputError } from '../input/lines.js';
import { recordsOf } from '../input/records.js';
import { Sender } from '../input/sender.js';
import { remark, report } from '../terminal/output.js';
import { interruption } from '../terminal/process.js';
import { withProgress } from '../terminal/progress.js';

interface PublishFlags extends BusFlags, ItemFlags {
  split: boolean;
  skip: number;
  delay?: string;
  maxDelay?: string;
  expires?: string;
  timeout?: string;
}

function open(file: string): Readable {
  if (file !== '-') return createReadStream(file);
  if (process.stdin.isTTY) remark('Type JSON, and end with Ctrl-D.');
  return process.stdin;
}

/** Returns what stopped it early, if anything did. */
async function sendAll(
  input: Readable,
  sender: Sender,
  flags: PublishFlags,
  show: (line: string) => void,
): Promise<unknown> {
  const interrupted = interruption();
  const stop = AbortSignal.any([interrupted, sender.failed]);
  let toSkip = flags.skip;
  try {
    for await (const record of recordsOf(addAbortSignal(stop, input), flags.split)) {
      if (toSkip-- > 0) continue;
      stop.throwIfAborted();
      await sender.send(record, toItem(record, flags));
      show(`Sent ${counted(sender.sent, 'message')}, reading line ${record.line}`);
    }
    return undefined;
  } catch (error) {
    return interrupted.aborted ? 'Interrupted' : error;
  } finally {
    await sender.settled();
  }
}

async function publish(bus: Bus, topic: string, file: string, flags: PublishFlags): Promise<void> {
  const isNew = !(await bus.admin.topics()).includes(topic);
  const { delay, maxDelay, expires, timeout } = flags;
  const sender = new Sender(bus, topic, { delay, maxDelay, expires, timeout });
  const stoppedBy = await withProgress((show) => sendAll(open(file), sender, flags, show));

  const { sent, duplicates, failure } = sender;
  // The server's settings are at fault and not a record. The error's lines are commands to paste, so they stay apart.
  if (failure?.error instanceof DurabilityError && failure.error.message.includes('\n')) {
    throw new DurabilityError(`${failure.error.message}\n${sender.account(flags.skip)}`);
  }
  const cause = failure ? new InputError(failure.line, failure.error.message) : stoppedBy;
  if (cause) throw new Error(`${messageOf(cause).replace(/\.$/, '')}. ${sender.account(flags.skip)}`);

  const where = isNew && sent > 0 ? `the new topic ${topic}` : topic;
  const repeats = duplicates > 0 ? `, and left out ${counted(duplicates, 'duplicate')}` : '';
  await report(flags, { sent, duplicates }, `Sent ${counted(sent, 'message')} to ${where}${repeats}.`);
}

export function addPublish(program: Command): void {
  busCommand(program, 'publish <topic> [file]', 'send JSON or JSON Lines, from a file or standard input')
    .option('--key-field <field>', 'take the key, which keeps messages in order, from a field such as customer.id')
    .option('--id-field <field>', 'take the id from a field, which makes a second run safe')
    .option('--tenant <name>', 'the tenant of every message')
    .addOption(new Option('--tenant-field <field>', 'take the tenant from a field').conflicts('tenant'))
    .addOption(
      new Option('--priority <priority>', 'the priority of every message (default: normal)').choices(PRIORITIES),
    )
    .option('--new-ids', 'give exported messages new ids, so that none counts as a duplicate')
    .option('--quote-numbers', 'send a number as a string if JavaScript would change it')
    .option('--no-split', 'send an array as one message, not one for each item')
    .option('--skip <count>', 'skip this many records at the start', wholeNumber, 0)
    .option('--delay <duration>', 'delay each message, such as by 10m')
    .option('--timer <name>', 'name the delayed message, and replace any that has this name')
    .addOption(new Option('--timer-field <field>', 'take the name of the timer from a field').conflicts('timer'))
    .option('--max-delay <duration>', 'the longest that a timer can be put off by replacing it')
    .option('--expires <duration>', 'discard a message that has not started this long after it is due')
    .option('--timeout <duration>', 'how long to wait for each message to be confirmed (default: 30s)')
    .action((topic: string, file: string | undefined, flags: PublishFlags) =>
      withBus(flags, (bus) => publish(bus, topic, file ?? '-', flags)),
    );
}
