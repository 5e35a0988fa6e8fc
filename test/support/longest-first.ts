import { readFileSync } from 'node:fs';
import { relative } from 'node:path';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** The seconds that the longer files take. `node scripts/record-durations.mjs` writes them after a run. */
const SECONDS: Record<string, number> = JSON.parse(readFileSync(new URL('durations.json', import.meta.url), 'utf8'));

/** Starts the longest files first, so that no run ends on one long file. Vitest's own order needs an earlier run. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const seconds = ({ moduleId }: TestSpecification) => SECONDS[relative(this.ctx.config.root, moduleId)] ?? 0;
    return (await super.sort(files)).sort((a, b) => seconds(b) - seconds(a));
  }
}
