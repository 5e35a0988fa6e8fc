import { isRecord } from '../util/options.js';
import { runTracker } from './current-run.js';
import { processWide } from './process-wide.js';
import { hidesAny, Redaction } from './redact.js';
import type { Topic } from './topic.js';

type Headers = Readonly<Record<string, string>>;

/** A message's tenant and priority. In a publish they are as the caller gave them, and have not been checked yet. */
export interface Turn {
  readonly tenant?: unknown;
  readonly priority?: unknown;
}

/** One call that sends messages. */
export interface Sending {
  operation: 'publish' | 'outbox';
  topic: string;
  /** Only of a batch: how many messages it has. */
  count?: number;
  /** Those that the caller gave each message, or the first ones of a long list. */
  headers: (Headers | undefined)[];
  /** Only of a single message. */
  turn?: Turn;
  redaction: GetRedaction;
}

/** What a tracer needs to know of a message that is being handled. */
export interface Traceable extends Turn {
  readonly id: string;
  readonly topic: string;
  readonly headers: Headers;
  readonly attempt: number;
  readonly signal: AbortSignal;
  fail?(error: unknown): void;
}

export type AddTrace = (own: Headers | undefined) => Headers | undefined;

/** Gives what takes hidden values out of a span's error. That is costly to make, so it is called only after a failure. */
export type GetRedaction = () => Redaction | undefined;

/** What `ackline/otel` plugs in. */
export interface Tracer {
  /** `work` gets a function that turns a message's own headers into those that it is to travel with. */
  send<T>(sending: Sending, work: (addTrace: AddTrace) => Promise<T>): Promise<T>;
  process(
    group: string,
    given: Traceable | Traceable[],
    redaction: GetRedaction,
    work: () => unknown,
  ): Promise<unknown>;
}

export const tracing = processWide<{ tracer: Tracer | undefined }>('tracing', () => ({ tracer: undefined }));

/** A span keeps far fewer links than this. */
const MOST_LINKED = 1000;

const headersOf = (options: unknown): Headers | undefined =>
  isRecord(options) && Object.prototype.toString.call(options.headers) === '[object Object]'
    ? (options.headers as Headers)
    : undefined;

/** What is malformed is left as it is, to be refused as it would be without tracing. */
function withTrace<Options>(options: Options, addTrace: AddTrace): Options {
  const isSound = options === undefined || (isRecord(options) && options.headers === headersOf(options));
  return isSound ? ({ ...options, headers: addTrace(headersOf(options)) } as Options) : options;
}

function redactionOf({ settings }: Topic, data: unknown[]): Redaction | undefined {
  try {
    return hidesAny(settings.redact) ? new Redaction(data, settings.redact) : undefined;
  } catch {
    // Data that cannot be read, such as a circular object, was refused before a schema or middleware saw it.
    return undefined;
  }
}

const dataOf = (item: unknown): unknown => (isRecord(item) ? item.data : undefined);

/** Runs the sending of one message. `work` gets the options, with the trace in their headers if tracing is on. */
export function tracePublish<Options, T>(
  operation: Sending['operation'],
  topic: Topic,
  data: unknown,
  options: Options,
  work: (options: Options) => Promise<T>,
): Promise<T> {
  const { tracer } = tracing;
  if (!tracer) return work(options);
  const sending = {
    operation,
    topic: topic.name,
    redaction: () => redactionOf(topic, [data]),
    headers: [headersOf(options)],
    turn: isRecord(options) ? options : undefined,
  };
  return tracer.send(sending, (addTrace) => work(withTrace(options, addTrace)));
}

/** As {@link tracePublish}, for a list of messages. `work` gets a function to pass each of them through. */
export function tracePublishMany<T>(
  operation: Sending['operation'],
  topic: Topic,
  items: readonly unknown[],
  work: (withTrace: (item: unknown) => unknown) => Promise<T>,
): Promise<T> {
  const { tracer } = tracing;
  if (!tracer || !Array.isArray(items)) return work((item) => item);
  const sending = {
    operation,
    topic: topic.name,
    redaction: () => redactionOf(topic, items.map(dataOf)),
    count: items.length,
    headers: items.slice(0, MOST_LINKED).map(headersOf),
  };
  return tracer.send(sending, (addTrace) => work((item) => withTrace(item, addTrace)));
}

/** A handler of messages or of batches that runs in a span while tracing is on. */
export function traceHandler<Given extends Traceable | Traceable[]>(
  group: string,
  handler: (given: Given) => unknown,
): (given: Given) => unknown {
  return (given) => {
    const { tracer } = tracing;
    if (!tracer) return handler(given);
    const run = runTracker.publishingRun();
    const redaction: GetRedaction = () => run?.redaction();
    return tracer.process(group, given, redaction, () => handler(given));
  };
}
