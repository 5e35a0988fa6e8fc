import type { Command } from 'commander';
import { addChanging } from './letters/change.js';
import { addCorrecting } from './letters/correct.js';
import { addReading } from './letters/read.js';

export function addLetters(program: Command): void {
  const dead = program.command('dead').description('list, redrive, correct, review, export or purge dead letters');
  const discarded = program
    .command('discarded')
    .description('list, redrive, correct, review, export or purge discards');
  for (const parent of [dead, discarded]) {
    addReading(parent.usage('[command] <topic> <group> [options]'));
    addChanging(parent);
    addCorrecting(parent);
  }
}
