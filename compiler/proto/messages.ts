// Turns IDL types into the fields, messages and enums of one file.
import type { Reporter } from '../diagnostics.js';
import * as idl from '../model.js';
import { builtIn } from './built-ins.js';
import { byPrecedence, nameFields, Names, pascalCase, snakeCase, withoutUnderscores } from './names.js';
import { checkNumbers, numberOf } from './numbers.js';
import type { Placement } from './packages.js';
import { caseRemark, fieldRemark } from './remarks.js';
import { RESERVED } from './reserved-words.js';
import { ONEOF } from './schema.js';
import type { Element, Entry, Enum, Field, Message, Numbered, Role, Scalar, ScalarName, Shape } from './schema.js';

const SCALARS: Readonly<Record<idl.Primitive, ScalarName>> = {
  boolean: 'bool',
  octet: 'uint32',
  int8: 'int32',
  char: 'string',
  wchar: 'string',
  short: 'int32',
  unsignedShort: 'uint32',
  long: 'int32',
  unsignedLong: 'uint32',
  longLong: 'int64',
  unsignedLongLong: 'uint64',
  float: 'float',
  double: 'double',
  longDouble: 'double',
  string: 'string',
  wstring: 'string',
};

const ZERO = 'UNSPECIFIED';
/** No IDL name holds a `$`, so no member of a union has this number by its name. */
const DISCRIMINATOR_NUMBER = numberOf({ name: '$discriminator' });
/** The oneof's own accessors in C++ among them. */
const UNION_NAMES = [ONEOF, `${ONEOF}_case`, `has_${ONEOF}`, `clear_${ONEOF}`, 'discriminator', 'has_discriminator'];

/** Undefined unless proto3 has a scalar for the type, which is no typedef. */
function scalarOf(type: idl.Type): Scalar | undefined {
  if (type.kind === 'primitive') return { kind: 'scalar', name: SCALARS[type.primitive] };
  if (type.kind === 'fixed' || type.kind === 'typeCode') return { kind: 'scalar', name: 'string' };
  if (type.kind === 'object') return { kind: 'scalar', name: 'string', isReference: true };
  const isOctets = (type.kind === 'sequence' || type.kind === 'array') && idl.isPrimitive(type.element, 'octet');
  return isOctets ? { kind: 'scalar', name: 'bytes' } : undefined;
}

/** Describes a type for the name of a message that holds it, such as `DoubleList`. */
function titleOf(type: idl.Type, titleOfDeclared: (declaration: idl.Declaration) => string): string {
  const scalar = scalarOf(type);
  if (scalar) return scalar.isReference ? 'Reference' : pascalCase(scalar.name);
  const inner = (held: idl.Type): string => titleOf(held, titleOfDeclared);
  if (type.kind === 'sequence' || type.kind === 'array') return `${inner(type.element)}List`;
  if (type.kind === 'map') return `${inner(type.key)}To${inner(type.value)}Map`;
  if (type.kind === 'nullable') return `Nullable${inner(type.element)}`;
  if (type.kind !== 'named') return type.kind === 'any' ? 'Value' : 'Unsendable';
  return titleOfDeclared(type.declaration) + (type.declaration.kind === 'bitmask' ? 'Set' : '');
}

/** `Busy` inside the interface `Door` is `DoorBusy`. */
export function declaredName({ owners, name }: idl.Declaration, modules: readonly string[] = []): string {
  return [...modules, ...owners, name].map(pascalCase).join('');
}

/**
 * The messages and enums of one file. A message is named first and gets its fields later, so that it may hold any other,
 * and so that a long chain of declarations needs no deep stack.
 */
export class Messages {
  readonly names = new Names(RESERVED.type, 'Type');
  readonly definitions: (Message | Enum)[] = [];
  readonly #valueNames = new Names(RESERVED.value, '_VALUE');
  /** Wrappers and entries, by what they hold. Each file has its own, so that none depends on who imports it. */
  readonly #helpers = new Map<string, Message>();
  readonly #unfilled: (() => void)[] = [];

  constructor(
    readonly home: Placement,
    private readonly definitionOf: Map<idl.Declaration, Message | Enum>,
    private readonly reporter: Reporter,
  ) {}

  declareAll(): void {
    const { declarations, isShared } = this.home;
    const types = declarations
      .filter((each) => each.kind !== 'typedef' && each.kind !== 'const' && each.kind !== 'interface')
      .map((each) => ({ each, key: each.name, wanted: declaredName(each, isShared ? each.modules : []), name: '' }));
    for (const type of byPrecedence(types)) type.name = this.names.claim(type.wanted);
    for (const { each, name } of types) this.definitionOf.set(each, this.#define(each, name));
  }

  /** Call it once every file has declared its types. */
  fillAll(): void {
    for (const fill of this.#unfilled) fill();
  }

  #define(declaration: Exclude<idl.TypeDeclaration | idl.Exception, idl.Typedef>, name: string): Message | Enum {
    const { doc } = declaration;
    if (declaration.kind === 'enum') return this.#enum(name, doc, declaration.members, true);
    if (declaration.kind === 'bitmask') return this.#enum(name, doc, declaration.flags, false);
    if (declaration.kind === 'union') return this.message(name, doc, 'union', () => this.#unionFields(declaration));
    return this.record(name, doc, declaration.fields);
  }

  message(name: string, doc: idl.Doc, role: Role, fieldsOf: () => Field[]): Message {
    const message: Message = { kind: 'message', name, package: this.home, doc, role, fields: [] };
    this.definitions.push(message);
    this.#unfilled.push(() => {
      for (const field of fieldsOf()) message.fields.push(field);
      checkNumbers(message.fields, this.reporter);
    });
    return message;
  }

  record(name: string, doc: idl.Doc, fields: readonly idl.Field[]): Message {
    const slotOf = (member: idl.Field): Shape & Omit<Numbered, 'name'> & { remark: string } => ({
      ...this.#shapeOfField(member),
      key: member.name,
      number: numberOf(member),
      member,
      remark: fieldRemark(member),
    });
    return this.message(name, doc, 'record', () => nameFields(fields.map(slotOf)));
  }

  #unionFields({ cases, discriminator }: idl.Union): Field[] {
    const slots = cases.map((member) => ({
      form: 'case' as const,
      element: this.#elementOf(member.type),
      key: member.name,
      number: numberOf(member),
      member,
      remark: caseRemark(member),
    }));
    const selector: Field = {
      form: 'optional',
      element: this.#elementOf(discriminator),
      name: 'discriminator',
      key: 'discriminator',
      number: DISCRIMINATOR_NUMBER,
      remark: "If unset, the member's first label",
    };
    return [...nameFields(slots, UNION_NAMES), selector];
  }

  /** Zero is no member, so that a field that was never set is not taken for one. A member may ask for it by name. */
  #enum(name: string, doc: idl.Doc, members: readonly idl.Member[], mayBeZero: boolean): Enum {
    const prefix = `${snakeCase(name).toUpperCase()}_`;
    const named = members.map((member) => {
      const word = snakeCase(member.name).toUpperCase();
      return { member, key: member.name, wanted: word.startsWith(prefix) ? word : prefix + word, name: '' };
    });
    const claim = (wanted: string): string =>
      this.#valueNames.claim(wanted, (each) => [each, withoutUnderscores(each)]);
    // C++ defines these beside the enum.
    for (const limit of ['MIN', 'MAX', 'ARRAYSIZE']) claim(`${name}_${limit}`);
    const ranked = byPrecedence(named);
    const zero = mayBeZero ? ranked.find(({ wanted }) => wanted === prefix + ZERO) : undefined;
    let zeroName = prefix + ZERO;
    while (!this.#valueNames.isFree(withoutUnderscores(zeroName))) zeroName = zeroName.replace(ZERO, `VALUE_${ZERO}`);
    claim(zeroName);
    for (const each of ranked) if (each !== zero) each.name = claim(each.wanted);
    const values: Numbered[] = [
      { name: zeroName, number: 0, key: zero?.key ?? '', member: zero?.member },
      ...named
        .filter((each) => each !== zero)
        .map(({ member, key, name: valueName }) => ({ name: valueName, number: numberOf(member), key, member })),
    ];
    checkNumbers(values, this.reporter);
    const definition: Enum = { kind: 'enum', name, package: this.home, doc, values };
    this.definitions.push(definition);
    return definition;
  }

  #shapeOfField({ type, optional, defaultValue }: idl.Field): Shape {
    if (!optional && defaultValue === undefined) return this.#shapeOf(type);
    // A collection that is empty by default need not tell "empty" from "unset".
    const isEmptyByDefault = typeof defaultValue === 'object' && defaultValue.length === 0;
    if (isEmptyByDefault && idl.underlying(type).kind !== 'nullable') return this.#shapeOf(type);
    return { form: 'optional', element: this.#elementOf(type) };
  }

  #shapeOf(type: idl.Type): Shape {
    const actual = idl.underlying(type);
    if (scalarOf(actual)) return { form: 'single', element: this.#elementOf(type) };
    if (actual.kind === 'nullable') return { form: 'nullable', element: this.#elementOf(actual.element) };
    if ('element' in actual) return { form: 'list', element: this.#elementOf(actual.element) };
    if (actual.kind === 'map') return this.#shapeOfMap(actual);
    if (actual.kind === 'named' && actual.declaration.kind === 'bitmask') {
      return { form: 'flags', element: this.#declared(actual.declaration) };
    }
    return { form: 'single', element: this.#elementOf(type) };
  }

  #shapeOfMap(map: Extract<idl.Type, { kind: 'map' }>): Shape {
    const fields = (): Entry['fields'] => [
      { form: 'single', element: this.#elementOf(map.key), name: 'key', key: 'key', number: 1 },
      { form: 'single', element: this.#elementOf(map.value), name: 'value', key: 'value', number: 2 },
    ];
    const key = scalarOf(idl.underlying(map.key));
    if (key && !['float', 'double', 'bytes'].includes(key.name)) {
      return { form: 'map', element: { kind: 'entry', fields: fields() } };
    }
    return { form: 'pairs', element: this.#helper(map, 'entry', () => [...fields()]) };
  }

  /** What stands for a type where there is room for exactly one value. */
  #elementOf(type: idl.Type): Element {
    const actual = idl.underlying(type);
    const scalar = scalarOf(actual);
    if (scalar) return scalar;
    if (actual.kind === 'any') return builtIn('Value');
    if (actual.kind === 'unusable') return builtIn('Unsendable');
    if (actual.kind === 'named' && actual.declaration.kind !== 'bitmask') return this.#declared(actual.declaration);
    const name = actual.kind === 'nullable' ? 'value' : 'values';
    return this.#helper(type, 'wrapper', () => [{ ...this.#shapeOf(actual), name, key: name, number: 1 }]);
  }

  #helper(type: idl.Type, role: 'wrapper' | 'entry', fieldsOf: () => Field[]): Message {
    const key = role + titleOf(type, (declaration) => `(${idl.scopedName(declaration)})`);
    const known = this.#helpers.get(key);
    if (known) return known;
    const name = this.names.claim(titleOf(type, declaredName) + (role === 'entry' ? 'Entry' : ''));
    const doc = type.kind === 'named' && type.declaration.kind === 'typedef' ? type.declaration.doc : [];
    const helper = this.message(name, doc, role, fieldsOf);
    this.#helpers.set(key, helper);
    return helper;
  }

  #declared(declaration: idl.Declaration): Message | Enum {
    const definition = this.definitionOf.get(declaration);
    if (!definition) throw new Error(`${declaration.name} is used, but is not among the model's declarations.`);
    return definition;
  }
}
