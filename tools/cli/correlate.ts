import type { Command } from 'commander';
import type { CorrelateFlags } from './correlate-actions.js';
import { addServiceOptions } from './service.js';

export function addCorrelateCommand(program: Command): void {
  const command = program
    .command('correlate')
    .description('publish a summary when events form a sequence, a conjunction, a count or an absence')
    .argument('<rules>', 'a YAML file of rules')
    .option('--state <file>', 'keeps partial matches (env: ESPERANTO_STATE; default: RULES.state, beside the rules)')
    .option('--check', 'only check the rules, without connecting')
    .option('--json', 'print one JSON object a line');
  addServiceOptions(command)
    .addHelpText(
      'after',
      `
It runs until SIGTERM or SIGINT, and prints each summary that it publishes. The state file remembers the id.

A file of rules:
  rules:
    - name: warm-can
      when: action == "opened"
      absent: place == "fridge"
      join: can
      within: 2h
      publish: { alert: getting warm }

Examples:
  esperanto correlate rules.yaml --check
  esperanto correlate rules.yaml --id kitchen@home --state /var/lib/esperanto/kitchen.state
  esperanto correlate rules.yaml --credentials correlator.pem --mediator 10.0.0.1:7400 --json`,
    )
    .action(async (file: string, flags: CorrelateFlags) =>
      (await import('./correlate-actions.js')).correlate(file, flags),
    );
}
