import { isIP } from 'node:net';
import { type Field, list, mapping, scalar } from '../../shared/node/yaml-fields.js';
import { flag, loginFields, type Server, server, template } from './fields.js';
import type { Secrets } from './secrets.js';
import type { Template } from './template.js';

export interface Mailbox {
  readonly name: string;
  readonly address: string;
}

export interface EmailSettings {
  readonly server: Server;
  readonly user?: string;
  readonly password?: string;
  readonly insecure?: boolean;
  readonly ehlo?: string;
  readonly from: Mailbox;
  readonly to: readonly Mailbox[];
  readonly subject?: Template;
  readonly text?: Template;
}

/** RFC 5321 has every server take this many. */
const MOST_RECIPIENTS = 100;
const ADDRESS = String.raw`[\w.!#$%&'*+/=?^~-]{1,64}@[a-z\d.-]{1,253}`;
const MAILBOX = new RegExp(String.raw`^(?:(${ADDRESS})|([^<>{}@\p{Cc}]*)<(${ADDRESS})>)$`, 'iu');

const mailbox = scalar('one address with no placeholder, like ops@localhost or Ops <ops@localhost>', (text) => {
  const [, bare, name = '', address = bare] = MAILBOX.exec(text) ?? [];
  return address === undefined ? undefined : { name: name.trim().replace(/^"(.*)"$/, '$1'), address };
});

const HOST_NAME = /^(?=.{1,253}$)[a-z\d-]+(?:\.[a-z\d-]+)*$/i;

const ehlo = scalar('a host name or an IP address, like gateway.example.com', (text) => {
  const address = text.replace(/^\[(?:IPv6:)?(.*)\]$/i, '$1');
  if (isIP(address) === 0 || address.includes('%')) return HOST_NAME.test(text) ? text : undefined;
  return isIP(address) === 6 ? `[IPv6:${address}]` : `[${address}]`;
});

export function isFullName(host: string): boolean {
  return HOST_NAME.test(host) && host.includes('.') && isIP(host) === 0;
}

export function emailField(secrets: Secrets): Field<EmailSettings> {
  return mapping({
    server: server('smtp', { plain: 25, secure: 465 }),
    ...loginFields(secrets),
    insecure: flag.optional(),
    ehlo: ehlo.optional(),
    from: mailbox,
    to: list(mailbox, 1, MOST_RECIPIENTS),
    subject: template.optional(),
    text: template.optional(),
  }).refine(
    ({ user, password }) => (user === undefined) === (password === undefined),
    'has half a login. Give both user and password, or neither.',
  );
}
