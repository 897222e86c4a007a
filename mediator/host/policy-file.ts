import { z } from 'zod';
import { EsperantoError } from '../../shared/base/errors.js';
import { describe, type Field, list, mapping, scalar } from '../../shared/node/yaml-fields.js';
import { Mistake, parseYaml } from '../../shared/node/yaml-file.js';
import { isName, tryParseAddress } from '../../shared/protocol/address.js';
import type { Action, Policy } from '../sessions/permit.js';

const MAX_CHARACTERS = 1024 * 1024;
const MAX_PATTERNS = 10_000;
const EVERY_MEMBER = '*';
const YES = /^\s*(?:true|yes|on)\s*$/i;
const NO = /^\s*(?:false|no|off)\s*$/i;

/** `read` gives a pattern in its usual spelling, or nothing if it could never match. */
function patterns(wanted: string, read: (text: string) => string | undefined): Field<string[] | undefined> {
  const expand = (input: unknown): unknown => {
    if (typeof input !== 'string') return input;
    return YES.test(input) ? ['*'] : NO.test(input) ? [] : input;
  };
  return z
    .preprocess(expand, list(scalar(`${wanted}, or a list of them in brackets`, read), 0, MAX_PATTERNS))
    .optional();
}

function readScopedName(text: string): string | undefined {
  const dotted = text.replace(/^::/, '').replaceAll('::', '.');
  return dotted.split('.').every((part) => /^[\p{L}\p{M}\p{N}_$*-]+$/u.test(part)) ? dotted : undefined;
}

function readName(text: string): string | undefined {
  return isName(text.replaceAll('*', 'x')) ? text : undefined;
}

function readAddress(text: string): string | undefined {
  if (text.startsWith('space:')) return undefined;
  const canMatch = text.includes('*') ? /^[\p{L}\p{M}\p{N}_.@/:*-]+$/u.test(text) : tryParseAddress(text) !== undefined;
  return canMatch ? text : undefined;
}

const interfaces = patterns('an interface like warehouse.Dispatch', readScopedName);
const allOrNothing = scalar('true or false', (text) => (YES.test(text) ? ['*'] : NO.test(text) ? [] : undefined));

const rights = mapping({
  call: patterns('an interface or method like warehouse.Dispatch.reserve', readScopedName),
  serve: interfaces,
  listen: interfaces,
  write: patterns('an address like hub@north/log or group:pickers (shared spaces go under "spaces")', readAddress),
  join: patterns("a group's name like pickers", readName),
  services: patterns("a service's name like dispatch", (text) => readName(text.replace(/^service:/, ''))),
  spaces: patterns('a domain like north', readName),
  publish: allOrNothing.optional(),
  subscribe: allOrNothing.optional(),
  watch: allOrNothing.optional(),
  urgent: allOrNothing.optional(),
} satisfies Record<Action, Field<string[] | undefined>>);

const version = scalar('1, or upgrade Esperanto Broker', (text) => (text === '1' ? 1 : undefined)).optional();
const roles = z.record(
  z.string(),
  z.preprocess((input) => input || {}, rights),
  {
    error: ({ input }) =>
      `${describe(input)}. Give each role and its rights, like robot: { call: warehouse.Dispatch }.`,
  },
);

// The version is judged first, since a newer one explains any unknown keys. An empty file must not pass for a policy.
const schema = z
  .looseObject(
    { version: version.transform((number) => number?.toString()) },
    { error: ({ input }) => `${describe(input)}. Give "roles:", then each role and its rights.` },
  )
  .transform((contents): unknown => contents)
  .pipe(mapping({ version, roles }));

type RightsByRole = Record<string, Partial<Record<Action, readonly string[]>>>;

/** Checks a policy's form, and hands its roles to `use`. `fileName` names the text in errors. */
export function readPolicy<Result>(
  text: string,
  fileName: string,
  use: (roles: RightsByRole, located: (mistake: Mistake) => EsperantoError) => Result,
): Result {
  if (text.length > MAX_CHARACTERS) {
    const message = `${fileName} is over ${MAX_CHARACTERS} characters. Cover similar names with one "*" pattern.`;
    throw new EsperantoError('invalid_argument', message);
  }
  return parseYaml(text, { file: fileName, noun: 'policy', schema }, (contents, _, located) => {
    const odd = Object.keys(contents.roles).find((role) => role !== EVERY_MEMBER && !isName(role));
    if (odd !== undefined) {
      const remedy = 'Give one name of letters, digits, "_", "." and "-", or "*" for every member.';
      throw new Mistake(['roles', odd], `is not a role. ${remedy}`);
    }
    return use(contents.roles, located);
  });
}

export function parsePolicy(text: string, fileName: string): Policy {
  const byRole = readPolicy(
    text,
    fileName,
    (roles) => new Map(Object.entries(roles).map(([role, granted]) => [role, new Grants(granted)])),
  );
  // A priority opens no door, and an emergency stop must not fail for a policy that never thought of it.
  const reservesUrgent = [...byRole.values()].some((grants) => grants.mentions('urgent'));
  return {
    allows: (held, action, subject) =>
      (action === 'urgent' && !reservesUrgent) ||
      [EVERY_MEMBER, ...held].some((role) => byRole.get(role)?.covers(action, subject) ?? false),
  };
}

interface Patterns {
  readonly exact: ReadonlySet<string>;
  /** For each pattern that has a `*`, the text around its stars. */
  readonly wild: readonly (readonly string[])[];
}

/** What one role may do. */
export class Grants {
  readonly #byAction = new Map<string, Patterns>();

  constructor(granted: Partial<Record<Action, readonly string[]>>) {
    for (const [action, patterns = []] of Object.entries(granted)) {
      this.#byAction.set(action, {
        exact: new Set(patterns),
        wild: patterns.filter((pattern) => pattern.includes('*')).map((pattern) => pattern.split('*')),
      });
    }
  }

  mentions(action: Action): boolean {
    return this.#byAction.has(action);
  }

  covers(action: Action, subject: string): boolean {
    const patterns = this.#byAction.get(action);
    if (patterns === undefined) return false;
    if (patterns.exact.has(subject)) return true;
    // Only a name in full stands for all its methods, or `*Status` would open every method of `fleet.RobotStatus`.
    if (action === 'call' && patterns.exact.has(subject.slice(0, Math.max(0, subject.lastIndexOf('.'))))) return true;
    return patterns.wild.some((parts) => matches(parts, subject));
  }
}

/** The earliest place for each part leaves the most room for the rest, so there is never a step back. */
function matches(parts: readonly string[], subject: string): boolean {
  const [first = '', last = ''] = [parts[0], parts.at(-1)];
  if (!subject.startsWith(first) || !subject.endsWith(last)) return false;
  let position = first.length;
  for (const part of parts.slice(1, -1)) {
    const found = subject.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return position <= subject.length - last.length;
}
