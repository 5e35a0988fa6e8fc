// Delivers webhooks: in order for each endpoint, as slowly as an endpoint asks, and with none cut off by a deploy.
// Run it with `npx tsx sender.ts`, then: ackline publish webhooks events.jsonl --key-field url
import { connect, DeadLetter, Discard, type Message, RetryLater, topic, Unavailable } from 'ackline';
import { z } from 'zod';

const webhooks = topic('webhooks', {
  // Here the URLs are trusted. Where customers supply them, send through a proxy that refuses private addresses.
  schema: z.object({ url: z.url({ protocol: /^https?$/ }), event: z.json() }),
});

const LONGEST_WAIT = 60 * 60 * 1000;

/** The header holds either seconds or a date. */
function requestedWait({ headers }: Response): number | undefined {
  const header = headers.get('retry-after') ?? '';
  const wait = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(wait) ? undefined : Math.min(Math.max(wait, 0), LONGEST_WAIT);
}

async function deliver({ id, data, signal }: Message<{ url: string; event: unknown }>): Promise<void> {
  // If `fetch` cannot connect, Ackline takes that for Unavailable by itself.
  const response = await fetch(data.url, {
    method: 'POST',
    // Delivery is at least once, and the id stays the same, so the receiver can drop a repeat.
    headers: { 'content-type': 'application/json', 'webhook-id': encodeURIComponent(id) },
    body: JSON.stringify(data.event),
    redirect: 'manual',
    signal,
  });
  await response.body?.cancel();
  if (response.ok) return;

  const problem = `The endpoint answered ${response.status}`;
  const wait = requestedWait(response);
  if (wait !== undefined) throw new RetryLater(wait, problem);
  if (response.status === 410) throw new Discard(problem);
  if (response.status >= 500 || response.status === 429 || response.status === 408) throw new Unavailable(problem);
  throw new DeadLetter(problem);
}

const bus = await connect();
await bus.subscribe(webhooks, 'sender', deliver, {
  concurrency: 50,
  timeout: '7s',
  retry: { attempts: 20, base: '5s', cap: '1h' },
});

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => {
    console.log('Finishing the deliveries that are under way');
    bus.close();
  });
}
console.log('Sending webhooks');
