import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { number } from '../format.js';
import type { Column } from '../parts/table.js';
import { type Params, toQuery } from '../route.js';

/** Their handles have to fit in a URL. */
const MOST_TICKED = 200;

/** The handles of the ticked rows, or every row that matches. An empty list picks nothing. */
export type Picked = string[] | 'all';

/** Outlives the list, so that a look at one row does not drop the ticks. */
let remembered: { scope: string; picked: Picked } = { scope: '', picked: [] };

/** What is picked among the rows that match. It lasts through paging, and is empty under any other filter. */
export function usePicked(matching: Params): [Picked, (picked: Picked) => void] {
  const scope = toQuery(matching);
  const [state, setState] = useState(remembered);
  const pick = (picked: Picked): void => {
    remembered = { scope, picked };
    setState(remembered);
  };
  return [state.scope === scope ? state.picked : [], pick];
}

interface Tickable {
  id: string;
  handle: string;
}

export function tickColumn(rows: Tickable[], picked: Picked, onPick: (picked: Picked) => void): Column<Tickable> {
  const box = (label: string, handles: string[]): VNode => {
    // Unticking one of "all" would quietly turn it into the rest of this page.
    if (picked === 'all') return <input type="checkbox" aria-label={label} checked disabled />;
    const checked = handles.every((handle) => picked.includes(handle));
    const others = picked.filter((handle) => !handles.includes(handle));
    const toggled = checked ? others : [...others, ...handles];
    const isFull = toggled.length > MOST_TICKED;
    return (
      <input type="checkbox" aria-label={label} checked={checked} disabled={isFull} onChange={() => onPick(toggled)} />
    );
  };
  const all = rows.map(({ handle }) => handle);
  return { title: box('Select this page', all), look: 'tick', cell: ({ id, handle }) => box(`Select ${id}`, [handle]) };
}

function describe(picked: Picked, rows: Tickable[]): string {
  if (picked === 'all') return 'All that match are selected';
  if (picked.length === 0) return 'None selected';
  const elsewhere = picked.filter((handle) => !rows.some((row) => row.handle === handle)).length;
  const limit = picked.length === MOST_TICKED ? ', the most that can be ticked' : '';
  return `${picked.length} selected${limit}${elsewhere > 0 ? ` (${elsewhere} not on this page)` : ''}`;
}

interface SelectionBarProps {
  rows: Tickable[];
  /** How many match, if that is known. */
  total?: number;
  picked: Picked;
  onPick(picked: Picked): void;
  /** The buttons that act on the selection. */
  children: ComponentChildren;
}

export function SelectionBar({ rows, total, picked, onPick, children }: SelectionBarProps): VNode {
  return (
    <div class="toolbar selection">
      <button
        type="button"
        disabled={rows.length + picked.length === 0}
        onClick={() => onPick(picked.length > 0 ? [] : 'all')}
      >
        {picked.length > 0 ? 'Select none' : `Select all ${total === undefined ? '' : number(total)}`}
      </button>
      <span class="scope">{describe(picked, rows)}</span>
      {children}
    </div>
  );
}

/** Filtered by a key alone, a list shows that key of every tenant, but an action takes only messages with no tenant. */
export function KeyCaveat({ selection, noun }: { selection: Params; noun: string }): VNode | undefined {
  if (!selection.key || selection.tenant) return undefined;
  return (
    <p>A key belongs to its tenant, so this takes only {noun} with no tenant. For the others, filter by tenant.</p>
  );
}
