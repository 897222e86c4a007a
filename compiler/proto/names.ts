// Spells IDL names as buf's standard rules want them, and keeps apart those that then look alike.
import { RESERVED } from './reserved-words.js';
import { isRepeated, type Shape } from './schema.js';

/** Words end where buf ends them, since it checks that an enum's values start with its name in capitals. */
const WORD_END = /[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z])/;

export function snakeCase(name: string): string {
  const words = name.split(WORD_END).filter((word) => word !== '');
  return words.join('_').toLowerCase();
}

/** `get_speed` and `GET_SPEED` are `GetSpeed`, and `GPSFix` stays as it is. */
export function pascalCase(name: string): string {
  const words = (/[a-z]/.test(name) || !name.includes('_') ? name : name.toLowerCase()).split('_');
  return words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
}

/** The names of one scope. */
export class Names {
  readonly #taken = new Set<string>();

  /** `filler` follows a name that is reserved or taken, as in `from_field`, and then a number. */
  constructor(
    private readonly reserved: ReadonlySet<string>,
    private readonly filler: string,
  ) {}

  isFree(name: string): boolean {
    return !this.#taken.has(name) && !this.reserved.has(name);
  }

  /** `usedBy` gives all that a name would occupy, which is more than itself where protoc derives other names from it. */
  claim(
    wanted: string,
    usedBy: (name: string) => string[] = (name) => [name],
    accepts: (name: string) => boolean = () => true,
  ): string {
    for (let attempt = 0; ; attempt++) {
      const name = attempt === 0 ? wanted : wanted + this.filler + (attempt === 1 ? '' : attempt);
      const used = usedBy(name);
      if (!used.every((each) => this.isFree(each)) || !accepts(name)) continue;
      for (const each of used) this.#taken.add(each);
      return name;
    }
  }
}

/** protoc refuses two fields, or two values of enums, that differ only in their underscores. */
export function withoutUnderscores(name: string): string {
  return `#${name.replaceAll('_', '')}`;
}

/** A field's name, and those of its accessors in C++. */
function usedByField(name: string, shape: Shape): string[] {
  const { form, element } = shape;
  const isPlain = element.kind === 'enum' || (element.kind === 'scalar' && !['string', 'bytes'].includes(element.name));
  const canBeUnset = form !== 'single' || element.kind === 'message' || element.kind === 'built-in';
  const verbs = isRepeated(shape)
    ? ['add', 'mutable']
    : [...(canBeUnset ? ['has'] : []), ...(isPlain ? [] : ['mutable', 'release', 'set_allocated'])];
  const accessors = ['clear', 'set', ...verbs].map((verb) => `${verb}_${name}`);
  return [name, withoutUnderscores(name), ...accessors, ...(isRepeated(shape) ? [`${name}_size`] : [])];
}

/**
 * Orders the members of one scope by their right to a name. The order in which they are declared plays no part, or
 * reordering two of them could exchange their names, and a program would then set one for the other.
 */
export function byPrecedence<Item extends { readonly key: string; readonly wanted: string }>(items: Item[]): Item[] {
  const isChanged = ({ key, wanted }: Item): number => Number(key !== wanted);
  return items.toSorted(
    (a, b) => a.wanted.length - b.wanted.length || isChanged(a) - isChanged(b) || (a.key < b.key ? -1 : 1),
  );
}

/** Names the fields of one message. `taken` is what the message needs for itself. */
export function nameFields<Slot extends Shape & { readonly key: string }>(
  slots: readonly Slot[],
  taken: readonly string[] = [],
): (Slot & { name: string })[] {
  const names = new Names(RESERVED.field, '_field');
  for (const name of taken) names.claim(name, () => [name, withoutUnderscores(name)]);
  const named = slots.map((slot) => ({ slot, key: slot.key, wanted: snakeCase(slot.key), name: '' }));
  for (const each of byPrecedence(named)) each.name = names.claim(each.wanted, (name) => usedByField(name, each.slot));
  return named.map(({ slot, name }) => ({ ...slot, name }));
}

/** What protoc calls the message that it makes for the entries of a `map` field. */
export function entryName(field: string): string {
  return `${pascalCase(field)}Entry`;
}
