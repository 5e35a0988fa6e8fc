import { unescape as percentDecode } from 'node:querystring';
import { KB } from '../../util/units.js';
import type { Target } from './options.js';

const LONGEST_EXCERPT = 300;
/** Far more than is shown, so that a credential which starts in the excerpt is found whole. */
const SEARCHED = 64 * KB;
/** Shorter values would match all over the text. */
const SHORTEST_SOUGHT = 4;
/** A shorter part of a path is taken for a word, and stays to explain a 404. */
const SHORTEST_PATH_TOKEN = 16;

/** Finds all that may be a credential, in each form in which a service might repeat it. */
export function credentialsOf({ url, keys, headers }: Target): RegExp | undefined {
  const inUrl = [
    url.username,
    url.search.slice(1),
    ...url.search.split(/[?&]/).map((pair) => pair.slice(pair.indexOf('=') + 1)),
    ...url.searchParams.values(),
    ...url.pathname.split('/').filter((part) => part.length >= SHORTEST_PATH_TOKEN),
  ];
  const inHeaders = Object.values(headers).flatMap((value) => [value, value.slice(value.indexOf(' ') + 1)]);
  const secrets = keys.map((key) => key.toString('base64').replace(/=+$/, ''));
  const sought = [...inUrl, ...inHeaders, ...secrets].filter((text) => text.length >= SHORTEST_SOUGHT);
  const spellings = [...sought, url.password]
    .flatMap((text) => [text, percentDecode(text)])
    .flatMap((text) => [text, JSON.stringify(text).slice(1, -1)]);
  const longestFirst = [...new Set(spellings)].filter(Boolean).sort((a, b) => b.length - a.length);
  const patterns = longestFirst.map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return patterns.length > 0 ? new RegExp(patterns.join('|'), 'g') : undefined;
}

/** Python writes é as \u00e9 and PHP writes / as \/. A hidden value is found only as JavaScript would write it. */
function respell(text: string): string {
  return text.replace(/(?:\\u[\da-f]{4})+|\\./gi, (found) =>
    found.length > 2 || found === '\\/' ? JSON.stringify(JSON.parse(`"${found.toLowerCase()}"`)).slice(1, -1) : found,
  );
}

/** The start of a body. Each cut is marked with '…', so that the worker can also hide a `redact` value that was cut. */
export function excerptOf(body: Buffer, isWhole: boolean, credentials: RegExp | undefined): string {
  const start = respell(body.toString('utf8', 0, SEARCHED)).trim();
  const text = credentials ? start.replace(credentials, '…[hidden]…') : start;
  if (isWhole && text.length <= LONGEST_EXCERPT) return text;
  return `${text.slice(0, LONGEST_EXCERPT).replace(/\p{Surrogate}$/u, '')}…`;
}
