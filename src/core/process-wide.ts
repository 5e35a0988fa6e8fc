/** One value for the process, however many copies of the package it has loaded. The first copy to ask creates it. */
export function processWide<T>(name: string, create: () => T): T {
  const shared = globalThis as Record<symbol, unknown>;
  const symbol = Symbol.for(`ackline.${name}`);
  shared[symbol] ??= create();
  return shared[symbol] as T;
}
