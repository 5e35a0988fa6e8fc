import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import { formatDuration } from '../../../util/units.js';
import { brief, clock, number, rate } from '../format.js';

const HEIGHT = 132;
const SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800, 2_592_000];
const WHOLE = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();

/** How a kind of value is written, where its axis has ticks, and the least height of that axis. */
const UNITS = {
  age: {
    value: formatDuration,
    tick: (at: number) => (at ? formatDuration(at) : '0'),
    steps: SECONDS.map((seconds) => seconds * 1000),
    least: 2000,
  },
  count: { value: number, tick: brief, steps: WHOLE, least: 4 },
  rate: { value: rate, tick: brief, steps: WHOLE, least: 2 },
};

export interface Line {
  label: string;
  /** The name of a CSS variable. */
  color: string;
  times: number[];
  /** A null breaks the line. */
  values: (number | null)[];
}

interface ChartProps {
  title: string;
  unit: keyof typeof UNITS;
  lines: Line[];
  /** How many milliseconds to show, at most. */
  span: number;
}

const paint = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function optionsFor({ unit, lines }: ChartProps, width: number): uPlot.Options {
  const { value, tick, steps, least } = UNITS[unit];
  const axis = { stroke: paint('muted'), font: `11px ${paint('sans')()}`, ticks: { show: false } };
  const shownValue: uPlot.Series.Value = (plot, hovered, series, index) => {
    const shown = index === null ? [...(plot.data[series] ?? [])].findLast((point) => point != null) : hovered;
    return shown == null ? '–' : shown && value(shown);
  };
  const timeTicks: uPlot.Axis.Values = (_plot, times, _axis, _space, step) =>
    times.map((time) => clock(time).slice(0, step < 60_000 ? 8 : 5));
  return {
    width,
    height: HEIGHT,
    ms: 1,
    padding: [8, 12, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: 'time' } },
    legend: { markers: { width: 0, fill: (_plot, series) => `var(--${lines[series - 1]?.color})` } },
    scales: { y: { range: (_plot, _min, max) => [0, Math.max(least, max * 1.1)] } },
    axes: [
      { ...axis, size: 22, space: 72, incrs: UNITS.age.steps, grid: { show: false }, values: timeTicks },
      {
        ...axis,
        size: unit === 'age' ? 56 : 46,
        space: 26,
        incrs: steps,
        grid: { stroke: paint('line'), width: 1 },
        values: (_plot, ticks) => ticks.map((at) => tick(at)),
      },
    ],
    series: [
      {},
      ...lines.map(({ label, color }) => ({
        label,
        stroke: paint(color),
        width: 1.5,
        points: { show: false },
        value: shownValue,
      })),
    ],
  };
}

export function Chart(props: ChartProps): VNode {
  const { title, lines, span } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);

  useLayoutEffect(() => {
    const element = frame.current as HTMLDivElement;
    const made = new uPlot(optionsFor(props, element.clientWidth), [[], ...lines.map(() => [])], element);
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    plot.current = made;
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, [lines.map(({ label }) => label).join()]);

  useLayoutEffect(() => {
    const data = uPlot.join(lines.map(({ times, values }) => [times, values]));
    const max = data[0][data[0].length - 1] ?? Date.now();
    const min = Math.min(max - 60_000, Math.max(max - span, data[0][0] ?? max));
    plot.current?.setData(data, false);
    plot.current?.setScale('x', { min, max });
    // By itself, uPlot writes the legend's numbers only when the pointer moves.
    plot.current?.setLegend({});
  });

  return (
    <figure class="chart card">
      <figcaption>{title}</figcaption>
      <div ref={frame} />
    </figure>
  );
}
