import type { Command } from 'commander';
import { addSourceOptions, type SourceFlags } from './compiler-commands.js';

export interface PolicyFlags extends SourceFlags {
  readonly idl: readonly string[];
}

export function addPolicyCommand(program: Command): void {
  const check = program
    .command('policy')
    .description("work with a mediator's policy file")
    .command('check')
    .description('find the names in a policy that no interface has, and so grant nothing')
    .usage('<file> --idl <files...> [options]')
    .argument('<file>', 'the policy, in YAML')
    .requiredOption('--idl <files...>', 'every interface of the fleet: .eidl or .idl files, or folders')
    .addHelpText('after', '\nExample:\n  esperanto policy check policy.yaml --idl warehouse.eidl');
  addSourceOptions(check).action(async (file: string, flags: PolicyFlags) => {
    // Loaded here so that the other commands start without it.
    const { checkPolicy } = await import('./policy-actions.js');
    checkPolicy(file, flags);
  });
}
