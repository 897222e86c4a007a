import { ByteWriter } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { nearMiss } from '../../base/spelling.js';
import { ENTRY, NAME } from './format.js';
import { Misfit, mismatch, within } from './misfit.js';
import type { ValueReader } from './value-reader.js';
import { holdsNull, type WireType } from './wire-type.js';

export type FieldTypes = Readonly<Record<string, WireType<unknown>>>;

interface Field {
  readonly name: string;
  readonly type: WireType<unknown>;
  readonly utf8: Uint8Array;
  /** The whole `name` field of a `Value` message. */
  readonly header: Uint8Array;
  /** Whether every object inherits something of this name, as with `constructor`. */
  readonly inherited: boolean;
}

/** Makes an own property even of `__proto__`, which an assignment would not. */
export function defineField(target: object, name: string, value: unknown): void {
  Object.defineProperty(target, name, { value, enumerable: true, writable: true, configurable: true });
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Programs send the same extra properties again and again, and comparing spellings costs more than a call. */
const REMEMBERED = { names: 256, characters: 128 };

const headerWriter = new ByteWriter();

/** Writes and reads a `Params` message of known names and types: a struct, or a method's arguments or results. */
export class Fields {
  readonly types: ReadonlyMap<string, WireType<unknown>>;
  readonly #inOrder: readonly Field[];
  readonly #byName: ReadonlyMap<string, Field>;
  /** For a name that is no field, the fields that it may be a misspelling of. */
  readonly #lookalikes = new Map<string, readonly string[]>();

  constructor(types: FieldTypes) {
    this.types = new Map(Object.entries(types));
    this.#inOrder = [...this.types].map(([name, type]) => ({
      name,
      type,
      utf8: new TextEncoder().encode(name),
      header: new Uint8Array(headerWriter.byte(NAME).string(name).finish()),
      inherited: name in Object.prototype,
    }));
    this.#byName = new Map(this.#inOrder.map((field) => [field.name, field]));
  }

  write(writer: ByteWriter, record: unknown, depth: number): void {
    if (!isRecord(record)) throw mismatch(record, this.#shape());
    let absent: string[] | undefined;
    for (const { name, type, header, inherited } of this.#inOrder) {
      let value = inherited && !Object.hasOwn(record, name) ? undefined : record[name];
      if (value === undefined || (value === null && type.whenAbsent !== undefined && !holdsNull(type))) {
        if (type.whenAbsent === undefined) throw this.#missing(name, type, Object.keys(record));
        (absent ??= []).push(name);
        // A default is sent, so that filters see it and every version of the receiver gets the same.
        value = type.whenAbsent();
        if (value === undefined) continue;
      }
      const begun = writer.byte(ENTRY).begin();
      try {
        type.write(writer.raw(header), value, depth);
      } catch (thrown) {
        throw within(name, thrown);
      }
      writer.end(begun);
    }
    if (absent !== undefined) this.checkSpelling(record, absent);
  }

  /**
   * Other properties are ignored, but not one that was probably meant for a field which is `absent`. That is for senders
   * only: to a receiver, such a name may be another version's field. Throws a `Misfit`.
   */
  checkSpelling(record: object, absent: readonly string[]): void {
    for (const written of Object.keys(record)) {
      if (this.#byName.has(written)) continue;
      const meant = this.#lookalikesOf(written).find((name) => absent.includes(name));
      if (meant === undefined || Reflect.get(record, written) === undefined) continue;
      throw within(written, new Misfit(`is unknown. Did you mean ${quote(meant)}?`));
    }
  }

  #lookalikesOf(written: string): readonly string[] {
    let names = this.#lookalikes.get(written);
    if (names !== undefined) return names;
    names = [...this.types.keys()].filter((name) => nearMiss(name, [written]) !== undefined);
    if (this.#lookalikes.size >= REMEMBERED.names) this.#lookalikes.clear();
    if (written.length <= REMEMBERED.characters) this.#lookalikes.set(written, names);
    return names;
  }

  read(reader: ValueReader, end: number, depth: number): Record<string, unknown> {
    const record: Record<string, unknown> = {};
    // While fields come in the declared order, no name is decoded and none needs checking afterwards.
    let expected = 0;
    let strangers: string[] | undefined;
    for (let tag = reader.nextEntry(end); tag !== undefined; tag = reader.nextEntry(end)) {
      const { entryEnd } = reader;
      let field = this.#inOrder[expected];
      if (field !== undefined && reader.nameIs(field.utf8)) {
        expected++;
      } else {
        const name = reader.name();
        field = this.#byName.get(name);
        if (field === undefined) (strangers ??= []).push(name);
      }
      if (field !== undefined) readField(record, field, reader, tag, depth);
      reader.position = entryEnd;
    }
    if (expected === this.#inOrder.length) return record;
    for (const { name, type } of this.#inOrder) {
      if (Object.hasOwn(record, name)) continue;
      if (type.whenAbsent === undefined) throw this.#missing(name, type, strangers ?? []);
      const value = type.whenAbsent();
      if (value !== undefined) defineField(record, name, value);
    }
    return record;
  }

  #shape(): string {
    return this.types.size === 0 ? 'an object' : `an object like { ${[...this.types.keys()].join(', ')} }`;
  }

  #missing(name: string, type: WireType<unknown>, present: readonly string[]): unknown {
    const strangers = present.filter((other) => !this.types.has(other));
    const near = nearMiss(name, strangers);
    const hint = near === undefined ? '' : `. There is ${quote(near)}: check the spelling`;
    return within(name, new Misfit(`is missing (${type.name})${hint}`));
  }
}

function readField(into: Record<string, unknown>, field: Field, reader: ValueReader, tag: number, depth: number): void {
  try {
    const value = field.type.read(reader, tag, depth);
    if (field.inherited) defineField(into, field.name, value);
    else into[field.name] = value;
  } catch (thrown) {
    throw within(field.name, thrown);
  }
}
