import type { LiveMessage, TenantStats } from '../../../index.js';
import type { Tone } from '../parts/basics.js';

/** A message's states, in the words of the group's figures. */
export const STATES: Record<LiveMessage['state'], [Tone, string]> = {
  delayed: ['plain', 'Delayed'],
  waiting: ['plain', 'Waiting'],
  blocked: ['plain', 'Blocked'],
  running: ['good', 'Running'],
  retrying: ['warning', 'Retrying'],
  dead: ['critical', 'Dead letter'],
};

/** What keeps a tenant from starting more. */
export const HOLDS: Record<NonNullable<TenantStats['heldBy']>, [Tone, string]> = {
  paused: ['warning', 'Paused'],
  concurrency: ['plain', 'At its limit'],
  'rate-limit': ['plain', 'Rate limited'],
  breaker: ['critical', 'Breaker open'],
};
