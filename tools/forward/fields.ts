// The kinds of value that several targets have in their settings.
import { z } from 'zod';
import { isThisMachine } from '../../shared/base/endpoint.js';
import { EsperantoError, invalid } from '../../shared/base/errors.js';
import { DEFAULT_TUPLE_LIMITS } from '../../shared/base/limits.js';
import { describe, type Field, oneOf } from '../../shared/node/yaml-fields.js';
import type { Secrets } from './secrets.js';
import { parseTemplate, type Template } from './template.js';

export const LONGEST_LEASE_MS = DEFAULT_TUPLE_LIMITS.leaseMs;

/** A field whose reader words its own refusal, and throws it. */
export function checked<T>(read: (input: unknown) => T): Field<T> {
  return z.unknown().transform((input, context) => {
    try {
      return read(input);
    } catch (thrown) {
      if (!(thrown instanceof EsperantoError)) throw thrown;
      context.addIssue({ code: 'custom', message: thrown.message });
      return z.NEVER;
    }
  });
}

export function textOf(input: unknown): string {
  if (typeof input === 'string' && input.trim() !== '') return input.trim();
  throw invalid(`${describe(input ?? undefined)}. Give a text, in single quotes if it starts with "{" or "#".`);
}

export const text = checked(textOf);
export const template: Field<Template> = checked((input) => parseTemplate(textOf(input)));
export const flag = oneOf('true', 'false', 'yes', 'no').transform((word) => word === 'true' || word === 'yes');

/** A mapping whose keys the operator chooses. */
export function named<T>(key: RegExp, keyRule: string, value: Field<T>, wanted: string): Field<Record<string, T>> {
  return z.record(z.string().regex(key), value, {
    // The input is not shown: in a list of headers it may hold a token.
    error: ({ code, input }) =>
      code === 'invalid_key' ? keyRule : `${input === undefined ? 'is missing' : 'is not a mapping'}. Give ${wanted}.`,
  });
}

export interface Server {
  readonly host: string;
  readonly port: number;
  /** TLS from the first byte. */
  readonly isSecure: boolean;
  readonly isLocal: boolean;
}

/** `SCHEME://HOST:PORT`, or the same with an "s" after the scheme. */
export function server(scheme: string, ports: { plain: number; secure: number }): Field<Server> {
  return checked((input) => {
    const url = typeof input === 'string' ? URL.parse(input.trim()) : null;
    const isSecure = url?.protocol === `${scheme}s:`;
    const host = url?.hostname.replace(/^\[|\]$/g, '').toLowerCase() ?? '';
    if (url?.username || url?.password) throw invalid('holds a login. Give it as user and password instead.');
    const isKnown = isSecure || url?.protocol === `${scheme}:`;
    if (url === null || !isKnown || !/^[\w.:-]+$/.test(host) || url.port === '0' || /[^/]/.test(tailOf(url))) {
      const example = `${scheme}://127.0.0.1:${ports.plain}, or ${scheme}s://HOST for TLS`;
      throw invalid(`${input === undefined ? 'is missing' : "is not a server's address"}. Write it like ${example}.`);
    }
    return {
      host,
      port: Number(url.port || ports[isSecure ? 'secure' : 'plain']),
      isSecure,
      isLocal: isThisMachine(host),
    };
  });
}

function tailOf({ pathname, search, hash }: URL): string {
  return pathname + search + hash;
}

export function secret(secrets: Secrets): Field<string> {
  return checked((input) => secrets.read(input));
}

export function loginFields(secrets: Secrets): Record<'user' | 'password', z.ZodOptional<Field<string>>> {
  return { user: secret(secrets).optional(), password: secret(secrets).optional() };
}
