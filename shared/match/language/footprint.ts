import type { Filter } from './filter.js';
import { engineBytesOf } from './patterns.js';
import { walk } from './walk.js';

/** A long chain of short comparisons, which is the densest that a filter gets, takes about this much in an index. */
const BYTES_PER_CHARACTER = 56;

/** About how much memory a filter takes once it is parsed and indexed. It errs high. */
export function footprintOf({ text, tree }: Filter): number {
  let bytes = BYTES_PER_CHARACTER * text.length;
  walk(tree, (node) => {
    if (node.kind === 'text') bytes += engineBytesOf(node);
  });
  return bytes;
}
