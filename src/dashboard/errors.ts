import type { Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { AcklineError, type ErrorCode, messageOf } from '../util/errors.js';

const STATUS_OF: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  INVALID_OPTION: 400,
  INVALID_DATA: 400,
  SCHEMA_MISMATCH: 400,
  NOT_FOUND: 404,
  BACKPRESSURE: 409,
  DURABILITY: 409,
  MESSAGE_TOO_LARGE: 413,
  CONNECTION: 503,
  TIMEOUT: 503,
  CLOSED: 503,
};

/** Turns any error into the JSON that the page shows. */
export function answerError(error: unknown, context: Context): Response {
  if (error instanceof HTTPException) return context.json({ error: error.message }, error.status);
  if (error instanceof AcklineError) return context.json({ error: error.message }, STATUS_OF[error.code] ?? 500);
  // The error may come from `authorize`, before the caller is known, so its message stays out of the answer.
  console.error(`ackline: the dashboard failed: ${JSON.stringify(messageOf(error))}`);
  return context.json({ error: "The dashboard failed. The cause is on its server's standard error." }, 500);
}
