/** Goes no further into what is frozen already, so a settled message is walked once. */
export function freeze<T>(value: T): T {
  if (!Object.isFrozen(value)) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}

/**
 * A read-only record of `base` with `changes` laid over it, at a cost that does not grow with `base`. It is a proxy,
 * which cannot be frozen or cloned, so it is for a `base` that is too large to copy for each piece of a stream.
 */
export function overlay<T>(base: Readonly<Record<string, T>>, changes: Readonly<Record<string, T>>): Record<string, T> {
  const ownerOf = (key: string): Readonly<Record<string, T>> => (Object.hasOwn(changes, key) ? changes : base);
  const refuse = (): boolean => false;
  return new Proxy(
    {},
    {
      get: (_, key: string) => ownerOf(key)[key],
      has: (_, key: string) => key in ownerOf(key),
      ownKeys: () => Object.keys({ ...base, ...changes }),
      getOwnPropertyDescriptor: (_, key: string) =>
        Object.hasOwn(ownerOf(key), key)
          ? { value: ownerOf(key)[key], enumerable: true, configurable: true }
          : undefined,
      set: refuse,
      defineProperty: refuse,
      deleteProperty: refuse,
      preventExtensions: refuse,
    },
  );
}
