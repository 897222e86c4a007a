import { fractionOf, order } from '../../base/fraction.js';
import { isStruct, lookUp, operandOf } from '../language/attributes.js';
import type { Attributes, Operand } from '../language/attributes.js';
import { intervalOf, MOST_LONGITUDE } from '../language/interval.js';
import { type Condition, type Facet, nextDown, nextUp } from './conditions.js';
import { ALWAYS, type Check, Reading } from './node.js';
import { detached, ShardedMap, StringTable } from './sharded-map.js';

/** While filters mention no more names than this, each is looked up. Beyond it, the event's own names are walked. */
const FEW_NAMES = 16;

interface Attribute {
  readonly name: string;
  readonly dimensions: Dimension[];
}

interface Dimension {
  readonly id: number;
  readonly attribute: Attribute;
  readonly facet: Facet;
  /** Of a prefix or suffix. */
  readonly length: number;
  uses: number;
}

/** `a.` and `a.b.` for `a.b.c`. */
function structPathsOf(name: string): string[] {
  return [...name.matchAll(/\./g)].map(({ index }) => name.slice(0, index + 1));
}

/** Numbers the facets of attributes that filters use, and reads events in those terms. */
export class Dimensions {
  readonly #attributes = new ShardedMap<string, Attribute>();
  /** All the attributes, while they are few. Undefined after a change. */
  #few: Attribute[] | undefined;
  /** How many names reach into each struct. */
  readonly #structPaths = new ShardedMap<string, number>();
  #byId: (Dimension | undefined)[] = [undefined];
  #freeIds: number[] = [];
  readonly #strings = new StringTable();
  readonly #reading = new Reading();

  /** Puts a condition into numbers, which keep their meaning until the check is released. */
  acquire({ name, facet, mode, low, high, loose, text }: Condition): Check {
    const length = facet === 'string' ? 0 : (text?.length ?? 0);
    const attribute = this.#attributes.get(name) ?? this.#addAttribute(detached(name));
    const dimension = this.#dimensionFor(attribute, facet, length);
    dimension.uses++;
    if (text === undefined) return { dimension: dimension.id, mode, low, high, loose };
    const key = this.#strings.acquire(text);
    return { dimension: dimension.id, mode, low: key, high: key, loose };
  }

  release(check: Check): void {
    const dimension = this.#byId[check.dimension];
    if (!dimension) return;
    const { facet, attribute, id } = dimension;
    if (facet === 'string' || facet === 'prefix' || facet === 'suffix') this.#strings.release(check.low);
    if (--dimension.uses > 0) return;
    this.#byId[id] = undefined;
    this.#freeIds.push(id);
    attribute.dimensions.splice(attribute.dimensions.indexOf(dimension), 1);
    if (attribute.dimensions.length === 0) this.#removeAttribute(attribute.name);
  }

  /** The result is good until the next call. */
  read(event: Attributes): Reading {
    this.#reading.reset(this.#byId.length);
    if (this.#attributes.size > FEW_NAMES) this.#readStruct(event, event, '');
    else for (const attribute of (this.#few ??= [...this.#attributes.values()])) this.#readAttribute(event, attribute);
    return this.#reading;
  }

  #readStruct(event: Attributes, struct: Attributes, path: string): void {
    for (const key of Object.getOwnPropertyNames(struct)) {
      const attribute = this.#attributes.get(path + key);
      if (attribute) this.#readAttribute(event, attribute);
      if (this.#structPaths.size === 0) continue;
      const innerPath = `${path}${key}.`;
      const inner = this.#structPaths.get(innerPath) === undefined ? undefined : struct[key];
      if (isStruct(inner)) this.#readStruct(event, inner, innerPath);
    }
  }

  #readAttribute(event: Attributes, { name, dimensions }: Attribute): void {
    const value = lookUp(event, name);
    const operand = operandOf(value);
    if (!operand) return;
    for (const dimension of dimensions) {
      const key = this.#keyOf(operand, dimension);
      if (operand.type === 'fixed' && dimension.facet === 'number') this.#readFixed(operand, dimension);
      else if (key !== undefined) this.#reading.set(dimension.id, key);
      else if (dimension.facet === 'extent' || dimension.facet === 'longitude') this.#readInterval(value, dimension);
    }
  }

  #readFixed({ value, exact }: Extract<Operand, { type: 'fixed' }>, { id }: Dimension): void {
    const side = order(exact, fractionOf(value));
    this.#reading.set(id, side < 0n ? nextDown(value) : value, side > 0n ? nextUp(value) : value);
  }

  #readInterval(value: unknown, { id, facet }: Dimension): void {
    const read = intervalOf(value);
    if (!read) return;
    const crossesDateLine = facet === 'longitude' && Math.max(-read.low, read.high) > MOST_LONGITUDE;
    if (crossesDateLine) this.#reading.set(id, -MOST_LONGITUDE, MOST_LONGITUDE);
    else this.#reading.set(id, read.low, read.high);
  }

  #keyOf(operand: Operand, { facet, length }: Dimension): number | undefined {
    if (facet === 'presence') return 1;
    if (operand.type === 'other' || operand.type === 'opaque') return undefined;
    if (operand.type === 'boolean') return facet === 'boolean' ? Number(operand.value) : undefined;
    if (operand.type !== 'string') return facet === 'number' ? Number(operand.value) : undefined;
    if (facet === 'string') return this.#strings.keyOf(operand.value);
    if (facet === 'prefix') return this.#strings.keyOf(operand.value.slice(0, length));
    if (facet === 'suffix') return this.#strings.keyOf(operand.value.slice(-length));
    return undefined;
  }

  #dimensionFor(attribute: Attribute, facet: Facet, length: number): Dimension {
    for (const known of attribute.dimensions) if (known.facet === facet && known.length === length) return known;
    const dimension = { id: this.#freeIds.pop() ?? this.#byId.length, attribute, facet, length, uses: 0 };
    this.#byId[dimension.id] = dimension;
    attribute.dimensions.push(dimension);
    return dimension;
  }

  #addAttribute(name: string): Attribute {
    const attribute = { name, dimensions: [] };
    this.#attributes.set(name, attribute);
    this.#few = undefined;
    for (const path of structPathsOf(name)) this.#structPaths.set(path, (this.#structPaths.get(path) ?? 0) + 1);
    return attribute;
  }

  #removeAttribute(name: string): void {
    this.#attributes.delete(name);
    this.#few = undefined;
    for (const path of structPathsOf(name)) {
      const uses = (this.#structPaths.get(path) ?? 0) - 1;
      if (uses > 0) this.#structPaths.set(path, uses);
      else this.#structPaths.delete(path);
    }
    if (this.#attributes.size > 0) return;
    this.#byId = [undefined];
    this.#freeIds = [];
    this.#reading.reset(ALWAYS + 1);
  }
}
