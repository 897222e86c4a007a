#!/usr/bin/env node
import { Command } from 'commander';
import { packageVersion } from '../../shared/node/files.js';
import { explainMissingPackage } from '../../shared/node/missing-package.js';
import {
  addBackupCommands,
  addDrainCommand,
  addRetireCommand,
  addStatusCommands,
  addUsageCommand,
} from './admin-commands.js';
import { addAgentCommand } from './agent.js';
import { addBreakingCommand, addCheckCommand, addCompileCommand } from './compiler-commands.js';
import { addCorrelateCommand } from './correlate.js';
import { addDeadCommands } from './dead.js';
import { oneLine, reportFailure, watchOutput } from './terminal.js';
import { addForwardCommand } from './forward.js';
import { addInitCommand } from './init.js';
import { addMediatorCommand } from './mediator.js';
import { addMigrateCommand } from './migrate.js';
import { addPolicyCommand } from './policy.js';
import { addRealmCommand } from './realm.js';
import { addShellCommands } from './shell/commands.js';
import { addSimCommand } from './sim.js';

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
addDeadCommands(program);
addUsageCommand(program);
addBackupCommands(program);
addMigrateCommand(program);
addRetireCommand(program);
addDrainCommand(program);
addRealmCommand(program);
addPolicyCommand(program);
addSimCommand(program);
addAgentCommand(program);
addCorrelateCommand(program);
addForwardCommand(program);
addShellCommands(program);

watchOutput();
try {
  await program.parseAsync();
} catch (thrown) {
  process.exitCode = reportFailure(explainMissingPackage(thrown));
}
