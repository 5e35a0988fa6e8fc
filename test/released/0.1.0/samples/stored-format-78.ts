import { type Bus, topic } from 'ackline';

declare const bus: Bus;

const logins = topic<{ user_id: string; action: string }>('logins', { stream: 'events' });
await bus.subscribe(logins, 'audit', ({ data }) => console.log(data.user_id, data.action));
