// The descriptors that protoc would make of a schema's files, for reflection.
import { clone, create, type DescFile, type MessageInitShape } from '@bufbuild/protobuf';
import {
  type DescriptorProtoSchema,
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as Type,
  type FieldDescriptorProto,
  type FileDescriptorProto,
  FileDescriptorProtoSchema,
} from '@bufbuild/protobuf/wkt';
import { publishedPath } from '../../../compiler/proto/built-ins.js';
import { entryName } from '../../../compiler/proto/names.js';
import { fullName, importsOf, isRepeated, ONEOF } from '../../../compiler/proto/schema.js';
import type { Field, File, Message, ScalarName, Schema } from '../../../compiler/proto/schema.js';
import { file_call } from '../../../shared/protocol/gen/call_pb.js';
import { file_value } from '../../../shared/protocol/gen/value_pb.js';

type FieldInit = Partial<Omit<FieldDescriptorProto, '$typeName' | '$unknown' | 'options'>>;
type MessageInit = MessageInitShape<typeof DescriptorProtoSchema>;

const TYPES: Readonly<Record<ScalarName, Type>> = {
  bool: Type.BOOL,
  int32: Type.INT32,
  uint32: Type.UINT32,
  int64: Type.INT64,
  uint64: Type.UINT64,
  float: Type.FLOAT,
  double: Type.DOUBLE,
  string: Type.STRING,
  bytes: Type.BYTES,
};

/** Files of `idl/` and all that they import, under the paths that programs know them by. Each follows its imports. */
export function publishedFiles(...files: DescFile[]): FileDescriptorProto[] {
  const withImports = (file: DescFile): DescFile[] => [...file.dependencies.flatMap(withImports), file];
  return Array.from(new Set(files.flatMap(withImports)), ({ proto }) => {
    const copy = clone(FileDescriptorProtoSchema, proto);
    copy.name = publishedPath(proto.name);
    copy.dependency = proto.dependency.map(publishedPath);
    return copy;
  });
}

/** The schema's files and the broker's own. Each follows its imports. */
export function describeFiles(schema: Schema): FileDescriptorProto[] {
  const ordered = publishedFiles(file_value, file_call);
  const known = new Set(ordered.map(({ name }) => name));
  for (let waiting = schema.files.map(describeFile); waiting.length > 0;) {
    const ready = waiting.filter(({ dependency }) => dependency.every((path) => known.has(path)));
    if (ready.length === 0) throw new Error('The files of a schema import each other in a circle.');
    for (const file of ready) known.add(file.name);
    ordered.push(...ready);
    waiting = waiting.filter(({ name }) => !known.has(name));
  }
  return ordered;
}

function describeFile(file: File): FileDescriptorProto {
  const { path, name, services, definitions } = file;
  return create(FileDescriptorProtoSchema, {
    name: path,
    package: name,
    syntax: 'proto3',
    dependency: importsOf(file),
    messageType: definitions.filter((each) => each.kind === 'message').map(describeMessage),
    enumType: definitions
      .filter((each) => each.kind === 'enum')
      .map((each) => ({ name: each.name, value: each.values.map(({ name, number }) => ({ name, number })) })),
    service: services.map((service) => ({
      name: service.name,
      method: service.rpcs.map((rpc) => ({
        name: rpc.name,
        inputType: `.${fullName(rpc.request)}`,
        outputType: `.${fullName(rpc.response)}`,
        ...(rpc.isRollCall && { serverStreaming: true }),
      })),
    })),
  });
}

function describeMessage(message: Message): MessageInit {
  const { name, fields } = message;
  const oneofDecl = fields.some(({ form }) => form === 'case') ? [{ name: ONEOF }] : [];
  const presenceOf = (field: Field): FieldInit => {
    if (field.form === 'case') return { oneofIndex: 0 };
    if (field.form !== 'optional' && field.form !== 'nullable') return {};
    // To a descriptor, each `optional` field is a oneof of its own.
    return { proto3Optional: true, oneofIndex: oneofDecl.push({ name: `_${field.name}` }) - 1 };
  };
  return {
    name,
    field: fields.map((field) => ({ ...describeField(field, message), ...presenceOf(field) })),
    oneofDecl,
    nestedType: fields.flatMap((field) => {
      if (field.form !== 'map') return [];
      const entry = field.element.fields.map((each) => describeField(each, message));
      return { name: entryName(field.name), field: entry, options: { mapEntry: true } };
    }),
  };
}

function describeField(field: Field, owner: Message): FieldInit {
  const { name, number, element } = field;
  const common = {
    name,
    number,
    jsonName: name.replace(/_(.)/g, (_, next: string) => next.toUpperCase()),
    label: isRepeated(field) ? Label.REPEATED : Label.OPTIONAL,
  };
  if (element.kind === 'scalar') return { ...common, type: TYPES[element.name] };
  const typeName = element.kind === 'entry' ? `.${fullName(owner)}.${entryName(name)}` : `.${fullName(element)}`;
  return { ...common, type: element.kind === 'enum' ? Type.ENUM : Type.MESSAGE, typeName };
}
