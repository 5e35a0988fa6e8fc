import stringWidth from 'fast-string-width';
import { wrapAnsi } from 'fast-wrap-ansi';
import { safe } from './text.js';

/** A table's column. */
export interface Column<Row> {
  title: string;
  cell: (row: Row) => string;
  /** `'number'` aligns to the right. `'prose'` is cut short where the terminal is narrow. Anything else stays whole. */
  kind?: 'number' | 'prose';
}

const GAP = 2;
const NARROWEST_PROSE = 12;
/** A letter with its accents, or an emoji, seldom takes more UTF-16 units than this for each column. */
const UNITS_PER_COLUMN = 8;

/** A pipe has no width, and gets everything. */
const terminalWidth = (): number => process.stdout.columns || Number(process.env.COLUMNS) || Infinity;

/** Text made safe, and ended with '…' if it would not fit. */
export function clip(text: string, width = terminalWidth()): string {
  const shown = safe(text);
  if (stringWidth(shown) <= width) return shown;
  // A message may have megabytes, and only its start has to be broken into lines.
  const start = shown.slice(0, width * UNITS_PER_COLUMN);
  const [firstLine] = wrapAnsi(start, width - 1, { hard: true, wordWrap: false, trim: false }).split('\n');
  return `${firstLine}…`;
}

/** Text after a label, broken between words, with each further line indented as far as the first. */
export function wrap(label: string, text: string): string[] {
  const room = Math.max(terminalWidth() - label.length, NARROWEST_PROSE);
  const shown = safe(text);
  // `wrapAnsi` trims text and composes its accents, which would change an id or a key that someone copies.
  const lines = stringWidth(shown) <= room ? [shown] : wrapAnsi(shown, room).split('\n');
  return lines.map((line, index) => (index === 0 ? label : ' '.repeat(label.length)) + line);
}

/** A column in which every cell is empty is left out. A table that is too wide cuts its prose, and then its gaps. */
export function table<Row>(columns: Column<Row>[], rows: readonly Row[]): string[] {
  const filled = columns
    .map(({ title, cell, kind }) => ({ kind, cells: [title, ...rows.map((row) => safe(cell(row)))] }))
    .filter(({ cells }) => cells.slice(1).some(Boolean))
    .map((column) => ({ ...column, width: Math.max(...column.cells.map((cell) => stringWidth(cell))) }));

  let excess = filled.reduce((total, { width }) => total + width + GAP, -GAP) - terminalWidth();
  const prose = filled.filter(({ kind }) => kind === 'prose');
  for (; excess > 0; excess--) {
    const [widest] = prose.sort((a, b) => b.width - a.width);
    if (!widest || widest.width <= NARROWEST_PROSE) break;
    widest.width--;
  }
  const fitsWithNarrowGaps = excess > 0 && excess < filled.length;
  const gap = ' '.repeat(fitsWithNarrowGaps ? 1 : GAP);

  return Array.from({ length: rows.length + 1 }, (_, line) => {
    const cells = filled.map(({ kind, cells, width }) => {
      const text = clip(cells[line] as string, width);
      const padding = ' '.repeat(Math.max(0, width - stringWidth(text)));
      return kind === 'number' ? padding + text : text + padding;
    });
    return cells.join(gap).trimEnd();
  });
}

/** Groups of lines, with a blank line between each two. */
export const paragraphs = (...groups: string[][]): string[] =>
  groups.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
