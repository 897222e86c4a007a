import type { Command } from 'commander';
import { COMMAND_SETTINGS, optionFor } from './settings.js';

export interface AdminFlags {
  admin?: string;
  adminToken?: string;
  adminTokenFile?: string;
  json?: boolean;
}

/** The variables are the mediator's own, so that a command run beside it finds it. */
export function addAdminFlags(command: Command): Command {
  const help = "the mediator's admin address (default: http://127.0.0.1:7402)";
  return addAdminTokenFlags(command.addOption(optionFor('admin', { kind: 'text', value: 'url', help })));
}

export function addAdminTokenFlags(command: Command): Command {
  return command
    .addOption(
      optionFor('adminToken', {
        kind: 'text',
        value: 'token',
        help: "that mediator's admin token (default: the one that it made, if you may read it)",
      }),
    )
    .addOption(optionFor('adminTokenFile', COMMAND_SETTINGS.adminTokenFile));
}
