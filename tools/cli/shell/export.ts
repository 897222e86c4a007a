import { open, realpath, rename, rm, stat } from 'node:fs/promises';
import { type ScannedTuple, SharedTuples } from '../../../device/api/space/shared-tuples.js';
import { invalid, messageOf, quote } from '../../../shared/base/errors.js';
import { parseAddress } from '../../../shared/protocol/address.js';
import { compileTemplate } from '../../../shared/protocol/templates/template.js';
import { counted, printable } from '../terminal.js';
import { MOST_XML_BYTES, tupleXml, XML_HEAD, XML_TAIL } from '../xml/write-tuples.js';
import type { Run } from './run.js';
import { readTemplate, recordOf } from './tuples.js';

/** Resolves to false if nobody reads any more. */
type Write = (text: string) => Promise<boolean>;

const XML = { head: XML_HEAD, tuple: tupleXml, tail: XML_TAIL, mostBytes: MOST_XML_BYTES };
const JSON_LINES = { head: '', tuple: jsonLine, tail: '', mostBytes: Infinity };

export async function exportSpace(run: Run, to: string, input: string | undefined): Promise<void> {
  if (parseAddress(to).kind !== 'space')
    throw invalid(`Only a shared space can be exported, and ${quote(to)} is none. Write it like space:north.`);
  const pattern = compileTemplate(await readTemplate(run, to, input));
  const { json, out = '-' } = run.flags;
  const format = json ? JSON_LINES : XML;
  let [count, bytes] = [0, 0];
  const copy = async (write: Write): Promise<void> => {
    const { parts } = await run.connect();
    let { head } = format;
    for await (const page of new SharedTuples(parts).scan(pattern, run.signal)) {
      const text = head + page.map((tuple) => format.tuple({ ...tuple, leaseMs: Math.ceil(tuple.leaseMs) })).join('');
      if (!(await write(text))) return;
      [head, count, bytes] = ['', count + page.length, bytes + Buffer.byteLength(text)];
      run.progress(`Exported ${counted(count, 'tuple')}…`);
    }
    await write(format.tail);
  };
  await (out === '-' ? copy((text) => run.write(text)) : intoFile(out, copy));
  if (run.isOutputClosed) return run.endProgress();
  run.note(`Exported ${counted(count, 'tuple')} from ${to}.`);
  if (bytes > format.mostBytes)
    run.note('That is more than one import reads. Export parts by template, or use --json.');
}

function jsonLine(tuple: ScannedTuple): string {
  return `${printable(JSON.stringify({ ...recordOf(tuple), lease: tuple.leaseMs }))}\n`;
}

/** An export that fails leaves the previous one as it was. */
async function intoFile(path: string, fill: (write: Write) => Promise<void>): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const existing = await stat(target).catch(() => undefined);
  // A pipe or a device must be written to, never replaced.
  const draft = existing?.isFile() === false ? undefined : `${target}.${process.pid}.partial`;
  const file = await open(draft ?? target, 'w', existing?.mode ?? 0o600).catch((thrown: unknown) => {
    throw invalid(`Cannot write ${path}: ${messageOf(thrown)}.`);
  });
  try {
    await fill((text) => file.writeFile(text).then(() => true));
    if (draft === undefined) return;
    await file.sync();
    await file.close();
    await rename(draft, target);
  } finally {
    await file.close();
    if (draft !== undefined) await rm(draft, { force: true });
  }
}
