import { inspect } from 'node:util';
import { BULLMQ_OPTIONS } from './bullmq-options.js';
import { OptionError } from './errors.js';

/** Checks one option, named `name`, and returns it in the form that the code works with. */
export type Reader<T> = (value: unknown, name: string) => T;

type Readers = Record<string, Reader<unknown>>;
type Read<R extends Readers> = { [Name in keyof R]?: ReturnType<R[Name]> };

export function refuse(name: string, expected: string, value: unknown): never {
  const shown = inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 5, breakLength: Infinity });
  throw new OptionError(`${name} must be ${expected}, but is ${shown}`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const namesIn = (readers: Readers): string => Object.keys(readers).join(', ');

/** An options object. An unknown name is refused, so that a typing mistake cannot switch a safeguard off. */
export function shape<R extends Readers>(readers: R): Reader<Read<R>> {
  return (given, where) => {
    const read: Record<string, unknown> = {};
    if (given === undefined) return read as Read<R>;
    // The value is not shown: it may be a URL with a password.
    if (!isRecord(given))
      throw new OptionError(`The options of ${where} must be an object, with any of: ${namesIn(readers)}`);
    for (const name of Object.keys(given)) {
      const reader = Object.hasOwn(readers, name) ? readers[name] : undefined;
      if (!reader) {
        const problem = `${where} has no option ${JSON.stringify(name)}`;
        const sentences = [problem, BULLMQ_OPTIONS.get(name), `Its options are: ${namesIn(readers)}`];
        throw new OptionError(sentences.filter(Boolean).join('. '));
      }
      if (given[name] !== undefined) read[name] = reader(given[name], `${where}.${name}`);
    }
    return read as Read<R>;
  };
}

export function required<T>(value: T | undefined, name: string): T {
  if (value === undefined) throw new OptionError(`${name} is required`);
  return value;
}

export function integer(min: number, max: number): Reader<number> {
  return (value, name) =>
    typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max
      ? value
      : refuse(name, `a whole number from ${min} to ${max}`, value);
}

export function oneOf<const T extends string>(...choices: T[]): Reader<T> {
  return (value, name) =>
    choices.find((choice) => choice === value) ?? refuse(name, `one of '${choices.join("', '")}'`, value);
}

export function listOf<T>(reader: Reader<T>): Reader<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) throw new OptionError(`${name} must be an array`);
    return value.map((item, index) => reader(item, `${name}[${index}]`));
  };
}

export function text(maxLength: number): Reader<string> {
  return (value, name) =>
    typeof value === 'string' && value.length > 0 && value.length <= maxLength && value.isWellFormed()
      ? value
      : refuse(name, `well-formed text of 1 to ${maxLength} characters`, value);
}

export const tenantName: Reader<string> = text(256);

export function callback<T>(): Reader<T> {
  return (value, name) => (typeof value === 'function' ? (value as T) : refuse(name, 'a function', value));
}

export const flag: Reader<boolean> = (value, name) =>
  typeof value === 'boolean' ? value : refuse(name, 'true or false', value);

export const abortSignal: Reader<AbortSignal> = (value, name) =>
  value instanceof AbortSignal ? value : refuse(name, 'an AbortSignal', value);

/** A `Date`, as milliseconds since 1970. */
export const instant: Reader<number> = (value, name) =>
  value instanceof Date && value.getTime() >= 0 && value.getUTCFullYear() < 5000
    ? value.getTime()
    : refuse(name, 'a valid Date from 1970 on', value);

/** The name of a topic, group, channel or prefix. Each becomes part of a key, beside a hash tag. */
export const keyName: Reader<string> = (value, name) =>
  typeof value === 'string' && /^[\p{L}\p{N}_.:/@-]{1,128}$/u.test(value)
    ? value
    : refuse(name, '1 to 128 letters, digits or any of _ . : / @ -', value);
