import { AcklineError, type Bus, type ErrorCode, type Priority } from 'ackline';
import type { Recorder } from '../ledger.js';
import { type Order, orders } from './workload.js';

/** Shorter than most faults, so that many publishes have to be repeated. */
const TIMEOUT = 1000;
const TRANSIENT: ErrorCode[] = ['TIMEOUT', 'BACKPRESSURE', 'DURABILITY'];

export interface Options {
  id?: string;
  key?: string;
  tenant?: string;
  priority?: Priority;
  delay?: number;
  timer?: string;
}

export const isTransient = (error: unknown): error is AcklineError =>
  error instanceof AcklineError && TRANSIENT.includes(error.code);

/** Until its first confirm, a process is still connecting and loading its scripts. */
let atStart: true | undefined = true;

/** Publishes until there is a confirm, and records each call. */
export async function publish(
  bus: Bus,
  record: Recorder,
  order: Order,
  options: Options,
  byHandler?: true,
): Promise<void> {
  const { message } = order;
  const { key, tenant, priority, delay, timer } = options;
  for (let { id } = options; ; ) {
    record({ event: 'publish', message, key, tenant, priority, delay, byHandler, atStart });
    try {
      await bus.publish(orders, order, { id, key, tenant, priority, delay, timer, timeout: TIMEOUT });
      atStart = undefined;
      return record({ event: 'confirm', message });
    } catch (error) {
      if (!isTransient(error)) throw error;
      if (error.code === 'BACKPRESSURE') record({ event: 'no-room', message });
      id = error.id;
    }
  }
}
