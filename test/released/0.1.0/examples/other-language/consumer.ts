// Handles what produce.sh, or a program in any language, adds to the stream `events`.
import { connect, topic } from 'ackline';
import { z } from 'zod';

const events = topic('events', {
  stream: 'events',
  // A plain entry's fields are all text, so the schema makes the number.
  schema: z.object({ user_id: z.coerce.number(), action: z.string() }),
});

const bus = await connect();
process.once('SIGINT', () => bus.close());
await bus.subscribe(events, 'audit', ({ data }) => console.log(JSON.stringify(data)));
