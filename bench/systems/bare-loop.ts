import { Redis } from 'ioredis';
import { HOST, type Item, type OpenQueue } from './system.js';

type Read = [stream: string, entries: [id: string, fields: string[]][]][] | null;

/** An upper bound: plain stream commands, with no failure handling. Each reader takes `count` entries at a time. */
export const bareLoop =
  (readerCount: number, count: number): OpenQueue =>
  async ({ port }, name) => {
    const connect = (): Redis => new Redis({ host: HOST, port, protocol: 2, enableAutoPipelining: true });
    const redis = connect();
    const readers = Array.from({ length: readerCount }, connect);
    await redis.xgroup('CREATE', name, 'bench', '0', 'MKSTREAM');
    const publish = ({ data }: Item): Promise<unknown> => redis.xadd(name, '*', 'data', JSON.stringify(data));
    let isClosed = false;

    const readForever = async (reader: Redis, handler: (data: unknown) => Promise<void>): Promise<void> => {
      for (;;) {
        const read = await reader.xreadgroup(
          'GROUP',
          'bench',
          'one',
          'COUNT',
          count,
          'BLOCK',
          1000,
          'STREAMS',
          name,
          '>',
        );
        const entries = (read as Read)?.[0]?.[1] ?? [];
        await Promise.all(entries.map(([, fields]) => handler(JSON.parse(fields[1] as string))));
        if (entries.length > 0) redis.xack(name, 'bench', ...entries.map(([id]) => id));
      }
    };

    return {
      publish,
      fill: (items) => Promise.all(items.map(publish)),
      async consume(_concurrency, handler) {
        for (const reader of readers) readForever(reader, handler).catch((error) => isClosed || Promise.reject(error));
      },
      async unacked() {
        const [group] = (await redis.xinfo('GROUPS', name)) as [(string | number)[]];
        return Number(group[group.indexOf('pending') + 1]) + Number(group[group.indexOf('lag') + 1]);
      },
      async close() {
        isClosed = true;
        for (const client of [redis, ...readers]) client.disconnect();
      },
    };
  };
