import { format, median } from '../report.js';

export interface Row {
  label: string;
  values: number[];
  /** Without one, the values are counts. */
  unit?: 'ms';
  /** The most that the worst value should be. */
  limit: number;
  /** The manual promises the limit, so a miss fails the run. Any other limit is a target, and a miss is only marked. */
  isPromised?: boolean;
}

export const isOver = ({ values, limit }: Row): boolean => Math.max(...values) > limit;

function cellsOf(row: Row): string[] {
  const { label, values, unit, limit, isPromised } = row;
  const figures = [median(values), Math.max(...values), limit].map((n) => (unit ? `${format(n)} ${unit}` : format(n)));
  const kind = isPromised ? 'promised' : 'target';
  return [label, String(values.length), ...figures, isOver(row) ? `${kind}, MISSED` : kind];
}

export function table(rows: Row[]): string {
  const lines = [['Case', 'Samples', 'Median', 'Worst', 'Limit', ''], ...rows.map(cellsOf)];
  const align = (cell: string, column: number, { length }: string[]): string => {
    const width = Math.max(...lines.map((cells) => cells[column]?.length ?? 0));
    return column === 0 || column === length - 1 ? cell.padEnd(width) : cell.padStart(width);
  };
  return lines.map((cells) => cells.map(align).join('  ').trimEnd()).join('\n');
}
