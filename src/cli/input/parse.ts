import { messageOf } from '../../util/errors.js';
import { parseExactly } from '../../util/exact-numbers.js';
import { InputError } from './lines.js';
import type { JsonRecord } from './splitter.js';

const EXCERPT = 12;

const lineAt = ({ text, line }: JsonRecord, offset: number): number =>
  line + text.slice(0, offset).split('\n').length - 1;

function notJson(record: JsonRecord, error: unknown): InputError {
  // The parser either quotes the text around the fault, or gives its position.
  const [problem, position] = messageOf(error).split(' in JSON at position ') as [string, string?];
  const offset = Number.parseInt(position ?? '0', 10);
  const near = position ? `, near ${record.text.slice(Math.max(0, offset - EXCERPT), offset + EXCERPT)}` : '';
  const line = lineAt(record, offset);
  const detail = (problem.replace(' is not valid JSON', '') + near).replace(/\s+/g, ' ');
  return new InputError(
    record.line,
    `the record is not JSON (${detail}${line > record.line ? ` on line ${line}` : ''})`,
  );
}

/** A record's value. A number that JavaScript would change is refused or, with `quoteNumbers`, becomes a string. */
export function parseRecord(record: JsonRecord, quoteNumbers: boolean): unknown {
  const refuse = (problem: string, offset: number): never => {
    throw new InputError(lineAt(record, offset), `${problem}. Pass --quote-numbers to send such numbers as strings`);
  };
  try {
    return parseExactly(record.text, quoteNumbers ? undefined : refuse);
  } catch (error) {
    throw error instanceof InputError ? error : notJson(record, error);
  }
}
