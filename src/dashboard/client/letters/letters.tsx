import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { GroupStats, LetterKind } from '../../../index.js';
import { counted } from '../../../util/units.js';
import type { LetterRow } from '../../views.js';
import { apiUrl } from '../api.js';
import { Pager } from '../lists/pager.js';
import { SelectionBar, usePicked } from '../lists/selection.js';
import { useLive } from '../live.js';
import { Empty } from '../parts/basics.js';
import { Awaited, Snapshot } from '../parts/freshness.js';
import { useGet } from '../reading.js';
import type { Params } from '../route.js';
import { Actions } from './actions.js';
import { Causes, type Tally } from './causes.js';
import { nounOf } from './confirmation.js';
import { Filters, filterOf } from './filters.js';
import { LetterList } from './list.js';

interface LettersProps {
  kind: LetterKind;
  stats: GroupStats;
  params: Params;
}

/** The list must not shift while a person reads it, so it is reloaded only after their own action, or on request. */
function LetterBrowser({ kind, stats, params }: LettersProps): VNode {
  const { topic, group, cursor, cause } = params;
  const matching = { topic, group, kind, ...filterOf(params) };
  const { revision } = useLive();
  const page = useGet<{ letters: LetterRow[]; next?: string }>(apiUrl('letters', { ...matching, cursor }), {
    revision,
  });
  const tally = useGet<Tally>(apiUrl('causes', { ...matching, cause: undefined }), { revision });
  const refresh = (): void => {
    page.refresh();
    tally.refresh();
  };
  // Any letter that comes, goes or is reviewed changes one of these figures. They are compared with what they were when
  // the causes were read, since paging reloads the rows but not the causes.
  const version = [stats[kind], stats.totals[kind], kind === 'dead' && stats.unreviewed].join();
  const versionRead = useMemo(() => version, [tally.value]);

  const rows = page.value?.letters ?? [];
  const [picked, pick] = usePicked(matching);
  const ticked = picked.length > 0 && picked !== 'all' ? { topic, group, kind, handles: picked.join() } : undefined;
  const matches = cause ? tally.value?.causes.find((one) => one.cause === cause) : tally.value;
  return (
    <>
      <div class="card">
        <Filters params={params} onSame={refresh} />
        {tally.value ? <Causes tally={tally.value} params={params} /> : <Awaited {...tally} />}
      </div>
      <div class="card list">
        <div class="toolbar">
          <strong>{matches ? counted(matches.count, nounOf(kind)) : `Matching ${nounOf(kind)}s`}</strong>
          <span class="muted scope">{cause}</span>
          <Snapshot of={page.isStale ? page : tally} hasChanged={version !== versionRead} onRefresh={refresh} />
        </div>
        <SelectionBar rows={rows} total={matches?.count} picked={picked} onPick={pick}>
          <Actions
            selection={picked === 'all' ? matching : ticked}
            isRedacted={rows.some((row) => row.isRedacted)}
            onStarted={(action) => action !== 'review' && pick([])}
          />
        </SelectionBar>
        {!page.value && <Awaited {...page} />}
        {page.value && rows.length === 0 && <Empty>Nothing matches.</Empty>}
        {rows.length > 0 && <LetterList rows={rows} params={params} picked={picked} onPick={pick} />}
        <Pager params={params} next={page.value?.next} labels={['Newest', 'Older']} />
      </div>
    </>
  );
}

export function Letters(props: LettersProps): VNode {
  if (props.stats[props.kind] > 0) return <LetterBrowser {...props} />;
  return (
    <div class="card">
      <Empty>No {nounOf(props.kind)}s.</Empty>
    </div>
  );
}
