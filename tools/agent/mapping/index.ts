// What the agent needs of compiled IDL: its gRPC services, and the conversion of their messages to a device's values.
import { create, toBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { type Any, AnySchema, type FileDescriptorProto } from '@bufbuild/protobuf/wkt';
import { grouped } from '../../../compiler/dependencies.js';
import { describeInterface, exceptionClass, Raised, type Stub } from '../../../compiler/descriptor.js';
import { formatDiagnostic, Reporter } from '../../../compiler/diagnostics.js';
import { type MethodKind, type Model, outputsOf, scopedName } from '../../../compiler/model.js';
import { schemaOf } from '../../../compiler/proto/build.js';
import { fullName, type Message, messageOf, ROLL_CALL } from '../../../compiler/proto/schema.js';
import type { Rpc, Schema, Service } from '../../../compiler/proto/schema.js';
import type { RollCallSummary } from '../../../device/api/roll-call.js';
import type { Call } from '../../../device/core/handlers.js';
import { invalid } from '../../../shared/base/errors.js';
import { type CallFailure, CallFailureSchema, RollCallSummarySchema } from '../../../shared/protocol/gen/call_pb.js';
import type { InterfaceDescriptor } from '../../../shared/protocol/interface.js';
import { refusal } from '../../../shared/protocol/values/codec.js';
import { decodeRecord } from './decode.js';
import { describeFiles } from './descriptors.js';
import { encodeRecord } from './encode.js';

export { publishedFiles } from './descriptors.js';
export type { Stub };
export type Handlers = Record<string, (args: Record<string, unknown>, call: Call) => unknown>;

/** Between the bytes of a message and a device's value. What does not fit is `invalid_argument`, with its path. */
export interface Codec<T> {
  encode(value: T): Uint8Array;
  decode(bytes: Uint8Array): T;
}

/** The messages in which a server gets the answers to a `solres`. */
export interface MappedRollCall {
  /** The method's `args` decodes its request. */
  readonly path: string;
  answer(device: string, value: unknown): Uint8Array;
  failure(device: string, failure: CallFailure): Uint8Array;
  summary(summary: RollCallSummary): Uint8Array;
}

export interface MappedMethod {
  /** As in IDL, and so in stubs and handlers. */
  readonly name: string;
  readonly kind: MethodKind;
  /** Such as `/warehouse.v1.DispatchService/Reserve`. For a `solres`, that of one listener's answer. */
  readonly path: string;
  readonly args: Codec<Record<string, unknown>>;
  /** What a stub resolves to, and what a handler returns. */
  readonly result: Codec<unknown>;
  packArgs(args: Record<string, unknown>): Any;
  packResult(result: unknown): Any;
  /** Undefined unless the method declares what was thrown. */
  packException(thrown: unknown): Any | undefined;
  /** The first of the details that the method declares, for a handler to throw. */
  unpackException(details: readonly Any[]): Error | undefined;
  readonly rollCall?: MappedRollCall;
}

export interface MappedInterface {
  readonly descriptor: InterfaceDescriptor<Stub, Handlers, Stub, Handlers>;
  /** Their full names. */
  readonly services: readonly string[];
  readonly methods: readonly MappedMethod[];
}

export interface Mapping {
  /** Each follows those that it imports. */
  readonly files: readonly FileDescriptorProto[];
  /** By their scoped names, such as `warehouse.Dispatch`. */
  readonly interfaces: ReadonlyMap<string, MappedInterface>;
}

export function mapModel(model: Model): Mapping {
  const reporter = new Reporter();
  const schema = schemaOf(model, reporter);
  if (reporter.failed) throw invalid(reporter.sorted([]).map(formatDiagnostic).join('\n'));
  const services = schema.files.flatMap((file) => file.services);
  const interfaces = Array.from(
    grouped(services, ({ declaration }) => declaration),
    ([declaration, own]): [string, MappedInterface] => [
      scopedName(declaration),
      {
        descriptor: describeInterface(declaration),
        services: own.map(fullName),
        methods: own.flatMap((service) => methodsOf(service, schema)),
      },
    ],
  );
  return { files: describeFiles(schema), interfaces: new Map(interfaces) };
}

function methodsOf(service: Service, schema: Schema): MappedMethod[] {
  const pathOf = ({ name }: Rpc): string => `/${fullName(service)}/${name}`;
  return Array.from(grouped(service.rpcs, ({ method }) => method).values(), ([rpc, askingAll]) => {
    const { method } = rpc;
    const subject = `${scopedName(method.declaredIn)}.${method.name}`;
    const args = recordCodec(rpc.request, `Bad arguments for ${subject}`);
    const result = resultCodec(rpc, `Bad result from ${subject}`);
    const exceptions = method.raises.map((exception) => {
      const message = messageOf(schema, exception);
      const codec = recordCodec(message, `Bad ${scopedName(exception)} from ${subject}`);
      return { name: fullName(message), Class: exceptionClass(exception), codec };
    });
    return {
      name: method.name,
      kind: method.kind,
      path: pathOf(rpc),
      args,
      result,
      packArgs: (value) => pack(fullName(rpc.request), args.encode(value)),
      packResult: (value) => pack(fullName(rpc.response), result.encode(value)),
      packException(thrown) {
        const declared = exceptions.find(({ Class }) => thrown instanceof Class);
        if (!declared || !(thrown instanceof Raised)) return undefined;
        return pack(declared.name, declared.codec.encode({ ...Raised.open(thrown).fields }));
      },
      unpackException(details) {
        for (const { typeUrl, value } of details) {
          const declared = exceptions.find(({ name }) => name === typeUrl.slice(typeUrl.lastIndexOf('/') + 1));
          if (declared) return new declared.Class(declared.codec.decode(value));
        }
        return undefined;
      },
      rollCall: askingAll && rollCallOf(pathOf(askingAll), result),
    };
  });
}

function pack(typeName: string, value: Uint8Array): Any {
  return create(AnySchema, { typeUrl: `type.googleapis.com/${typeName}`, value });
}

function recordCodec(message: Message, subject: string): Codec<Record<string, unknown>> {
  function attempt<T>(convert: () => T): T {
    try {
      return convert();
    } catch (thrown) {
      throw refusal(subject, thrown);
    }
  }
  return {
    encode: (record) => attempt(() => encodeRecord(message, record)),
    decode: (bytes) => attempt(() => decodeRecord(message, bytes)),
  };
}

/** Without `out` parameters, a result is the bare return value. */
function resultCodec({ method, response }: Rpc, subject: string): Codec<unknown> {
  const codec = recordCodec(response, subject);
  if (outputsOf(method).length > 0) return codec;
  return { encode: (returnValue) => codec.encode({ returnValue }), decode: (bytes) => codec.decode(bytes).returnValue };
}

function rollCallOf(path: string, result: Codec<unknown>): MappedRollCall {
  function response(device: string, kind: keyof typeof ROLL_CALL, message: Uint8Array): Uint8Array {
    const writer = new BinaryWriter().tag(ROLL_CALL.device, WireType.LengthDelimited).string(device);
    return writer.tag(ROLL_CALL[kind], WireType.LengthDelimited).bytes(message).finish();
  }
  return {
    path,
    answer: (device, value) => response(device, 'answer', result.encode(value)),
    failure: (device, failure) => response(device, 'failure', toBinary(CallFailureSchema, failure)),
    summary({ complete, missing, unreachableDomains }) {
      const fields = { complete, missing: [...missing], unreachableDomains: [...unreachableDomains] };
      return response('', 'summary', toBinary(RollCallSummarySchema, create(RollCallSummarySchema, fields)));
    },
  };
}
