import { messageOf } from '../../util/errors.js';
import { counted } from '../../util/units.js';
import { remark, report } from './output.js';
import { interruption } from './process.js';
import { withProgress } from './progress.js';
import { number } from './text.js';

/** What a change of many messages needs, to be followed and stopped. */
export interface Controls {
  signal: AbortSignal;
  onProgress: (count: number) => void;
}

/** The words in which a change is reported. */
export interface Wording {
  /** The verb in the past, such as 'Purged'. */
  done: string;
  noun: string;
  /** How many the preview showed, if there was one. */
  expected?: number;
}

/** Runs a change with its progress shown, and reports how far it came, however it ends. */
export async function runChange(
  flags: { json?: boolean },
  { done, noun, expected }: Wording,
  change: (controls: Controls) => Promise<unknown>,
): Promise<void> {
  const signal = interruption();
  let changed = 0;
  const soFar = (): string => `${done} ${counted(changed, noun)}`;
  try {
    await withProgress((show) => {
      const onProgress = (total: number): void => {
        changed = total;
        show(soFar() + (expected ? ` of ${number(expected)}` : ''));
      };
      return change({ signal, onProgress });
    });
  } catch (error) {
    throw changed > 0 ? new Error(`${messageOf(error)} ${soFar()} before that.`) : error;
  }
  await report(flags, { count: changed }, `${soFar()}.`);
  if (signal.aborted) throw new Error('Interrupted. The rest are as they were.');
  if (expected && changed < expected)
    remark(`Of those that were shown, ${number(expected - changed)} had changed meanwhile.`);
}

/** A listing shows a key of every tenant, so a change that takes fewer says so. */
export function mentionLeftOut(count: number, noun: string): void {
  if (count <= 0) return;
  remark(`A key belongs to its tenant, so this leaves out ${counted(count, noun)}. Name one with --tenant.`);
}
