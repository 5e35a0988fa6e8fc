import { causeOf, describeFailure, type Failure, innermostOf } from '../core/failure.js';
import { errorOf } from '../core/logged-error.js';
import { hidesAny, REDACTED, Redaction } from '../core/redact.js';
import type { Envelope } from '../storage/envelope.js';
import type { Settlement } from './delivery.js';
import { changedDataOf } from './handle-context.js';

function dataOf(envelope: Envelope): unknown {
  try {
    return envelope.contents().data;
  } catch {
    return undefined;
  }
}

function causeOfFailure(failure: Failure): string {
  const [name, ...rest] = innermostOf(failure).split(': ');
  return causeOf({ name, message: rest.join(': ') });
}

/** A redaction looks for a limited number of values. Those from middleware go first, since it may have decrypted them. */
const redactionOfAll = (envelopes: Envelope[], paths: string): Redaction =>
  new Redaction([...envelopes.map(changedDataOf), ...envelopes.map(dataOf)], paths);

/** What takes the hidden values of these messages out of an error, if their topic hides any. */
export const redactionOf = (envelopes: Envelope[], paths: string | undefined): Redaction | undefined =>
  hidesAny(paths) ? redactionOfAll(envelopes, paths) : undefined;

/** A settlement whose error has no hidden value in it. */
export interface Scrubbed extends Settlement {
  /** Stands in for what was thrown, in the log. */
  readonly err?: Error;
}

/**
 * An error may quote the data of any message of its run. This takes the topic's hidden values out of a run's errors,
 * before they are logged or stored.
 */
export function withoutHidden(settlements: Settlement[], paths: string): Scrubbed[] {
  if (!settlements.some(({ outcome }) => 'failure' in outcome)) return settlements;
  const redaction = redactionOfAll(
    settlements.map(({ delivery }) => delivery.envelope),
    paths,
  );
  return settlements.map((settlement) => {
    const { outcome } = settlement;
    if (!('failure' in outcome)) return settlement;
    const { name, message } = outcome.failure;
    // A parser's complaint quotes the text around the fault, and nothing says which field that is.
    const isUndecodable = 'reason' in outcome && outcome.reason === 'undecodable';
    const failure = isUndecodable
      ? { name, message: message.replace(/ \(.*/s, ` (${REDACTED})`) }
      : redaction.scrub(outcome.failure);
    const cause = 'cause' in outcome && failure.message !== message ? { cause: causeOfFailure(failure) } : undefined;
    // A retry stores no stack.
    const err = errorOf(outcome.kind === 'retry' ? redaction.scrub(describeFailure(outcome.thrown)) : failure);
    return { ...settlement, outcome: { ...outcome, failure, ...cause }, err };
  });
}
