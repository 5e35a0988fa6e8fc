// Runs inside every producer, worker and relay: reads its configuration, and talks to the process that runs the faults.
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { openLedger } from './ledger.js';
import type { MemberConfig } from './member.js';
import { Random } from './random.js';

export const config: MemberConfig = JSON.parse(process.argv[2] as string);
export const record = openLedger(config.ledger);
export const random = new Random(`${config.seed}/${config.name}`);

// Sentinel and Cluster give out the servers' own ports, so every connection is redirected to its proxy here.
const direct = net.createConnection;
net.createConnection = ((options: net.TcpNetConnectOpts) =>
  direct({ ...options, port: config.proxyPorts[options.port] ?? options.port })) as typeof direct;

interface Hooks {
  /** Whether all is well again after a fault. Default: always. */
  isHealthy?(): Promise<boolean>;
  finish(): Promise<unknown>;
}

/** Reports the process as started, answers each health check once it is healthy, and finishes on SIGTERM. */
export function serve({ isHealthy = async () => true, finish }: Hooks): void {
  process.on('message', async (question) => {
    while (!(await isHealthy().catch(() => false))) await sleep(50);
    process.send?.(question);
  });
  process.once('SIGTERM', () => finish().then(() => process.exit(0)));
  process.send?.('started');
}

interface Pacing {
  /** The milliseconds between bursts. */
  gap?: number;
  mustWait?(): boolean;
}

/** How much of its pace a sender makes up for after it was held up, in milliseconds. */
const LONGEST_CATCH_UP = 2000;
const REPORT_EVERY = 100;

/** Calls `send` at the pace in the config, so many at most at once, until told to finish and the quota is met. */
export function sendSteadily(
  mostAtOnce: number,
  send: (serial: number) => Promise<void>,
  { gap = 5, mustWait = () => false }: Pacing = {},
): void {
  const { rate, quota } = config;
  let [sent, done, nextAt, isFinishing] = [0, 0, performance.now(), false];
  const isDone = (): boolean => isFinishing && sent >= quota;
  // A process that replaces this one has only the rest of the quota to send.
  const count = (): void => void (++done % REPORT_EVERY === 0 && process.send?.(REPORT_EVERY));

  const sending = (async () => {
    for (; !isDone() || done < sent; await sleep(gap)) {
      const now = performance.now();
      nextAt = Math.max(nextAt, now - LONGEST_CATCH_UP);
      for (; !isDone() && nextAt <= now && sent - done < mostAtOnce && !mustWait(); nextAt += 1000 / rate) {
        send(sent++).then(count);
      }
    }
  })();
  serve({
    finish() {
      isFinishing = true;
      return sending;
    },
  });
}
