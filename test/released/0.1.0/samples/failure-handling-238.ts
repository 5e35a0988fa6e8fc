import { type Bus, Discard, topic } from 'ackline';

declare const bus: Bus;
declare function insertAll(rows: { url: string }[]): Promise<void>;
const clicks = topic<{ url: string }>('clicks');

await bus.subscribeBatch(
  clicks,
  'warehouse',
  async (messages) => {
    const rows = [];
    for (const message of messages) {
      if (URL.canParse(message.data.url)) rows.push(message.data);
      else message.fail(new Discard('Not a URL'));
    }
    await insertAll(rows);
  },
  { size: 500, wait: '200ms' },
);
