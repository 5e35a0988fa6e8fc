import { randomUUID } from 'node:crypto';
import { type ActionOptions, actionReaders, readActionOptions, recorded, recordedOn } from '../actions/actions.js';
import type { MiddlewareStack } from '../core/middleware.js';
import { hidesAny, restoreHidden } from '../core/redact.js';
import type { Topic } from '../core/topic.js';
import type { RedriveOptions } from '../dead-letters/changes.js';
import { readLetter } from '../dead-letters/letters.js';
import { resolveHandle } from '../dead-letters/selection.js';
import { correctLetter } from '../dead-letters/store.js';
import { checkSchema, DEFAULT_TIMEOUT, type PublishOptions, readPublishOptions, toDraft } from '../publish/draft.js';
import { interceptWithin } from '../publish/intercept.js';
import type { Receipt } from '../publish/pending.js';
import type { Publisher } from '../publish/publisher.js';
import type { Draft } from '../storage/envelope.js';
import type { Group } from '../storage/group.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { OptionError } from '../util/errors.js';
import { flag, isRecord, oneOf, shape } from '../util/options.js';

/** The options of `admin.publish`. */
export interface TestMessageOptions extends PublishOptions, ActionOptions {}

/** The data that a letter is to be redriven with. */
export interface Correction {
  data: unknown;
  /** Whether `data` is as you would publish it, and has yet to pass publish middleware. Default: it is as stored. */
  plain?: boolean;
}

/** The options of `redriveCorrected`. */
export type CorrectionOptions = Pick<RedriveOptions, 'by' | 'steps'>;

const readCorrectionOptions = shape({ ...actionReaders, steps: oneOf('keep', 'drop') });
const readCorrection = shape({ data: (value) => value, plain: flag });

/** The record has the message's id, and nothing of what it says. */
export async function publishTest(
  publisher: Publisher,
  topic: Topic,
  stored: StoredTopic,
  data: unknown,
  given: unknown = {},
): Promise<Receipt> {
  if (!isRecord(given)) throw new OptionError('The options of publish must be an object');
  const { by, ...rest } = given;
  const options = { ...rest, id: rest.id ?? randomUUID() };
  // Bad input is refused first, so that it leaves no entry.
  await checkSchema(topic, toDraft(topic, data, readPublishOptions(options, 'publish')));
  const intent = {
    action: 'publish',
    topic: topic.name,
    details: { id: options.id },
    ...readActionOptions({ by }, 'publish'),
  } as const;
  return recorded(stored, intent, async (progress) => {
    const receipt = await publisher.publish(topic, data, options);
    progress.count = Number(!receipt.duplicate);
    return receipt;
  });
}

export async function redriveCorrected(
  middleware: MiddlewareStack,
  topic: Topic,
  groups: Group[],
  handle: string,
  correction: unknown,
  options: unknown,
): Promise<boolean> {
  const { data, plain } = readCorrection(correction, 'The correction');
  const { by, steps } = readCorrectionOptions(options, 'redriveCorrected');
  const letter = await readLetter(groups, handle);
  const { group, serial } = resolveHandle(groups, handle);
  if (!letter || !group) return false;

  const { listing, redis } = group.partition.topic;
  const { redact } = listing.settings;
  const isIntercepted = plain && middleware.publish.length > 0;
  // A hidden value is in its stored form, and must not pass the middleware a second time.
  const original = isIntercepted ? undefined : letter.data;
  const { id, key, tenant, headers } = letter;
  const edited = hidesAny(redact) ? restoreHidden(data, original, redact) : data;
  const draft = toDraft(topic, edited, { id, key, tenant, headers });

  const redrive = ({ payload, headers = {} }: Draft): Promise<boolean> => {
    if (typeof payload !== 'string') throw new OptionError('A correction takes JSON data, not bytes');
    // Headers that cannot be decoded would only make it a dead letter again.
    const dropHeaders = letter.raw !== undefined;
    const change = { data: payload, dropHeaders, headers: isIntercepted ? JSON.stringify(headers) : undefined };
    return recordedOn(groups, { action: 'correct', by, details: { id, steps } }, async (progress) => {
      progress.count = await correctLetter(group, serial, change, steps);
      return progress.count > 0;
    });
  };

  if (!isIntercepted) {
    // The schema describes plain data. What is stored may differ from that, and is left to the worker to check.
    if (plain || middleware.publish.length + middleware.handle.length === 0) await checkSchema(topic, draft);
    return redrive(draft);
  }
  const outcome = (): Promise<undefined> => redriving.then(() => undefined);
  const interception = { middleware, source: 'correction', outcome } as const;
  const redriving: Promise<boolean> = interceptWithin(DEFAULT_TIMEOUT, redis.closed, topic, draft, interception).then(
    redrive,
  );
  return redriving;
}
