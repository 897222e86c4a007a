import type { Reporter } from '../diagnostics.js';
import {
  type Constant,
  type Declaration,
  type Doc,
  type Model,
  type Scoped,
  scopedName,
  type Type,
  type Typedef,
  underlying,
} from '../model.js';
import type {
  ConstNode,
  DefinitionNode,
  ForwardNode,
  ModuleNode,
  NamedNode,
  NativeNode,
  SkippedNode,
  TypedefNode,
  ValueBoxNode,
} from '../parse/syntax.js';
import { placeOf } from '../source.js';
import { integerRange, isFloating, typeName } from '../type-facts.js';
import { BARE_FIXED, FAULTY_TYPE } from './built-ins.js';
import { bitmaskOf, bitsetOf, enumOf } from './enumerations.js';
import { evaluate, type Site } from './expressions.js';
import { inherit, interfaceOf, LOCAL_INTERFACE, valueTypeOf } from './interfaces.js';
import { asDecimal, digitsOf, MAX_FIXED_DIGITS, type Operand, parseDecimal } from './operand.js';
import { checkPlacement } from './placement.js';
import { narrowed } from './ranges.js';
import { checkThatItEnds, defaultOf, heldEarlyBy, recordOf, seenThrough, unionOf } from './records.js';
import { Resolver } from './resolver.js';
import { checkName } from './rules.js';
import { type Entry, type EntryKind, Scope } from './scope.js';
import { constantTypeOf, declaredTypeOf, entryOf, unusableTypedef } from './types.js';
import { fit } from './values.js';

/** The declaration, and what its name is worth in later expressions. Undefined for a fault that has been reported. */
function constantOf(node: ConstNode, scoped: Scoped, site: Site): [Constant, Operand] | undefined {
  const written = constantTypeOf(node.type, site);
  const operand = underlying(written) === FAULTY_TYPE ? undefined : evaluate(node.value, written, site);
  if (!operand) return undefined;
  const type = written === BARE_FIXED ? fixedTypeFor(operand) : written;
  const value = fit(
    operand,
    narrowed(written === BARE_FIXED ? widest(type) : type, node, site),
    node.value.span,
    site.resolver.reporter,
  );
  if (value === undefined) return undefined;
  const constant: Constant = { kind: 'const', type, value, ...scoped };
  return [constant, asItsType(constant) ?? operand];
}

/** A bare `fixed` has just the digits of its value, and its limits may have more. */
function widest(type: Type): Type {
  return type.kind === 'fixed' ? { ...type, digits: MAX_FIXED_DIGITS } : type;
}

function fixedTypeFor(operand: Operand): Type {
  const decimal = asDecimal(operand);
  const digits = Math.min(MAX_FIXED_DIGITS, decimal ? digitsOf(decimal) : MAX_FIXED_DIGITS);
  return { kind: 'fixed', digits, scale: Math.min(digits, decimal?.scale ?? 0) };
}

/** After `const double TWO = 2;`, `TWO` is no integer. */
function asItsType({ type: declared, value }: Constant): Operand | undefined {
  const type = underlying(declared);
  if (typeof value === 'object') return undefined;
  if (typeof value === 'boolean') return { kind: 'boolean', value };
  if (integerRange(type)) return { kind: 'integer', value: BigInt(value) };
  if (isFloating(type)) return { kind: 'float', value: Number(value) };
  if (type.kind === 'fixed') return parseDecimal(String(value));
  return type.kind === 'primitive' ? { kind: 'string', value: String(value) } : undefined;
}

/** The definitions that have a scope of their own, and whose name is in force inside it. */
type BodiedNode = Exclude<
  DefinitionNode,
  ModuleNode | ForwardNode | SkippedNode | NativeNode | ConstNode | TypedefNode | ValueBoxNode
>;

/** Resolves names and applies the rules. The model is sound only if no error has been reported. */
export function check(definitions: readonly DefinitionNode[], reporter: Reporter): Model {
  checkPlacement(definitions, reporter);
  const checker = new Checker(reporter);
  checker.defineAll(definitions, new Scope());
  checker.finish();
  return { declarations: checker.declarations, moduleDocs: checker.moduleDocs };
}

class Checker {
  readonly declarations: Declaration[] = [];
  readonly moduleDocs = new Map<string, Doc>();
  readonly #announced: Entry[] = [];
  readonly #heldEarly = new Set<string>();
  readonly #resolver: Resolver;

  constructor(private readonly reporter: Reporter) {
    this.#resolver = new Resolver(reporter);
  }

  defineAll(nodes: readonly DefinitionNode[], scope: Scope): void {
    for (const node of nodes) {
      if (this.reporter.full) return;
      checkName(node, this.reporter);
      this.#define(node, { resolver: this.#resolver, scope });
    }
  }

  finish(): void {
    for (const entry of this.#announced) {
      // A reference needs nothing from its interface but the name.
      if (entry.state !== 'announced' || !entry.usedEarly) continue;
      const reason = 'a type that is announced but never defined';
      this.reporter.report(entry.span, 'cannot-cross', entry.name, reason);
      this.#complete(entry, unusableTypedef(entry, reason));
    }
    this.#resolver.reportUnresolved();
  }

  #define(node: DefinitionNode, site: Site): void {
    const { scope } = site;
    const earlier = scope.entries.get(node.name);
    if (node.kind === 'module') return this.#defineModule(node, scope);
    if (earlier && isSameText(earlier, node)) return;
    switch (node.kind) {
      case 'forward':
        return this.#announce(node, scope);
      case 'skipped':
        if (!earlier) this.#enter(node, 'skipped', scope);
        return;
      case 'native': {
        const entry = this.#enter(node, 'typedef', scope);
        this.reporter.report(node.span, 'cannot-cross', node.name, 'a native type');
        return this.#complete(entry, unusableTypedef(entry, 'a native type', node.doc));
      }
      case 'const':
        return this.#defineConstant(node, site);
      case 'typedef':
      case 'valuebox':
        return this.#defineAlias(node, site);
      default:
        return this.#defineWithBody(node, scope);
    }
  }

  #defineModule(node: ModuleNode, outer: Scope): void {
    const earlier = outer.entries.get(node.name);
    const entry = earlier?.kind === 'module' ? earlier : this.#enter(node, 'module', outer);
    entry.scope ??= outer.child('module', node.name);
    const key = entry.scope.modules.join('.');
    if (!this.moduleDocs.get(key)?.length) this.moduleDocs.set(key, node.doc);
    this.defineAll(node.body, entry.scope);
  }

  #announce(node: ForwardNode, scope: Scope): void {
    if (scope.entries.get(node.name)?.kind === node.of) return;
    const entry = this.#enter(node, node.of, scope);
    entry.state = 'announced';
    if (node.modifier === 'local') entry.unusable = LOCAL_INTERFACE;
    this.#announced.push(entry);
  }

  #defineConstant(node: ConstNode, site: Site): void {
    const [constant, operand] = constantOf(node, site.scope.place(node), site) ?? [];
    if (constant && repeats(constant, site.scope)) return;
    const entry = this.#enter(node, 'const', site.scope);
    entry.operand = operand;
    if (constant) this.#complete(entry, constant);
  }

  /** The name is not in force until the end, so `typedef Time Time;` brings an outer name into a module. */
  #defineAlias(node: TypedefNode | ValueBoxNode, site: Site): void {
    const { scope } = site;
    const written = declaredTypeOf(node, site);
    const type: Type = node.kind === 'valuebox' ? { kind: 'nullable', element: written } : written;
    const typedef: Typedef = { kind: 'typedef', type, underlying: seenThrough(type), ...scope.place(node) };
    const target = node.kind === 'typedef' ? entryOf(node.type, scope) : undefined;
    // C's habit: `typedef struct Point { … } Point;`.
    if ((target && target === scope.entries.get(node.name) && target.kind !== 'typedef') || repeats(typedef, scope))
      return;
    const defaultValue = defaultOf(node, type, site);
    const entry = this.#enter(node, 'typedef', scope);
    entry.aliasOf = target?.aliasOf ?? target;
    entry.defaultValue = defaultValue;
    this.#complete(entry, typedef);
  }

  #defineWithBody(node: BodiedNode, outer: Scope): void {
    const earlier = outer.entries.get(node.name);
    const wasAnnounced = earlier?.state === 'announced' && earlier.kind === node.kind;
    const entry = wasAnnounced ? earlier : this.#enter(node, node.kind, outer);
    entry.span = node.span;
    entry.state = 'open';
    entry.scope = outer.child(node.kind, node.name);
    const site = { resolver: this.#resolver, scope: entry.scope };
    const declaration = this.#bodyOf(node, outer.place(node), entry, site);
    this.#complete(entry, declaration);
    if (declaration.kind !== 'struct') return;
    for (const name of heldEarlyBy(declaration)) this.#heldEarly.add(name);
    if (entry.usedEarly && this.#heldEarly.has(scopedName(declaration))) checkThatItEnds(declaration, this.reporter);
  }

  #bodyOf(node: BodiedNode, scoped: Scoped, entry: Entry, site: Site): Declaration {
    const define = (inner: DefinitionNode): void => this.defineAll([inner], site.scope);
    const bases = 'base' in node && node.base ? inherit([node.base], node.kind, site) : [];
    if ('nested' in node) this.defineAll(node.nested, site.scope);
    switch (node.kind) {
      case 'struct':
      case 'exception':
        return recordOf(node, scoped, bases, site);
      case 'union':
        return unionOf(node, scoped, site);
      case 'enum':
        return enumOf(node, scoped, site);
      case 'bitmask':
        return bitmaskOf(node, scoped, site);
      case 'bitset':
        return bitsetOf(node, scoped, bases, site);
      case 'interface':
        return interfaceOf(node, scoped, entry, site, define);
      case 'valuetype':
        return valueTypeOf(node, scoped, entry, site, define);
    }
  }

  /** A duplicate gets an entry too, which no name leads to, so that the rest of it is checked. */
  #enter({ name, span, escaped }: NamedNode, kind: EntryKind, outer: Scope): Entry {
    const entry: Entry = { kind, name, span, escaped, outer, state: 'defined' };
    const first = outer.entries.get(name);
    if (first && first.kind !== 'skipped') this.reporter.report(span, 'duplicate-name', name, placeOf(first.span));
    else outer.entries.set(name, entry);
    return entry;
  }

  #complete(entry: Entry, declaration: Declaration): void {
    entry.state = 'defined';
    entry.declaration = declaration;
    this.declarations.push(declaration);
  }
}

/** Each ROS 2 message declares the array typedefs that it needs, so a module may get the same one many times. */
function repeats(declaration: Declaration, scope: Scope): boolean {
  const first = scope.entries.get(declaration.name)?.declaration;
  if (first?.kind === 'typedef' && declaration.kind === 'typedef') {
    return typeName(first.type) === typeName(declaration.type);
  }
  if (first?.kind !== 'const' || declaration.kind !== 'const') return false;
  return first.value === declaration.value && typeName(first.type) === typeName(declaration.type);
}

/** A file without an include guard has been read a second time. */
function isSameText({ span: first }: Entry, { span }: NamedNode): boolean {
  return first !== span && first.start === span.start && first.source.path === span.source.path;
}
