import type { TopicStats } from '../../../index.js';
import { counted, formatDuration } from '../../../util/units.js';

/** What waits in a topic's outbox, if it has one. */
export const outboxOf = ({ outbox }: TopicStats): string | null =>
  outbox &&
  (outbox.pending > 0
    ? `${counted(outbox.pending, 'row')}, oldest ${formatDuration(outbox.oldestAgeMs)}`
    : 'No row is waiting');
