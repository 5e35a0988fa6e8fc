import type { Bus, MessageOptions, Receipt, Topic, WaitOptions } from '../../index.js';
import { counted, MB } from '../../util/units.js';
import { Refusal } from '../../web/refusal.js';
import { BATCH_TYPE, BYTES_TYPE, JSON_TYPE, mediaTypeOf } from '../conventions.js';
import { type Answer, type Incoming, type Problem, tooLarge, toProblem } from './exchange.js';
import { optionsOf, parseJson, toItem } from './messages.js';
import type { Query } from './query.js';

/** A request that has passed the guards, with what it names. */
export interface Call {
  bus: Bus;
  request: Incoming;
  topic: Topic;
  /** Empty, if the route has none. */
  group: string;
  query: Query;
  wait: WaitOptions;
}

const MOST_IN_BATCH = 1000;
const LARGEST_BATCH = 16 * MB;

function typeOf(request: Incoming): string {
  const type = mediaTypeOf(request.header('content-type'));
  if (type !== JSON_TYPE && type !== BYTES_TYPE && type !== BATCH_TYPE) {
    throw new Refusal(415, `Content-Type must be ${JSON_TYPE}, ${BYTES_TYPE} or, for a batch, ${BATCH_TYPE}.`);
  }
  if ((request.header('content-encoding') ?? 'identity') !== 'identity') {
    throw new Refusal(415, 'The body must not have a Content-Encoding.');
  }
  return type;
}

function unconfirmed(error: unknown): Answer<Problem> {
  const problem = toProblem(error);
  // An error that comes after the message was queued has this field already.
  problem.body.mayHaveBeenWritten ??= false;
  return problem;
}

/** A batch with any failure takes the status of its first, so that no client mistakes it for a success. */
async function publishBatch({ bus, topic, wait }: Call, items: unknown, shared: MessageOptions): Promise<Answer> {
  if (!Array.isArray(items)) throw new Refusal(400, 'A batch must be an array, such as [{"data": 1}].');
  if (items.length > MOST_IN_BATCH) throw new Refusal(413, `A batch may have ${counted(MOST_IN_BATCH, 'message')}.`);

  // Publishes made in one tick keep their order, and go to Redis together.
  const publishItem = async (item: unknown, index: number): Promise<Answer<Receipt | Problem>> => {
    try {
      const { data, ...options } = toItem(item, index, shared);
      return { status: 200, body: await bus.publish(topic, data, Object.assign(options, wait)) };
    } catch (error) {
      return unconfirmed(error);
    }
  };
  const answers = await Promise.all(items.map(publishItem));
  const results = answers.map(({ status, body }) => ({ status, ...body }));
  const failures = answers.filter((answer): answer is Answer<Problem> => answer.status !== 200);
  const [first] = failures;
  if (!first) return { status: 200, body: { results } };

  const summary = `${items.length - failures.length} of ${counted(items.length, 'message')} were confirmed.`;
  const error = `${summary} Message ${answers.indexOf(first)} failed: ${first.body.error}`;
  return { ...first, body: { error, code: first.body.code, results } };
}

export async function publish(call: Call): Promise<Answer> {
  const { bus, request, topic, query, wait } = call;
  try {
    const type = typeOf(request);
    const options = optionsOf(request, query);
    const limit = type === BATCH_TYPE ? Math.max(LARGEST_BATCH, topic.maxMessageBytes) : topic.maxMessageBytes;
    if (Number(request.header('content-length')) > limit) throw tooLarge(limit);

    const body = await request.body(limit);
    const data = type === BYTES_TYPE ? body : parseJson(body, query);
    if (type === BATCH_TYPE) return await publishBatch(call, data, options);
    return { status: 200, body: await bus.publish(topic, data, Object.assign(options, wait)) };
  } catch (error) {
    return unconfirmed(error);
  }
}
