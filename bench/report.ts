import { TOLERATED_STEAL } from './steal.js';
import type { Figures } from './trials/load.js';

export interface Case {
  name: string;
  title: string;
  /** The figures to print, with their units. */
  units: Record<string, string>;
  /** What is measured in turn, round after round. Ratios are of the first to each of the others. */
  variants: Record<string, () => Promise<Figures>>;
  /** The most rounds that a steady or a slow case needs. */
  rounds?: number;
  /** Its figures are counts or sizes, which a busy host does not change, so no trial is repeated. */
  isCounted?: boolean;
}

/** Each variant's figures, one set for each round. */
export type Results = Record<string, Figures[]>;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

export const p99Of = (values: number[]): number =>
  values.toSorted((a, b) => a - b)[Math.ceil(values.length * 0.99) - 1] as number;

export const valuesOf = (rounds: Figures[], figure: string): number[] => rounds.map((round) => round[figure] as number);

export const format = (value: number): string => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

/** For each figure: the median, the range over the rounds, and the first variant's median divided by this one. */
export function table({ title, units }: Case, results: Results): string {
  const [[firstName, first] = ['', []]] = Object.entries(results);
  const lines = Object.entries(units).flatMap(([figure, unit]) =>
    Object.entries(results).flatMap(([name, rounds]) => {
      const values = valuesOf(rounds, figure);
      if (values[0] === undefined) return [];
      const spread = values.length > 1 ? `${format(Math.min(...values))} to ${format(Math.max(...values))}` : '';
      const hasRatio = name !== firstName && first[0]?.[figure] !== undefined;
      const ratio = hasRatio ? `${firstName}: ${format(median(valuesOf(first, figure)) / median(values))} ×` : '';
      return `  ${name.padEnd(13)} ${format(median(values)).padStart(9)} ${unit.padEnd(22)} ${spread.padEnd(22)} ${ratio}`;
    }),
  );
  const disturbed = Object.entries(results).flatMap(([name, rounds]) =>
    valuesOf(rounds, 'steal')
      .filter((steal) => steal > TOLERATED_STEAL)
      .map((steal) => `${name} ${format(100 * steal)}%`),
  );
  if (disturbed.length > 0) lines.push(`  The host took CPU time from: ${disturbed.join(', ')}`);
  return [title, ...lines.map((line) => line.trimEnd()), ''].join('\n');
}
