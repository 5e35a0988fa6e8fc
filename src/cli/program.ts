import { Command } from 'commander';
import { addActions } from './commands/actions.js';
import { addCheck } from './commands/check.js';
import { addPauseAndResume, addReplay } from './commands/control.js';
import { addDelete } from './commands/delete.js';
import { addDemo } from './commands/demo.js';
import { addDev } from './commands/dev.js';
import { addDoctor } from './commands/doctor.js';
import { addErase } from './commands/erase.js';
import { addFind } from './commands/find.js';
import { addForward } from './commands/forward.js';
import { addGateway } from './commands/gateway.js';
import { addLetters } from './commands/letters.js';
import { addRetryAndSkip } from './commands/live/change.js';
import { addDelayed } from './commands/live/delayed.js';
import { addBlockers, addMessages } from './commands/live/read.js';
import { addMigrate, addRelay } from './commands/postgres.js';
import { addPublish } from './commands/publish.js';
import { addSchedules } from './commands/schedules.js';
import { addServe } from './commands/serve.js';
import { addStats } from './commands/stats.js';
import { addTail } from './commands/tail.js';
import { addTenant } from './commands/tenant.js';
import { addThresholds } from './commands/thresholds.js';
import { addUpgrade } from './commands/upgrade.js';
import { safeLines } from './terminal/text.js';

/** Every command, in the order of `ackline --help`. */
export function createProgram(version: string): Command {
  const program = new Command('ackline')
    .description('Guaranteed message delivery on Redis Streams')
    .version(version)
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (message, write) => write(safeLines(message.replace(/^error:/, 'ackline:'))) });

  program.commandsGroup('Get started:').helpCommand('help [command]', 'explain a command');
  addDemo(program);
  addDev(program);

  program.commandsGroup('Inspect:');
  addStats(program);
  addBlockers(program);
  addMessages(program);
  addServe(program);
  addCheck(program);
  addDoctor(program);
  addTail(program);
  addFind(program);
  addActions(program);

  program.commandsGroup('Change:');
  addPublish(program);
  addRetryAndSkip(program);
  addLetters(program);
  addDelayed(program);
  addPauseAndResume(program);
  addTenant(program);
  addReplay(program);
  addSchedules(program);
  addThresholds(program);
  addErase(program);
  addDelete(program);
  addUpgrade(program);

  program.commandsGroup('Other languages:');
  addForward(program);
  addGateway(program);

  program.commandsGroup('PostgreSQL:');
  addMigrate(program);
  addRelay(program);

  // A command with subcommands would otherwise inherit the heading "Get started" for its own help.
  for (const command of program.commands) {
    if (command.commands.length > 0) command.helpCommand('help [command]', 'explain a command');
  }
  return program;
}
