import { setImmediate } from 'node:timers/promises';
import type { Device } from '../../device/device.js';
import { EsperantoError } from '../../platform/errors.js';
import { parseAddress } from '../../tuple/address.js';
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
  readonly leaseMs: number | undefined;
}

export async function importTuples(run: Run, path: string): Promise<void> {
  const tuples = await checkFile(run, path);
  const summary = { ok: true, count: tuples.length, expired: 0 };
  if (run.flags.dryRun)
    return void (await run.print(summary, () => `${counted(tuples.length, 'tuple')} would be written.`));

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
  const send = async (device: Device, { to, params, leaseMs }: Imported): Promise<void> => {
    const until = isSpace(to) ? 'consumed' : 'stored';
    try {
      await device.space.write({ to, params }, { lease: leaseMs, timeout: PATIENCE_MS, until, signal });
    } catch (thrown) {
      const isOverdue = thrown instanceof EsperantoError && thrown.code === 'deadline_exceeded';
      if (!isOverdue || leaseMs === undefined || leaseMs >= PATIENCE_MS) throw thrown;
      summary.expired++;
    }
  };
  await sendAll(run, tuples, send, tuples.length);
  summary.count -= summary.expired;
  const lapsed = summary.expired === 0 ? '' : ` The leases of ${summary.expired} more ended on the way.`;
  run.note(`Imported ${counted(summary.count, 'tuple')}.${lapsed}`);
  await run.print(summary);
}

async function checkFile(run: Run, path: string): Promise<Imported[]> {
  const { to } = run.flags;
  if (to !== undefined) parseAddress(to);
  const leaseMs = timeOf(run.flags.lease, '--lease');
  const tuples: Imported[] = [];
  for (const tuple of readTuples(await readBytes(run, path, MOST_XML_BYTES), nameOf(path), to)) {
    const where = (): string => `${nameOf(path)}:${tuple.line}`;
    tuples.push({ ...at(where, () => checked(tuple.params)), to: tuple.to, leaseMs: leaseMs ?? tuple.leaseMs });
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
