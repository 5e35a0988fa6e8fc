import type { VNode } from 'preact';
import type { Reason } from '../../../index.js';
import { counted } from '../../../util/units.js';
import type { LetterView } from '../../views.js';
import { apiUrl } from '../api.js';
import { Actions } from '../letters/actions.js';
import { CorrectButton } from '../letters/correct.js';
import { useLive } from '../live.js';
import { Badge, Facts, Section, Time } from '../parts/basics.js';
import { Snapshot } from '../parts/freshness.js';
import { Attempts, Content, factsOf, Saved } from '../parts/message.js';
import { BackLink, Missing } from '../parts/way-back.js';
import { useGet } from '../reading.js';
import { linkTo, type Params } from '../route.js';

const REASONS: Record<Reason, string> = {
  exhausted: 'Out of attempts',
  rejected: 'Rejected by the handler',
  invalid: 'Failed the schema',
  undecodable: 'Cannot be decoded',
  skipped: 'Skipped by an operator',
  expired: 'Expired before it could run',
  crashed: 'Crashed its worker',
};

function describeOnDead({ state, attempts, error, isRedriveWaiting }: NonNullable<LetterView['onDead']>): string {
  if (state === 'done') return "The group's onDead has run for this dead letter.";
  const failure = error ? ` Its last error was ${error.name}: ${error.message}` : '';
  if (state === 'failed') return `The group's onDead gave up after ${counted(attempts, 'attempt')}.${failure}`;
  return `The group's onDead has not finished${isRedriveWaiting ? ', and a redrive waits for it' : ''}.${failure}`;
}

export function LetterPage({ params: { topic, group, id, handle = '' } }: { params: Params }): VNode {
  const { revision } = useLive();
  const letter = useGet<LetterView>(apiUrl(`letters/${encodeURIComponent(handle)}`, { topic, group }), { revision });
  if (!letter.value) return <Missing of={letter} params={{ topic, group, id, tab: 'dead' }} />;

  const { kind, reason, cause, error, attempts, failedAt, holdsKey, review, onDead, message, saved } = letter.value;
  const lookup = (label: string, filter: Params): VNode => (
    <a href={linkTo('group', { topic, group, tab: kind, ...filter })}>{label}</a>
  );
  const facts = {
    Reason: REASONS[reason],
    ...factsOf(message, lookup),
    Failed: <Time at={failedAt} />,
  };
  return (
    <>
      <div class="heading">
        <BackLink topic={topic} group={group} tab={kind} />
        <Snapshot of={letter} />
      </div>
      <header class="title">
        <h1 class="mono">{message.id}</h1>
        <Badge tone={kind === 'dead' ? 'critical' : 'plain'}>{kind === 'dead' ? 'Dead letter' : 'Discard'}</Badge>
        {holdsKey && <Badge tone="warning">Holds its key</Badge>}
        <Actions selection={{ topic, group, kind, handles: handle }} isRedacted={message.isRedacted}>
          <CorrectButton topic={topic} group={group} letter={letter.value} />
        </Actions>
      </header>
      <Facts facts={facts} />
      {review && (
        <p class="card review">
          <Badge tone="good">Reviewed</Badge>
          <span>
            {review.note}{' '}
            <span class="muted">
              by {review.by} at <Time at={review.at} />
            </span>
          </span>
        </p>
      )}
      {onDead && <p class="card note">{describeOnDead(onDead)}</p>}
      <div class="columns">
        <div>
          <Section title="Attempts" aside={<a href={linkTo('find', { id: message.id, topic })}>In other groups</a>}>
            <div class="card">
              <Attempts attempts={attempts} />
            </div>
          </Section>
          <Section title="Last error" aside={lookup('All with this cause', { cause })}>
            <pre class="card">{error.stack ?? `${error.name}: ${error.message}`}</pre>
          </Section>
        </div>
        <div>
          <Content message={message} />
          <Saved saved={saved} />
        </div>
      </div>
    </>
  );
}
