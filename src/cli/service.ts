import type { Command } from 'commander';
import type { TopicOptions } from '../index.js';
import { duration, HOUR } from '../util/units.js';
import { type BusFlags, busCommand } from './connection.js';
import { wholeNumber } from './flags.js';

/** The flags of the commands that stand in for a program's own code, and so must be able to describe its topics. */
export interface ServiceFlags extends BusFlags {
  token?: string;
  tokenFile?: string;
  closeTimeout?: number;
  partitions?: number;
  maxBytes?: string;
  historyAge?: string;
  historyBytes?: string;
  dedupWindow?: string;
  redact?: string[];
}

/** For a flag that may be repeated. A list of several words would swallow the command's arguments. */
export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const closeTimeout = (text: string): number => duration(0, 24 * HOUR)(text, '--close-timeout');

/** Adds a command that has the {@link ServiceFlags}. `token` says what its token is for. */
export function serviceCommand(parent: Command, usage: string, description: string, token: string): Command {
  return busCommand(parent, usage, description)
    .optionsGroup('Topic (a setting that is left out keeps its stored value):')
    .option('--partitions <count>', 'how many partitions a new topic has', wholeNumber)
    .option('--max-bytes <size>', 'the most that the topic may store, such as 1gb')
    .option('--history-age <duration>', 'how long settled messages are kept')
    .option('--history-bytes <size>', 'how many bytes of settled messages are kept')
    .option('--dedup-window <duration>', 'how long an id is remembered, so that a repeat adds no message')
    .option('--redact <path>', 'a field that tools and errors hide; may be repeated', repeated)
    .optionsGroup('Options:')
    .option('--token <token>', token)
    .option('--token-file <file>', 'read the token from a file')
    .option('--close-timeout <duration>', 'how long requests have to finish after SIGTERM (default: 8s)', closeTimeout);
}

export function topicOptions(flags: ServiceFlags): TopicOptions {
  const { partitions, maxBytes, historyAge: age, historyBytes: bytes, dedupWindow, redact } = flags;
  return { partitions, maxBytes, history: age || bytes ? { age, bytes } : undefined, dedupWindow, redact };
}
