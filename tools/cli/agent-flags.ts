// Reads the flags of `esperanto agent` that have parts.
import { create } from '@bufbuild/protobuf';
import { parseDuration } from '../../shared/base/duration.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { bytesIn } from '../../shared/base/sizes.js';
import { suggest } from '../../shared/base/spelling.js';
import {
  type ListenRequest,
  ListenRequestSchema,
  type ServeRequest,
  ServeRequestSchema,
} from '../../shared/protocol/gen/agent_pb.js';

/** A filter may have commas of its own, so it takes the rest. */
const ROLE = /^([^=]+)=([^@=]+)@([^,]+)(.*?)(?:,\s*where=(.*))?$/s;
const PROGRAM_OPTIONS = ['concurrency', 'pipelined', 'maxAttempts', 'service'];

export function serveRequestIn(text: string): ServeRequest {
  const example = 'arm=warehouse.Arm@unix:run/robot.sock';
  const { subject, program, valuesOf } = partsOf(text, '--serve', example, ['group']);
  return create(ServeRequestSchema, { ...program, name: subject, groups: valuesOf('group') });
}

export function listenRequestIn(text: string): ListenRequest {
  const example = 'hub@north/dispatch=warehouse.Dispatch@unix:run/robot.sock';
  const known = ['name', 'lease', 'threshold', 'where'];
  const { subject, program, valuesOf } = partsOf(text, '--listen-to', example, known);
  const [name, lease, threshold, where] = known.map((option) => valuesOf(option).at(-1));
  return create(ListenRequestSchema, {
    ...program,
    server: subject,
    name,
    where,
    leaseMs: lease === undefined ? undefined : parseDuration(lease, 'lease'),
    threshold: threshold === undefined ? undefined : numberIn(threshold, /^\d*\.?\d+$/, 'threshold', 'from 0 to 1'),
  });
}

export function limitsIn(pairs: readonly string[]): Record<string, number> {
  return Object.fromEntries(
    pairs.map((pair) => {
      const [name, value] = split(pair);
      if (name.endsWith('Ms')) return [name, parseDuration(value, name)];
      if (!name.endsWith('Bytes')) return [name, numberIn(value, /^\d+$/, name, 'without a unit')];
      if (Number.isNaN(bytesIn(value))) throw invalid(`${name} is ${quote(value)}. Give a size, like 64MiB.`);
      return [name, bytesIn(value)];
    }),
  );
}

interface Parts {
  readonly subject: string;
  readonly program: Pick<
    ServeRequest,
    'interface' | 'address' | 'concurrency' | 'pipelined' | 'maxAttempts' | 'service'
  >;
  readonly valuesOf: (option: string) => string[];
}

function partsOf(text: string, flag: string, example: string, further: readonly string[]): Parts {
  const [, subject, interfaceName = '', address = '', listed = '', where] = ROLE.exec(text) ?? [];
  if (subject === undefined) throw invalid(`${flag} is ${quote(text)}. Write it like ${example}.`);
  const options = listed.split(',').slice(1).map(split);
  if (where !== undefined) options.push(['where', where]);
  const known = [...PROGRAM_OPTIONS, ...further];
  for (const [name, value] of options) {
    if (!known.includes(name)) throw invalid(`${flag} has no option ${quote(name)}. ${suggest(name, known)}`);
    if (name === 'pipelined' && value !== '')
      throw invalid('pipelined takes no value. Give it alone, or leave it out.');
    if (name !== 'pipelined' && value === '') throw invalid(`${name} in ${flag} has no value. Write ${name}=VALUE.`);
  }
  const valuesOf = (option: string): string[] => options.flatMap(([name, value]) => (name === option ? [value] : []));
  const countOf = (option: string): number => {
    const count = valuesOf(option).at(-1);
    return count === undefined ? 0 : numberIn(count, /^[1-9]\d{0,8}$/, option, 'from 1 up');
  };
  const program = {
    interface: interfaceName.trim(),
    address,
    concurrency: countOf('concurrency'),
    maxAttempts: countOf('maxAttempts'),
    service: valuesOf('service').at(-1) ?? '',
    pipelined: valuesOf('pipelined').length > 0,
  };
  return { subject: subject.trim(), program, valuesOf };
}

function split(pair: string): [name: string, value: string] {
  const [name = '', ...value] = pair.split('=');
  return [name.trim(), value.join('=').trim()];
}

function numberIn(text: string, form: RegExp, name: string, range: string): number {
  if (form.test(text)) return Number(text);
  throw invalid(`${name} is ${quote(text)}. Give a number ${range}.`);
}
