import { ackline } from '../../alerts/rules.js';
import type { Blocker, LiveMessage } from '../../index.js';
import { counted } from '../../util/units.js';
import { paragraphs, wrap } from '../terminal/layout.js';
import { circumstances, lastError } from './live.js';

const HOLDS = {
  paused: 'paused',
  concurrency: 'at its limit of concurrency',
  'rate-limit': 'at its rate limit',
  breaker: 'breaker open',
};

/** Names are whole, since the commands that move messages take them. */
function nameOf({ key, tenant }: Blocker): string {
  const owner = tenant === undefined ? undefined : JSON.stringify(tenant);
  if (key === undefined) return owner ? `Tenant ${owner}` : 'The messages with no tenant';
  return `Key ${JSON.stringify(key)}${owner ? ` of tenant ${owner}` : ''}`;
}

function frontView(message: LiveMessage): string[] {
  const { id, state, attempts } = message;
  const failures = attempts.length > 0 ? ` after ${counted(attempts.length, 'failure')}` : '';
  const error = lastError(message);
  return [
    ...wrap('  First  ', [`${id} is ${state}${failures}`, ...circumstances(message)].join(', ')),
    ...(error ? wrap('  Error  ', error) : []),
  ];
}

function blockerView(blocker: Blocker): string[] {
  const { behind, paused, heldBy, message } = blocker;
  const hold = paused ? 'paused' : heldBy && HOLDS[heldBy];
  return [
    `${nameOf(blocker)}${hold ? ` (${hold})` : ''}: ${counted(behind, 'message')} behind the first`,
    ...(message ? frontView(message) : []),
  ];
}

function advice(topic: string, group: string, blockers: Blocker[]): string[] {
  const isAny = (state: LiveMessage['state']): boolean => blockers.some(({ message }) => message?.state === state);
  const command = (words: string): string => ackline(words, topic, group);
  return [
    isAny('retrying') && `Once the cause is fixed:  ${command('retry')}`,
    isAny('dead') && `To redrive dead letters:  ${command('dead redrive --holding')}`,
    (isAny('retrying') || isAny('running')) && `To go on without one:     ${command('skip --id <id>')}`,
    blockers.some(({ paused }) => paused) &&
      `To undo a pause:          ${command('resume [--tenant <tenant>] [--key <key>]')}`,
  ].filter((line) => line !== false);
}

export function blockersView(topic: string, group: string, blockers: Blocker[]): string[] {
  if (blockers.length === 0) {
    return [`No key or tenant holds up ${group}. For other causes, run: ${ackline('stats', topic)}`];
  }
  return paragraphs(...blockers.map(blockerView), advice(topic, group, blockers));
}
