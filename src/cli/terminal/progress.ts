import { clip } from './layout.js';
import { remark } from './output.js';

const ERASE_LINE = '\r\x1b[K';

/**
 * Runs `work`, and shows on standard error what it last passed to `show`: a terminal gets one line that is rewritten,
 * and a log gets a line every two seconds. Quick work shows nothing.
 */
export async function withProgress<T>(work: (show: (line: string) => void) => Promise<T>): Promise<T> {
  const { stderr } = process;
  let latest = '';
  const draw = (): void => {
    if (stderr.isTTY) stderr.write(ERASE_LINE + clip(latest, (stderr.columns || 80) - 1));
    else if (latest) remark(latest);
  };
  const timer = setInterval(draw, stderr.isTTY ? 200 : 2000);
  try {
    return await work((line) => {
      latest = line;
    });
  } finally {
    clearInterval(timer);
    if (stderr.isTTY) stderr.write(ERASE_LINE);
  }
}

/** For work that cannot say how far it has come. */
export function whileShowing<T>(activity: string, work: Promise<T>): Promise<T> {
  return withProgress((show) => {
    show(`${activity}…`);
    return work;
  });
}
