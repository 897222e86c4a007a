import { EVERY_OTHER } from '../../mediator/links/filter-table.js';
import {
  DIRECTIONS,
  faultOfLinkFilter,
  type LinkOptions,
  type LinkTable,
} from '../../mediator/host/feature-exports.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { isName } from '../../shared/protocol/address.js';

const ASSIGNMENT = /^([^=]*)=(?!=)(.*)$/s;
/** A variable cannot be repeated, so it has a line for each neighbour. No line of a filter starts like one. */
const NEXT_ASSIGNMENT = /\n(?=\s*[^\s=<>!"'()]+\s*=(?!=))/;

/** The file's filters, with those of flags and variables in place of any for the same neighbour and direction. */
export function linksIn(flags: Readonly<Record<string, unknown>>, inFile: LinkTable = {}): LinkTable {
  const links = new Map<string, LinkOptions>(Object.entries(inFile));
  for (const direction of DIRECTIONS) {
    const [flag, named] = [flags[direction], new Set<string>()];
    for (const text of Array.isArray(flag) ? flag.flatMap((item) => String(item).trim().split(NEXT_ASSIGNMENT)) : []) {
      if (text === '') continue;
      const [name, filter] = readAssignment(text, `--${direction}`);
      if (named.has(name)) throw invalid(`--${direction} is given twice for ${name}. Join the filters with && or ||.`);
      named.add(name);
      links.set(name, { ...links.get(name), [direction]: filter });
    }
  }
  return Object.fromEntries(links);
}

function readAssignment(text: string, flag: string): [name: string, filter: string] {
  const [, name = '', filter = ''] = ASSIGNMENT.exec(text)?.map((part) => part.trim()) ?? [];
  if (name !== EVERY_OTHER && !isName(name)) {
    const examples = `${flag} 'south=level > 2', or ${flag} '*=level > 2' for every neighbour`;
    throw invalid(`${flag} is ${quote(text)}, which names no domain. Write ${examples}.`);
  }
  const fault = faultOfLinkFilter(filter);
  if (fault !== undefined) throw invalid(`${flag} for ${name} ${fault}`);
  return [name, filter];
}
