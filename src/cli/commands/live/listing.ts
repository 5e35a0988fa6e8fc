import type { Command } from 'commander';
import { type MessagePageOptions, toJsonLine } from '../../../index.js';
import { counted } from '../../../util/units.js';
import { wholeNumber } from '../../flags.js';
import { paragraphs } from '../../terminal/layout.js';
import { print } from '../../terminal/output.js';
import { interruption } from '../../terminal/process.js';
import { withProgress } from '../../terminal/progress.js';
import { type Unsettled, unsettledTable, unsettledView } from '../../views/live.js';

export interface ListFlags {
  limit: number;
  cursor?: string;
  id?: string;
  json?: boolean;
}

interface Page {
  messages: Unsettled[];
  next: string | undefined;
}

type ReadPage = (options: MessagePageOptions) => Promise<Page>;

export const withListFlags = (command: Command): Command =>
  command
    .option('--limit <count>', 'how many to list, up to 1000', wholeNumber, 20)
    .option('--cursor <cursor>', 'go on from where an earlier list ended');

/** A page may end early, so this reads on until it has enough. After Ctrl-C it gives what it has. */
function search(read: ReadPage, { limit, cursor }: ListFlags, signal: AbortSignal): Promise<Page> {
  return withProgress(async (show) => {
    const found: Page = { messages: [], next: cursor };
    try {
      do {
        show(`Searching, and found ${counted(found.messages.length, 'message')} so far…`);
        const { messages, next } = await read({ limit: limit - found.messages.length, cursor: found.next, signal });
        found.messages.push(...messages);
        found.next = next;
      } while (found.next && found.messages.length < limit);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    return found;
  });
}

/** Prints a table, or each message in full if they were asked for by id. `none` is what an empty list says. */
export async function list(read: ReadPage, flags: ListFlags, none: string): Promise<void> {
  const signal = interruption();
  const { messages, next } = await search(read, flags, signal);
  const more = next ? [`For more, add --cursor ${next}`] : [];
  if (flags.json) {
    await print(`{"messages":[${messages.map(toJsonLine).join(',')}],"next":${JSON.stringify(next ?? null)}}`);
  } else if (messages.length === 0) await print(...(signal.aborted ? more : [none]));
  else if (flags.id === undefined) await print(...unsettledTable(messages), ...more);
  else await print(...paragraphs(...messages.map(unsettledView), more));
  if (signal.aborted) throw new Error('Interrupted before the search had ended.');
}
