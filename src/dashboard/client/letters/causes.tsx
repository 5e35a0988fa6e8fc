import type { VNode } from 'preact';
import { number } from '../format.js';
import { Empty } from '../parts/basics.js';
import { linkTo, type Params } from '../route.js';

export interface Tally {
  count: number;
  /** The commonest. */
  causes: { cause: string; count: number }[];
}

/** Letters by cause. Given the page's `params`, each cause is a link that turns its filter on or off. */
export function Causes({ tally, params }: { tally: Tally; params?: Params }): VNode {
  const others = tally.causes.reduce((left, { count }) => left - count, tally.count);
  if (tally.count === 0) return <Empty>Nothing matches, so there is no cause to show.</Empty>;
  const toggle = (cause: string): string =>
    linkTo('group', { ...params, cause: cause === params?.cause ? undefined : cause, cursor: undefined });
  return (
    <ul class="causes" aria-label="Causes">
      {tally.causes.map(({ cause, count }) => (
        <li key={cause}>
          <strong>{number(count)}</strong>
          <progress class="gauge" value={count} max={tally.count} aria-hidden="true" />
          {params ? (
            <a class="row-link" href={toggle(cause)} aria-current={cause === params.cause}>
              {cause}
            </a>
          ) : (
            <span>{cause}</span>
          )}
        </li>
      ))}
      {others > 0 && (
        <li class="muted">
          <strong>{number(others)}</strong>
          <progress class="gauge" value={others} max={tally.count} aria-hidden="true" />
          <span>With rarer causes</span>
        </li>
      )}
    </ul>
  );
}
