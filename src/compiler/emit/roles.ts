// The four TypeScript views of an interface, and the table that describes its methods to the runtime.
import type { Interface, Method, MethodKind, Parameter } from '../model.js';
import type { FileContext } from './file-context.js';
import { exportName, type Role } from './names.js';
import { block, braces, documented, list } from './text.js';

const CLIENT_INITIATED: readonly MethodKind[] = ['reqres', 'oneway'];
const SERVER_INITIATED: readonly MethodKind[] = ['notify', 'solres'];
const METHOD_ENTRY_COLUMNS = 96;

interface View {
  readonly summary: string;
  readonly kinds: readonly MethodKind[];
  readonly signature: (method: Method, file: FileContext) => string;
}

const VIEWS: Record<Role, View> = {
  StubC: { summary: 'What a client calls', kinds: CLIENT_INITIATED, signature: stubSignature },
  SkelS: { summary: 'What a server implements', kinds: CLIENT_INITIATED, signature: handlerSignature },
  StubS: { summary: 'What a server calls', kinds: SERVER_INITIATED, signature: stubSignature },
  SkelC: { summary: 'What a client implements', kinds: SERVER_INITIATED, signature: handlerSignature },
};

export function roleType(declaration: Interface, role: Role, file: FileContext): string {
  const { summary, kinds, signature } = VIEWS[role];
  const name = exportName(declaration);
  const members = declaration.methods
    .filter((method) => kinds.includes(method.kind))
    .map((method) => {
      const throws = method.raises.map((exception) => `@throws {${exportName(exception)}}`);
      return documented([...method.doc, ...throws], signature(method, file));
    });
  return documented([`${summary} in \`${name}\`.`], `export interface ${name}${role} ${block(members, ';')}`);
}

export function methodTable({ methods }: Interface, file: FileContext): string {
  const entries = methods.map((method) => {
    const parts = [`kind: '${method.kind}'`, `in: ${braces(file.wireProperties(inputsOf(method)), ',')}`];
    const outputs = outputsOf(method);
    if (outputs.length > 0) parts.push(`out: ${braces(file.wireProperties(outputs), ',')}`);
    if (method.returns) parts.push(`returns: ${file.wireOf(method.returns)}`);
    if (method.raises.length > 0)
      parts.push(
        list(
          'raises: [',
          method.raises.map((each) => file.nameOf(each)),
          ']',
        ),
      );
    return `${method.name}: ${braces(parts, ',', METHOD_ENTRY_COLUMNS)}`;
  });
  return block(entries, ',');
}

function stubSignature(method: Method, file: FileContext): string {
  const inputs = inputsOf(method);
  const args = `args${inputs.length === 0 ? '?' : ''}: ${file.objectType(inputs)}`;
  const options = file.runtime(method.kind === 'reqres' || method.kind === 'solres' ? 'CallOptions' : 'WriteOptions');
  const outcome = method.kind === 'solres' ? file.runtime('RollCall') : 'Promise';
  return signatureOf(method, [args, `options?: ${options}`], `${outcome}<${resultType(method, file) ?? 'void'}>`);
}

function handlerSignature(method: Method, file: FileContext): string {
  const parameters = [`args: ${file.objectType(inputsOf(method))}`, `call: ${file.runtime('Call')}`];
  const result = resultType(method, file);
  // `void | Promise<void>` would refuse `(args) => list.push(args)`.
  return signatureOf(method, parameters, result ? `${result} | Promise<${result}>` : 'unknown');
}

function signatureOf({ name }: Method, parameters: readonly string[], returns: string): string {
  // Unquoted, `new(...)` would declare a constructor.
  return list(`${name === 'new' ? "'new'" : name}(`, parameters, `): ${returns}`);
}

function resultType(method: Method, file: FileContext): string | undefined {
  const { returns } = method;
  const outputs = outputsOf(method);
  if (outputs.length === 0) return returns && file.typeOf(returns);
  return file.objectType(returns ? [{ name: 'returnValue', doc: [], type: returns }, ...outputs] : outputs);
}

function inputsOf({ parameters }: Method): Parameter[] {
  return parameters.filter(({ direction }) => direction !== 'out');
}

function outputsOf({ parameters }: Method): Parameter[] {
  return parameters.filter(({ direction }) => direction !== 'in');
}
