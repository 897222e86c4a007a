import type { ByteWriter } from '../base/bytes.js';
import { EsperantoError, quote } from '../base/errors.js';
import type { Priority } from '../base/pipe.js';
import { defineField, Fields, type FieldTypes, refusal, ValueReader } from './values/codec.js';
import type { StructType, WireType } from './values/wire.js';

const RETURN_VALUE = 'returnValue';

/** The base of the classes that IDL exceptions compile to. */
export class DeclaredException extends Error {
  constructor(type: StructType<unknown>, fields: object = {}) {
    if (typeof fields !== 'object' || fields === null) {
      const names = [...type.fields.types.keys()].join(', ');
      throw new EsperantoError(
        'invalid_argument',
        `${type.name} was given ${quote(fields)}. It takes one object: { ${names} }.`,
      );
    }
    const absent: string[] = [];
    const entries = [...type.fields.types].flatMap(([name, { whenAbsent }]): [string, unknown][] => {
      const isInherited = name in Object.prototype && !Object.hasOwn(fields, name);
      const given: unknown = isInherited ? undefined : Reflect.get(fields, name);
      if (given === undefined) absent.push(name);
      const value = given === undefined ? whenAbsent?.() : given;
      return value === undefined ? [] : [[name, value]];
    });
    try {
      type.fields.checkSpelling(fields, absent);
    } catch (thrown) {
      throw refusal(`Bad ${type.name}`, thrown);
    }
    const details = entries.map(([name, value]) => `${name}: ${quote(value)}`).join(', ');
    super(details === '' ? type.name : `${type.name} (${details})`);
    const name = type.name.slice(type.name.lastIndexOf('.') + 1);
    Object.defineProperty(this, 'name', { value: name, writable: true, configurable: true });
    for (const [field, value] of entries) defineField(this, field, value);
  }
}

export interface ExceptionClass {
  readonly type: StructType<unknown>;
  new (fields: never): object;
}

export type MethodKind = 'reqres' | 'oneway' | 'notify' | 'solres';

export interface MethodDefinition {
  readonly kind: MethodKind;
  /** An `inout` parameter stands both here and in `out`. */
  readonly in?: FieldTypes;
  readonly out?: FieldTypes;
  readonly returns?: WireType<unknown>;
  readonly raises?: readonly ExceptionClass[];
  /** From `@lease`. */
  readonly leaseMs?: number | undefined;
  /** From `@priority`. */
  readonly priority?: Priority | undefined;
}

/**
 * Turns the values of one method into bodies and back. Writers append with no length prefix; after a throw the caller
 * discards what they wrote. A value that does not fit is `invalid_argument`; bytes that do not parse, `MalformedError`.
 */
export interface Method {
  readonly name: string;
  /** The interface that declares it, under whose name it travels, whichever derived interface is in use. */
  readonly interfaceName: string;
  readonly kind: MethodKind;
  /** How long a call may wait to start unless its `lease` option says otherwise. Undefined without `@lease`. */
  readonly leaseMs: number | undefined;
  /** That of a call whose options give none. Undefined without `@priority`. */
  readonly priority: Priority | undefined;
  /** The `in` and `inout` parameters. */
  readonly parameters: ReadonlyMap<string, WireType<unknown>>;
  /** The return value, and the `out` and `inout` parameters. */
  readonly results: ReadonlyMap<string, WireType<unknown>>;
  writeArguments(writer: ByteWriter, args: unknown): void;
  readArguments(body: Uint8Array): Record<string, unknown>;
  writeResult(writer: ByteWriter, result: unknown): void;
  readResult(body: Uint8Array): unknown;
  /** Returns the exception's scoped name. Writes nothing if the method does not declare what was thrown. */
  writeException(writer: ByteWriter, thrown: unknown): string | undefined;
  /** Undefined if the method does not declare an exception of that name. */
  readException(scopedName: string, body: Uint8Array): Error | undefined;
}

/** What `serve`, `stub` and `listen` need to know of a compiled interface. */
export interface InterfaceDescriptor<StubC = unknown, SkelS = unknown, StubS = unknown, SkelC = unknown> {
  readonly name: string;
  /** The names of all the interfaces that it inherits, directly or not. */
  readonly ancestors: readonly string[];
  /** Its own and those that it inherits. */
  readonly methods: ReadonlyMap<string, Method>;
  /** A `local` interface has no peers. */
  readonly isLocal: boolean;
  /** Never set: it carries the four roles for type inference. */
  readonly roles?: { readonly stubC: StubC; readonly skelS: SkelS; readonly stubS: StubS; readonly skelC: SkelC };
}

export interface InterfaceOptions {
  readonly extends?: readonly InterfaceDescriptor[];
  readonly local?: boolean;
}

function writeBody(fields: Fields, subject: string, writer: ByteWriter, record: unknown): void {
  try {
    fields.write(writer, record, 0);
  } catch (thrown) {
    throw refusal(subject, thrown);
  }
}

function readBody(fields: Fields, subject: string, body: Uint8Array): Record<string, unknown> {
  try {
    return fields.read(new ValueReader(body), body.length, 0);
  } catch (thrown) {
    throw refusal(subject, thrown);
  }
}

function defineMethod(interfaceName: string, name: string, definition: MethodDefinition): Method {
  const { kind, out = {}, returns, raises = [], leaseMs, priority } = definition;
  const fullName = `${interfaceName}.${name}`;
  if (returns !== undefined && Object.hasOwn(out, RETURN_VALUE)) {
    throw new EsperantoError(
      'invalid_argument',
      `${fullName} returns a value and has an out parameter called ${RETURN_VALUE}. Rename the parameter.`,
    );
  }
  const inputs = new Fields(definition.in ?? {});
  const outputs = new Fields(returns === undefined ? out : { [RETURN_VALUE]: returns, ...out });
  const hasOuts = Object.keys(out).length > 0;
  const needsArguments = [...inputs.types.values()].some((type) => type.whenAbsent === undefined);
  const badArguments = `Bad arguments for ${fullName}`;
  const badResult = `Bad result from ${fullName}`;
  return {
    name,
    interfaceName,
    kind,
    leaseMs,
    priority,
    parameters: inputs.types,
    results: outputs.types,
    writeArguments(writer, args) {
      writeBody(inputs, badArguments, writer, args === undefined && !needsArguments ? {} : args);
    },
    readArguments: (body) => readBody(inputs, badArguments, body),
    writeResult(writer, result) {
      writeBody(outputs, badResult, writer, hasOuts ? result : { [RETURN_VALUE]: result });
    },
    readResult(body) {
      const record = readBody(outputs, badResult, body);
      return hasOuts ? record : record[RETURN_VALUE];
    },
    writeException(writer, thrown) {
      const type = raises.find((declared) => thrown instanceof declared)?.type;
      if (type === undefined) return undefined;
      // The copy lacks the `message` and `name` that every error has, which are not fields that were left out.
      writeBody(type.fields, `Bad ${type.name} from ${fullName}`, writer, Object.assign({ __proto__: null }, thrown));
      return type.name;
    },
    readException(scopedName, body) {
      const declared = raises.find(({ type }) => type.name === scopedName);
      if (declared === undefined) return undefined;
      const fields = readBody(declared.type.fields, `Bad ${scopedName} from ${fullName}`, body);
      const exception: unknown = Reflect.construct(declared, [fields]);
      return exception instanceof Error ? exception : undefined;
    },
  };
}

/** By full name. Of several versions in one process, the last to be defined. */
const defined = new Map<string, Method>();

export function definedMethod(fullName: string): Method | undefined {
  return defined.get(fullName);
}

/** Called by generated code, once for each interface. */
export function defineInterface<StubC = unknown, SkelS = unknown, StubS = unknown, SkelC = unknown>(
  name: string,
  methods: Readonly<Record<string, MethodDefinition>>,
  { extends: bases = [], local = false }: InterfaceOptions = {},
): InterfaceDescriptor<StubC, SkelS, StubS, SkelC> {
  const inherited = bases.flatMap((base) => [...base.methods.values()]);
  const own = Object.entries(methods).map(([key, method]) => defineMethod(name, key, method));
  for (const method of own) defined.set(`${name}.${method.name}`, method);
  const all = new Map<string, Method>();
  for (const method of [...inherited, ...own]) {
    const rival = all.get(method.name)?.interfaceName ?? method.interfaceName;
    if (rival !== method.interfaceName) {
      throw new EsperantoError(
        'invalid_argument',
        `${name} gets ${method.name} from both ${rival} and ${method.interfaceName}. Rename one of them.`,
      );
    }
    all.set(method.name, method);
  }
  const ancestors = [...new Set(bases.flatMap((base) => [base.name, ...base.ancestors]))];
  return { name, ancestors, methods: all, isLocal: local };
}
