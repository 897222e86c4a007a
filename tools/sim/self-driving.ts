/** Moves virtual time until the promise settles. */
export type Drive = <T>(promise: Promise<T>) => Promise<T>;

/** A promise that moves virtual time once somebody asks for its value, as `await` does, and not before. */
export class DrivingPromise<T> implements Promise<T> {
  readonly [Symbol.toStringTag] = 'Promise';
  readonly #promise: Promise<T>;
  readonly #drive: Drive;

  constructor(promise: Promise<T>, drive: Drive) {
    this.#promise = promise;
    this.#drive = drive;
  }

  then<Value = T, Recovered = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((cause: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<Value | Recovered> {
    return this.#drive(this.#promise).then(onValue, onError);
  }

  catch<Recovered = never>(
    onError?: ((cause: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<T | Recovered> {
    return new DrivingPromise(this.#promise.catch(onError), this.#drive);
  }

  finally(onSettled?: (() => void) | null): Promise<T> {
    return new DrivingPromise(this.#promise.finally(onSettled), this.#drive);
  }
}
// `await` skips `then` for a true promise, so this cannot be one; yet it should pass `instanceof Promise`.
Object.setPrototypeOf(DrivingPromise.prototype, Promise.prototype);

/** Whether a value has behaviour (a device, stub, server, subscription or iterator) and is not just data. */
function isHandle(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  if (Array.isArray(value) || ArrayBuffer.isView(value) || value instanceof Error) return false;
  if (value instanceof Map || value instanceof Set || value instanceof Date) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype !== null && prototype !== Object.prototype) return true;
  return Reflect.ownKeys(value).some((key) => typeof Reflect.get(value, key) === 'function');
}

/** Returns a function that wraps a handle so that every promise reached through it is a `DrivingPromise`. */
export function selfDriving(drive: Drive, onRejected?: (error: unknown) => void): <T extends object>(handle: T) => T {
  const wrappers = new WeakMap<object, object>();

  function rethrow(error: unknown): never {
    onRejected?.(error);
    throw error;
  }

  function wrapAny(value: unknown): unknown {
    if (value instanceof Promise) return new DrivingPromise(value.then(wrapAny, rethrow), drive);
    return isHandle(value) ? (wrappers.get(value) ?? wrap(value)) : value;
  }

  function wrapOwn(method: object): object {
    return Object.keys(method).length === 0 ? {} : wrap({ ...method });
  }

  function wrap<T extends object>(handle: T): T {
    const get = (key: string | symbol): unknown => {
      const member: unknown = Reflect.get(handle, key);
      if (key === 'constructor') return member;
      if (typeof member !== 'function') return wrapAny(member);
      // A method may have methods of its own, such as `clear`.
      return Object.assign((...args: unknown[]) => wrapAny(Reflect.apply(member, handle, args)), wrapOwn(member));
    };
    // The target is a copy, because a proxy may not stand in for the members of a frozen object.
    const target = { ...handle };
    Reflect.setPrototypeOf(target, Reflect.getPrototypeOf(handle));
    const wrapper = new Proxy(target, {
      get: (_, key) => get(key),
      set: (_, key, value) => Reflect.set(handle, key, value),
      has: (_, key) => key in handle,
      ownKeys: () => Reflect.ownKeys(handle),
      getOwnPropertyDescriptor(_, key) {
        const own = Reflect.getOwnPropertyDescriptor(handle, key);
        return own && { value: get(key), enumerable: own.enumerable, writable: true, configurable: true };
      },
    });
    wrappers.set(handle, wrapper);
    return wrapper;
  }

  return wrap;
}
