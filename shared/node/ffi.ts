// Calls into the C libraries that Node is linked with, for what its own API does not offer. `koffi` makes them, and
// needs no compiler. Whatever uses this works without it too, only more slowly.
import { createRequire } from 'node:module';

/** Bytes and text are passed as pointers to them. A pointer that C gave is a `bigint`. */
type Argument = number | bigint | string | Uint8Array | Int32Array | null;

export interface Libraries {
  /** Throws if the process has no such function. */
  func<Result extends number | bigint | null = number>(declaration: string): (...args: Argument[]) => Result;
}

const load: (name: 'koffi') => { load(path: null): Libraries } = createRequire(import.meta.url);

/** Loading takes some 15 ms and 4 MB, which a device that seldom has a large datagram would never earn back. */
const USES_BEFORE_LOADING = 64;

/** Some C functions, which are looked up once they have been wanted often enough. */
export class Foreign<Functions> {
  readonly #declare: (libraries: Libraries) => Functions;
  #functions: Functions | undefined;
  #usesLeft = USES_BEFORE_LOADING;

  /** `declare` throws if the functions are of no use here. */
  constructor(declare: (libraries: Libraries) => Functions) {
    this.#declare = declare;
  }

  /** Counts a use. Gives nothing at first, and nothing ever where they cannot be had. */
  want(): Functions | undefined {
    return this.#usesLeft > 0 && --this.#usesLeft > 0 ? undefined : this.load();
  }

  load(): Functions | undefined {
    if (this.#usesLeft < 0) return this.#functions;
    this.#usesLeft = -1;
    if (process.platform !== 'linux' || process.env.ESPERANTO_NO_FFI) return undefined;
    try {
      this.#functions = this.#declare(load('koffi').load(null));
    } catch {
      // The package is optional, and has no build for some machines.
    }
    return this.#functions;
  }
}
