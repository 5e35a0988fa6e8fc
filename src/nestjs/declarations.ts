import type { Topic } from '../core/topic.js';
import { OptionError } from '../util/errors.js';
import { DECLARATIONS } from './tokens.js';

/** What one decorator says. */
export interface Declaration {
  kind: 'Subscribe' | 'SubscribeBatch' | 'OnDead' | 'Schedule';
  method: string | symbol;
  topic: Topic;
  /** That of the group, or of the schedule. */
  name: string;
  /** An object, or a function that makes one from the provider. */
  options: unknown;
}

const ownDeclarations = (prototype: object): Declaration[] =>
  Object.getOwnPropertyDescriptor(prototype, DECLARATIONS)?.value ?? [];

/** A declaration is kept by the method's name and not on its function, which another decorator may replace. */
export function declare(prototype: object, declaration: Declaration): void {
  if (typeof prototype === 'function') {
    throw new OptionError(`@${declaration.kind} cannot be on the static method ${String(declaration.method)}`);
  }
  const value = [...ownDeclarations(prototype), declaration];
  Object.defineProperty(prototype, DECLARATIONS, { value, configurable: true });
}

/** Those of an object's class and its ancestors. A subclass that decorates a method again replaces what it inherits. */
export function declarationsOf(object: object | null): Declaration[] {
  if (object === null) return [];
  const own = ownDeclarations(object);
  const inherited = declarationsOf(Object.getPrototypeOf(object));
  return [...inherited.filter(({ method }) => !own.some((other) => other.method === method)), ...own];
}
