import { isPrimitive, scopedName } from '../model.js';
import type { Bitfield, Constant, Declaration, Exception, Interface, Named, TypeDeclaration } from '../model.js';
import type { FileContext } from './file-context.js';
import { exportName, ROLES } from './names.js';
import { methodTable, roleType } from './roles.js';
import { block, braces, documented, indent, list, quoted } from './text.js';
import { keyOf, literal, objectType, properties, typeOf, wireOf, wireProperties } from './types.js';
import { caseTable, unionType } from './unions.js';

const INLINE_UNION_COLUMNS = 80;
/** Every `Error` has these, so an exception has them even where its field of that name is optional. */
const ERROR_PROPERTIES = ['name', 'message'];

/** The code for one declaration. Pieces are computed only in dialects that print them, since each may add an import. */
export function emitDeclaration(declaration: Declaration, file: FileContext): string {
  const code = codeOf(declaration, file);
  file.markDefined(declaration);
  if (file.isExportedInPlace(declaration)) return code;
  return `${code}\nexport { ${file.nameOf(declaration)} as ${exportName(declaration)} };`;
}

function codeOf(declaration: Declaration, file: FileContext): string {
  if (declaration.kind === 'const') return documented(declaration.doc, constantCode(declaration, file));
  if (declaration.kind === 'exception') return exceptionClass(declaration, file);
  if (declaration.kind === 'interface') return interfaceCode(declaration, file);

  const value = binding(declaration, file, {
    type: () => `${file.runtime('WireType')}<${file.nameOf(declaration)}>`,
    value: () => wireValue(declaration, file),
  });
  if (file.dialect === 'js') return documented(declaration.doc, value);
  return `${documented(declaration.doc, exportKeyword(declaration, file) + dataType(declaration, file))}\n${value}`;
}

function constantCode(declaration: Constant, file: FileContext): string {
  const { type, value } = declaration;
  const text = literal(value, type);
  const hasLiteralType = typeof value === 'number' ? Number.isFinite(value) : typeof value !== 'object';
  // Left to infer it, TypeScript lets a constant stand for a union's label.
  if (hasLiteralType) return `${valueKeywords(declaration, file)}const ${file.nameOf(declaration)} = ${text};`;
  return binding(declaration, file, { type: () => typeOf(type, file), value: () => text });
}

function dataType(declaration: TypeDeclaration, file: FileContext): string {
  const name = file.nameOf(declaration);
  switch (declaration.kind) {
    case 'typedef':
      return `type ${name} = ${typeOf(declaration.type, file)};`;
    case 'struct':
    case 'bitset':
      if (declaration.fields.length === 0) return `type ${name} = ${objectType([], file, 'held')};`;
      return `interface ${name} ${block(properties(declaration.fields, file, 'held'), ';')}`;
    case 'union':
      return `type ${name} =${unionType(declaration, file)};`;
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
      const fields = declaration.fields.map((field) => `${keyOf(field.name)}: ${wire}.${bitfieldWire(field)}`);
      return `${wire}.struct${typeArgument}(${id}, ${block(fields, ',')})`;
    }
    case 'union':
      return `${wire}.union${typeArgument}(${id}, ${wireOf(declaration.discriminator, file)}, ${caseTable(declaration, file)})`;
  }
}

function bitfieldWire({ type, bits }: Bitfield): string {
  if (isPrimitive(type, 'boolean')) return 'boolean';
  return isPrimitive(type, 'longLong') || isPrimitive(type, 'unsignedLongLong') ? `bigBits(${bits})` : `bits(${bits})`;
}

function exceptionClass(declaration: Exception, file: FileContext): string {
  const { dialect } = file;
  const { fields } = declaration;
  const name = file.nameOf(declaration);
  const needsNothing = fields.every(({ optional, defaultValue }) => optional || defaultValue !== undefined);
  const undocumented = fields.map((field) => ({ ...field, doc: [] }));
  const shape = dialect === 'js' ? '' : objectType(undocumented, file, 'sent');
  const declared = (modifiers: string): string[] => {
    const held = fields.map((field) => (ERROR_PROPERTIES.includes(field.name) ? { ...field, optional: false } : field));
    return properties(held, file, 'held', modifiers).map((property) => `${property};`);
  };
  const typeMember = dialect === 'js' ? 'static type' : `static readonly type: ${file.runtime('StructType')}<${shape}>`;
  const members: string[] = [];

  if (dialect === 'd.ts') {
    members.push(
      `${typeMember};`,
      ...declared('readonly '),
      `constructor(fields${needsNothing ? '?' : ''}: ${shape});`,
    );
  } else {
    const table = braces(wireProperties(fields, file), ',');
    members.push(`${typeMember} = ${file.runtime('wire')}.struct(${quoted(scopedName(declaration))}, ${table});`);
    // Without `declare`, a class field would reset what the base class has assigned.
    if (dialect === 'ts') members.push(...declared('declare readonly '));
    const parameter = name === 'fields' ? 'fields$' : 'fields';
    const body = block([`super(${name}.type, ${parameter})`], ';');
    members.push('', `constructor(${parameter}${shape && `: ${shape}`}${needsNothing ? ' = {}' : ''}) ${body}`);
  }
  const head = `${valueKeywords(declaration, file)}class ${name} extends ${file.runtime('DeclaredException')}`;
  return documented(declaration.doc, `${head} ${block(members, '')}`);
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
  return `${valueKeywords(declaration, file)}const ${file.nameOf(declaration)}${type}${value};`;
}

function valueKeywords(declaration: Declaration, file: FileContext): string {
  return exportKeyword(declaration, file) + (file.dialect === 'd.ts' ? 'declare ' : '');
}

function exportKeyword(declaration: Declaration, file: FileContext): string {
  return file.isExportedInPlace(declaration) ? 'export ' : '';
}
