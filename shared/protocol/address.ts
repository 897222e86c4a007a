import { EsperantoError, quote } from '../base/errors.js';

/** Where a tuple goes. */
export type Address =
  /** `robot-7@north`, or with `/arm` one object on it. `peer` is empty for the device itself. */
  | { readonly kind: 'device'; readonly device: string; readonly home: string; readonly peer: string }
  | { readonly kind: 'group'; readonly group: string }
  | { readonly kind: 'space'; readonly domain: string };

const NAME = String.raw`[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]{0,127}`;
const NAME_RULE = 'A name has up to 128 letters, digits, "_", "." and "-", and starts with neither of the last two.';
const WHOLE_NAME = new RegExp(`^${NAME}$`, 'u');
const ADDRESS = new RegExp(`^(?:group:(${NAME})|space:(${NAME})|(${NAME}@(${NAME}))(?:/(${NAME}))?)$`, 'u');
const SERVICE = new RegExp(`^service:(${NAME})(@${NAME})?$`, 'u');

/** An id for one run of a shell tool. It never returns, so mediators soon forget it. */
export function throwawayId(randomName: string): string {
  return `shell-${randomName}@shell`;
}

export function isThrowawayId(id: string): boolean {
  return /^shell-[\w-]{12}@shell$/.test(id);
}

export function isName(text: unknown): text is string {
  return typeof text === 'string' && WHOLE_NAME.test(text);
}

/** Checks the name of a domain, group or peer. `what` names it in the error. */
export function checkName(text: unknown, what: string): string {
  if (isName(text)) return text;
  throw new EsperantoError('invalid_argument', `${what} is ${quote(text)}, which is not a name. ${NAME_RULE}`);
}

export function tryParseAddress(text: unknown): Address | undefined {
  const [, group, domain, device, home, peer = ''] = (typeof text === 'string' ? ADDRESS.exec(text) : null) ?? [];
  if (group !== undefined) return { kind: 'group', group };
  if (domain !== undefined) return { kind: 'space', domain };
  return device !== undefined && home !== undefined ? { kind: 'device', device, home, peer } : undefined;
}

export function parseAddress(text: unknown): Address {
  const address = tryParseAddress(text);
  if (address !== undefined) return address;
  if (isService(text))
    throw new EsperantoError('invalid_argument', `${text} takes only calls. Use a stub, or a member's own address.`);
  throw new EsperantoError(
    'invalid_argument',
    `${quote(text)} is not an address. Write device@domain, device@domain/peer, group:name, service:name or space:domain. ${NAME_RULE}`,
  );
}

export function isDeviceId(text: unknown): text is string {
  const address = tryParseAddress(text);
  return address?.kind === 'device' && address.peer === '';
}

export function checkDeviceId(text: unknown): string {
  if (isDeviceId(text)) return text;
  throw new EsperantoError(
    'invalid_argument',
    `${quote(text)} is not a device id. Write name@domain, like robot-7@north. ${NAME_RULE}`,
  );
}

/** The domain at which a mailbox (a device id, `space:domain` or a dispatcher's) waits until its owner is seen elsewhere. */
export function homeOf(mailbox: string): string {
  return mailbox.slice(Math.max(mailbox.indexOf('@'), mailbox.indexOf(':')) + 1);
}

export function isMailboxName(text: string): boolean {
  return isDeviceId(text) || isDispatcher(text) || tryParseAddress(text)?.kind === 'space';
}

/** Whether it is like `service:dispatch`, which only a stub or a listener can use. */
export function isService(text: unknown): text is string {
  return typeof text === 'string' && SERVICE.test(text) && !text.includes('@');
}

/** The mailbox of a service's dispatcher in one domain. */
export function dispatcherAddress(service: string, domain: string): string {
  return `service:${service}@${domain}`;
}

export function isDispatcher(text: string): boolean {
  return SERVICE.exec(text)?.[2] !== undefined;
}

/** The name in the address of a service, or of one of its dispatchers. */
export function serviceIn(text: string): string | undefined {
  return SERVICE.exec(text)?.[1];
}
