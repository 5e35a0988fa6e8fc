import { DeadLetter, Discard, MessageError, RetryLater, Unavailable } from '../../index.js';
import { parseExactly } from '../../util/exact-numbers.js';
import { retryAfter } from '../../util/retry-after.js';
import { formatSize, LONGEST_TIMER, SECOND } from '../../util/units.js';
import { JSON_TYPE, mediaTypeOf, UTF8 } from '../conventions.js';
import { LARGEST_REPLY, type Reply } from './client.js';
import { excerptOf } from './excerpt.js';

/** What a handler throws for a status that is not 2xx. */
export function failureOf({ response, body, isWhole }: Reply, credentials: RegExp | undefined): Error {
  const { statusCode: status = 0, headers } = response;
  const excerpt = excerptOf(body, isWhole, credentials);
  const note = status >= 300 && status < 400 ? ', and redirects are not followed' : '';
  const problem = `The service answered ${status}${note}${excerpt && `: ${excerpt}`}`;

  if (status === 410) return new Discard(problem);
  if (status === 422) return new DeadLetter(problem);
  if (status >= 502 && status <= 504) return new Unavailable(problem);
  const wait = status === 429 ? retryAfter(headers['retry-after'], headers.date) : undefined;
  if (wait === undefined) return new Error(problem);
  // With no wait at all, a busy service would use up every attempt in a moment.
  return new RetryLater(Math.min(Math.max(wait, SECOND), LONGEST_TIMER), problem);
}

/** The service has done the work, so the message must not fail. This fails only when it is stored as a result. */
const unreadable = (problem: string): unknown => ({
  toJSON(): never {
    throw new MessageError(`The service's answer ${problem}`, 'INVALID_DATA');
  },
});

/** What a handler returns for a 2xx status. */
export function resultOf({ response, body, isWhole }: Reply): unknown {
  if (isWhole && body.length === 0) return undefined;
  const type = mediaTypeOf(response.headers['content-type']);
  if (type !== JSON_TYPE && !type.endsWith('+json')) return undefined;
  if (!isWhole) return unreadable(`broke off, or is past the limit of ${formatSize(LARGEST_REPLY)}`);
  try {
    return parseExactly(UTF8.decode(body));
  } catch {
    return unreadable('is not JSON in UTF-8');
  }
}
