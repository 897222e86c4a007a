import { platform } from '#platform';
import type { InterfaceDescriptor } from './interface.js';
import { baseOf, type WireType } from './values/codec.js';

const outlines = new WeakMap<InterfaceDescriptor, string>();

/**
 * Stands for an interface's version: a digest of four characters for each method, parameter, field, enum member and union
 * case. Interfaces mostly change by gaining those, so a version that lacks some of another's is the older.
 */
export function outlineOf(descriptor: InterfaceDescriptor): string {
  const digests = new Set<string>();
  const seen = new Set<WireType<unknown>>();
  const add = (owner: string, name: string, type?: WireType<unknown>): void => {
    digests.add(platform.toText(platform.crypto.sha256([`${owner} ${name}`]), 'base64url', 0, 3));
    if (type !== undefined) visit(baseOf(type));
  };
  const visit = (type: WireType<unknown>): void => {
    if (seen.has(type)) return;
    seen.add(type);
    for (const [name, field] of type.fields?.types ?? []) add(type.name, name, field);
    for (const member of type.members ?? []) add(type.name, member);
    if (type.element !== undefined) visit(baseOf(type.element));
  };
  for (const { name, parameters, results } of outlines.has(descriptor) ? [] : descriptor.methods.values()) {
    add('', name);
    for (const [parameter, type] of [...parameters, ...results]) add(name, parameter, type);
  }
  const outline = outlines.get(descriptor) ?? [...digests].sort().join('');
  outlines.set(descriptor, outline);
  return outline;
}
