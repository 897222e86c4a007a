// Checks on the shape of the elements in a file of tuples.
import type { Element } from '../../documents/xml-text.js';
import { invalid, quote } from '../../../shared/base/errors.js';
import { suggest } from '../../../shared/base/spelling.js';

/** Its children, which may have only these tags and no text between them. */
export function childrenOf({ tag, children, raw }: Element, allowed: readonly string[]): readonly Element[] {
  const place = tag === '' ? 'at the top' : `in <${tag}>`;
  const stranger = children.find((child) => !allowed.includes(child.tag));
  if (stranger !== undefined) {
    const remedy = allowed.length === 0 ? 'Check its <type>.' : suggest(stranger.tag, allowed);
    throw invalid(`The element ${quote(stranger.tag)} has no place ${place}. ${remedy}`);
  }
  if (raw.trim() !== '') throw invalid(`The text ${quote(raw.trim())} has no place ${place}.`);
  return children;
}

/** Its children in the order of `tags`, each of which may occur once. */
export function partsOf(element: Element, tags: readonly string[]): (Element | undefined)[] {
  const children = childrenOf(element, tags);
  return tags.map((tag) => {
    const [first, second] = children.filter((child) => child.tag === tag);
    if (second !== undefined) throw invalid(`<${element.tag}> has more than one <${tag}>.`);
    return first;
  });
}
