import {
  type Bitfield,
  type Constant,
  type Declaration,
  type Exception,
  type Interface,
  isPrimitive,
  type Named,
  scopedName,
  type TypeDeclaration,
  type Union,
  type UnionCase,
} from '../model.js';
import { allowsOmissions, selectorsOf, soleUnlabelled, unlabelledValues } from '../omissions.js';
import type { FileContext } from './file-context.js';
import { block, braces, documented, exportName, indent, INPUT, list, quoted, ROLES } from './text.js';
import { methodTable, roleType } from './roles.js';
import {
  keyOf,
  limited,
  literal,
  objectType,
  type Passage,
  properties,
  typeOf,
  wireOf,
  wireProperties,
} from './types.js';

function exceptionCode(declaration: Exception, file: FileContext): string {
  const head = `${file.valueKeywords(declaration)}class ${file.nameOf(declaration)}`;
  const body = block(membersOf(declaration, file), '');
  return documented(declaration.doc, `${head} extends ${file.runtime('DeclaredException')} ${body}`);
}

function membersOf(declaration: Exception, file: FileContext): string[] {
  const { dialect } = file;
  const { fields } = declaration;
  // To TypeScript, `{}` has a `valueOf` of the wrong type.
  const needsNothing = fields.every(
    ({ name, optional, defaultValue }) => (optional || defaultValue !== undefined) && !(name in Object.prototype),
  );
  const undocumented = fields.map((field) => ({ ...field, doc: [] }));
  const shape = dialect === 'js' ? '' : objectType(undocumented, file, 'sent');
  const declared = (modifiers: string): string[] =>
    properties(fields, file, 'held', modifiers).map((each) => `${each};`);
  if (dialect === 'd.ts') {
    const type = `static readonly type: ${file.runtime('StructType')}<${shape}>;`;
    return [type, ...declared('readonly '), `constructor(fields${needsNothing ? '?' : ''}: ${shape});`];
  }
  const name = file.nameOf(declaration);
  const table = braces(wireProperties(fields, file), ',');
  const parameter = name === 'fields' ? 'fields$' : 'fields';
  const body = block([`super(${name}.type, ${parameter})`], ';');
  return [
    `static ${dialect === 'ts' ? 'readonly ' : ''}type = ${file.runtime('wire')}.struct(${quoted(scopedName(declaration))}, ${table});`,
    // Without `declare`, a class field would reset what the base class has assigned.
    ...(dialect === 'ts' ? declared('declare readonly ') : []),
    '',
    `constructor(${parameter}${shape && `: ${shape}`}${needsNothing ? ' = {}' : ''}) ${body}`,
  ];
}

const CASE_COLUMNS = 96;

/** What follows the `=` of a union's type: an object for each member, and one for none if that can be. */
function unionType(union: Union, file: FileContext, passage: Passage): string {
  const { cases, discriminator } = union;
  const selector = (member: UnionCase | undefined): string => {
    const values = selectorsOf(union, member);
    const type = values?.every((value) => typeof value !== 'object')
      ? values.map((value) => literal(value, discriminator)).join(' | ') || 'never'
      : typeOf(discriminator, file);
    return `discriminator${passage === 'sent' && values?.length === 1 ? '?' : ''}: ${type}`;
  };
  const variant = (members: readonly string[]): string => `| ${braces(members, ';', CASE_COLUMNS)}`;

  const variants = cases.map((member) => {
    const value = typeOf(member.type, file, passage);
    return documented(member.doc, variant([`kind: ${quoted(member.name)}`, selector(member), `value: ${value}`]));
  });
  if (!cases.some(({ isDefault }) => isDefault) && unlabelledValues(union)?.length !== 0) {
    variants.push(variant(['kind: null', selector(undefined)]));
  }
  return `\n${indent(variants.join('\n'))}`;
}

/** The table that describes a union's members to the runtime. */
function caseTable({ cases, discriminator }: Union, file: FileContext): string {
  const entries = cases.map(({ name, type, labels, isDefault }) => {
    const parts = [
      list(
        'labels: [',
        labels.map((label) => literal(label, discriminator)),
        ']',
      ),
      ...(isDefault ? ['isDefault: true'] : []),
      `type: ${wireOf(type, file)}`,
    ];
    return `${keyOf(name)}: ${braces(parts, ',', CASE_COLUMNS)}`;
  });
  return block(entries, ',');
}

const INLINE_UNION_COLUMNS = 80;

/** The code for one declaration. Pieces are computed only in dialects that print them, since each may add an import. */
export function emitDeclaration(declaration: Declaration, file: FileContext): string {
  const code = codeOf(declaration, file);
  file.markDefined(declaration);
  if (file.isExportedInPlace(declaration)) return code;
  return `${code}\nexport { ${file.nameOf(declaration)} as ${exportName(declaration)} };`;
}

function codeOf(declaration: Declaration, file: FileContext): string {
  if (declaration.kind === 'const') return documented(declaration.doc, constantCode(declaration, file));
  if (declaration.kind === 'exception') return exceptionCode(declaration, file);
  if (declaration.kind === 'interface') return interfaceCode(declaration, file);

  const value = binding(declaration, file, {
    type: () => `${file.runtime('WireType')}<${file.nameOf(declaration)}>`,
    value: () => wireValue(declaration, file),
  });
  if (file.dialect === 'js') return documented(declaration.doc, value);
  const types = [documented(declaration.doc, file.exportKeyword(declaration) + dataType(declaration, file, 'held'))];
  if (allowsOmissions(declaration)) types.push(inputType(declaration, file));
  return [...types, value].join('\n');
}

function inputType(declaration: TypeDeclaration, file: FileContext): string {
  const [local, name] = [file.nameOf(declaration, INPUT), exportName(declaration)];
  const doc = [`\`${name}\` as a sender may give it.`];
  const code = dataType(declaration, file, 'sent');
  if (file.isExportedInPlace(declaration, INPUT)) return documented(doc, `export ${code}`);
  return `${documented(doc, code)}\nexport type { ${local} as ${name}${INPUT} };`;
}

function constantCode(declaration: Constant, file: FileContext): string {
  const { type, value } = declaration;
  const text = literal(value, type);
  const hasLiteralType = typeof value === 'number' ? Number.isFinite(value) : typeof value !== 'object';
  // Left to infer it, TypeScript lets a constant stand for a union's label.
  if (hasLiteralType) return `${file.valueKeywords(declaration)}const ${file.nameOf(declaration)} = ${text};`;
  return binding(declaration, file, { type: () => typeOf(type, file), value: () => text });
}

function dataType(declaration: TypeDeclaration, file: FileContext, passage: Passage): string {
  const name = file.nameOf(declaration, passage === 'sent' ? INPUT : '');
  switch (declaration.kind) {
    case 'typedef':
      return `type ${name} = ${typeOf(declaration.type, file, passage)};`;
    case 'struct':
    case 'bitset':
      if (declaration.fields.length === 0) return `type ${name} = ${objectType([], file, 'held')};`;
      return `interface ${name} ${block(properties(declaration.fields, file, passage), ';')}`;
    case 'union':
      return `type ${name} =${unionType(declaration, file, passage)};`;
    case 'enum': {
      const members = choiceOf(declaration.members);
      return `type ${name} =${members.includes('\n') ? '' : ' '}${members};`;
    }
    case 'bitmask': {
      const flags = choiceOf(declaration.flags);
      return `type ${name} = Set<${flags}${flags.includes('\n') ? '\n' : ''}>;`;
    }
  }
}

/** `'A' | 'B'`, or a line for each, starting with a line end. */
function choiceOf(members: readonly Named[]): string {
  const inline = members.map(({ name }) => quoted(name)).join(' | ') || 'never';
  if (inline.length <= INLINE_UNION_COLUMNS && members.every(({ doc }) => doc.length === 0)) return inline;
  return `\n${indent(members.map(({ name, doc }) => documented(doc, `| ${quoted(name)}`)).join('\n'))}`;
}

function wireValue(declaration: TypeDeclaration, file: FileContext): string {
  if (declaration.kind === 'typedef') return wireOf(declaration.type, file);
  const wire = file.runtime('wire');
  const id = quoted(scopedName(declaration));
  const typeArgument = file.dialect === 'ts' ? `<${file.nameOf(declaration)}>` : '';
  const namesOf = (members: readonly Named[]): string[] => members.map(({ name }) => quoted(name));
  switch (declaration.kind) {
    case 'enum': {
      const { members, fallback } = declaration;
      return list(`${wire}.enumeration(${id}, [`, namesOf(members), fallback ? `], ${quoted(fallback)})` : '])');
    }
    case 'bitmask':
      return list(`${wire}.bitmask(${id}, [`, namesOf(declaration.flags), '])');
    case 'struct':
      return `${wire}.struct${typeArgument}(${id}, ${block(wireProperties(declaration.fields, file), ',')})`;
    case 'bitset': {
      const fields = declaration.fields.map(
        (field) => `${keyOf(field.name)}: ${limited(`${wire}.${bitfieldWire(field)}`, field.type, file)}`,
      );
      return `${wire}.struct${typeArgument}(${id}, ${block(fields, ',')})`;
    }
    case 'union': {
      const { discriminator } = declaration;
      const sole = soleUnlabelled(declaration);
      const rest = sole === undefined ? '' : `, ${literal(sole, discriminator)}`;
      return `${wire}.union${typeArgument}(${id}, ${wireOf(discriminator, file)}, ${caseTable(declaration, file)}${rest})`;
    }
  }
}

function bitfieldWire({ type, bits }: Bitfield): string {
  if (isPrimitive(type, 'boolean')) return 'boolean';
  return isPrimitive(type, 'longLong') || isPrimitive(type, 'unsignedLongLong') ? `bigBits(${bits})` : `bits(${bits})`;
}

function interfaceCode(declaration: Interface, file: FileContext): string {
  const roles = `<${ROLES.map((role) => file.nameOf(declaration, role)).join(', ')}>`;
  const descriptor = binding(declaration, file, {
    // In `ts` the type arguments of the call say the same.
    type: file.dialect === 'ts' ? undefined : () => file.runtime('InterfaceDescriptor') + roles,
    value: () => {
      const callee = file.runtime('defineInterface');
      const args = [quoted(scopedName(declaration)), methodTable(declaration, file), ...traitsOf(declaration, file)];
      return file.dialect === 'ts' ? list(`${callee}${roles}(`, args, ')') : `${callee}(${args.join(', ')})`;
    },
  });
  const types = file.dialect === 'js' ? [] : ROLES.map((role) => roleType(declaration, role, file));
  return [...types, documented(declaration.doc, descriptor)].join('\n\n');
}

/** The last argument of `defineInterface`, if it needs one. */
function traitsOf({ bases, unusable }: Interface, file: FileContext): string[] {
  const traits = [
    ...(bases.length > 0
      ? [
          list(
            'extends: [',
            bases.map((base) => file.nameOf(base)),
            ']',
          ),
        ]
      : []),
    ...(unusable === undefined ? [] : ['local: true']),
  ];
  return traits.length > 0 ? [braces(traits, ',')] : [];
}

function binding(
  declaration: Declaration,
  file: FileContext,
  parts: { type?: () => string; value: () => string },
): string {
  const type = parts.type && file.dialect !== 'js' ? `: ${parts.type()}` : '';
  const value = file.dialect === 'd.ts' ? '' : ` = ${parts.value()}`;
  return `${file.valueKeywords(declaration)}const ${file.nameOf(declaration)}${type}${value};`;
}
