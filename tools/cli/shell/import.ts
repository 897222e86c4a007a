import { setImmediate } from 'node:timers/promises';
import { EsperantoError } from '../../../shared/base/errors.js';
import { parseAddress } from '../../../shared/protocol/address.js';
import { counted } from '../terminal.js';
import { readTuples } from '../xml/read-tuples.js';
import { MOST_XML_BYTES } from '../xml/write-tuples.js';
import { PATIENCE_MS, timeOf } from './flags.js';
import { nameOf, readBytes } from './input.js';
import type { Run } from './run.js';
import { at, type Checked, checked, sendAll } from './send.js';

const TUPLES_BETWEEN_PAUSES = 500;

interface Imported extends Checked {
  readonly to: string;
}

export async function importTuples(run: Run, path: string): Promise<void> {
  const tuples = await checkFile(run, path);
  if (run.flags.dryRun) {
    const summary = { ok: true, count: tuples.length, expired: 0 };
    return void (await run.print(summary, () => `${counted(tuples.length, 'tuple')} would be written.`));
  }

  const { signal } = run;
  // A write to a domain that nobody knows would wait there in silence. A search says so, or that the policy forbids it.
  for (const to of new Set(tuples.map((tuple) => tuple.to).filter(isSpace))) {
    await (await run.connect()).device.space.read({ to }, { signal }).catch((cause: unknown) => {
      if (!(cause instanceof EsperantoError)) throw cause;
      throw new EsperantoError(
        cause.code,
        `Nothing was imported, because ${to} could not be searched: ${cause.message}`,
      );
    });
  }
  const { count, expired } = await sendAll(
    run,
    tuples,
    { timeout: PATIENCE_MS, signal },
    (device, { to, params }, options) =>
      device.space.write({ to, params }, { ...options, until: isSpace(to) ? 'consumed' : 'stored' }),
    tuples.length,
  );
  const lapsed = expired === 0 ? '' : ` The leases of ${expired} more ended on the way.`;
  run.note(`Imported ${counted(count, 'tuple')}.${lapsed}`);
  await run.print({ ok: true, count, expired });
}

async function checkFile(run: Run, path: string): Promise<Imported[]> {
  const { to } = run.flags;
  if (to !== undefined) parseAddress(to);
  const leaseMs = timeOf(run.flags.lease, '--lease');
  const tuples: Imported[] = [];
  for (const tuple of readTuples(await readBytes(run, path, MOST_XML_BYTES), nameOf(path), to)) {
    const where = (): string => `${nameOf(path)}:${tuple.line}`;
    tuples.push({ ...at(where, () => checked(tuple.params, tuple.metadata, leaseMs ?? tuple.leaseMs)), to: tuple.to });
    if (tuples.length % TUPLES_BETWEEN_PAUSES > 0) continue;
    run.progress(`Checked ${counted(tuples.length, 'tuple')}…`);
    // Gives Ctrl-C its turn.
    await setImmediate(undefined, { signal: run.signal });
  }
  run.endProgress();
  return tuples;
}

function isSpace(address: string): boolean {
  return parseAddress(address).kind === 'space';
}
