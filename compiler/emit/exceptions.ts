import { scopedName, type Exception } from '../model.js';
import type { FileContext } from './file-context.js';
import { block, braces, documented, quoted } from './text.js';
import { objectType, properties, wireProperties } from './types.js';

export function exceptionCode(declaration: Exception, file: FileContext): string {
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
