import type { Command } from 'commander';
import { invalid } from '../../shared/base/errors.js';
import { given, optionFor } from './settings.js';
import { counted, oneLine, printResult } from './terminal.js';

const PROGRESS_EVERY_MS = 1_000;

interface MigrateFlags {
  data?: string;
  store?: string;
  json?: boolean;
}

export function addMigrateCommand(program: Command): void {
  program
    .command('migrate')
    .description("move a stopped mediator's store from its data folder to PostgreSQL")
    .addOption(optionFor('data', { kind: 'path', value: 'dir', help: 'the folder to move from (required)' }))
    .addOption(
      optionFor('store', { kind: 'text', value: 'url', help: 'the postgres:// database to move to (required)' }),
    )
    .option('--json', 'print the result as one JSON object')
    .addHelpText(
      'after',
      `
Example:
  esperanto migrate --data data/north --store postgres://esperanto@db.example.com/fleet
  esperanto mediator --domain north --store postgres://esperanto@db.example.com/fleet`,
    )
    .action(migrate);
}

async function migrate(flags: MigrateFlags): Promise<void> {
  const [data, store] = [given(flags.data), given(flags.store)];
  if (data === undefined || store === undefined) {
    throw invalid('Give --data DIR, the folder to move from, and --store URL, the database to move to.');
  }
  const [{ checkFolder }, { PostgresTarget }, { moveToPostgres }] = await Promise.all([
    import('../../mediator/host/start-options.js'),
    import('../../mediator/store/postgres/target.js'),
    import('../../mediator/store/postgres/move.js'),
  ]);
  const target = new PostgresTarget(store);
  let shownAtMs = performance.now();
  const moved = await moveToPostgres(checkFolder(data), target, (phase, done, total) => {
    if (done < total && performance.now() - shownAtMs < PROGRESS_EVERY_MS) return;
    shownAtMs = performance.now();
    process.stderr.write(`${phase}: ${done.toLocaleString('en')} of ${counted(total, 'row')}\n`);
  });
  const line =
    `Moved ${moved.domain} (${counted(moved.tuples, 'stored tuple')}, ${counted(moved.records, 'record')}) to ` +
    `${target.label}, and verified it. Start its mediators with that --store.`;
  printResult(flags, { ...moved, store: target.label }, [oneLine(line)]);
}
