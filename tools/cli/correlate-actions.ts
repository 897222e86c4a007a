import assert from 'node:assert';
import type { ConnectOptions } from '../../device/api/options.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { randomName } from '../../shared/base/random.js';
import { systemClock, systemRandom } from '../../shared/node/platform.js';
import { toJson } from '../../shared/protocol/json/json-form.js';
import type { Correlator } from '../correlate/correlator.js';
import { parseRules } from '../correlate/rules-file.js';
import type { RuleSet } from '../correlate/rules.js';
import { connectionSettings } from './connection.js';
import { runService, type ServiceFlags, type ServiceHost } from './service.js';
import { given, readSettingFile } from './settings.js';
import { printResult } from './terminal.js';

export interface CorrelateFlags extends ServiceFlags {
  readonly state?: string;
  readonly check?: boolean;
  readonly json?: boolean;
}

export async function correlate(file: string, flags: CorrelateFlags): Promise<void> {
  const rules = parseRules(readSettingFile(file, 'rules'), file);
  const names = rules.rules.map(({ name }) => name);
  if (flags.check) return printResult(flags, { ok: true, rules: names }, [`The rules are valid: ${names.join(', ')}.`]);
  const path = given(flags.state ?? process.env.ESPERANTO_STATE) ?? `${file}.state`;
  await runService(flags, (host) => start(host, rules, path, flags));
}

async function start(host: ServiceHost, rules: RuleSet, path: string, flags: CorrelateFlags): Promise<void> {
  const [correlation, { openStateFile, State }, { Tally }] = await Promise.all([
    import('../correlate/correlator.js'),
    import('../correlate/state.js'),
    import('../correlate/tally.js'),
  ]);
  const [{ log }, clock, random] = [host, systemClock, systemRandom];
  const tally = new Tally(clock, log);
  const state = await State.open(openStateFile(path), clock, (error) =>
    tally.warn('unsaved', { reason: error.message }),
  );
  host.atEnd(async () => {
    await state.close();
    tally.flush();
    if (Object.keys(tally.counts).length > 0) log.info(tally.counts, 'Totals of this run.');
  });
  const [owner] = await state.read('owner');
  const count = rules.rules.length;
  let correlator: Correlator | undefined;
  const { id } = await host.connect(identity(owner?.row.id, path, flags), async (device) => {
    correlator = await correlation.Correlator.open({
      ...{ rules, device, state, clock, random, log, tally },
      ready: (kept) =>
        printResult(flags, { ready: true, id, rules: count, kept }, [
          `Correlating as ${id}: rules ${count}, events kept ${kept}.`,
        ]),
      published(summary) {
        const attributes = toJson(summary.attributes);
        printResult(flags, { ...summary, attributes }, [`${summary.rule} ${JSON.stringify(attributes)}`]);
      },
      failed: (error) => host.fail(error),
    });
  });
  assert(correlator !== undefined);
  state.put('owner', 'owner', { id });
  host.atEnd(() => correlator?.stop());
  // A start that waits for a full disk must not hold up the shutdown.
  correlator.start().catch((error: unknown) => host.fail(error));
}

function identity(owner: string | undefined, path: string, flags: CorrelateFlags): Partial<ConnectOptions> {
  const { id, credentials } = connectionSettings(flags, process.env);
  if (owner === undefined)
    return id === undefined && credentials === undefined ? { id: `correlator-${randomName(systemRandom)}@shell` } : {};
  if (id !== undefined && id !== owner)
    throw invalid(`${quote(path)} belongs to ${owner}. Leave out --id, or give ${id} a --state file of its own.`);
  // This process has the file's lock, so one that the mediator still takes for alive is its dead predecessor.
  return { id: owner, takeover: flags.takeover ?? 'replace' };
}
