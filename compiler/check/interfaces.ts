import type { Reporter } from '../diagnostics.js';
import type { Exception, Field, Interface, Method, Named, Scoped, Struct, Typedef } from '../model.js';
import type {
  AttributeNode,
  InterfaceNode,
  MethodNode,
  ScopedNameNode,
  TypeDefinitionNode,
  ValueTypeNode,
} from '../parse/syntax.js';
import { placeOf } from '../source.js';
import { leaseOf, priorityOf } from './annotations.js';
import type { Site } from './expressions.js';
import { narrowed } from './ranges.js';
import { fieldOf, fieldsOf } from './records.js';
import { only, spelling } from './resolver.js';
import { checkMemberNames, checkMethod } from './rules.js';
import type { Entry, EntryKind } from './scope.js';
import { declaredTypeOf, typeOf, unusableTypedef } from './types.js';

/** Inheritance is flattened, so a long chain would cost the square of its length. */
const MAX_ANCESTORS = 256;

/** Resolves the bases of the declaration whose scope `site` is, and lets that scope see their names. */
export function inherit(names: readonly ScopedNameNode[], kind: EntryKind, { resolver, scope }: Site): Entry[] {
  const { reporter } = resolver;
  const bases = new Set<Entry>();
  for (const name of names) {
    const base = resolver.resolveKind(name, scope.parent ?? scope, only(kind));
    if (!base) continue;
    if (base.state !== 'defined' || !base.scope) reporter.report(name.span, 'incomplete-base', spelling(name));
    else if (bases.has(base)) reporter.report(name.span, 'duplicate-base', spelling(name));
    else if (new Set([...scope.ancestors, ...base.scope.ancestors]).size >= MAX_ANCESTORS) {
      reporter.report(name.span, 'too-many-bases', MAX_ANCESTORS);
    } else {
      bases.add(base);
      scope.inherit(base.scope);
    }
  }
  return [...bases];
}

/** The members of several bases, with each that arrives by more than one way kept once. */
function merge<Member extends Named>(members: readonly Member[], heir: Named, reporter: Reporter): Member[] {
  const merged = new Map<string, Member>();
  for (const member of members) {
    const first = merged.get(member.name);
    if (!first) merged.set(member.name, member);
    else if (first !== member) {
      reporter.report(heir.span, 'inherited-clash', member.name, placeOf(first.span), placeOf(member.span));
    }
  }
  return [...merged.values()];
}

// Interfaces and value types: the declarations that may have methods.

export const LOCAL_INTERFACE = 'a local interface';

/** Checks a declaration that stands inside another. */
type Define = (node: TypeDefinitionNode) => void;
type Signature = Omit<Method, 'declaredIn'>;

export function interfaceOf(node: InterfaceNode, scoped: Scoped, entry: Entry, site: Site, define: Define): Interface {
  const { reporter } = site.resolver;
  const bases = inherit(node.bases, 'interface', site).flatMap(({ declaration }) =>
    declaration?.kind === 'interface' ? [declaration] : [],
  );
  const isLocal = node.modifier === 'local' || bases.some(({ unusable }) => unusable);
  entry.unusable = isLocal ? LOCAL_INTERFACE : undefined;
  if (isLocal) reporter.report(node.span, 'cannot-cross', node.name, LOCAL_INTERFACE);

  const methods = merge(
    bases.flatMap((base) => base.methods),
    node,
    reporter,
  );
  const declaredIn: Interface = { kind: 'interface', bases, methods, unusable: entry.unusable, ...scoped };
  const written = [
    ...methods.filter(({ attribute }) => !attribute),
    ...node.body.filter(({ kind }) => kind === 'method'),
  ];
  const methodNames = new Set(written.map(({ name }) => name));
  const own = node.body.flatMap((member) => {
    if (member.kind === 'method') return signatureOf(member, site);
    if (member.kind === 'attribute') return accessorsOf(member, methodNames, site);
    define(member);
    return [];
  });
  // An attribute that is declared twice deserves one complaint, not one for each accessor.
  const withoutSetters = own.filter(({ attribute, returns }) => !attribute || returns);
  checkMemberNames(withoutSetters, reporter, methods);
  for (const signature of own) methods.push({ declaredIn, ...signature });
  return declaredIn;
}

/** A struct if it has only state. A factory is no behaviour: it only says how to make a value. */
export function valueTypeOf(
  node: ValueTypeNode,
  scoped: Scoped,
  entry: Entry,
  site: Site,
  define: Define,
): Struct | Typedef {
  const { reporter } = site.resolver;
  const bases = inherit(node.bases, 'valuetype', site);
  const supported = inherit(node.supports, 'interface', site);
  entry.hasBehaviour =
    node.modifier === 'custom' ||
    node.body.some(({ kind }) => kind === 'method' || kind === 'attribute') ||
    bases.some(({ hasBehaviour }) => hasBehaviour) ||
    supported.some(({ declaration }) => declaration?.kind === 'interface' && declaration.methods.length > 0);
  if (entry.hasBehaviour) entry.unusable = 'a value type with behaviour';
  else if (node.modifier === 'abstract') entry.unusable = 'an abstract value type';

  const own: Field[] = [];
  for (const member of node.body) {
    if (member.kind === 'state') own.push(fieldOf(member, site));
    else if (member.kind === 'attribute') accessorsOf(member, new Set(), site);
    else if (member.kind === 'method' || member.kind === 'factory') {
      // They generate nothing, but a name in them that is not declared is still a mistake.
      for (const { type } of member.parameters) typeOf(type, site);
      if (member.kind === 'method' && member.returns) typeOf(member.returns, site);
      raisesOf(member.raises, site);
    } else define(member);
  }
  const inherited = merge(bases.flatMap(fieldsOf), node, reporter);
  checkMemberNames(own, reporter, inherited);
  if (!entry.unusable) return { kind: 'struct', fields: [...inherited, ...own], ...scoped };
  reporter.report(node.span, 'cannot-cross', node.name, entry.unusable);
  return unusableTypedef(entry, entry.unusable, node.doc);
}

function signatureOf(node: MethodNode, site: Site): Signature {
  checkMethod(node, site.resolver.reporter);
  const { name, span, doc, methodKind: kind } = node;
  const returns = node.returns && narrowed(typeOf(node.returns, site), node, site);
  const parameters = node.parameters.map((each) => ({ direction: each.direction, ...fieldOf(each, site) }));
  const raises = raisesOf(node.raises, site);
  return {
    name,
    span,
    doc,
    kind,
    returns,
    parameters,
    raises,
    leaseMs: leaseOf(node, site),
    priority: priorityOf(node, site),
  };
}

function accessorsOf(node: AttributeNode, methodNames: ReadonlySet<string>, site: Site): Signature[] {
  const { name: attribute, span, doc } = node;
  const type = declaredTypeOf(node, site);
  const common = {
    span,
    doc,
    attribute,
    kind: 'reqres',
    leaseMs: leaseOf(node, site),
    priority: priorityOf(node, site),
  } as const;
  const free = (name: string): string => (methodNames.has(name) ? `_${name}` : name);
  const getter = { ...common, name: free(`get_${attribute}`), returns: type, parameters: [] };
  const value = { name: 'value', span, doc: [], type, direction: 'in' } as const;
  const setter = { ...common, name: free(`set_${attribute}`), returns: undefined, parameters: [value] };
  return [
    { raises: raisesOf(node.getRaises, site), ...getter },
    ...(node.readonly ? [] : [{ raises: raisesOf(node.setRaises, site), ...setter }]),
  ];
}

function raisesOf(names: readonly ScopedNameNode[], { resolver, scope }: Site): Exception[] {
  const raises = new Set<Exception>();
  for (const name of names) {
    const declaration = resolver.resolveKind(name, scope, only('exception'))?.declaration;
    if (declaration?.kind !== 'exception') continue;
    if (raises.has(declaration)) resolver.reporter.report(name.span, 'duplicate-raises', spelling(name));
    raises.add(declaration);
  }
  return [...raises];
}
