import { openSync, readFileSync, writeSync } from 'node:fs';

/** How a run of a handler ended: `failed` is to be retried, `dead` is to become a dead letter, and `fenced` was refused a step. */
export type Outcome = 'handled' | 'failed' | 'dead' | 'fenced';

/** What a fault may cost. One that has no effect must go unnoticed by the handlers. */
export type Effect =
  | { kind: 'death' | 'freeze' | 'isolation'; worker: string }
  | { kind: 'fleet death'; workers: string[] }
  | { kind: 'failover' };

/** Written once the fleet has recovered from a fault. It began at `from`, and was mended at `mendedAt` or just now. */
export interface FaultEvent {
  event: 'fault';
  name: string;
  from: number;
  mendedAt?: number;
  effect?: Effect;
}

/** What Redis says of a group at the end: how many messages it has ended, and how many it still holds. */
export interface TallyEvent {
  event: 'tally';
  group: string;
  settled: number;
  unsettled: number;
}

export interface PublishEvent {
  event: 'publish';
  message: string;
  key?: string;
  tenant?: string;
  priority?: string;
  delay?: number;
  byHandler?: true;
  /** Its process has had no confirm yet. */
  atStart?: true;
}

/** Written before each run of a schedule's message, which no process published. `time` is by the servers' clock. */
export interface TickEvent {
  event: 'tick';
  message: string;
  schedule: string;
  time: number;
  tenant?: string;
}

export type Event =
  | PublishEvent
  | TickEvent
  | { event: 'confirm' | 'no-room' | 'cancel'; message: string }
  | { event: 'cancel-answer'; message: string; answer: boolean }
  | { event: 'schedule'; schedule: string; every: number }
  | { event: 'unschedule'; schedule: string }
  | { event: 'clock'; from: number; by: number }
  | { event: 'starvation'; worker: string; from: number }
  | { event: 'start'; worker: string; run: number; group: string; message: string; attempt: number }
  | { event: 'end'; worker: string; run: number; outcome: Outcome }
  | { event: 'step-call' | 'step-body'; worker: string; run: number; step: string }
  | { event: 'step-result'; worker: string; run: number; step: string; result: string }
  | { event: 'redrive'; group: string; message: string }
  | { event: 'letter'; group: string; message: string }
  | TallyEvent
  | FaultEvent;

/** An event with its time, in milliseconds since 1970. */
export type Entry = Event & { at: number };

export type Recorder = (event: Event) => void;

/** All processes append to one file, each line in one synchronous write, so its order is the order of events. */
export function openLedger(path: string): Recorder {
  const file = openSync(path, 'a');
  // The line break comes first, so a write that SIGKILL tears cannot spoil the next.
  return (event) => void writeSync(file, `\n{"at":${Date.now()},${JSON.stringify(event).slice(1)}`);
}

/** Leaves out torn lines: their process died before it could act on them. */
export function* readLedger(path: string | URL): Generator<Entry> {
  const bytes = readFileSync(path);
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf('\n', start);
    if (end < 0) end = bytes.length;
    const line = bytes.toString('utf8', start, end);
    if (line.endsWith('}')) yield JSON.parse(line);
  }
}
