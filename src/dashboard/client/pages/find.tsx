import type { VNode } from 'preact';
import type { Place } from '../../../index.js';
import type { Found, PlaceView } from '../../views.js';
import { apiUrl, type Wire } from '../api.js';
import { useLive } from '../live.js';
import { Badge, Empty, Facts, GroupLink, Section, Time, type Tone } from '../parts/basics.js';
import { Awaited, Snapshot } from '../parts/freshness.js';
import { Attempts, Content, factsOf, Saved } from '../parts/message.js';
import { useGet } from '../reading.js';
import { linkTo, type Params } from '../route.js';

const STATES: Record<Place['state'], [Tone, string]> = {
  delayed: ['plain', 'Delayed'],
  unread: ['plain', 'Unread'],
  waiting: ['plain', 'Waiting'],
  blocked: ['warning', 'Blocked'],
  'in-flight': ['plain', 'Running'],
  retrying: ['warning', 'Retrying'],
  dead: ['critical', 'Dead letter'],
  discarded: ['warning', 'Discard'],
  settled: ['good', 'Settled'],
};

const SETTLED_AS: Record<NonNullable<Place['settledAs']>, [Tone, string, string]> = {
  'never-received': ['plain', 'Never received', 'It was published before the group began.'],
  'handled-or-purged': [
    'warning',
    'Handled or purged',
    'Dead letters or discards were purged after it was published, and a purge keeps no ids.',
  ],
};

function PlaceCard({ topic, id, place }: { topic: string; id: string; place: Wire<PlaceView> }): VNode {
  const { group, state, settledAs, worker, dueAt, handle, attempts } = place;
  const [tone, label, reason]: [Tone, string, string?] = settledAs ? SETTLED_AS[settledAs] : STATES[state];
  return (
    <div class="card">
      <div class="toolbar">
        <GroupLink topic={topic} group={group} />
        <Badge tone={tone}>{label}</Badge>
        {reason && <span class="muted">{reason}</span>}
        {worker && <span class="muted">on worker {worker}</span>}
        {dueAt && (
          <span class="muted">
            due <Time at={dueAt} />
          </span>
        )}
        {handle && (
          <div class="buttons">
            <a href={linkTo('letter', { topic, group, handle, id })}>
              Open the {state === 'dead' ? 'dead letter' : 'discard'}
            </a>
          </div>
        )}
      </div>
      {attempts.length > 0 && <Attempts attempts={attempts} />}
    </div>
  );
}

export function FindPage({ params: { id, topic, at } }: { params: Params }): VNode {
  const found = useGet<Found[]>(apiUrl('find', { id, topic }), { revision: `${useLive().revision} ${at}` });
  return (
    <>
      <header class="title">
        <h1 class="mono">{id}</h1>
        <Snapshot of={found} />
      </header>
      {!found.value && <Awaited {...found} />}
      {found.value?.length === 0 && (
        <Empty>No stored message has this id. A settled message is kept only as long as its topic's history.</Empty>
      )}
      {found.value?.map(({ topic, message, places }) => (
        <div class="columns">
          <Section title={`In ${topic}`}>
            <Facts facts={factsOf(message)} />
            {places.map((place) => (
              <>
                <PlaceCard topic={topic} id={message.id} place={place} />
                <Saved saved={place.saved} />
              </>
            ))}
            {places.length === 0 && <Empty>The topic has no group yet.</Empty>}
          </Section>
          <div>
            <Content message={message} />
          </div>
        </div>
      ))}
    </>
  );
}
