import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Page } from '../../views.js';
import { apiUrl, get, type Wire } from '../api.js';
import { number } from '../format.js';
import { useLive } from '../live.js';
import { Empty } from '../parts/basics.js';
import { Awaited } from '../parts/freshness.js';
import { type Reading, useReading } from '../reading.js';
import type { Params } from '../route.js';

export const PAGE_LENGTH = 50;
/** A search that has not filled its page by then shows what it has, and the pager goes on from there. */
const LONGEST_SEARCH = 60_000;

export interface Search<Row> extends Reading<Page<Row>> {
  /** The page or, until there is one, what has been found of it. */
  rows: Row[];
}

/** One page of a list. The server answers a long search in short parts, and this asks on until the page is full. */
export function useSearch<Row>(path: string, params: Params): Search<Wire<Row>> {
  const name = apiUrl(path, params);
  const [found, setFound] = useState({ name, rows: [] as Wire<Row>[] });
  const load = async (signal: AbortSignal): Promise<Page<Wire<Row>>> => {
    const deadline = Date.now() + LONGEST_SEARCH;
    let [rows, next] = [[] as Wire<Row>[], params.cursor];
    do {
      const url = apiUrl(path, { ...params, cursor: next, limit: `${PAGE_LENGTH - rows.length}` });
      const part = await get<Page<Row>>(url, signal);
      [rows, next] = [[...rows, ...part.rows], part.next];
      setFound({ name, rows });
    } while (next && rows.length < PAGE_LENGTH && Date.now() < deadline);
    return { rows, next };
  };
  const reading = useReading(name, load, { revision: useLive().revision });
  return { ...reading, rows: reading.value?.rows ?? (found.name === name ? found.rows : []) };
}

/** What goes under the rows of a search while they are not the whole answer. */
export function SearchState({ of, nothing }: { of: Search<unknown>; nothing: string }): VNode | undefined {
  const { value, error, rows } = of;
  if (!value && error) return <Awaited {...of} />;
  if (!value) return <Empty>Searching… {rows.length > 0 && `${number(rows.length)} found so far.`}</Empty>;
  if (value.next && rows.length < PAGE_LENGTH)
    return <Empty>The search has not reached the end. It goes on with the next page.</Empty>;
  return rows.length === 0 ? <Empty>{nothing}</Empty> : undefined;
}
