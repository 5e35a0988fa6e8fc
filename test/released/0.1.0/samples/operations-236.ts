import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { enableTracing } from 'ackline/otel';

new NodeTracerProvider().register();
enableTracing();
