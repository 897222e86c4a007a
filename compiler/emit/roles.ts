// The four TypeScript views of an interface, and the table that describes its methods to the runtime.
import { formatDuration } from '../../shared/base/duration.js';
import { inputsOf, type Interface, type Method, type MethodKind, outputsOf } from '../model.js';
import type { FileContext } from './file-context.js';
import { block, braces, documented, exportName, list, type Role } from './text.js';
import { keyOf, objectType, typeOf, wireOf, wireProperties, type Passage } from './types.js';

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
  const members = ownMethods(declaration)
    .filter((method) => kinds.includes(method.kind))
    .map((method) => {
      const throws = method.raises.map((exception) => `@throws {${exportName(exception)}}`);
      const { leaseMs, priority } = method;
      const lease = leaseMs === undefined ? [] : [`By default a call may wait ${formatDuration(leaseMs)} to start.`];
      const urgency = priority === undefined ? [] : [`By default a call has the priority '${priority}'.`];
      return documented([...method.doc, ...lease, ...urgency, ...throws], signature(method, file));
    });
  const bases = declaration.bases.map((base) => file.nameOf(base, role)).join(', ');
  const head = `export interface ${file.nameOf(declaration, role)}${bases && ` extends ${bases}`}`;
  return documented([`${summary} in \`${name}\`.`], `${head} ${block(members, ';')}`);
}

export function methodTable(declaration: Interface, file: FileContext): string {
  const entries = ownMethods(declaration).map((method) => {
    // TypeScript expects `toString` to be that of every object, and so would widen its kind to `string`.
    const narrowing = file.dialect === 'ts' && method.name in Object.prototype ? ' as const' : '';
    const parts = [`kind: '${method.kind}'${narrowing}`, `in: ${braces(wireProperties(inputsOf(method), file), ',')}`];
    const outputs = outputsOf(method);
    if (outputs.length > 0) parts.push(`out: ${braces(wireProperties(outputs, file), ',')}`);
    if (method.returns) parts.push(`returns: ${wireOf(method.returns, file)}`);
    if (method.raises.length > 0)
      parts.push(
        list(
          'raises: [',
          method.raises.map((each) => file.nameOf(each)),
          ']',
        ),
      );
    if (method.leaseMs !== undefined) parts.push(`leaseMs: ${method.leaseMs}`);
    if (method.priority !== undefined) parts.push(`priority: '${method.priority}'${narrowing}`);
    return `${keyOf(method.name)}: ${braces(parts, ',', METHOD_ENTRY_COLUMNS)}`;
  });
  return block(entries, ',');
}

function stubSignature(method: Method, file: FileContext): string {
  const inputs = inputsOf(method);
  if (method.kind === 'notify')
    return `${keyOf(method.name)}: ${file.runtime('FleetMethod')}<${objectType(inputs, file, 'sent')}>`;
  const args = `args${inputs.length === 0 ? '?' : ''}: ${objectType(inputs, file, 'sent')}`;
  const options = file.runtime(method.kind === 'reqres' || method.kind === 'solres' ? 'CallOptions' : 'WriteOptions');
  const outcome = method.kind === 'solres' ? file.runtime('RollCall') : 'Promise';
  return signatureOf(
    method,
    [args, `options?: ${options}`],
    `${outcome}<${resultType(method, file, 'received') ?? 'void'}>`,
  );
}

function handlerSignature(method: Method, file: FileContext): string {
  const parameters = [`args: ${objectType(inputsOf(method), file, 'received')}`, `call: ${file.runtime('Call')}`];
  const result = resultType(method, file, 'sent');
  // `void | Promise<void>` would refuse `(args) => list.push(args)`.
  return signatureOf(method, parameters, result ? `${result} | Promise<${result}>` : 'unknown');
}

function signatureOf({ name }: Method, parameters: readonly string[], returns: string): string {
  // Unquoted, `new(...)` would declare a constructor.
  return list(`${name === 'new' ? "'new'" : name}(`, parameters, `): ${returns}`);
}

function resultType(method: Method, file: FileContext, passage: Passage): string | undefined {
  const { returns } = method;
  const outputs = outputsOf(method);
  if (outputs.length === 0) return returns && typeOf(returns, file, passage);
  return objectType(returns ? [{ name: 'returnValue', doc: [], type: returns }, ...outputs] : outputs, file, passage);
}

function ownMethods(declaration: Interface): Method[] {
  return declaration.methods.filter(({ declaredIn }) => declaredIn === declaration);
}
