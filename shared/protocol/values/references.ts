import { tryParseAddress } from '../address.js';
import { isRecord } from './fields.js';
import { mismatch } from './misfit.js';
import { nullable } from './modifiers.js';
import { textOf } from './scalars.js';
import type { WireType } from './wire-type.js';

/** A peer: its address, its `Server` or a stub for it. `null` is the nil reference. It arrives as the address. */
export type Reference<StubC = object> = string | { readonly address: string } | (StubC & object) | null;

/** A symbol, because any name in a stub might be one of its methods. Unlike a WeakMap, it shows through a Proxy. */
const STUB_ADDRESS = Symbol('address');

export function rememberAddress(stub: object, address: string): void {
  Object.defineProperty(stub, STUB_ADDRESS, { value: address });
}

/** The address of a stub or a `Server`. Anything else comes back as it is, for the caller to check. */
export function addressOf(reference: unknown): unknown {
  if (!isRecord(reference)) return reference;
  const address: unknown = Reflect.get(reference, STUB_ADDRESS) ?? reference.address;
  return typeof address === 'string' ? address : reference;
}

/** Whether a stub can call it: a peer or a group. */
export function isCallable(text: unknown): text is string {
  const address = tryParseAddress(text);
  return address?.kind === 'group' || (address?.kind === 'device' && address.peer !== '');
}

/** An address names a device and never its whereabouts, so a reference stays good when the peer roams. */
export function reference(interfaceName: string): WireType<string | null> {
  return nullable(
    textOf(interfaceName, (value) => {
      const address = addressOf(value);
      if (isCallable(address)) return address;
      throw mismatch(value, `an address like hub@north/dispatch, a server, a stub or null (${interfaceName})`);
    }),
  );
}
