// What publish and subscribe do with documents. It loads the XML parser, so they load it only when asked to.
import type { PublishedEvent } from '../../../device/api/events/publish-subscribe.js';
import { documentOf, flatten } from '../../documents/event.js';
import { MAX_DOCUMENT_BYTES, SOURCE } from '../../documents/nodes.js';
import { compileXPath } from '../../documents/xpath/xpath.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { decodeLoosely } from '../../../shared/node/files.js';
import { printable } from '../terminal.js';
import type { ShellFlags } from './flags.js';
import { nameOf, readBytes } from './input.js';
import type { Run } from './run.js';
import { type Checked, checked } from './send.js';

export async function readDocument(run: Run, argument: string): Promise<Checked> {
  const path = argument.replace(/^@/, '');
  const bytes = await readBytes(run, path, MAX_DOCUMENT_BYTES);
  const isXml = run.flags.xml !== undefined || decodeLoosely(bytes).trimStart().startsWith('<');
  return checked(flatten(isXml ? 'xml' : 'json', bytes, nameOf(path)));
}

/** The filter for the documents that match both --xpath and the `given` filter. */
export function documentFilter({ xpath, xmlns = [] }: ShellFlags, given: string | undefined): string {
  if (xpath === undefined && xmlns.length > 0) throw invalid('--xmlns is for the names in an XPath. Give --xpath too.');
  const namespaces = Object.fromEntries(xmlns.map(bindingOf));
  const filter = xpath === undefined ? `exists(${SOURCE})` : compileXPath(xpath, { namespaces });
  return given === undefined ? filter : `(${given}) && ${filter}`;
}

function bindingOf(pair: string): [string, string] {
  const split = pair.indexOf('=');
  if (split < 1) throw invalid(`--xmlns is ${quote(pair)}. Write it like --xmlns shop=urn:example:shop.`);
  return [pair.slice(0, split).trim(), pair.slice(split + 1).trim()];
}

/** Resolves to false if nobody reads stdout any more. */
export function printDocument(run: Run, event: PublishedEvent, record: object): Promise<boolean> {
  const { format, text } = documentOf(event);
  if (run.flags.json) return run.print({ ...record, attributes: undefined, format, document: text });
  // A file or a pipe gets the text as it is, and a terminal none of the characters that it would obey.
  const shown = run.terminal.stdout.isTTY ? text.replace(/[^\n\t]+/g, printable) : text;
  return run.write(shown.endsWith('\n') ? shown : `${shown}\n`);
}
