import type { Verdict, Violation } from './verdict.js';

const EXAMPLES = 5;

/** Prints the first few of each kind. */
export function printViolations(violations: Violation[]): void {
  for (const kind of new Set(violations.map((violation) => violation.kind))) {
    const examples = violations.filter((violation) => violation.kind === kind).slice(0, EXAMPLES);
    for (const { detail } of examples) console.error(`  ${kind}: ${detail}`);
  }
}

/** Adds up figures. For one whose name begins with "longest", it takes the maximum. */
export function addUp(results: Verdict['figures'][]): Verdict['figures'] {
  const total: Verdict['figures'] = {};
  for (const [name, value] of results.flatMap((figures) => Object.entries(figures))) {
    total[name] = name.startsWith('longest') ? Math.max(total[name] ?? 0, value) : (total[name] ?? 0) + value;
  }
  return total;
}

/** Prints a Markdown table with a column for each run, and their total if there are several. */
export function printTable(results: Record<string, Verdict['figures']>): void {
  const total = addUp(Object.values(results));
  const columns = Object.keys(results).length > 1 ? { ...results, total } : results;

  const width = Math.max(10, ...Object.keys(columns).map((name) => name.length));
  const row = (label: string, cells: string[]): void =>
    console.log(`| ${[label.padEnd(23), ...cells.map((cell) => cell.padStart(width))].join(' | ')} |`);
  row('', Object.keys(columns));
  row(
    '-'.repeat(23),
    Object.keys(columns).map(() => ':'.padStart(width, '-')),
  );
  for (const name of Object.keys(total)) {
    row(
      name,
      Object.values(columns).map((figures) => figures[name]?.toLocaleString('en') ?? ''),
    );
  }
}
