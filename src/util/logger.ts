import { isRecord, type Reader, refuse } from './options.js';
import { shorten } from './shorten.js';

type Level = 'debug' | 'info' | 'warn' | 'error';

/** Where Ackline logs. A pino logger fits as it is, and so does `console`. */
export type Logger = Record<Level, (fields: Record<string, unknown>, message: string) => void>;

const LEVELS: Level[] = ['debug', 'info', 'warn', 'error'];
const LINES_PER_WINDOW = 10;
const WINDOW = 10_000;
const LONGEST_STACK = 2000;

export const logger: Reader<Logger> = (value, name) =>
  isRecord(value) && LEVELS.every((level) => typeof value[level] === 'function')
    ? (value as Logger)
    : refuse(name, 'an object with debug, info, warn and error methods', value);

function print({ err, ...fields }: Record<string, unknown>, message: string): void {
  // An error's other properties often hold credentials.
  const stack = err ? shorten(String((err as Error).stack), LONGEST_STACK) : undefined;
  // Fields hold users' text. JSON escapes most control characters; the rest would reach the terminal.
  const line = `ackline: ${message} ${JSON.stringify({ ...fields, stack })}`;
  console.error(line.replace(/\p{Cc}/gu, ' '));
}

/** Warnings and errors, on standard error. */
export const defaultLogger: Logger = { debug() {}, info() {}, warn: print, error: print };

export const silentLogger: Logger = { debug() {}, info() {}, warn() {}, error() {} };

/**
 * Passes on the first few lines of each message, topic and group in every ten seconds, and counts the rest into the
 * next line that passes. An outage or a flood of bad messages then cannot fill a disk.
 */
export function bounded(target: Logger): Logger {
  const windows = new Map<string, { endsAt: number; lines: number }>();
  let nextSweep = 0;

  /** Topics come and go. A window that has dropped lines stays, so that its next line can say how many. */
  const sweep = (now: number): void => {
    nextSweep = now + WINDOW;
    for (const [kind, { endsAt, lines }] of windows) {
      if (endsAt <= now && lines <= LINES_PER_WINDOW) windows.delete(kind);
    }
  };

  const write = (level: Level, fields: Record<string, unknown>, message: string): void => {
    try {
      target[level](fields, message);
    } catch {
      // A logger that throws, as one whose stream has closed does, must not stop a worker halfway through a step.
    }
  };

  const method =
    (level: Level): Logger[Level] =>
    (fields, message) => {
      const kind = `${message} ${fields.topic} ${fields.group}`;
      const window = windows.get(kind);
      const now = performance.now();
      if (window && now < window.endsAt) {
        if (++window.lines <= LINES_PER_WINDOW) write(level, fields, message);
        return;
      }
      const suppressed = (window?.lines ?? 0) - LINES_PER_WINDOW;
      if (now >= nextSweep) sweep(now);
      windows.set(kind, { endsAt: now + WINDOW, lines: 1 });
      write(level, suppressed > 0 ? { ...fields, suppressed } : fields, message);
    };

  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}
