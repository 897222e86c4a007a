import type { Reporter } from '../diagnostics.js';
import type { Named } from '../model.js';
import type { ScopedNameNode } from '../parse/syntax.js';
import { placeOf } from '../source.js';
import type { Site } from './expressions.js';
import { only, spelling } from './resolver.js';
import type { Entry, EntryKind } from './scope.js';

/** Inheritance is flattened, so a long chain would cost the square of its length. */
const MAX_ANCESTORS = 256;

/** Resolves the bases of the declaration whose scope `site` is, and lets that scope see their names. */
export function inherit(names: readonly ScopedNameNode[], kind: EntryKind, { resolver, scope }: Site): Entry[] {
  const { reporter } = resolver;
  const bases = new Set<Entry>();
  for (const name of names) {
    const base = resolver.resolveKind(name, scope.parent ?? scope, only(kind));
    if (!base) continue;
    if (base.state !== 'defined' || !base.scope) reporter.report(name.span, 'incomplete-base', spelling(name));
    else if (bases.has(base)) reporter.report(name.span, 'duplicate-base', spelling(name));
    else if (new Set([...scope.ancestors, ...base.scope.ancestors]).size >= MAX_ANCESTORS) {
      reporter.report(name.span, 'too-many-bases', MAX_ANCESTORS);
    } else {
      bases.add(base);
      scope.inherit(base.scope);
    }
  }
  return [...bases];
}

/** The members of several bases, with each that arrives by more than one way kept once. */
export function merge<Member extends Named>(members: readonly Member[], heir: Named, reporter: Reporter): Member[] {
  const merged = new Map<string, Member>();
  for (const member of members) {
    const first = merged.get(member.name);
    if (!first) merged.set(member.name, member);
    else if (first !== member) {
      reporter.report(heir.span, 'inherited-clash', member.name, placeOf(first.span), placeOf(member.span));
    }
  }
  return [...merged.values()];
}
