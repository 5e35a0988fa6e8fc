const RETRIES = 'Retries are set on the subscription, as retry: { attempts, base, cap }';
const NO_CLEAN_UP =
  "Leave it out: handled messages are trimmed by the topic's history, and dead letters stay until purged";

/** What to write in place of each of BullMQ's options, for someone who is moving from there. */
export const BULLMQ_OPTIONS = new Map([
  ['attempts', RETRIES],
  ['backoff', RETRIES],
  ['connection', 'Pass url to connect, and use that one bus for everything'],
  ['deduplication', 'Use id to drop a repeat, or timer to debounce'],
  ['duration', 'Use per'],
  ['jobId', 'Use id to drop a repeat, or timer for a delayed message that you can replace or cancel'],
  ['limiter', 'Use rateLimit: { max, per }'],
  ['lockDuration', 'Use lease'],
  ['pattern', 'Use cron'],
  ['removeOnComplete', NO_CLEAN_UP],
  ['removeOnFail', NO_CLEAN_UP],
  ['repeat', 'Use bus.schedule(topic, name, { cron, data })'],
  ['tz', 'Use timeZone'],
]);
