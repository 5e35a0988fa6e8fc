import { AcklineError, type ErrorCode } from '../../index.js';
import { formatSize } from '../../util/units.js';
import { Refusal } from '../../web/refusal.js';

/** A request, from Node's server or as a `Request`. Making a `Request` costs more than a publish does. */
export interface Incoming {
  method: string;
  /** The scheme and the `Host` header. */
  origin: string;
  /** The path and the query, still encoded. */
  target: string;
  header(name: string): string | undefined;
  headers(): Headers;
  /** Stops reading, and rejects, once the body is past `limit`. */
  body(limit: number): Promise<Uint8Array>;
}

/** A response, whose body is sent as JSON. */
export interface Answer<Body = unknown> {
  status: number;
  body: Body;
  headers?: Record<string, string>;
}

/** The body of every answer that is not a success. */
export interface Problem {
  error: string;
  code: string;
  id?: string;
  mayHaveBeenWritten?: boolean;
}

const STATUS_OF: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: 400,
  INVALID_DATA: 400,
  SCHEMA_MISMATCH: 400,
  NOT_FOUND: 404,
  MESSAGE_TOO_LARGE: 413,
  BACKPRESSURE: 429,
  DURABILITY: 503,
  CONNECTION: 503,
  TIMEOUT: 503,
  CLOSED: 503,
  ABORTED: 503,
};

const CODE_OF: Record<number, string> = {
  400: 'INVALID_REQUEST',
  401: 'UNAUTHORIZED',
  403: 'FORBIDDEN',
  404: 'NOT_FOUND',
  405: 'METHOD_NOT_ALLOWED',
  413: 'MESSAGE_TOO_LARGE',
  415: 'UNSUPPORTED_TYPE',
};

const HEADERS_OF: Record<number, Answer['headers']> = {
  401: { 'www-authenticate': 'Bearer' },
  429: { 'retry-after': '1' },
  503: { 'retry-after': '1' },
};

export const tooLarge = (limit: number): Refusal =>
  new Refusal(413, `The body is past the limit of ${formatSize(limit)}.`);

/** A parser has rounded any long number by now, so its result cannot stand in for the body. */
export const alreadyRead = (): Refusal =>
  new Refusal(500, 'The body was read before it came to the gateway. Mount the gateway before any body parser.');

export function toProblem(error: unknown): Answer<Problem> {
  const answer = (status: number, body: Problem): Answer<Problem> => ({ status, body, headers: HEADERS_OF[status] });
  if (error instanceof Refusal) {
    return answer(error.status, { error: error.message, code: CODE_OF[error.status] ?? 'INTERNAL' });
  }
  if (error instanceof AcklineError) {
    const { message, code, id, mayHaveBeenWritten } = error;
    return answer(STATUS_OF[code] ?? 500, { error: message, code, id, mayHaveBeenWritten });
  }
  // The error may come from `authorize`, before the client is known, so its text is kept out of the answer.
  console.error(`ackline: the gateway failed: ${JSON.stringify(String(error))}`);
  return answer(500, { error: "The gateway failed. The cause is on its server's standard error.", code: 'INTERNAL' });
}

export const headersOf = ({ headers }: Answer): Record<string, string> => ({
  'content-type': 'application/json',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
  ...headers,
});
