/** What may stand beside a name without being part of it. */
const NAME = '[\\p{L}\\p{N}_-]';

/** The ids of devices, and their names before the `@`. */
export function namesOf(devices: Iterable<string>): Set<string> {
  return new Set([...devices].flatMap((id) => [id.toLowerCase(), id.toLowerCase().replace(/@.*/, '')]));
}

/**
 * A pattern for each word of a search. One that is among `names` finds only that name, and any other finds what
 * contains it, but never a part of a number: `van-1` does not find `van-10`, nor `#3` `#30`.
 */
export function patternsOf(search: string, names: ReadonlySet<string>): RegExp[] {
  return (search.toLowerCase().match(/\S+/g) ?? []).map((word) => {
    const guard = (isDigit: boolean): string | undefined => (names.has(word) ? NAME : isDigit ? '\\d' : undefined);
    const [before, after] = [guard(/^\d/.test(word)), guard(/\d$/.test(word))];
    const text = word.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&');
    return new RegExp(`${before ? `(?<!${before})` : ''}${text}${after ? `(?!${after})` : ''}`, 'iu');
  });
}
