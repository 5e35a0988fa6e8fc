import type { Group } from '../storage/group.js';
import { OptionError } from '../util/errors.js';
import { shape } from '../util/options.js';
import { type Cause, Tally } from './causes.js';
import {
  failureTime,
  forChange,
  type LetterFilter,
  type LetterOptions,
  letterLimit,
  letterReaders,
  Selection,
} from './selection.js';
import { type Bound, type Bounds, encodeSnapshot } from './snapshot.js';
import { nextMillisecond } from './store.js';

/** The options of `preview`. */
export interface PreviewOptions extends LetterOptions {
  /** The most letters to take, oldest first. Default: all that match. */
  limit?: number;
}

/** What a filter matches now. */
export interface Preview {
  count: number;
  /** Commonest first. */
  causes: Cause[];
  /** Picks these letters and no others, whatever fails or is reviewed later. Pass it to `redrive`, `review` or `purge`. */
  filter: LetterFilter;
  /** Just after the newest of them failed. To act on the preview, use `filter`: a time does not keep out later reviews. */
  until: Date;
}

const readOptions = shape({ ...letterReaders, limit: letterLimit });

async function openBound(group: Group, reviewed: boolean | undefined): Promise<[number, Bound]> {
  return [group.partition.index, { lastSerial: Infinity, reviewedBefore: reviewed ? await nextMillisecond(group) : 0 }];
}

export async function preview(groups: Group[], filter: LetterFilter | undefined, given: unknown): Promise<Preview> {
  const { limit, ...options } = readOptions(given, 'preview');
  const selection = new Selection(groups, forChange(filter), options);
  const { cause: only, reviewed } = selection.filter;
  // The times are taken first, so that a review during the search is left out of the count as it is out of the change.
  const open: Bounds = new Map(await Promise.all(groups.map((group) => openBound(group, reviewed))));

  const tally = new Tally();
  const bounds: Bounds = new Map();
  let [count, until] = [0, 0];
  for await (const { group, serial, cause } of selection.matches({ withCauses: !only, bounds: open })) {
    const { index } = group.partition;
    tally.add(only ?? (cause as string), 1);
    bounds.set(index, { ...(open.get(index) as Bound), lastSerial: serial });
    until = failureTime(serial) + 1;
    if (++count === limit) break;
  }

  const snapshot = encodeSnapshot({ fingerprint: selection.fingerprint, count, bounds });
  return { count, causes: tally.causes, filter: { ...forChange(filter), snapshot }, until: new Date(until) };
}

/**
 * Refuses a preview whose bounds now hold more letters than it counted. That happens when a relay restores letters
 * under their old serial numbers after a loss of data, or when a server's clock is set back.
 */
export async function refuseIfOutdated(selection: Selection): Promise<void> {
  if (!selection.snapshot) return;
  let left = selection.snapshot.count;
  for await (const _ of selection.matches()) {
    if (--left < 0) {
      const noun = selection.kind === 'dead' ? 'dead letters' : 'discards';
      throw new OptionError(`More ${noun} match than the preview showed, so none was changed. Preview again.`);
    }
  }
}
