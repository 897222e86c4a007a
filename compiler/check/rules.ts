// The rules that concern one declaration alone.
import type { Reporter } from '../diagnostics.js';
import { isPrimitive, type Field, type Named } from '../model.js';
import type { MethodNode } from '../parse/syntax.js';
import { placeOf } from '../source.js';
import { annotation } from './annotations.js';

const RESERVED_METHODS = new Map([
  ['then', "JavaScript would take the stub for a promise and call it on every 'await'"],
  ['toJSON', 'JavaScript would call it whenever the stub is serialised'],
  ['constructor', 'a JavaScript class cannot have such a method'],
  ['__proto__', "JavaScript keeps an object's prototype there"],
]);

/** An exception is an `Error`. A string field may replace one of its strings, but no field one of its methods. */
const ERROR_STRINGS = new Set(['message', 'name', 'stack']);
const ERROR_METHODS = new Set(['constructor', 'toString', '__proto__']);

export function checkName({ name, span }: Named, reporter: Reporter): void {
  if (name.startsWith('$')) reporter.report(span, 'reserved-name', name, "names starting with '$' are the broker's");
  else if (name.includes('$')) reporter.report(span, 'reserved-name', name, "a name has only letters, digits and '_'");
}

/** Fields, parameters, methods or enum members that share one list with those that are `inherited`. */
export function checkMemberNames(
  members: readonly Named[],
  reporter: Reporter,
  inherited: readonly Named[] = [],
): void {
  const seen = new Map(inherited.map((member) => [member.name, member]));
  for (const member of members) {
    if (reporter.full) return;
    checkName(member, reporter);
    const first = seen.get(member.name);
    if (first) reporter.report(member.span, 'duplicate-name', member.name, placeOf(first.span));
    else seen.set(member.name, member);
  }
}

/** A field that an `Error` has no room for gets a `_`, since the file may not be its user's to edit. */
export function exceptionFields(exception: Named, fields: readonly Field[], reporter: Reporter): Field[] {
  if (exception.name === 'then') {
    reporter.report(exception.span, 'reserved-name', 'then', 'JavaScript would take the module for a promise');
  }
  const taken = new Set(fields.map(({ name }) => name));
  return fields.map((field) => {
    const isString = !field.optional && (isPrimitive(field.type, 'string') || isPrimitive(field.type, 'wstring'));
    if (!ERROR_METHODS.has(field.name) && (isString || !ERROR_STRINGS.has(field.name))) return field;
    let name = field.name;
    while (taken.has(name)) name += '_';
    reporter.report(field.span, 'renamed-field', field.name, name);
    return { ...field, name };
  });
}

export function checkMethod(method: MethodNode, reporter: Reporter): void {
  const reason = RESERVED_METHODS.get(method.name);
  if (reason) reporter.report(method.span, 'reserved-name', method.name, reason);
  checkMemberNames(method.parameters, reporter);
  if (method.context) reporter.report(method.context, 'context-ignored');
  for (const name of ['optional', 'default']) {
    const found = annotation(method, name);
    if (found) reporter.report(found.span, 'misplaced-annotation', name);
  }

  const { methodKind: kind, returns, raises } = method;
  const results = method.parameters.filter(({ direction }) => direction !== 'in');
  if (kind === 'oneway' || kind === 'notify') {
    const twoWayKind = kind === 'oneway' ? 'reqres' : 'solres';
    if (returns) reporter.report(returns.span, 'no-reply', kind, "return anything but 'void'", twoWayKind);
    for (const { direction, directionSpan } of results) {
      reporter.report(directionSpan, 'no-reply', kind, `have an '${direction}' parameter`, twoWayKind);
    }
    if (raises[0]) reporter.report(raises[0].span, 'no-reply', kind, 'raise an exception', twoWayKind);
  }
  for (const { name, span } of results) {
    if (name === 'returnValue') reporter.report(span, 'reserved-name', name, 'the result keeps the return value there');
  }
}
