import { type Bus, topic } from 'ackline';

declare const bus: Bus;
declare function sendWelcome(user: string): Promise<void>;
const signups = topic<{ user: string }>('signups', { dedupWindow: '1h' });

await bus.publish(signups, { user: 'u7' }, { id: 'signup-u7', key: 'u7' });
await bus.subscribe(signups, 'welcome', ({ data }) => sendWelcome(data.user), {
  idempotency: { key: ({ data }) => data.user, window: '24h' },
});
