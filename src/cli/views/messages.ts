import { innermostOf } from '../../core/failure.js';
import {
  type Attempt,
  type Cause,
  type Letter,
  type Place,
  type SavedWork,
  type StoredMessage,
  toJsonLine,
} from '../../index.js';
import { counted } from '../../util/units.js';
import { type Column, clip, table, wrap } from '../terminal/layout.js';
import { fromNow, number, time } from '../terminal/text.js';

const MOST_CAUSES = 10;

export const NAME_COLUMNS: Column<StoredMessage>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'TENANT', kind: 'prose', cell: ({ tenant }) => tenant ?? '' },
  { title: 'KEY', kind: 'prose', cell: ({ key }) => key ?? '' },
  { title: 'PRIORITY', cell: ({ priority }) => priority ?? '' },
];

export const field = (name: string, value: string | undefined): string[] => (value ? wrap(name.padEnd(11), value) : []);

function dataText(message: StoredMessage): string {
  const { data, json, raw } = message;
  if (raw) return `cannot be decoded: ${JSON.stringify(JSON.parse(toJsonLine(message)).raw)}`;
  if (data instanceof Uint8Array) return `${counted(data.length, 'byte')}: ${Buffer.from(data).toString('base64')}`;
  return json?.replace(/[\r\n]\s*/g, '') ?? JSON.stringify(JSON.parse(toJsonLine(message)).data);
}

export function messageLine(message: StoredMessage): string {
  const { publishedAt, id, tenant, key, priority } = message;
  const labels = Object.entries({ tenant, key, priority }).flatMap(([name, value]) =>
    value ? `${name}=${value}` : [],
  );
  return clip([time(publishedAt).replace(/.*T/, ''), id, ...labels, dataText(message)].join('  '));
}

export function messageView(message: StoredMessage): string[] {
  const { id, tenant, key, priority, publishedAt, headers } = message;
  return [
    ...field('Id', id),
    ...field('Tenant', tenant),
    ...field('Key', key),
    ...field('Priority', priority),
    ...field('Published', time(publishedAt)),
    ...field('Headers', Object.keys(headers).length > 0 ? JSON.stringify(headers) : undefined),
    // Not wrapped, so that it can be copied.
    `Data       ${dataText(message)}`,
  ];
}

export const attemptsView = (attempts: Attempt[]): string[] =>
  attempts.flatMap((attempt, index) => [
    `Attempt ${index + 1} at ${time(attempt.at)} on ${attempt.worker}`,
    ...wrap('  ', `${attempt.error.name}: ${attempt.error.message}`),
  ]);

/** What a job has saved. Values are not wrapped, so that they can be copied. */
export function savedView({ checkpoint, steps = {} }: SavedWork): string[] {
  const stepLine = ([name, result]: [string, unknown]): string =>
    `Step       ${name}${result === undefined ? '' : `: ${JSON.stringify(result)}`}`;
  return [
    ...(checkpoint === undefined ? [] : [`Checkpoint ${JSON.stringify(checkpoint)}`]),
    ...Object.entries(steps).map(stepLine),
  ];
}

function onDeadText({ state, attempts, error, isRedriveWaiting }: NonNullable<Letter['onDead']>): string {
  const parts = [
    state,
    isRedriveWaiting && 'with a redrive waiting for it',
    error && `${counted(attempts, 'attempt')} so far, ${innermostOf(error)}`,
  ];
  return parts.filter(Boolean).join(', ');
}

export function letterView(letter: Letter & SavedWork): string[] {
  const { failedAt, reason, holdsKey, review, onDead, attempts, error } = letter;
  return [
    ...messageView(letter),
    ...field('Failed', `${time(failedAt)} (${reason})`),
    ...field('Holds', holdsKey ? 'its key, until it is redriven or purged' : undefined),
    ...field('Reviewed', review && `${time(review.at)} by ${review.by}${review.note ? `: ${review.note}` : ''}`),
    ...field('onDead', onDead && onDeadText(onDead)),
    ...savedView(letter),
    '',
    ...attemptsView(attempts),
    ...(error.stack ? ['', ...error.stack.split('\n')] : []),
  ];
}

/** A cause is never cut short, since `--cause` takes the whole of it. */
export function causesView(causes: Cause[]): string[] {
  const others = causes.length - MOST_CAUSES;
  const lines = table<Cause>(
    [
      { title: 'COUNT', kind: 'number', cell: (row) => number(row.count) },
      { title: 'CAUSE', cell: (row) => row.cause },
    ],
    causes.slice(0, MOST_CAUSES),
  );
  return others > 0 ? [...lines, `and ${counted(others, 'rarer cause')}`] : lines;
}

export function lettersView(letters: Letter[]): string[] {
  return table<Letter>(
    [
      { title: 'FAILED', cell: ({ failedAt }) => fromNow(failedAt) },
      ...NAME_COLUMNS,
      { title: 'HOLDS KEY', cell: ({ holdsKey }) => (holdsKey ? 'yes' : '') },
      { title: 'ATTEMPTS', kind: 'number', cell: ({ attempts }) => number(attempts.length) },
      { title: 'REVIEWED', cell: ({ review }) => (review ? 'yes' : '') },
      { title: 'ERROR', kind: 'prose', cell: ({ error }) => innermostOf(error) },
    ],
    letters,
  );
}

const SETTLED_AS = {
  'never-received': 'never received: it came before the group began',
  'handled-or-purged': 'handled, or purged as a dead letter or a discard',
};

function placeDetail({ settledAs, worker, dueAt, attempts, checkpoint }: Place): string {
  const last = attempts.at(-1);
  const parts = [
    settledAs && SETTLED_AS[settledAs],
    worker && `with ${worker}`,
    dueAt && `due ${fromNow(dueAt)}`,
    checkpoint !== undefined && `at checkpoint ${JSON.stringify(checkpoint)}`,
    last && `after ${counted(attempts.length, 'failure')}, ${innermostOf(last.error)}`,
  ];
  return parts.filter(Boolean).join(', ');
}

export function placesView(places: Place[]): string[] {
  if (places.length === 0) return ['The topic has no group yet.'];
  return table<Place>(
    [
      { title: 'GROUP', cell: ({ group }) => group },
      { title: 'STATE', cell: ({ state }) => (state === 'in-flight' ? 'running' : state) },
      { title: 'DETAIL', kind: 'prose', cell: placeDetail },
    ],
    places,
  );
}
