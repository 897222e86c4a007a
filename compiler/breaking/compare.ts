// Pairs the interfaces and methods of two versions, and asks what each side of a call may send to the other.
import { inputsOf, resultsOf, scopedName } from '../model.js';
import type { Declaration, Exception, Interface, Method, Model, TypeDeclaration } from '../model.js';
import type { SourceLocation, Span } from '../source.js';
import { breaking, type Fault, otherThan, type PlacedFault, type Version, warning } from './faults.js';
import { Flow, type Slot } from './flow.js';
import { compareSchemas } from './proto-changes.js';

/** Who starts the exchange, and who takes it. A reply goes back the other way. */
export type ChangeDirection =
  | 'old-caller-to-new-server'
  | 'new-caller-to-old-server'
  | 'old-server-to-new-listener'
  | 'new-server-to-old-listener'
  | 'old-writer-to-new-reader'
  | 'new-writer-to-old-reader'
  | 'old-program-to-new-agent';

/** One way in which two versions do not understand each other. */
export interface BreakingChange {
  /** A `warning` is a change that is usually safe. */
  readonly severity: 'error' | 'warning';
  /** Such as `missing-field`. The set is open. */
  readonly code: string;
  /** The method, interface or type, such as `warehouse.Dispatch.reserve`. */
  readonly subject: string;
  /** The value at fault, such as `order.items[].count`. Empty if it is the subject as a whole. */
  readonly path: string;
  readonly direction: ChangeDirection;
  /** What the old version wrote is at fault, so tuples that are still queued fail even after every device upgrades. */
  readonly queued: boolean;
  readonly message: string;
  /** In the new version, or in the old one for what is gone. */
  readonly file: string;
  readonly location: SourceLocation;
}

type Both<T> = Readonly<Record<Version, T>>;

const VERSIONS = ['old', 'new'] as const;
const DIRECTIONS: Readonly<Record<'call' | 'notice' | 'data', Both<ChangeDirection>>> = {
  call: { old: 'old-caller-to-new-server', new: 'new-caller-to-old-server' },
  notice: { old: 'old-server-to-new-listener', new: 'new-server-to-old-listener' },
  data: { old: 'old-writer-to-new-reader', new: 'new-writer-to-old-reader' },
};

/** Where a fault shows. */
interface Exchange {
  readonly subject: string;
  readonly direction: ChangeDirection;
  /** Who wrote the part that is at fault. */
  readonly sender: Version;
}

export function compareModels(models: Both<Model>): BreakingChange[] {
  return new Comparison(models).run();
}

class Comparison {
  readonly #changes: BreakingChange[] = [];
  readonly #flows: Both<Flow> = { old: new Flow('old'), new: new Flow('new') };
  readonly #latest: ReadonlyMap<string, Declaration>;

  constructor(private readonly models: Both<Model>) {
    this.#latest = new Map(models.new.declarations.map((each) => [scopedName(each), each]));
  }

  run(): BreakingChange[] {
    const { declarations } = this.models.old;
    const interfaces = declarations.filter(isUsableInterface).filter(({ methods }) => methods.length > 0);
    for (const old of interfaces) this.#interface(old);
    // Where there are no methods to go by, the types themselves are the contract.
    for (const old of declarations.filter(isType)) this.#looseType(old, interfaces.length === 0);
    // Last, since a renamed type that another holds has been compared through that one by now.
    const filesWithMethods = new Set(interfaces.map(({ span }) => span.source));
    for (const old of declarations.filter(isType)) if (!filesWithMethods.has(old.span.source)) this.#lostType(old);
    this.#protoFiles(interfaces.length === 0);
    return this.#changes;
  }

  /** A warning is left out for a subject that breaks between devices too, where it would only repeat the error. */
  #protoFiles(areTypesContract: boolean): void {
    const broken = new Set(this.#changes.flatMap(({ severity, subject }) => (severity === 'error' ? subject : [])));
    for (const { subject, isLoose, ...fault } of compareSchemas(this.models.old, this.models.new)) {
      const isMinor = isLoose && !areTypesContract;
      if (fault.severity === 'warning' && (isMinor || broken.has(subject))) continue;
      const exchange = { subject, direction: 'old-program-to-new-agent', sender: 'new' } as const;
      this.#add(
        exchange,
        fault.path === '' ? 'It' : `'${fault.path}'`,
        isMinor ? { ...fault, severity: 'warning' } : fault,
      );
    }
  }

  #interface(old: Interface): void {
    const name = scopedName(old);
    const latest = this.#latestOf(old);
    if (!latest) {
      const fault = breaking('removed-interface', 'is gone, renamed or local, so its methods are unimplemented.');
      for (const direction of new Set(old.methods.map((method) => directionOf(method, 'old')))) {
        this.#addWhole({ subject: name, direction, sender: 'old' }, fault, old.span);
      }
      return;
    }
    for (const method of old.methods) {
      const counterpart = methodOf(latest, method.name);
      // What happened to an inherited method in its own interface is told there.
      if (method.declaredIn !== old && counterpart === methodOf(this.#latestOf(method.declaredIn), method.name))
        continue;
      const subject = `${name}.${method.name}`;
      const fault = breaking('removed-method', 'is gone, so the new version answers unimplemented.');
      if (counterpart) this.#method(subject, { old: method, new: counterpart });
      else this.#addWhole({ subject, direction: directionOf(method, 'old'), sender: 'old' }, fault, method.span);
    }
    const oldBases = new Set(old.methods.map(({ declaredIn }) => scopedName(declaredIn)));
    for (const method of latest.methods) {
      if (methodOf(old, method.name)) continue;
      if (method.declaredIn !== latest && oldBases.has(scopedName(method.declaredIn))) continue;
      const subject = `${name}.${method.name}`;
      const fault = warning('added-method', 'is new, so the old version answers unimplemented.');
      this.#addWhole({ subject, direction: directionOf(method, 'new'), sender: 'new' }, fault, method.span);
    }
  }

  #method(subject: string, methods: Both<Method>): void {
    const change = changeOfIdentity(methods);
    for (const starter of VERSIONS) {
      const taker = otherThan(starter);
      const request = { subject, direction: directionOf(methods[starter], starter), sender: starter };
      if (change) {
        this.#addWhole(request, change, methods.new.span);
        continue;
      }
      const reply = { ...request, sender: taker };
      this.#send(request, 'The argument', inputsOf(methods[starter]), inputsOf(methods[taker]));
      this.#send(reply, 'The result', resultsOf(methods[taker]), resultsOf(methods[starter]));
      for (const raised of methods[taker].raises) this.#exception(reply, raised, methods[starter], methods.new.span);
    }
  }

  #exception(reply: Exchange, raised: Exception, caller: Method, span: Span): void {
    const name = scopedName(raised);
    const known = caller.raises.find((each) => scopedName(each) === name);
    if (known) return this.#send(reply, `In ${name}, the field`, raised.fields, known.fields);
    const problem = `may raise ${name}, which the ${otherThan(reply.sender)} version gets as the error 'unknown'.`;
    this.#addWhole(reply, warning('unknown-exception', problem), span);
  }

  /** A type that no method uses. Those that it holds come before it, and have been told of already. */
  #looseType(old: TypeDeclaration, isContract: boolean): void {
    const subject = scopedName(old);
    const latest = this.#latest.get(subject);
    if (!latest || !isType(latest) || this.#flows.old.reached.has(old)) return;
    const slots = { old: [slotOf(old)], new: [slotOf(latest)] };
    for (const sender of VERSIONS) {
      const exchange = { subject, direction: DIRECTIONS.data[sender], sender };
      for (const fault of this.#flows[sender].compareOnce(slots[sender], slots[otherThan(sender)])) {
        this.#add(exchange, `'${fault.path}'`, isContract ? fault : { ...fault, severity: 'warning' });
      }
    }
  }

  /** Only a warning, because a type's name does not travel. */
  #lostType(old: TypeDeclaration): void {
    const subject = scopedName(old);
    const latest = this.#latest.get(subject);
    if ((latest && isType(latest)) || this.#flows.old.reached.has(old)) return;
    const problem = 'has no counterpart in the new version, so it is not compared. It was removed or renamed.';
    const exchange = { subject, direction: DIRECTIONS.data.old, sender: 'old' } as const;
    this.#addWhole(exchange, warning('removed-type', problem), old.span);
  }

  #send(exchange: Exchange, what: string, sent: readonly Slot[], read: readonly Slot[]): void {
    for (const fault of this.#flows[exchange.sender].compare(sent, read)) {
      this.#add(exchange, `${what} '${fault.path}'`, fault);
    }
  }

  #addWhole(exchange: Exchange, fault: Fault, span: Span): void {
    this.#add(exchange, 'It', { ...fault, path: '', span });
  }

  #add({ subject, direction, sender }: Exchange, what: string, fault: PlacedFault): void {
    const { severity, code, path, problem, span } = fault;
    const place = { file: span.source.path, location: span.source.locate(span.start, span.end) };
    const message = `${what} ${problem}`;
    this.#changes.push({ severity, code, subject, path, direction, queued: sender === 'old', message, ...place });
  }

  #latestOf(old: Interface): Interface | undefined {
    const latest = this.#latest.get(scopedName(old));
    return latest && isUsableInterface(latest) ? latest : undefined;
  }
}

/** A tuple is routed by its kind and by the interface that declares its method. */
function changeOfIdentity({ old, new: latest }: Both<Method>): Fault | undefined {
  const [was, is] = [scopedName(old.declaredIn), scopedName(latest.declaredIn)];
  if (was !== is) return breaking('moved-method', `has moved from ${was} to ${is}, and travels under that name.`);
  if (old.kind === latest.kind) return undefined;
  return breaking('changed-kind', `was ${old.kind} and is ${latest.kind}. Add a method of another name instead.`);
}

const methodsByName = new WeakMap<Interface, ReadonlyMap<string, Method>>();

function methodOf(owner: Interface | undefined, name: string): Method | undefined {
  if (!owner) return undefined;
  const methods = methodsByName.get(owner) ?? new Map(owner.methods.map((method) => [method.name, method]));
  methodsByName.set(owner, methods);
  return methods.get(name);
}

function directionOf({ kind }: Method, starter: Version): ChangeDirection {
  return DIRECTIONS[kind === 'reqres' || kind === 'oneway' ? 'call' : 'notice'][starter];
}

function slotOf(declaration: TypeDeclaration): Slot {
  return { name: declaration.name, span: declaration.span, type: { kind: 'named', declaration } };
}

function isUsableInterface(declaration: Declaration): declaration is Interface {
  return declaration.kind === 'interface' && declaration.unusable === undefined;
}

function isType(declaration: Declaration): declaration is TypeDeclaration {
  return declaration.kind !== 'interface' && declaration.kind !== 'exception' && declaration.kind !== 'const';
}
