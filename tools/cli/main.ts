#!/usr/bin/env node
import { Command } from 'commander';
import { packageVersion } from '../../shared/node/package.js';
import { addBackupCommands } from './backup.js';
import { addBreakingCommand } from './breaking.js';
import { addCheckCommand } from './check.js';
import { addCompileCommand } from './compile.js';
import { addCorrelateCommand } from './correlate.js';
import { addDrainCommand } from './drain.js';
import { oneLine, reportFailure, watchOutput } from './failure.js';
import { addForwardCommand } from './forward.js';
import { addInitCommand } from './init/command.js';
import { addMediatorCommand } from './mediator.js';
import { addMigrateCommand } from './migrate.js';
import { addRealmCommand } from './realm.js';
import { addRetireCommand } from './retire.js';
import { addShellCommands } from './shell/commands.js';
import { addSimCommand } from './sim.js';
import { addStatusCommands } from './status.js';
import { addUsageCommand } from './usage.js';

// Subcommands copy these settings when they are made, so the settings come first.
const program = new Command('esperanto')
  .description('Typed calls, tuples and events for devices that roam and lose the network.')
  .version(packageVersion())
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(`${oneLine(text)}\n`) });

addInitCommand(program);
addCompileCommand(program);
addCheckCommand(program);
addBreakingCommand(program);
addMediatorCommand(program);
addStatusCommands(program);
addUsageCommand(program);
addBackupCommands(program);
addMigrateCommand(program);
addRetireCommand(program);
addDrainCommand(program);
addRealmCommand(program);
addSimCommand(program);
addCorrelateCommand(program);
addForwardCommand(program);
addShellCommands(program);

watchOutput();
try {
  await program.parseAsync();
} catch (thrown) {
  process.exitCode = reportFailure(thrown);
}
