// Writes a schema as `.proto` files, laid out as `buf format` would.
import { generatedFrom, type Output } from '../emit/emitter.js';
import { commentText, indent } from '../emit/text.js';
import type { Doc } from '../model.js';
import { builtInFiles } from './built-ins.js';
import { entryName } from './names.js';
import { constantRemark } from './remarks.js';
import { fullName, importsOf, ONEOF } from './schema.js';
import type { Element, Entry, Enum, Field, File, Message, Schema, Service } from './schema.js';

const NUMBERS_NOTE =
  '// Each number comes from a name, or from its @id, so it stays the same when other fields change.';

const LABELS: Readonly<Record<Field['form'], string>> = {
  single: '',
  case: '',
  map: '',
  optional: 'optional ',
  nullable: 'optional ',
  list: 'repeated ',
  flags: 'repeated ',
  pairs: 'repeated ',
};

export function printSchema({ files }: Schema): Output[] {
  const innerParts = new Set(files.flatMap(({ name }) => name.split('.').slice(1)));
  const printed = files.map((file) => ({ path: file.path, text: new Printer(file, innerParts).print() }));
  return [...printed, ...builtInFiles()];
}

/**
 * gRPC's plugins copy the comments of a file and of its services into Python's docstrings and C++'s line comments, which
 * quotes and backslashes could end or extend. The one for C++ also reads `$` as the start of a variable, and crashes.
 */
function forPlugins(line: string): string {
  return line
    .replace(/[\\$]/g, '$&$&')
    .replace(/"(?="")/g, '" ')
    .replace(/\\\s*$/, '\\.');
}

function comment(doc: Doc): string[] {
  return doc.map((line) => `// ${commentText(line)}`.trimEnd());
}

function block(comments: readonly string[], head: string, lines: readonly string[]): string {
  const body = lines.length === 0 ? '{}' : `{\n${indent(lines.join('\n'))}\n}`;
  return [...comments, `${head} ${body}`].join('\n');
}

class Printer {
  /** `innerParts` has every part but the first of every package's name. */
  constructor(
    private readonly file: File,
    private readonly innerParts: ReadonlySet<string>,
  ) {}

  print(): string {
    const { name, doc, declarations, constants, services, definitions } = this.file;
    const sections = [
      [forPlugins(generatedFrom(declarations)), NUMBERS_NOTE],
      ['syntax = "proto3";'],
      [...comment(doc), `package ${name};`],
      importsOf(this.file).map((path) => `import "${path}";`),
      constants.flatMap((constant) => comment([...constant.doc, constantRemark(constant)])),
      ...services.map((service) => [this.#service(service)]),
      ...definitions.map((each) => [each.kind === 'enum' ? this.#enum(each) : this.#message(each)]),
    ];
    return `${sections.flatMap((lines) => (lines.length === 0 ? [] : lines.join('\n'))).join('\n\n')}\n`;
  }

  #service({ name, doc, rpcs }: Service): string {
    const inScope = new Set(rpcs.map((rpc) => rpc.name));
    const lines = rpcs.flatMap((rpc) => {
      const response = (rpc.isRollCall ? 'stream ' : '') + this.#type(rpc.response, inScope);
      return [
        ...comment(rpc.doc).map(forPlugins),
        `rpc ${rpc.name}(${this.#type(rpc.request, inScope)}) returns (${response});`,
      ];
    });
    return block(comment(doc).map(forPlugins), `service ${name}`, lines);
  }

  #enum({ name, doc, values }: Enum): string {
    const lines = values.flatMap((value) => [...comment(value.member?.doc ?? []), `${value.name} = ${value.number};`]);
    return block(comment(doc), `enum ${name}`, lines);
  }

  #message({ name, doc, fields }: Message): string {
    const inScope = new Set(fields.flatMap((field) => (field.form === 'map' ? entryName(field.name) : [])));
    const linesOf = (field: Field): string[] => {
      const declaration = `${LABELS[field.form]}${this.#type(field.element, inScope)} ${field.name} = ${field.number};`;
      return [
        ...comment(field.member?.doc ?? []),
        declaration + (field.remark ? ` // ${commentText(field.remark)}` : ''),
      ];
    };
    const cases = fields.filter(({ form }) => form === 'case');
    const lines = fields.flatMap((field) => {
      if (field.form !== 'case') return linesOf(field);
      return field === cases[0] ? block([], `oneof ${ONEOF}`, cases.flatMap(linesOf)) : [];
    });
    return block(comment(doc), `message ${name}`, lines);
  }

  /** protoc looks for a name from the innermost scope outwards, so one that something nearer may hide starts with a dot. */
  #type(element: Element | Entry, inScope: ReadonlySet<string>): string {
    if (element.kind === 'scalar') return element.name;
    if (element.kind === 'entry') {
      return `map<${element.fields.map((field) => this.#type(field.element, inScope)).join(', ')}>`;
    }
    const isLocal = element.package.name === this.file.name;
    const name = isLocal ? element.name : fullName(element);
    const [first = ''] = name.split('.');
    return (isLocal ? inScope : this.innerParts).has(first) ? `.${fullName(element)}` : name;
  }
}
