import type { Numbered } from '../../../compiler/proto/schema.js';

type Index<Item> = (items: readonly Item[], wanted: unknown) => Item | undefined;

/** Finds a field or an enum's value by one of its properties. Each list is indexed when it is first searched. */
export function indexBy<Item extends Numbered>(property: 'key' | 'number'): Index<Item> {
  const indexes = new WeakMap<readonly Item[], ReadonlyMap<unknown, Item>>();
  return (items, wanted) => {
    let index = indexes.get(items);
    if (!index) indexes.set(items, (index = new Map(items.map((item) => [item[property], item]))));
    return index.get(wanted);
  };
}
