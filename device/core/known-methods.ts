import { definedMethod, type InterfaceDescriptor, type Method } from '../../shared/protocol/interface.js';
import type { Params } from '../../shared/protocol/values/params.js';

interface Named {
  readonly interface: string;
  readonly method: string;
}

/** Reads a device's own tuples again, which an earlier process may have written with another version of the interface. */
export class KnownMethods {
  readonly #used = new Map<string, Method>();

  constructor(private readonly readParams: (body: Uint8Array) => Params) {}

  /** A process may hold several versions, and the one that this device uses counts. */
  use({ methods }: InterfaceDescriptor): void {
    for (const method of methods.values()) this.#used.set(`${method.interfaceName}.${method.name}`, method);
  }

  find(named: Named): Method | undefined {
    const name = `${named.interface}.${named.method}`;
    return this.#used.get(name) ?? definedMethod(name);
  }

  /** As its handler would get them, or as a plain tuple's if no interface here fits. */
  argumentsOf(named: Named, body: Uint8Array): Record<string, unknown> {
    try {
      return this.find(named)?.readArguments(body) ?? this.readParams(body);
    } catch {
      return this.readParams(body);
    }
  }
}
