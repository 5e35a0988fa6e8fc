// A process of the recovery benchmark. Its argument is a plan, and it sends 'ready' once it has taken up its role.
import { setTimeout as sleep } from 'node:timers/promises';
import { type ConnectOptions, connect, type SubscribeOptions } from '../../dist/esm/index.js';

export interface Plan {
  role: keyof typeof roles;
  connection: ConnectOptions;
  topic: string;
  options?: SubscribeOptions;
}

const { role, connection, topic, options }: Plan = JSON.parse(process.argv[2] as string);
const bus = await connect(connection);
const subscribe = <Data>(handle: (data: Data) => Promise<void>): Promise<unknown> =>
  bus.subscribe(topic, 'main', ({ data }) => handle(data as Data), options);

const roles = {
  /** Starts a message, and never ends it. */
  holder: (): Promise<unknown> =>
    subscribe(() => {
      process.send?.('started');
      return new Promise(() => {});
    }),

  /** Exits in the run of a message that is poison. */
  crasher: (): Promise<unknown> =>
    subscribe(async ({ isPoison }: { isPoison: boolean }) => {
      await sleep(25);
      if (isPoison) process.exit(1);
    }),

  /** Calls a dependency that refuses connections until the parent sends a message. */
  caller(): Promise<unknown> {
    let isDown = true;
    process.once('message', () => {
      isDown = false;
    });
    return subscribe(async () => {
      if (!isDown) return sleep(5);
      process.send?.('refused');
      await sleep(5);
      throw new TypeError('fetch failed', { cause: Object.assign(new Error('refused'), { code: 'ECONNREFUSED' }) });
    });
  },

  /** Publishes each message from the parent, and sends it back once it is confirmed. */
  publisher(): void {
    process.on('message', async (call: number) => {
      await bus.publish(topic, call);
      process.send?.(call);
    });
  },
};

await roles[role]();
process.send?.('ready');
