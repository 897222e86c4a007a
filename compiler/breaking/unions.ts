// A union travels as its member's name, its discriminator and its value. The reader selects by the discriminator, and
// refuses the value if that gives another name.
import { underlying, type Union, type UnionCase } from '../model.js';
import { breaking, warning, otherThan, type Fault, type Version } from './fault.js';

/** Stands for the values of the discriminator that neither version names. */
const OTHER_LABELS = Symbol('other labels');
type Label = string | typeof OTHER_LABELS;

/** What each version selects for some value of the discriminator. */
export interface Selection {
  readonly sent: UnionCase | undefined;
  readonly read: UnionCase | undefined;
  /** Absent if both select a member of one name. */
  readonly fault: Fault | undefined;
}

/** One for each way in which the members pair up. */
export function selections(sent: Union, read: Union, sender: Version): Selection[] {
  const [sends, reads] = [selector(sent), selector(read)];
  const readable = valuesOf(read);
  const labels = valuesOf(sent) ?? new Set<Label>([...sends.keys(), ...reads.keys()]);
  const found = new Map<string, Selection>();
  for (const label of labels) {
    // A member that the reader's enum lacks is refused, or replaced, before it selects anything.
    const arrives = !readable || readable.has(label) ? label : standInOf(read);
    if (arrives === undefined) continue;
    const [from, to] = [sends.get(label) ?? sends.get(OTHER_LABELS), reads.get(arrives) ?? reads.get(OTHER_LABELS)];
    const key = `${from?.name ?? ''} ${to?.name ?? ''}`;
    if (!found.has(key)) found.set(key, { sent: from, read: to, fault: faultOf(from, to, label, sender) });
  }
  return [...found.values()];
}

function faultOf(
  sent: UnionCase | undefined,
  read: UnionCase | undefined,
  label: Label,
  sender: Version,
): Fault | undefined {
  if (sent?.name === read?.name) return undefined;
  const under = label === OTHER_LABELS ? 'a label that has no case' : `the label ${label}`;
  const reader = `the ${otherThan(sender)} version`;
  if (!read) return warning('unknown-case', `may hold '${sent?.name}', which ${reader} reads as no member.`);
  if (!sent)
    return warning('claimed-label', `is refused if sent empty under ${under}, where ${reader} has '${read.name}'.`);
  return breaking('changed-case', `holds '${sent.name}' under ${under}, where ${reader} wants '${read.name}'.`);
}

function selector({ cases }: Union): Map<Label, UnionCase> {
  const selected = new Map<Label, UnionCase>();
  for (const member of cases) {
    for (const label of member.labels)
      selected.set(Array.isArray(label) ? label.toSorted().join() : String(label), member);
    if (member.isDefault) selected.set(OTHER_LABELS, member);
  }
  return selected;
}

/** All the values of the discriminator, where they are few. */
function valuesOf({ discriminator }: Union): Set<Label> | undefined {
  const type = underlying(discriminator);
  if (type.kind === 'primitive' && type.primitive === 'boolean') return new Set(['true', 'false']);
  if (type.kind !== 'named' || type.declaration.kind !== 'enum') return undefined;
  return new Set(type.declaration.members.map(({ name }) => name));
}

function standInOf({ discriminator }: Union): string | undefined {
  const type = underlying(discriminator);
  return type.kind === 'named' && type.declaration.kind === 'enum' ? type.declaration.fallback : undefined;
}
