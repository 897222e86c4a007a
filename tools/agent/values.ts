// The values of events and tuples, as the messages of idl/value.proto. Those are also their encoding on the wire.
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { invalid, quote } from '../../shared/base/errors.js';
import { ParamsSchema, type Value } from '../../shared/protocol/gen/value_pb.js';
import { encodeBody } from '../../shared/protocol/values/codec.js';
import { type Params, readTypedParams, writeParams } from '../../shared/protocol/values/params.js';
import { READING } from './rpc.js';

export function paramsOf(messages: Readonly<Record<string, Value>>): Params {
  const params = Object.entries(messages).map(([name, value]) => {
    // A reader passes over it, and a template without it would match more than was meant.
    if (!isComplete(value)) throw invalid(`${quote(name)} has a Value with no kind. Set one, such as string_value.`);
    return { ...value, name };
  });
  return readTypedParams(toBinary(ParamsSchema, create(ParamsSchema, { params })));
}

export function messagesOf(params: Readonly<Record<string, unknown>>): Record<string, Value> {
  const body = encodeBody((writer) => writeParams(writer, params));
  return Object.fromEntries(
    fromBinary(ParamsSchema, body, READING).params.map((one) => [one.name, { ...one, name: '' }]),
  );
}

export function messageOfValue(value: unknown): Value | undefined {
  return messagesOf({ value }).value;
}

function isComplete({ kind }: Value): boolean {
  if (kind.case === 'structValue') return kind.value.params.every(isComplete);
  if (kind.case === 'sequenceValue' || kind.case === 'mapValue') return kind.value.elements.every(isComplete);
  return kind.case !== undefined;
}
