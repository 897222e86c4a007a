import { Fields, type FieldTypes } from './fields.js';
import * as tags from './format.js';
import { deeper } from './misfit.js';
import { sentAs, type WireType } from './wire-type.js';

export interface StructType<T> extends WireType<T> {
  readonly fields: Fields;
}

export function struct<T>(name: string, types: { readonly [Name in keyof T]-?: WireType<T[Name]> }): StructType<T>;
export function struct(name: string, types: FieldTypes): StructType<unknown> {
  const fields = new Fields(types);
  return {
    name,
    fields,
    write(writer, value, depth) {
      const begun = writer.byte(tags.STRUCT).begin();
      fields.write(writer, value, deeper(depth));
      writer.end(begun);
    },
    read(reader, tag, depth) {
      if (tag !== tags.STRUCT) throw sentAs(tag, name);
      return fields.read(reader, reader.enter(), reader.deeper(depth));
    },
  };
}
