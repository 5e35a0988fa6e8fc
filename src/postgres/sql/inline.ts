// PostgreSQL runs several statements in one round trip only if they have no parameters.

const PARAMETER = /\$(\d+)/g;

/** JSON and PostgreSQL's escape strings both read these escapes. */
export const escapeNonAscii = (text: string): string =>
  text.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** It is plain ASCII, so it means the same whatever `standard_conforming_strings` and `client_encoding` are. */
const quote = (text: string): string => `E'${escapeNonAscii(text.replace(/['\\]/g, '$&$&'))}'`;

const toElement = (value: unknown): string => `"${String(value).replace(/["\\]/g, '\\$&')}"`;

function toLiteral(value: unknown): string {
  if (value === null || value === undefined) return 'NULL';
  return quote(Array.isArray(value) ? `{${value.map(toElement)}}` : String(value));
}

/** Puts values in the place of a statement's parameters. Like a parameter, each takes its type from where it stands. */
export function inline(statement: string, values: readonly unknown[] = []): string {
  return statement.replace(PARAMETER, (_, number) => toLiteral(values[Number(number) - 1]));
}
