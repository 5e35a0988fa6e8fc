import type { Bus } from 'ackline';

declare const bus: Bus;

/** The processor of a BullMQ worker. The id makes a second run of it harmless. */
export async function forward(job: { id: string; data: unknown }): Promise<void> {
  await bus.publish('orders', job.data, { id: `bullmq-${job.id}` });
}
