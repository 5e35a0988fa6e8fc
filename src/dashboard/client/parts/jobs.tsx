import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { counted } from '../../../util/units.js';
import type { Job } from '../../views.js';
import { apiUrl, post } from '../api.js';
import { useCommand } from '../command.js';
import { number } from '../format.js';
import { useLive } from '../live.js';
import { linkTo } from '../route.js';
import { GroupLink, Problem, Section, Time, TopicLink } from './basics.js';
import { type Column, Table } from './table.js';

/** Where the browser keeps the ids of the ended jobs that its user has seen. */
const DISMISSED = 'ackline-dismissed';

const VERBS: Record<Job['action'], [running: string, ended: string]> = {
  redrive: ['Redriving', 'Redrove'],
  review: ['Reviewing', 'Reviewed'],
  purge: ['Purging', 'Purged'],
  'retry-now': ['Retrying', 'Retried'],
  skip: ['Skipping', 'Skipped'],
  erase: ['Erasing', 'Erased'],
};

const ENDINGS = { running: '', done: '', cancelled: ', then cancelled', failed: ', then failed' };

function progressOf({ action, state, count: done, limit }: Job): string {
  // An erase also takes what has come since its preview.
  const amount = action === 'erase' ? counted(done, 'message') : `${number(done)} of ${number(limit)}`;
  return `${VERBS[action][state === 'running' ? 0 : 1]} ${amount}${ENDINGS[state]}`;
}

function Cancel({ job: { id, state } }: { job: Job }): ComponentChildren {
  const { readOnly, refresh } = useLive();
  const { run, busy, error } = useCommand();
  if (state !== 'running' || readOnly) return undefined;
  const cancel = () => run(() => post(apiUrl(`jobs/${encodeURIComponent(id)}/cancel`)).then(refresh));
  return (
    <button type="button" disabled={busy} title={error?.message} onClick={cancel}>
      {error ? 'Not cancelled. Try again' : 'Cancel'}
    </button>
  );
}

/** The job that matters most now. It has a place of its own in the top bar, so that it covers and moves nothing. */
export function CurrentJob(): VNode | undefined {
  const { jobs } = useLive();
  const [dismissed, setDismissed] = useState(() => localStorage.getItem(DISMISSED)?.split(' ') ?? []);
  const unseen = jobs.filter(({ id }) => !dismissed.includes(id));
  const latest = (state: Job['state']): Job | undefined => unseen.findLast((job) => job.state === state);
  const job = latest('running') ?? latest('failed') ?? unseen.at(-1);
  if (!job) return undefined;

  const dismiss = (): void => {
    const ids = jobs.map(({ id }) => id);
    setDismissed(ids);
    localStorage.setItem(DISMISSED, ids.join(' '));
  };
  return (
    <div class={job.state === 'failed' ? 'job critical' : 'job'} role="status">
      <a href={linkTo('record')} title={job.error}>
        <strong>{progressOf(job)}</strong>
        <span class="muted">{job.group ? `${job.group} of ${job.topic}` : job.topic}</span>
      </a>
      {unseen.length > 1 && <span class="tally">+{unseen.length - 1}</span>}
      <Cancel key={job.id} job={job} />
      {job.state === 'running' ? (
        <progress value={job.count} max={job.limit} aria-label="Progress" />
      ) : (
        <button type="button" onClick={dismiss}>
          Dismiss
        </button>
      )}
    </div>
  );
}

const COLUMNS: Column<Job>[] = [
  { title: 'Started', cell: ({ startedAt }) => <Time at={startedAt} /> },
  {
    title: 'On',
    look: 'name',
    cell: ({ topic, group }) => (group ? <GroupLink topic={topic} group={group} /> : <TopicLink topic={topic} />),
  },
  {
    title: 'Progress',
    look: 'prose',
    cell: (job) => (
      <>
        {progressOf(job)}
        <Problem error={job.error ? new Error(job.error) : undefined} />
      </>
    ),
  },
  { title: '', cell: (job) => <Cancel job={job} /> },
];

/** This server's running and failed jobs. The record of actions has no Cancel button, and does not keep errors. */
export function UnfinishedJobs(): VNode | undefined {
  const jobs = useLive().jobs.filter(({ state }) => state === 'running' || state === 'failed');
  if (jobs.length === 0) return undefined;
  return (
    <Section title="Running or failed on this server">
      <div class="card">
        <Table columns={COLUMNS} rows={jobs} keyOf={({ id }) => id} />
      </div>
    </Section>
  );
}
