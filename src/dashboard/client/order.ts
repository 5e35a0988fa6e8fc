import { useMemo, useRef } from 'preact/hooks';
import { pointedAt } from './pointer.js';

interface Order<Row> {
  keyOf(row: Row): string;
  sortBy(row: Row): number | string;
  /** Changes when the reader asks for an order. The rows are then sorted at once. */
  request: unknown;
  /** Changes when something happens that should move rows. They are sorted once the pointer is off them. */
  trigger: unknown;
}

const isPointedAt = (): boolean => pointedAt('table').length > 0;

/** Live rows in an order that does not follow every change of their figures, so that a click finds the row it aimed at. */
export function useSteadyOrder<Row>(rows: Row[], { keyOf, sortBy, request, trigger }: Order<Row>): Row[] {
  const appliedTrigger = useRef(trigger);
  if (!isPointedAt()) appliedTrigger.current = trigger;
  const places = useMemo(() => {
    const sorted = rows.toSorted((a, b) => Number(sortBy(a) > sortBy(b)) - Number(sortBy(a) < sortBy(b)));
    return new Map(sorted.map((row, place) => [keyOf(row), place]));
  }, [request, appliedTrigger.current]);
  const placeOf = (row: Row): number => places.get(keyOf(row)) ?? places.size;
  return rows.toSorted((a, b) => placeOf(a) - placeOf(b));
}

/** A live row, or one that has gone and only keeps its place. */
export type Lingering<Row> = Row & { isGone?: boolean };

/**
 * Live rows that the server has sorted, and that come and go. They take its order only when the set of them changes.
 * While the pointer is on them, one that goes keeps its place and new ones come last.
 */
export function useSteadyRows<Row>(rows: Row[], keyOf: (row: Row) => string): Lingering<Row>[] {
  const trigger = rows.map(keyOf).sort().join();
  const ordered = useSteadyOrder(rows, { keyOf, sortBy: (row) => rows.indexOf(row), request: undefined, trigger });
  const shown = useRef<Lingering<Row>[]>([]);
  const earlier = isPointedAt() ? shown.current.map((row) => ({ ...row, isGone: true })) : [];
  const all = [...earlier, ...ordered] as Lingering<Row>[];
  shown.current = [...new Map(all.map((row) => [keyOf(row), row])).values()];
  return shown.current;
}
