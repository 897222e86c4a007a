import { isSet } from 'node:util/types';
import { quote } from '../../base/errors.js';
import { sequence } from './collections.js';
import * as tags from './format.js';
import { Misfit, mismatch } from './misfit.js';
import { checkText, readText } from './scalars.js';
import { sentAs, type WireType } from './wire-type.js';

const MEMBERS_SHOWN = 12;

export function listed(members: readonly string[]): string {
  return members.slice(0, MEMBERS_SHOWN).join(', ') + (members.length > MEMBERS_SHOWN ? ', …' : '');
}

/** A member of any enum: a body names the member, not the enum. */
export const anyEnum: WireType<string> = {
  name: 'enum',
  write: (writer, value) => void writer.varint(tags.ENUM).string(checkText(value)),
  read: (reader, tag) => readText(reader, tag, 'enum'),
};

/** A member that a later version added arrives as `standIn`. Without one it is refused. */
export function enumeration<const Member extends string>(
  name: string,
  members: readonly Member[],
  standIn?: NoInfer<Member>,
): WireType<Member> {
  const known = new Map<unknown, Member>(members.map((member) => [member, member]));
  function check(value: unknown, hint = ''): Member {
    const member = known.get(value);
    if (member !== undefined) return member;
    throw mismatch(value, `one of ${listed(members)} (${name})${hint}`);
  }
  return {
    name,
    members,
    write: (writer, value) => void writer.varint(tags.ENUM).string(check(value)),
    read(reader, tag) {
      const text = readText(reader, tag, name);
      if (tag !== tags.ENUM) return check(text);
      return known.get(text) ?? standIn ?? check(text, '. If the sender has a newer interface, upgrade the receiver');
    },
  };
}

const flagList = sequence(anyEnum);

/** The flags travel by name, like an enum's members. Those that a later version added are passed over. */
export function bitmask<const Flag extends string>(name: string, flags: readonly Flag[]): WireType<Set<Flag>> {
  const known = new Set<unknown>(flags);
  return {
    name,
    write(writer, value, depth) {
      const given = Array.isArray(value) ? new Set<unknown>(value) : value;
      if (!isSet(given)) throw mismatch(value, `a Set of ${listed(flags)} (${name})`);
      for (const flag of given) {
        if (!known.has(flag)) throw new Misfit(`holds ${quote(flag)}, but may hold only ${listed(flags)} (${name})`);
      }
      // In the declared order, so that equal sets match the same templates.
      flagList.write(
        writer,
        flags.filter((flag) => given.has(flag)),
        depth,
      );
    },
    read(reader, tag, depth) {
      if (tag !== tags.SEQUENCE) throw sentAs(tag, name);
      const sent = new Set(flagList.read(reader, tag, depth));
      return new Set(flags.filter((flag) => sent.has(flag)));
    },
  };
}
