import { AcklineError, type Bus, type PublishItem } from 'ackline';

declare const bus: Bus;
declare const items: PublishItem[];

try {
  await bus.publishMany('orders', items);
} catch (error) {
  if (!(error instanceof AcklineError) || !error.failed) throw error;
  for (const { index, error: cause } of error.failed) {
    console.error(`Message ${index}: ${cause.code}`, { id: cause.id, mayHaveBeenWritten: cause.mayHaveBeenWritten });
  }
}
