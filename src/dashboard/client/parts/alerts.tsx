import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Alert, AlertKind } from '../../../index.js';
import { formatDuration } from '../../../util/units.js';
import { useLive } from '../live.js';
import { linkTo, ownerPage, type Params } from '../route.js';
import { Badge } from './basics.js';

const SHOWN_AT_FIRST = 3;

/** The tab and filter that an alert's button opens. Other alerts lead to the page of their group or topic. */
const LINKS: Partial<Record<AlertKind, Params>> = {
  'dead-letter-rate': { label: 'See dead letters', tab: 'dead' },
  unreviewed: { label: 'See dead letters', tab: 'dead' },
  'key-held': { label: 'See dead letters', tab: 'dead', holdsKey: 'yes' },
  'schedule-overdue': { label: 'See schedules', tab: 'schedules' },
  'discard-rate': { label: 'See discards', tab: 'discarded' },
  'options-differ': { label: 'See workers', tab: 'workers' },
  'no-worker': { label: 'See workers', tab: 'workers' },
};

function AlertRow({ alert, linked }: { alert: Alert; linked: boolean }): VNode {
  const { topic, group, severity, since } = alert;
  const { label = group ? 'See group' : 'See topic', ...view } = LINKS[alert.kind] ?? {};
  // On the group's own page its name is the title, and a long one would bury the rest of the sentence.
  const summary = linked ? alert.summary : alert.summary.replace(`Group ${group} of ${topic} `, 'This group ');
  const firing = useLive().at - since;
  return (
    <li class="alert">
      <Badge tone={severity}>{severity === 'critical' ? 'Critical' : 'Warning'}</Badge>
      <div>
        <p>
          <strong>{summary}</strong>{' '}
          {firing >= 1000 && <span class="since">Firing for {formatDuration(firing - (firing % 1000))}</span>}
        </p>
        <p class="muted">
          {alert.action} {!group && <code>{alert.command}</code>}
        </p>
      </div>
      {linked && topic && (
        <a class="button row-link" href={linkTo(ownerPage({ group }), { topic, group, ...view })}>
          {label}
        </a>
      )}
    </li>
  );
}

export function Alerts({ alerts, linked }: { alerts: Alert[]; linked: boolean }): VNode {
  const [shown, setShown] = useState(SHOWN_AT_FIRST);
  if (alerts.length === 0) return <p class="card note muted">No alert is firing.</p>;
  return (
    <div class="card">
      <ul>
        {alerts.slice(0, shown).map((alert) => (
          <AlertRow key={alert.id} alert={alert} linked={linked} />
        ))}
      </ul>
      {alerts.length > shown && (
        <button type="button" class="more" onClick={() => setShown(Infinity)}>
          Show all {alerts.length} alerts
        </button>
      )}
    </div>
  );
}
