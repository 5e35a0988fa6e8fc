import { SpanKind, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import pg from 'pg';
import { beforeAll, describe, expect, test } from 'vitest';
import { enableTracing } from '../../src/otel/index.js';
import { migrate, outbox, startRelay } from '../../src/postgres/index.js';
import { startPostgres, startRedis, type TestPostgres, type TestRedis, until } from '../support/index.js';
import { transaction } from '../support/transaction.js';
import { openMonitor, untilEvent } from './support.js';

let [redis, postgres]: [TestRedis?, TestPostgres?] = [];
beforeAll(async () => {
  [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
});

async function openShop(context) {
  const pool = new pg.Pool({ connectionString: await postgres.createDatabase() });
  await migrate(pool);
  context.onTestFinished(() => pool.end());
  return { pool, bus: await openMonitor({ url: redis.url, monitor: { interval: 250 } }, context) };
}

describe.concurrent('with a real relay', () => {
  test('a trace runs from the transaction to the handler', async (context) => {
    const exporter = new InMemorySpanExporter();
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
    context.onTestFinished(enableTracing());
    const named = (name) => exporter.getFinishedSpans().find((span) => span.name === name);
    const { pool, bus } = await openShop(context);
    await bus.subscribe('traced', 'billing', () => {});
    await using _relay = await startRelay(bus, pool);

    const { id } = await trace
      .getTracer('app')
      .startActiveSpan('checkout', (span) =>
        transaction(pool, (tx) => outbox.publish(tx, 'traced', {})).finally(() => span.end()),
      );
    const run = await until(() => named('process traced'), "the handler's span");
    const written = named('outbox traced');
    expect(written).toMatchObject({
      kind: SpanKind.PRODUCER,
      parentSpanContext: named('checkout').spanContext(),
      attributes: { 'messaging.operation.type': 'create', 'messaging.message.id': id },
    });
    const { traceId, spanId } = written.spanContext();
    expect(run).toMatchObject({ parentSpanContext: { traceId, spanId }, attributes: { 'messaging.message.id': id } });
  });

  test('stats show the outbox, and its alert follows the relay stopping and starting', async (context) => {
    const { pool, bus } = await openShop(context);
    const first = await startRelay(bus, pool);
    await transaction(pool, (tx) => outbox.publish(tx, 'orders', {}));
    await until(async () => (await bus.admin.stats('orders')).outbox?.processing === 1, 'a report of the row', {
      interval: 250,
    });
    await first.close();

    await bus.admin.setThresholds({ outboxAge: '2s' });
    expect((await untilEvent(bus.events, 'firing', 'outbox-stalled')).command).toBe('ackline relay');
    await using _second = await startRelay(bus, pool);
    await untilEvent(bus.events, 'resolved', 'outbox-stalled');
  });
});
