import type { Letter } from '../../index.js';
import { isRecord } from '../../util/options.js';
import { fromExport, isExport } from './items.js';
import { InputError } from './lines.js';
import { parseRecord } from './parse.js';
import { recordsOf } from './records.js';

/** Refuses the export of another letter, and an edit to a field that a correction would ignore. */
function dataOfExport(exported: Record<string, unknown>, line: number, letter: Letter): unknown {
  const item = fromExport(exported, line);
  const name = (['id', 'key', 'tenant', 'priority'] as const).find((field) => item[field] !== letter[field]);
  if (!name) return item.data;
  throw new InputError(
    line,
    `the field "${name}" differs from that of the message to correct, and a correction changes only the data`,
  );
}

/** A letter's new data: one JSON value, which may be the letter's own export. */
export async function readCorrection(
  input: AsyncIterable<Buffer>,
  letter: Letter,
  quoteNumbers: boolean,
): Promise<unknown> {
  let data: unknown;
  for await (const record of recordsOf(input, false)) {
    if (data !== undefined) throw new InputError(record.line, 'more follows the first value, and a correction is one');
    const value = parseRecord(record, quoteNumbers);
    data = isExport(value) ? dataOfExport(value, record.line, letter) : value;
  }
  if (data === undefined) throw new Error('The input is empty. Give the corrected data as JSON.');
  return data;
}

/** The paths at which two values differ. The whole value has the path ''. */
export function changedPaths(before: unknown, after: unknown, path = ''): string[] {
  if (!isRecord(before) || !isRecord(after)) return JSON.stringify(before) === JSON.stringify(after) ? [] : [path];
  return Object.keys({ ...before, ...after }).flatMap((name) => {
    const inner = path ? `${path}.${name}` : name;
    if (!Object.hasOwn(after, name)) return `${inner} (removed)`;
    return Object.hasOwn(before, name) ? changedPaths(before[name], after[name], inner) : `${inner} (added)`;
  });
}
