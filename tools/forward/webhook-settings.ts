import { z } from 'zod';
import { invalid } from '../../shared/base/errors.js';
import { type Field, list, mapping, shortFor } from '../../shared/node/yaml-fields.js';
import { checked, named, template } from './fields.js';
import type { Secrets } from './secrets.js';
import { parseTemplate, split, type Template } from './template.js';

/** No placeholder can stand in the origin, so no event chooses where it is sent. */
export interface UrlTemplate {
  readonly origin: string;
  readonly segments: readonly Template[];
  /** What follows each "?". */
  readonly query: readonly Template[];
}

export interface WebhookSettings {
  readonly url: UrlTemplate;
  readonly secret?: readonly Buffer[];
  readonly type?: Template;
  readonly headers?: Readonly<Record<string, Template>>;
}

const HEADER_NAME =
  /^(?!(?:host|connection|expect|upgrade|trailer|transfer-encoding|idempotency-key|content-.*|webhook-.*)$)[\w.-]+$/i;
const HEADER_RULE =
  'is not a header that a route can set. Use letters, digits and "-", and none that HTTP or the signature needs.';
const PRINTABLE_ASCII = /^[ -~]*$/;
const KEY_BYTES = { least: 24, most: 64 };
const MOST_KEYS = 4;

export function webhookField(secrets: Secrets): Field<WebhookSettings> {
  const key = checked((input) => signingKeyOf(secrets.read(input)));
  const header = checked((input) => {
    const value = typeof input === 'string' ? parseTemplate(input.trim()) : [secrets.read(input)];
    if (value.every((part) => typeof part !== 'string' || PRINTABLE_ASCII.test(part))) return value;
    throw invalid('has a character that a header cannot hold. Keep to ASCII on one line.');
  });
  const settings = mapping({
    url: checked((input) => urlOf(secrets.read(input))),
    // A key that is left empty must not turn the signature off.
    secret: z.preprocess((input) => [input].flat(), list(key, 1, MOST_KEYS)).optional(),
    type: template.optional(),
    headers: named(HEADER_NAME, HEADER_RULE, header, 'a value under the name of each header').optional(),
  });
  return shortFor('url', settings);
}

function urlOf(text: string): UrlTemplate {
  const [, origin = '', rest = ''] = /^(https?:\/\/[^/?#\\]+)([^#\\\s]*)$/i.exec(text) ?? [];
  if (/[{}]/.test(origin))
    throw invalid('has a placeholder in its host or port. Use them in the path and the query only.');
  if (origin.includes('@')) throw invalid('holds a login. Give it as an Authorization header instead.');
  if (!URL.canParse(origin))
    throw invalid('is not an HTTP address. Write it like http://127.0.0.1:8080/events, with no space, "#" or "\\".');
  const [path = [], ...query] = split(parseTemplate(rest), '?');
  return { origin: new URL(origin).origin, segments: split(path, '/'), query };
}

function signingKeyOf(text: string): Buffer {
  const base64 = text.replace(/^whsec_/, '');
  const key = Buffer.from(base64, 'base64');
  const { least, most } = KEY_BYTES;
  if (/^[A-Za-z\d+/]+={0,2}$/.test(base64) && key.length >= least && key.length <= most) return key;
  throw invalid(`is not ${least} to ${most} bytes in base64. Make one with: echo whsec_$(openssl rand -base64 32)`);
}
