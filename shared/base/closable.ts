declare global {
  // So that a project needs no particular `lib` in its tsconfig.json.
  interface SymbolConstructor {
    readonly asyncDispose: unique symbol;
  }
}

export interface Closable {
  /** Calls `close`, at the end of an `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}

export function closable<Close extends () => Promise<void>>(close: Close): Closable & { close: Close } {
  return { close, [Symbol.asyncDispose]: () => close() };
}
