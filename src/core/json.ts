import { MessageError } from '../util/errors.js';
import { formatSize } from '../util/units.js';

const MAX_DEPTH = 128;

/** Thrown from deep in the walk, and given its path on the way out, so that good data pays for no path. */
class Flaw {
  readonly path: (string | number)[] = [];
  readonly problem: string;

  constructor(problem: string) {
    this.problem = problem;
  }
}

/** What a value is once it has been through JSON. */
export type AfterJson<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends object
    ? { [Name in keyof T]: AfterJson<T[Name]> }
    : T;

class Walk {
  readonly #ancestors: object[] = [];
  /** Less than the JSON will take. It stops an object that refers to its parts many times from being written out. */
  #bytes = 0;
  readonly #maxBytes: number;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  check(value: unknown): void {
    this.#bytes += typeof value === 'string' ? value.length + 1 : 1;
    if (this.#bytes > this.#maxBytes) throw dataTooLarge(this.#maxBytes);
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return;
    if (typeof value === 'object') this.#checkObject(value);
    else if (value === undefined) throw new Flaw('is undefined');
    else if (typeof value !== 'number') throw new Flaw(`is a ${typeof value}`);
    else if (!Number.isFinite(value)) throw new Flaw(`is ${value}`);
  }

  #checkObject(value: object): void {
    if (this.#ancestors.includes(value)) throw new Flaw('refers to itself');
    if (this.#ancestors.length >= MAX_DEPTH) throw new Flaw(`is nested more than ${MAX_DEPTH} deep`);
    if (ArrayBuffer.isView(value)) throw new Flaw('is binary (bytes can only be the whole of the data)');
    if (value instanceof Date && Number.isNaN(value.getTime())) throw new Flaw('is an invalid Date');

    this.#ancestors.push(value);
    if ('toJSON' in value && typeof value.toJSON === 'function') {
      const replacement: unknown = value.toJSON();
      if (replacement === value) this.#checkProperties(value);
      else this.check(replacement);
    } else if (Array.isArray(value)) {
      for (let index = 0; index < value.length; index++) this.#checkPart(value[index], index);
    } else {
      this.#checkProperties(value);
    }
    this.#ancestors.pop();
  }

  #checkProperties(value: object): void {
    if (Object.getPrototypeOf(value) !== Object.prototype) {
      const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
      if (type !== 'Object') throw new Flaw(`is of type ${type}`);
    }
    for (const name of Object.keys(value)) {
      const part: unknown = value[name as keyof object];
      // A property that is undefined reads the same once JSON has dropped it.
      if (part === undefined) continue;
      this.#bytes += name.length;
      this.#checkPart(part, name);
    }
  }

  #checkPart(part: unknown, name: string | number): void {
    try {
      this.check(part);
    } catch (flaw) {
      if (flaw instanceof Flaw) flaw.path.unshift(name);
      throw flaw;
    }
  }
}

export function dataTooLarge(limit: number): MessageError {
  return new MessageError(
    `The data is past the limit of ${formatSize(limit)}. Send a reference to it, or raise the topic's maxMessageBytes.`,
    'MESSAGE_TOO_LARGE',
  );
}

/** The JSON of a value that a handler wants kept. `what` names it in the error, as "The checkpoint" does. */
export function toStoredJson(value: unknown, maxBytes: number, what: string): string {
  try {
    const json = toJson(value, maxBytes);
    // A character takes three bytes at most, so most values need no measuring.
    if (json.length * 3 <= maxBytes || Buffer.byteLength(json) <= maxBytes) return json;
  } catch (error) {
    const { code, message } = error as MessageError;
    if (code !== 'MESSAGE_TOO_LARGE') throw new MessageError(`${what} cannot be stored: ${message}`, code);
  }
  const problem = `${what} is past the limit of ${formatSize(maxBytes)}. Store it elsewhere, and keep a reference.`;
  throw new MessageError(problem, 'MESSAGE_TOO_LARGE');
}

export function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.slice(0, 16).map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return `data${steps.join('')}${path.length > steps.length ? '…' : ''}`;
}

/** The data as JSON. A value that JSON would silently change or drop is refused, with its path. */
export function toJson(data: unknown, maxBytes: number): string {
  try {
    new Walk(maxBytes).check(data);
    return JSON.stringify(data);
  } catch (error) {
    if (error instanceof MessageError) throw error;
    if (!(error instanceof Flaw)) {
      throw new MessageError(`The data cannot be written as JSON: ${error}`, 'INVALID_DATA', { cause: error });
    }
    const advice = data === undefined ? '. For a message with no data, pass null' : '';
    const problem = `${formatPath(error.path)} ${error.problem}, which JSON cannot carry`;
    throw new MessageError(problem + advice, 'INVALID_DATA');
  }
}
