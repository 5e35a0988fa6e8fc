import {
  type Attributes,
  type Context,
  context,
  type Link,
  propagation,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanKind,
  type Tracer as SpanMaker,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { describeFailure } from '../core/failure.js';
import type { AddTrace, GetRedaction, Sending, Traceable, Tracer, Turn } from '../core/tracing.js';
import { AcklineError } from '../util/errors.js';
import { isRecord } from '../util/options.js';

type Headers = Sending['headers'][number];

const contextIn = (headers: Headers): Context => propagation.extract(ROOT_CONTEXT, headers ?? {});
const originOf = (headers: Headers): SpanContext | undefined => trace.getSpanContext(contextIn(headers));

const operation = (name: string, type: 'create' | 'send' | 'process', topic: string): Attributes => ({
  'messaging.system': 'ackline',
  'messaging.operation.name': name,
  'messaging.operation.type': type,
  'messaging.destination.name': topic,
});

const describeTurn = ({ tenant, priority }: Turn = {}): Attributes => ({
  ...(typeof tenant === 'string' && { 'messaging.ackline.message.tenant': tenant }),
  ...((priority === 'high' || priority === 'low') && { 'messaging.ackline.message.priority': priority }),
});

const describe = (message: Traceable): Attributes => ({
  'messaging.message.id': message.id,
  'messaging.ackline.message.attempt': message.attempt,
  ...describeTurn(message),
});

function linkTo(message: Traceable): Link[] {
  const origin = originOf(message.headers);
  return origin ? [{ context: origin, attributes: describe(message) }] : [];
}

function markFailed(span: Span, error: unknown, redaction: GetRedaction): void {
  if (!span.isRecording()) return;
  const described = describeFailure(error);
  const failure = redaction()?.scrub(described) ?? described;
  const type = error instanceof AcklineError ? error.code : error instanceof Error ? failure.name : '_OTHER';
  span.recordException(failure);
  span.setAttribute('error.type', type).setStatus({ code: SpanStatusCode.ERROR, message: failure.message });
}

/** Runs `work` with the span active. It is called at once, so that publishes keep their order. */
async function runIn<T>(parent: Context, span: Span, redaction: GetRedaction, work: () => T | Promise<T>): Promise<T> {
  try {
    return await context.with(trace.setSpan(parent, span), work);
  } catch (error) {
    markFailed(span, error, redaction);
    throw error;
  } finally {
    if (span.isRecording()) span.end();
  }
}

/** Spans by OpenTelemetry's semantic conventions for messaging. */
export class MessagingTracer implements Tracer {
  readonly #spans: SpanMaker;

  constructor(spans: SpanMaker) {
    this.#spans = spans;
  }

  /** A message that comes with a trace in its headers keeps it, and the span links to that. */
  send<T>(sending: Sending, work: (addTrace: AddTrace) => Promise<T>): Promise<T> {
    const { operation: name, topic, count, headers, turn } = sending;
    const origins = headers.map(originOf);
    const isOutbox = name === 'outbox';
    const span = this.#spans.startSpan(`${name} ${topic}`, {
      kind: isOutbox || origins.includes(undefined) ? SpanKind.PRODUCER : SpanKind.CLIENT,
      links: origins.flatMap((origin) => (origin ? { context: origin } : [])),
      attributes: {
        ...operation(name, isOutbox ? 'create' : 'send', topic),
        ...(count !== undefined && { 'messaging.batch.message_count': count }),
        ...describeTurn(turn),
      },
    });
    return runIn(context.active(), span, sending.redaction, async () => {
      const carrier: Record<string, string> = {};
      propagation.inject(trace.setSpan(context.active(), span), carrier);
      const isEmpty = Object.keys(carrier).length === 0;
      const result = await work((own) => (isEmpty || (own && originOf(own)) ? own : { ...carrier, ...own }));
      if (isRecord(result) && typeof result.id === 'string') span.setAttribute('messaging.message.id', result.id);
      return result;
    });
  }

  /** A single message continues its trace. A batch has many, so it starts its own and links to each. */
  process(
    group: string,
    given: Traceable | Traceable[],
    redaction: GetRedaction,
    work: () => unknown,
  ): Promise<unknown> {
    const isBatch = Array.isArray(given);
    const messages = isBatch ? given : [given];
    const first = messages[0] as Traceable;
    const parent = isBatch ? ROOT_CONTEXT : contextIn(first.headers);
    const attributes = {
      ...operation('process', 'process', first.topic),
      'messaging.consumer.group.name': group,
      ...(isBatch ? { 'messaging.batch.message_count': messages.length } : describe(first)),
    };
    const options = { kind: SpanKind.CONSUMER, attributes, links: messages.flatMap(linkTo) };
    const span = this.#spans.startSpan(`process ${first.topic}`, options, parent);
    if (span.isRecording()) watch(span, messages, first.signal, redaction);
    return runIn(parent, span, redaction, work);
  }
}

/** Notes the failures that no throw shows: a message failed singly, and a handler that is given up and never returns. */
function watch(span: Span, messages: Traceable[], signal: AbortSignal, redaction: GetRedaction): void {
  for (const message of messages) {
    const { fail } = message;
    if (!fail) continue;
    message.fail = (error) => {
      markFailed(span, error, redaction);
      fail(error);
    };
  }
  signal.addEventListener('abort', () => {
    if (!span.isRecording()) return;
    markFailed(span, signal.reason, redaction);
    span.end();
  });
}
