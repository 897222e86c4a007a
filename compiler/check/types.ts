// Turns the types that were written into those of the model.
import type { Interface, Type, TypeDeclaration, Typedef } from '../model.js';
import type { ExpressionNode, FieldNode, ScopedNameNode, TypeNode } from '../parse/syntax.js';
import { BARE_FIXED, BUILT_IN_TYPES, CORBA_TYPES, FAULTY_TYPE, FOREIGN_TYPE_WORDS, TYPE_WORDS } from './built-ins.js';
import { evaluateCount, type Site } from './expressions.js';
import { MAX_FIXED_DIGITS } from './operand.js';
import { narrowed } from './ranges.js';
import { pathOf, type Entry, type Scope } from './scope.js';
import type { Wanted } from './resolver.js';

const SIZES = [1, 0xffff_ffff] as const;

const A_TYPE: Wanted = {
  description: 'a type',
  kinds: ['struct', 'union', 'enum', 'bitmask', 'bitset', 'typedef', 'interface', 'valuetype'],
  words: TYPE_WORDS,
  foreignWords: FOREIGN_TYPE_WORDS,
};

/** `Lost x, y;` shares one node between its fields, and deserves one complaint. */
const resolved = new WeakMap<TypeNode, Type>();

export function typeOf(node: TypeNode, site: Site): Type {
  if (node.kind === 'primitive') return { kind: 'primitive', primitive: node.primitive };
  let type = resolved.get(node) ?? constantTypeOf(node, site);
  if (type === BARE_FIXED) {
    site.resolver.reporter.report(node.span, 'fixed-needs-digits');
    type = FAULTY_TYPE;
  }
  resolved.set(node, type);
  return type;
}

/** The type of a field, or the like, as its annotations narrow it. */
export function declaredTypeOf(node: FieldNode, site: Site): Type {
  return narrowed(typeOf(node.type, site), node, site);
}

/** As `typeOf`, but it may be `BARE_FIXED`. */
export function constantTypeOf(node: TypeNode, site: Site): Type {
  switch (node.kind) {
    case 'primitive':
      return typeOf(node, site);
    case 'string':
      return { kind: 'primitive', primitive: node.wide ? 'wstring' : 'string', ...boundOf(node.bound, site) };
    case 'sequence':
      return { kind: 'sequence', element: typeOf(node.element, site), ...boundOf(node.bound, site) };
    case 'map':
      return {
        kind: 'map',
        key: typeOf(node.key, site),
        value: typeOf(node.value, site),
        ...boundOf(node.bound, site),
      };
    case 'array': {
      const length = evaluateCount(node.length, "an array's length", SIZES, site);
      const element = typeOf(node.element, site);
      return length === undefined ? FAULTY_TYPE : { kind: 'array', element, length };
    }
    case 'fixed': {
      const digits = evaluateCount(node.digits, 'the number of digits', [1, MAX_FIXED_DIGITS], site);
      const scale = evaluateCount(node.scale, 'the scale', [0, digits ?? MAX_FIXED_DIGITS], site);
      return digits === undefined || scale === undefined ? FAULTY_TYPE : { kind: 'fixed', digits, scale };
    }
    case 'annotated':
      return narrowed(typeOf(node.element, site), node, site);
    case 'name':
      return namedType(node, site);
  }
}

/** The entry that a type's name stands for, unless the type is built in or is no name. */
export function entryOf(node: TypeNode, scope: Scope): Entry | undefined {
  if (node.kind === 'annotated') return entryOf(node.element, scope);
  if (node.kind !== 'name') return undefined;
  const [entry] = scope.lookUp(node);
  return builtIn(node, entry, scope) ? undefined : entry;
}

/** The declaration of something that has a name but cannot cross the wire. */
export function unusableTypedef(entry: Entry, reason: string, doc: readonly string[] = []): Typedef {
  const type: Type = { kind: 'unusable', name: pathOf(entry).join('.'), reason };
  return { ...entry.outer.place({ name: entry.name, span: entry.span, doc }), kind: 'typedef', type, underlying: type };
}

function boundOf(node: ExpressionNode | undefined, site: Site): { bound?: number } {
  const bound = node && evaluateCount(node, 'a bound', SIZES, site);
  return bound === undefined ? {} : { bound };
}

function builtIn(node: ScopedNameNode, entry: Entry | undefined, scope: Scope): Type | undefined {
  if (node.builtIn && (!entry || entry.escaped || !A_TYPE.kinds.includes(entry.kind))) {
    return BUILT_IN_TYPES[node.builtIn];
  }
  // An ORB's own orb.idl declares TypeCode, as an interface or a native type.
  if (entry)
    return entry.name === 'TypeCode' && pathOf(entry).join() === 'CORBA,TypeCode' ? { kind: 'typeCode' } : undefined;
  const [first = '', second = ''] = node.parts;
  if (node.parts.length === 2 && first === 'CORBA') return CORBA_TYPES.get(second);
  return node.parts.length === 1 && (scope.modules[0] === 'CORBA' || first === 'TypeCode')
    ? CORBA_TYPES.get(first)
    : undefined;
}

function namedType(node: ScopedNameNode, { resolver, scope }: Site): Type {
  const given = builtIn(node, scope.lookUp(node)[0], scope);
  if (given?.kind === 'unusable') resolver.reporter.report(node.span, 'cannot-cross', given.name, given.reason);
  if (given) return given;

  const entry = resolver.resolve(node, scope, A_TYPE);
  if (!entry) return FAULTY_TYPE;
  if (entry.kind === 'interface') return referenceTo(entry);
  if (entry.kind === 'skipped') {
    return resolver.reporter.failed ? FAULTY_TYPE : unusableTypedef(entry, 'a declaration that is skipped').type;
  }
  if (!A_TYPE.kinds.includes(entry.kind)) {
    resolver.reportWrongKind(node, entry, A_TYPE.description);
    return FAULTY_TYPE;
  }
  const declaration = typeDeclarationOf(entry);
  const type: Type = declaration ? { kind: 'named', declaration } : forwardTo(entry);
  return entry.kind === 'valuetype' && !entry.unusable ? { kind: 'nullable', element: type } : type;
}

function typeDeclarationOf({ declaration }: Entry): TypeDeclaration | undefined {
  if (!declaration) return undefined;
  const { kind } = declaration;
  return kind === 'interface' || kind === 'exception' || kind === 'const' ? undefined : declaration;
}

function forwardTo(entry: Entry): Type {
  entry.usedEarly = true;
  const meanwhile = unusableTypedef(entry, 'not defined yet');
  return {
    kind: 'named',
    forward: true,
    get declaration(): TypeDeclaration {
      return typeDeclarationOf(entry) ?? meanwhile;
    },
  };
}

function referenceTo(entry: Entry): Type {
  const name = pathOf(entry).join('.');
  if (entry.unusable) return { kind: 'unusable', name, reason: entry.unusable };
  return {
    kind: 'object',
    name,
    get declaration(): Interface | undefined {
      return entry.declaration?.kind === 'interface' ? entry.declaration : undefined;
    },
  };
}
