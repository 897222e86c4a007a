// Text with {placeholders} for an event's attributes.
import type { PublishedEvent } from '../../device/api/events/publish-subscribe.js';
import { invalid, quote } from '../../shared/base/errors.js';
import { suggest } from '../../shared/base/spelling.js';
import { toJson } from '../../shared/protocol/json/json-form.js';
import { spell } from '../../shared/protocol/json/scalars.js';
import { Failure } from './target.js';

export interface Placeholder {
  readonly name: string;
  readonly fallback: string | undefined;
}

export type Template = readonly (string | Placeholder)[];

/** No attribute's name starts with "$". */
const BUILT_IN = new Map<string, (event: PublishedEvent) => unknown>([
  ['$id', ({ id }) => id],
  ['$from', ({ from }) => from],
  ['$degree', ({ degree }) => degree],
  ['$json', ({ attributes }) => attributes],
]);
const TOKEN = /\{\{|\}\}|\{([^{}|]*)(?:\|([^{}]*))?\}|[{}]|[^{}]+/g;

/** Its errors continue a sentence about the key, and do not show the text, which may be a secret URL. */
export function parseTemplate(text: string): Template {
  return Array.from(text.matchAll(TOKEN), ([token, written, fallback]) => {
    if (token === '{{' || token === '}}') return token.slice(1);
    const name = written?.trim();
    if (token === '{' || token === '}' || name === '' || name?.includes('"') === true)
      throw invalid('has a brace that is no placeholder. Write an attribute like {unit}, and a brace itself twice.');
    if (name === undefined) return token;
    if (name.startsWith('$') && !BUILT_IN.has(name))
      throw invalid(`has an unknown placeholder that starts with "$". ${suggest(name, [...BUILT_IN.keys()])}`);
    return { name, fallback };
  });
}

export function isFixed(template: Template): boolean {
  return template.every((part) => typeof part === 'string');
}

/** Cuts at each `separator` that the operator wrote. */
export function split(template: Template, separator: string): Template[] {
  const pieces: (string | Placeholder)[][] = [[]];
  for (const part of template) {
    const [first = '', ...rest] = typeof part === 'string' ? part.split(separator) : [part];
    if (first !== '') pieces.at(-1)?.push(first);
    pieces.push(...rest.map((text) => (text === '' ? [] : [text])));
  }
  return pieces;
}

/** `escape` is applied to what comes from the event, and not to what the operator wrote. */
export function render(template: Template, event: PublishedEvent, escape = (text: string): string => text): string {
  return template.map((part) => (typeof part === 'string' ? part : escape(textFor(part, event)))).join('');
}

function textFor({ name, fallback }: Placeholder, event: PublishedEvent): string {
  const value = BUILT_IN.get(name)?.(event) ?? lookUp(event.attributes, name);
  if (value !== undefined && value !== null) return spell(value)?.text ?? JSON.stringify(toJson(value));
  if (fallback !== undefined) return fallback;
  throw new Failure('rejected', `The event has no ${quote(name)}. Narrow the filter, or write {${name}|default}.`);
}

/** As in a filter, `shelf.row` is the attribute of that name or else a field of `shelf`. */
function lookUp(attributes: object, name: string): unknown {
  const fieldOf = (value: unknown, key: string): unknown =>
    typeof value === 'object' && value !== null && spell(value) === undefined && Object.hasOwn(value, key)
      ? Reflect.get(value, key)
      : undefined;
  return fieldOf(attributes, name) ?? name.split('.').reduce<unknown>(fieldOf, attributes);
}
