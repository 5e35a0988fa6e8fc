import type { Bus } from 'ackline';

declare const bus: Bus;

process.once('SIGTERM', () => bus.close({ timeout: '8s' }));
