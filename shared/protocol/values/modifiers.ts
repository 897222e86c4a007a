import type { ByteWriter } from '../../base/bytes.js';
import * as tags from './format.js';
import { Misfit, refusal } from './misfit.js';
import { copyOf, type WireType } from './wire-type.js';

/** For a type that is declared later, or contains itself. */
export function lazy<T>(name: string, resolve: () => WireType<T>): WireType<T> {
  let resolved: WireType<T> | undefined;
  const base = (): WireType<T> => (resolved ??= resolve());
  return {
    name,
    base,
    write: (writer, value, depth) => base().write(writer, value, depth),
    read: (reader, tag, depth) => base().read(reader, tag, depth),
  };
}

export function writeNull(writer: ByteWriter): void {
  writer.varint(tags.NULL).byte(1);
}

export function nullable<T>(type: WireType<T>): WireType<T | null> {
  return {
    name: type.name,
    base: () => type,
    isNullable: true,
    write: (writer, value, depth) => (value === null ? writeNull(writer) : type.write(writer, value, depth)),
    read: (reader, tag, depth) => (tag === tags.NULL ? null : type.read(reader, tag, depth)),
  };
}

function omissible<T>(type: WireType<T>, whenAbsent: () => T): WireType<T> {
  return {
    name: type.name,
    base: () => type,
    whenAbsent,
    write: (writer, value, depth) => type.write(writer, value, depth),
    read: (reader, tag, depth) => type.read(reader, tag, depth),
  };
}

/** For a field or parameter that may be left out, and is then absent for the receiver too. */
export function optional<T>(type: WireType<T>): WireType<T | undefined> {
  return omissible<T | undefined>(type, () => undefined);
}

/** For a field or parameter that holds a copy of `value` when it is left out. */
export function withDefault<T>(type: WireType<T>, value: NoInfer<T>): WireType<T> {
  let immutable: T | undefined;
  return omissible(type, () => {
    if (immutable !== undefined) return immutable;
    try {
      const copy = copyOf(type, value);
      if (typeof copy !== 'object') immutable = copy;
      return copy;
    } catch (thrown) {
      throw refusal(`Bad default for ${type.name}`, thrown);
    }
  });
}

/** `what` completes "`name` is …", as in "a native type". */
export function unsupported(name: string, what: string): WireType<never> {
  function refuse(): never {
    throw new Misfit(`cannot travel between devices, because ${name} is ${what}. Pass plain data or a reference`);
  }
  return { name, write: refuse, read: refuse };
}
