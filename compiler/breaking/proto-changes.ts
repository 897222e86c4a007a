// What a program that was built from the old version's `.proto` files would get wrong beside an agent with the new IDL.
import { MultiMap } from '../../shared/base/collections.js';
import { Reporter } from '../diagnostics.js';
import { type Exception, type Model, scopedName } from '../model.js';
import { schemaOf } from '../proto/build.js';
import { fullName, isRepeated, messageOf } from '../proto/schema.js';
import type { Element, Entry, Enum, Field, Message, Numbered, Rpc, Schema, Service } from '../proto/schema.js';
import type { Span } from '../source.js';
import { breaking, type Fault, type PlacedFault, warning } from './faults.js';
import { within } from './flow.js';

export interface ProtoChange extends PlacedFault {
  /** The method or type. */
  readonly subject: string;
  /** No method uses it. */
  readonly isLoose: boolean;
}

type Part = Element | Entry;

interface Step {
  readonly old: Part;
  readonly latest: Part;
  readonly path: string;
  readonly span: Span;
}

const REBUILD = 'Build the programs that use an agent again when you upgrade it.';

/** Each change comes once, under the first method that leads to it. */
export function compareSchemas(old: Model, latest: Model): ProtoChange[] {
  // Numbers that clash within one version are for `compile` to report.
  return new SchemaComparison(schemaOf(old, new Reporter()), schemaOf(latest, new Reporter())).run();
}

function rpcsOf({ files }: Schema): Map<string, { subject: string; service: Service; rpc: Rpc }> {
  const entries = files
    .flatMap(({ services }) => services)
    .flatMap((service) =>
      service.rpcs.map((rpc) => {
        const subject = `${scopedName(service.declaration)}.${rpc.method.name}`;
        return [`${subject} ${rpc.method.kind} ${rpc.isRollCall}`, { subject, service, rpc }] as const;
      }),
    );
  return new Map(entries);
}

class SchemaComparison {
  readonly #changes: ProtoChange[] = [];
  readonly #seen = new MultiMap<Part, Part>();
  #steps: Step[] = [];
  #subject = { subject: '', isLoose: false };

  constructor(
    private readonly old: Schema,
    private readonly latest: Schema,
  ) {}

  run(): ProtoChange[] {
    const latestRpcs = rpcsOf(this.latest);
    for (const [key, { subject, service, rpc }] of rpcsOf(this.old)) {
      const counterpart = latestRpcs.get(key);
      if (!counterpart) continue;
      this.#subject = { subject, isLoose: false };
      const [was, is] = [`${service.name}/${rpc.name}`, `${counterpart.service.name}/${counterpart.rpc.name}`];
      this.#name(was, is, counterpart.rpc.method.span);
      // A roll call holds nothing that one listener's rpc does not.
      if (!rpc.isRollCall) this.#rpc(rpc, counterpart.rpc);
    }
    const latestTypes = new Map(Array.from(this.latest.definitionOf, (entry) => [scopedName(entry[0]), entry]));
    for (const [declaration, old] of this.old.definitionOf) {
      const counterpart = latestTypes.get(scopedName(declaration));
      if (!counterpart) continue;
      this.#subject = { subject: scopedName(declaration), isLoose: true };
      this.#walk({ old, latest: counterpart[1], path: declaration.name, span: counterpart[0].span });
    }
    return this.#changes;
  }

  #rpc(old: Rpc, latest: Rpc): void {
    const { span, raises } = latest.method;
    for (const end of ['request', 'response'] as const)
      this.#walk({ old: old[end], latest: latest[end], path: '', span });
    for (const raised of old.method.raises) {
      const counterpart = raises.find((each) => scopedName(each) === scopedName(raised));
      if (counterpart) this.#exception(raised, counterpart);
    }
  }

  #exception(raised: Exception, counterpart: Exception): void {
    const [old, latest] = [messageOf(this.old, raised), messageOf(this.latest, counterpart)];
    // Outside a module the package is named after the file, and an old version is often saved under another name.
    const [was, is] = raised.modules.length > 0 ? [fullName(old), fullName(latest)] : [old.name, latest.name];
    if (!this.#seen.get(old).has(latest)) this.#name(was, is, counterpart.span, raised.name);
    this.#walk({ old, latest, path: raised.name, span: counterpart.span });
  }

  #name(was: string, is: string, span: Span, path = ''): void {
    if (was === is) return;
    this.#report({ path, span }, warning('proto-renamed', `was ${was} in the .proto file, and is ${is}. ${REBUILD}`));
  }

  /** A queue and not recursion, since a chain of declarations may be of any length. */
  #walk(first: Step): void {
    this.#steps = [first];
    for (const step of this.#steps) {
      const { old, latest } = step;
      if (old.kind === 'scalar' || this.#seen.get(old).has(latest)) continue;
      this.#seen.add(old, latest);
      if (old.kind === 'enum' && latest.kind === 'enum') this.#pair(membersOf(old), membersOf(latest), step);
      else if ('fields' in old && 'fields' in latest) this.#message(old, latest, step);
    }
  }

  #message(old: Message | Entry, latest: Message | Entry, step: Step): void {
    for (const [was, is] of this.#pair(old.fields, latest.fields, step)) {
      const path = is.member ? within(step.path, is.key) : step.path;
      const place = { path, span: is.member?.span ?? step.span };
      if (encodingOf(was) !== encodingOf(is)) {
        const problem = `was '${spelt(was)}' in the .proto file, and is '${spelt(is)}'. ${REBUILD}`;
        this.#report(place, warning('proto-retyped', problem));
      } else if (tellsUnsetFromZero(was) !== tellsUnsetFromZero(is)) {
        const problem = `is 'optional' in one version's .proto file only, so zero and unset can be confused. ${REBUILD}`;
        this.#report(place, warning('proto-retyped', problem));
      } else this.#steps.push({ old: was.element, latest: is.element, ...place });
    }
  }

  /** Reports the numbers that have changed hands, and gives the members that both versions have. */
  #pair<Item extends Numbered>(old: readonly Item[], latest: readonly Item[], step: Step): [Item, Item][] {
    const byKey = new Map(old.map((item) => [item.key, item]));
    const byNumber = new Map(old.map((item) => [item.number, item]));
    return latest.flatMap((is): [Item, Item][] => {
      const [was, holder] = [byKey.get(is.key), byNumber.get(is.number)];
      const place = { path: within(step.path, is.key), span: is.member?.span ?? step.span };
      if (was && was.number !== is.number) {
        const problem = `had the number ${was.number} in the .proto file, and has ${is.number}.`;
        this.#report(place, breaking('proto-renumbered', `${problem} Give it @id(${was.number}).`));
      } else if (holder && holder !== was && is.member) {
        const problem = `has the number ${is.number} in the .proto file, which was that of '${holder.key}'.`;
        this.#report(place, breaking('proto-reused-number', `${problem} Give it an @id that was never used.`));
      }
      return was ? [[was, is]] : [];
    });
  }

  #report({ path, span }: Pick<Step, 'path' | 'span'>, fault: Fault): void {
    this.#changes.push({ ...fault, ...this.#subject, path, span });
  }
}

function membersOf({ values }: Enum): Numbered[] {
  return values.filter(({ member }) => member);
}

/** The same for two fields of which each can read the other's bytes. The names of types do not travel. */
function encodingOf(field: Field): string {
  const { element } = field;
  const label = isRepeated(field) ? 'repeated ' : '';
  if (element.kind === 'message') return label + (element.role === 'record' ? 'message' : element.role);
  return label + (element.kind === 'scalar' || element.kind === 'built-in' ? element.name : element.kind);
}

function spelt(field: Field): string {
  const { element } = field;
  return element.kind === 'entry' ? 'map' : (isRepeated(field) ? 'repeated ' : '') + element.name;
}

/** A plain scalar that is zero is not sent, which does harm only where unset stands for something else. */
function tellsUnsetFromZero({ form, element, member }: Field): boolean {
  if (element.kind !== 'scalar' || (form !== 'optional' && form !== 'nullable')) return false;
  return !member || !('defaultValue' in member) || Boolean(member.defaultValue);
}
