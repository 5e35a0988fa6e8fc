import { innermostOf } from '../../core/failure.js';
import type { DelayedMessage, LiveMessage, StoredMessage } from '../../index.js';
import { counted } from '../../util/units.js';
import { type Column, table } from '../terminal/layout.js';
import { fromNow, number, time } from '../terminal/text.js';
import { attemptsView, field, messageView, NAME_COLUMNS, savedView } from './messages.js';

/** A message of a group's list, or of the topic's delayed ones, which have no state. */
export type Unsettled = StoredMessage & Partial<LiveMessage & DelayedMessage>;

export const MOST_PREVIEWED = 10;

export function lastError({ attempts }: Unsettled): string | undefined {
  const last = attempts?.at(-1);
  return last && innermostOf(last.error);
}

/** What its state alone does not say. */
export function circumstances({ isKeyPaused, worker, dueAt, expiresAt }: Unsettled): string[] {
  return [
    isKeyPaused && 'key paused',
    worker && `with ${worker}`,
    dueAt && `due ${fromNow(dueAt)}`,
    expiresAt && `expires ${fromNow(expiresAt)}`,
  ].filter((part) => typeof part === 'string');
}

const COLUMNS: Column<Unsettled>[] = [
  { title: 'PUBLISHED', cell: ({ publishedAt }) => fromNow(publishedAt) },
  ...NAME_COLUMNS,
  { title: 'TIMER', kind: 'prose', cell: ({ timer }) => timer ?? '' },
  { title: 'STATE', cell: ({ state }) => state ?? '' },
  { title: 'ATTEMPTS', kind: 'number', cell: ({ attempts }) => (attempts?.length ? number(attempts.length) : '') },
  { title: 'DETAIL', kind: 'prose', cell: (message) => circumstances(message).join(', ') },
  { title: 'CHECKPOINT', kind: 'prose', cell: ({ checkpoint }) => JSON.stringify(checkpoint) ?? '' },
  { title: 'ERROR', kind: 'prose', cell: (message) => lastError(message) ?? '' },
];

export const unsettledTable = (messages: Unsettled[]): string[] => table(COLUMNS, messages);

/** The first few of the `total` messages that a change would take. */
export function previewTable(first: Unsettled[], total: number): string[] {
  if (first.length === 0) return [];
  const others = total - first.length;
  return [...unsettledTable(first), ...(others > 0 ? [`and ${counted(others, 'more message')}`] : [])];
}

export function unsettledView(message: Unsettled): string[] {
  const { state = 'delayed', timer, dueAt, attempts = [] } = message;
  return [
    ...messageView(message),
    ...field('State', [state, ...circumstances(message)].join(', ')),
    ...field('Due', dueAt && time(dueAt)),
    ...field('Timer', timer),
    ...savedView(message),
    ...(attempts.length > 0 ? ['', ...attemptsView(attempts)] : []),
  ];
}
