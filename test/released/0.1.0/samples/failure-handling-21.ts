import { type Bus, DeadLetter, Discard, RetryLater, topic, Unavailable } from 'ackline';

declare const bus: Bus;
const orders = topic<{ customer: string; cents: number }>('orders');

await bus.subscribe(orders, 'billing', async ({ id, data, signal }) => {
  const response = await fetch('https://payments.example.com/charges', {
    method: 'POST',
    headers: { 'idempotency-key': id },
    body: JSON.stringify(data),
    signal,
  });
  if (response.ok) return;
  if (response.status === 410) throw new Discard('The account is closed');
  if (response.status === 429) throw new RetryLater(1000 * (Number(response.headers.get('retry-after')) || 30));
  if (response.status >= 500) throw new Unavailable(`Payments answered ${response.status}`);
  throw new DeadLetter(`Payments answered ${response.status}`);
});
