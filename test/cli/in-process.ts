import { Readable } from 'node:stream';
import { vi } from 'vitest';
import { createProgram } from '../../src/cli/program.js';
import { reportFailure } from '../../src/cli/terminal/process.js';

/** Thrown in place of `process.exit`, which Commander calls after a usage error. */
const EXITED = Symbol('exited');
const SIGNALS = ['SIGINT', 'SIGTERM'];

async function run(args: string[], input: string, env: object) {
  const output = { stdout: '', stderr: '' };
  const listeners = SIGNALS.flatMap((signal) => process.listeners(signal));
  const capture = (name) => (text) => {
    output[name] += text;
    return true;
  };
  const spies = [
    ...['stdout', 'stderr'].map((name) => vi.spyOn(process[name], 'write').mockImplementation(capture(name))),
    vi.spyOn(process, 'stdin', 'get').mockReturnValue(Readable.from([Buffer.from(input)])),
    vi.spyOn(process, 'exit').mockImplementation((code) => {
      process.exitCode = code;
      throw EXITED;
    }),
  ];
  // A developer's own settings, such as DATABASE_URL, must not reach the command.
  const inherited = Object.keys(process.env).filter((name) =>
    /^(ACKLINE_(?!REDIS_SERVER)|REDIS_|DATABASE_URL|COLUMNS)/.test(name),
  );
  for (const name of inherited) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  try {
    await createProgram('0.0.0')
      .parseAsync(args, { from: 'user' })
      .catch((error) => error === EXITED || reportFailure(error));
    return { code: process.exitCode ?? 0, ...output };
  } finally {
    process.exitCode = undefined;
    vi.unstubAllEnvs();
    for (const spy of spies) spy.mockRestore();
    for (const signal of SIGNALS) {
      for (const listener of process.listeners(signal))
        if (!listeners.includes(listener)) process.off(signal, listener);
    }
  }
}

let previous: Promise<unknown> = Promise.resolve();

/**
 * As `runner`, but without starting Node, which takes far longer than most commands do. Commands share this process's
 * streams, so they take turns. Use `runner` or `start` for signals, terminals, pipes, and proof that a command exits.
 */
export const inProcess =
  (redis) =>
  (line: string, { input = '', env = {} } = {}) => {
    const result = previous.then(() => run(line.split(' '), input, { REDIS_URL: redis.url, ...env }));
    previous = result.catch(() => {});
    return result;
  };
