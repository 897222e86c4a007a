import { scopedName } from '../model.js';
import type { Declaration, Enum, Exception, Interface, Struct, Typedef } from '../model.js';
import type { FileContext } from './file-context.js';
import { exportName, ROLES } from './names.js';
import { methodTable, roleType } from './roles.js';
import { block, braces, documented, indent, list } from './text.js';

const INLINE_UNION_COLUMNS = 80;

/** The code for one declaration. Pieces are computed only in dialects that print them, since each may add an import. */
export function emitDeclaration(declaration: Declaration, file: FileContext): string {
  const local = file.nameOf(declaration);
  const exported = exportName(declaration);
  const code = codeOf(declaration, file);
  return local === exported ? code : `${code}\nexport { ${local} as ${exported} };`;
}

function codeOf(declaration: Declaration, file: FileContext): string {
  if (declaration.kind === 'exception') return exceptionClass(declaration, file);
  if (declaration.kind === 'interface') return interfaceCode(declaration, file);

  const value = constant(declaration, file, {
    type: () => `${file.runtime('WireType')}<${file.nameOf(declaration)}>`,
    value: () => wireValue(declaration, file),
  });
  if (file.dialect === 'js') return documented(declaration.doc, value);
  return `${documented(declaration.doc, exportKeyword(declaration, file) + dataType(declaration, file))}\n${value}`;
}

function dataType(declaration: Struct | Enum | Typedef, file: FileContext): string {
  const name = file.nameOf(declaration);
  switch (declaration.kind) {
    case 'typedef':
      return `type ${name} = ${file.typeOf(declaration.type)};`;
    case 'struct':
      if (declaration.fields.length === 0) return `type ${name} = ${file.objectType([])};`;
      return `interface ${name} ${block(file.properties(declaration.fields), ';')}`;
    case 'enum': {
      const { members } = declaration;
      const inline = members.map((member) => `'${member.name}'`).join(' | ');
      if (inline.length <= INLINE_UNION_COLUMNS && members.every(({ doc }) => doc.length === 0)) {
        return `type ${name} = ${inline};`;
      }
      return `type ${name} =\n${indent(members.map((each) => documented(each.doc, `| '${each.name}'`)).join('\n'))};`;
    }
  }
}

function wireValue(declaration: Struct | Enum | Typedef, file: FileContext): string {
  if (declaration.kind === 'typedef') return file.wireOf(declaration.type);
  const wire = file.runtime('wire');
  const id = `'${scopedName(declaration)}'`;
  if (declaration.kind === 'enum') {
    return list(
      `${wire}.enumeration(${id}, [`,
      declaration.members.map(({ name }) => `'${name}'`),
      '])',
    );
  }
  const typeArgument = file.dialect === 'ts' ? `<${file.nameOf(declaration)}>` : '';
  return `${wire}.struct${typeArgument}(${id}, ${block(file.wireProperties(declaration.fields), ',')})`;
}

function exceptionClass(declaration: Exception, file: FileContext): string {
  const { dialect } = file;
  const { fields } = declaration;
  const name = file.nameOf(declaration);
  const empty = fields.length === 0;
  const undocumented = fields.map((field) => ({ ...field, doc: [] }));
  const members: string[] = [];

  if (dialect === 'd.ts') {
    const shape = file.objectType(undocumented);
    members.push(`static readonly type: ReturnType<typeof ${file.runtime('wire')}.struct<${shape}>>;`);
    members.push(...file.properties(fields, 'readonly ').map((property) => `${property};`));
    members.push(`constructor(fields${empty ? '?' : ''}: ${shape});`);
  } else {
    const type = `${file.runtime('wire')}.struct('${scopedName(declaration)}', ${braces(file.wireProperties(fields), ',')})`;
    members.push(`static ${dialect === 'ts' ? 'readonly ' : ''}type = ${type};`);
    // Without `declare`, a class field would reset what the base class has assigned.
    if (dialect === 'ts') members.push(...file.properties(fields, 'declare readonly ').map((each) => `${each};`));
    const parameter = name === 'fields' ? 'fields$' : 'fields';
    const annotation = dialect === 'ts' ? `: ${file.objectType(undocumented)}` : '';
    const body = block([`super(${name}.type, ${parameter})`], ';');
    members.push('', `constructor(${parameter}${annotation}${empty ? ' = {}' : ''}) ${body}`);
  }
  const head = `${valueKeywords(declaration, file)}class ${name} extends ${file.runtime('DeclaredException')}`;
  return documented(declaration.doc, `${head} ${block(members, '')}`);
}

function interfaceCode(declaration: Interface, file: FileContext): string {
  const roles = ROLES.map((role) => exportName(declaration) + role);
  const descriptor = constant(declaration, file, {
    // In `ts` the type arguments of the call say the same.
    type: file.dialect === 'ts' ? undefined : () => `${file.runtime('InterfaceDescriptor')}<${roles.join(', ')}>`,
    value: () => {
      const callee = file.runtime('defineInterface') + (file.dialect === 'ts' ? `<${roles.join(', ')}>` : '');
      const id = `'${scopedName(declaration)}'`;
      const table = methodTable(declaration, file);
      return file.dialect === 'ts' ? list(`${callee}(`, [id, table], ')') : `${callee}(${id}, ${table})`;
    },
  });
  const types = file.dialect === 'js' ? [] : ROLES.map((role) => roleType(declaration, role, file));
  return [...types, documented(declaration.doc, descriptor)].join('\n\n');
}

function constant(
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

/** A declaration that goes by another name inside the file is exported by a separate statement. */
function exportKeyword(declaration: Declaration, file: FileContext): string {
  return file.nameOf(declaration) === exportName(declaration) ? 'export ' : '';
}
