import type { Priority, PublishItem } from '../../index.js';
import { isRecord } from '../../util/options.js';
import { InputError } from './lines.js';
import { parseRecord } from './parse.js';
import type { JsonRecord } from './splitter.js';

/** How records become messages. */
export interface ItemFlags {
  keyField?: string;
  idField?: string;
  tenant?: string;
  tenantField?: string;
  priority?: Priority;
  timer?: string;
  timerField?: string;
  newIds?: boolean;
  quoteNumbers?: boolean;
}

/** A field's own name comes before a path through objects, so that a name may have a dot in it. */
function fieldOf(data: unknown, path: string, line: number): string {
  const step = (value: unknown, name: string): unknown =>
    isRecord(value) && Object.hasOwn(value, name) ? value[name] : undefined;
  const value = step(data, path) ?? path.split('.').reduce(step, data);
  if (typeof value === 'number' || (typeof value === 'string' && value !== '')) return String(value);
  const problem = value === undefined ? 'is missing' : 'must be a number, or a string that is not empty';
  throw new InputError(line, `the field "${path}" ${problem}`);
}

export const isExport = (value: unknown): value is Record<string, unknown> => isRecord(value) && 'ackline' in value;

/** A line that `export` or `tail --json` wrote. `publish` checks the types of its other fields. */
export function fromExport(exported: Record<string, unknown>, line: number): PublishItem {
  const { ackline, id, key, tenant, priority, headers, base64 } = exported;
  let { data } = exported;
  if (String(ackline) !== '1') {
    throw new InputError(line, 'the field "ackline" marks an exported message, and must be 1');
  }
  if (typeof base64 === 'string') {
    data = Buffer.from(base64, 'base64');
    if ((data as Buffer).toString('base64') !== base64) throw new InputError(line, 'the field "base64" is not base64');
  }
  if (data === undefined) throw new InputError(line, 'the exported entry has no data, as it could not be decoded');
  const hasHeaders = !isRecord(headers) || Object.keys(headers).length > 0;
  return { id, key, tenant, priority, headers: hasHeaders ? headers : undefined, data } as PublishItem;
}

/** A flag comes before what an exported message says. */
export function toItem(record: JsonRecord, flags: ItemFlags): PublishItem {
  const { keyField, idField, tenant, tenantField, priority, timer, timerField, newIds, quoteNumbers = false } = flags;
  const value = parseRecord(record, quoteNumbers);
  if (isExport(value) && value.isRedacted) {
    const advice = 'To get all of it, use "dead export" or "discarded export" with --unredacted';
    throw new InputError(record.line, `the message is marked "isRedacted", so some of its data is missing. ${advice}`);
  }
  const item = isExport(value) ? fromExport(value, record.line) : { data: value };
  if (newIds) item.id = undefined;
  if (idField !== undefined) item.id = fieldOf(item.data, idField, record.line);
  if (keyField !== undefined) item.key = fieldOf(item.data, keyField, record.line);
  if (tenantField !== undefined) item.tenant = fieldOf(item.data, tenantField, record.line);
  if (tenant !== undefined) item.tenant = tenant;
  if (priority !== undefined) item.priority = priority;
  item.timer = timerField === undefined ? timer : fieldOf(item.data, timerField, record.line);
  return item;
}
