import type { ComponentChildren, VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { counted } from '../../../util/units.js';
import type { BlockerRow } from '../../views.js';
import { apiUrl, get, type Wire } from '../api.js';
import { number } from '../format.js';
import { LetterActionButton } from '../letters/confirmation.js';
import { ListLink } from '../lists/tabs.js';
import { useLive } from '../live.js';
import { useSteadyRows } from '../order.js';
import { Badge, Due, Empty, Figure, Section } from '../parts/basics.js';
import { Awaited, Staleness } from '../parts/freshness.js';
import { isBehind, type NamedGroup } from '../parts/status.js';
import { Steady } from '../parts/steady.js';
import { type Column, Table } from '../parts/table.js';
import { useReading } from '../reading.js';
import { linkTo } from '../route.js';
import { MessageActionButton } from './actions.js';
import { PauseButton } from './pause.js';
import { HOLDS, STATES } from './states.js';

const POLL = 2000;
const SHOWN_AT_FIRST = 4;
const MOST_SHOWN = 100;

type Row = Wire<BlockerRow> & { topic: string; group: string; now: number };

const keyOf = ({ tenant, key }: Row): string => JSON.stringify([tenant, key]);

/** In a group that keeps up, keys and tenants have short queues all the time, and those are not worth showing. */
function isHeldUp(group: NamedGroup): boolean {
  const { blocker, tenants, pausedKeys, heldKeys } = group;
  const isStopped = tenants.some(({ heldBy }) => heldBy === 'paused' || heldBy === 'breaker');
  if (isStopped || pausedKeys > 0 || heldKeys || (blocker?.error && blocker.behind > 0)) return true;
  return isBehind(group) && (blocker !== null || tenants.length > 0);
}

function Name({ topic, group, tenant, key }: Row): VNode {
  return (
    <>
      <strong class="line" title={key ?? tenant}>
        <ListLink to={{ topic, group, tab: 'messages', tenant, key }}>{key ?? tenant}</ListLink>
      </strong>
      <small class="line" title={tenant}>
        {!key ? 'Tenant' : tenant ? `Key of ${tenant}` : 'Key'}
      </small>
    </>
  );
}

function Front({ topic, group, message, paused, heldBy }: Row): ComponentChildren {
  const hold = paused ? 'paused' : heldBy;
  const [tone, label] = hold ? HOLDS[hold] : STATES[message?.state ?? 'waiting'];
  const page = message?.state === 'dead' ? 'letter' : 'message';
  return (
    <>
      {message && (
        <a class="line row-link mono" href={linkTo(page, { topic, group, handle: message.handle, id: message.id })}>
          {message.id}
        </a>
      )}
      <Badge tone={tone}>{label}</Badge>
    </>
  );
}

/** Retry, skip and redrive take the message in front, and a pause takes the whole key or tenant. */
function Buttons({ topic, group, tenant, key, message, paused }: Row): VNode {
  const front = { selection: { topic, group, handles: message?.handle }, about: { tenant, key, message: message?.id } };
  return (
    <div class="buttons">
      {message?.state === 'retrying' && <MessageActionButton action="retry-now" {...front} />}
      {message && message.state !== 'dead' && <MessageActionButton action="skip" {...front} />}
      {message?.state === 'dead' && (
        <LetterActionButton action="redrive" selection={{ ...front.selection, kind: 'dead' }} />
      )}
      <PauseButton target={{ topic, group, tenant, key }} isPaused={paused} />
    </div>
  );
}

const LastError = ({ message }: Row): ComponentChildren =>
  message?.error && (
    <span class="two-lines" title={message.error}>
      {message.error}
    </span>
  );

const COLUMNS: Column<Row>[] = [
  { title: 'Key or tenant', look: 'lead', cell: Name },
  { title: 'Message in front', look: 'message', cell: Front },
  { title: 'Behind it', look: 'number', cell: ({ behind }) => <Figure value={behind} /> },
  { title: 'Attempts', look: 'number', cell: ({ message }) => message && <Figure value={message.attempts} /> },
  { title: 'Its last error', look: 'fill', cell: LastError },
  {
    title: 'Next attempt',
    look: 'time',
    cell: ({ message, now }) => message?.dueAt && <Due at={message.dueAt} now={now} />,
  },
  { title: '', look: 'row-actions', cell: Buttons },
];

function Holds({ of: { topic, group, heldKeys, pausedKeys, openTenantBreakers } }: { of: NamedGroup }): VNode {
  return (
    <span class="holds">
      {heldKeys && (
        <ListLink to={{ topic, group, tab: 'dead', holdsKey: 'yes' }}>
          {counted(heldKeys.count, 'key')} held by dead letters
        </ListLink>
      )}
      {openTenantBreakers > 0 && (
        <ListLink to={{ topic, group, tab: 'tenants' }}>{counted(openTenantBreakers, 'tenant breaker')} open</ListLink>
      )}
      {pausedKeys > 0 && <span class="muted">{counted(pausedKeys, 'key')} paused</span>}
    </span>
  );
}

function BlockerTable({ of }: { of: NamedGroup }): VNode {
  const { topic, group, at: now } = of;
  const [most, setMost] = useState(SHOWN_AT_FIRST);
  // One more than is shown tells whether there are more.
  const url = apiUrl('blockers', { topic, group, limit: `${Math.min(most + 1, MOST_SHOWN)}` });
  const blockers = useReading('blockers', (signal) => get<BlockerRow[]>(url, signal), {
    every: POLL,
    revision: `${useLive().revision} ${most}`,
  });
  const all = (blockers.value ?? []).map((blocker) => ({ ...blocker, topic, group, now }));
  const rows = useSteadyRows(all.slice(0, most), keyOf);
  return (
    <Section title="What holds it up" aside={[<Staleness of={blockers} />, <Holds of={of} />]}>
      <div class="card">
        {!blockers.value && <Awaited {...blockers} />}
        {blockers.value && rows.length === 0 && <Empty>No key or tenant holds it up now.</Empty>}
        {rows.length > 0 && <Table columns={COLUMNS} rows={rows} keyOf={keyOf} look="fixed stacked" />}
        {all.length > most && (
          <button type="button" class="more" onClick={() => setMost(MOST_SHOWN)}>
            Show more, up to {number(MOST_SHOWN)}
          </button>
        )}
      </div>
    </Section>
  );
}

/** The keys and tenants that a group waits for. Once there, it stays, so that the page does not jump as they clear. */
export function Blockers({ of }: { of: NamedGroup }): VNode | undefined {
  const wasHeldUp = useRef(false);
  wasHeldUp.current ||= isHeldUp(of);
  return <Steady>{wasHeldUp.current && <BlockerTable of={of} />}</Steady>;
}
