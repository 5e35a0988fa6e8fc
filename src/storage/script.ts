import { createHash } from 'node:crypto';
import type { Argument, Connection, LuaSource } from '../redis/connection.js';
import { isRefusingWrites } from '../redis/errors.js';
import { type Effect, type LuaModule, link } from '../redis/lua.js';
import { brand } from '../util/brand.js';
import { AcklineError, FormatError, messageOf, NotFoundError } from '../util/errors.js';
import groupLua from './group.lua';
import { FORMAT, GROUP_KEYS, PARTITION_KEYS } from './keys.js';
import type { Packed } from './packed.js';
import partitionLua from './partition.lua';

/** The keys that a kind of script is given, by the names it knows them by, and the module that checks them first. */
export interface Scope {
  keys: readonly string[];
  guard?: LuaModule;
}

export const ON_PARTITION: Scope = { keys: PARTITION_KEYS, guard: partitionLua };
/** For making and deleting a group, when it need not exist. */
export const AROUND_GROUP: Scope = { ...ON_PARTITION, keys: [...PARTITION_KEYS, ...GROUP_KEYS] };
export const ON_GROUP: Scope = { keys: AROUND_GROUP.keys, guard: groupLua };
export const ON_WORKER: Scope = { ...ON_GROUP, keys: [...ON_GROUP.keys, 'held'] };

export const onKey = (name: string): Scope => ({ keys: [name] });

export interface ScriptOptions {
  /** Whether a full server refuses it. By default a script runs even then, so that the server can be drained. */
  addsMessages?: boolean;
  /** Whether it is run with `READ_ONLY`; see {@link Query}. */
  isReadOnly?: boolean;
}

export interface Reply<Result> {
  result: Result;
  /** Packed entries, if the script returned any. */
  entries: Packed | undefined;
  /** The partition's steady time, if the script ran on one. */
  now: number | undefined;
}

type Parts = [json: Buffer, entries: Buffer | null, now: number | null, ...longValues: Buffer[]];

/** What a call expected to find is not in Redis. Restoring the partition brings it back. */
export class MissingError extends AcklineError {
  static {
    brand(MissingError, 'MissingError');
  }
  constructor() {
    super('Redis has lost a topic or a group', 'NOT_FOUND');
  }
}

/** The topic has to be upgraded first. */
export class OutdatedError extends FormatError {}

/** The error for data that is stored in another format than this release's. */
export function wrongFormat(format: number): FormatError {
  if (format > FORMAT) {
    return new FormatError(
      `The topic is stored in format ${format}, and this Ackline reads up to ${FORMAT}. Upgrade Ackline.`,
    );
  }
  return new OutdatedError(
    `The topic has not been upgraded to format ${FORMAT}, and this call never upgrades it. Use the older Ackline, or ` +
      'stop its processes and then start the new ones or run: npx ackline upgrade',
  );
}

/** What Redis says of a read-only script that tries to write, and what a script says that knows it would have to. */
const NEEDS_WRITE = /not allowed from read-only scripts|^REFUSED readonly/;

/** Turns what a script passed to `refuse` into the error that it stands for. */
function explainRefusal(error: unknown): never {
  const [, reason, format] = /^REFUSED (\w+) ?([\d.]*)/.exec(messageOf(error)) ?? [];
  if (reason === 'missing') throw new MissingError();
  if (reason === 'deleted') throw new NotFoundError('The group was deleted');
  throw reason === 'format' ? wrongFormat(Number(format)) : error;
}

/** One function of a Lua module, which takes a JSON request and returns a JSON result. */
export class Script<Result> implements LuaSource {
  readonly source: string;
  readonly sha: string;
  readonly #linkForFullServer: () => Script<Result>;
  #forFullServer: Script<Result> | undefined;

  constructor(scope: Scope, entry: LuaModule, method: string, { addsMessages, isReadOnly }: ScriptOptions = {}) {
    const { keys, guard } = scope;
    const effect: Effect = isReadOnly ? 'reads' : addsMessages ? 'adds' : 'writes';
    this.source = link({ entry, method, guard, keys, constants: { FORMAT: String(FORMAT) }, effect });
    this.sha = createHash('sha1').update(this.source).digest('hex');
    this.#linkForFullServer = () => (addsMessages ? new Script(scope, entry, method) : this);
  }

  /** The same script, in a form that a server runs even when it is past its `maxmemory`. */
  get forFullServer(): Script<Result> {
    this.#forFullServer ??= this.#linkForFullServer();
    return this.#forFullServer;
  }

  async call(
    connection: Connection,
    keys: readonly string[],
    request: object,
    args: readonly Argument[] = [],
  ): Promise<Reply<Result>> {
    connection.clock.refresh();
    const reply = connection.evaluate(this, keys, [JSON.stringify(request), ...args]);
    const [json, buffer, now, ...longValues] = (await reply.catch(explainRefusal)) as Parts;
    return {
      result: JSON.parse(String(json)),
      entries: buffer ? { buffer, longValues } : undefined,
      now: now ?? undefined,
    };
  }
}

/**
 * A script whose purpose is to read. It may still store what it notices, such as entries that another client has added.
 * On a server that refuses writes it runs with `READ_ONLY` instead, and leaves those notes for a later call to make.
 */
export class Query<Result> extends Script<Result> {
  readonly #link: () => Script<Result>;
  #readOnly: Script<Result> | undefined;

  constructor(scope: Scope, entry: LuaModule, method: string) {
    super(scope, entry, method);
    this.#link = () => new Script(scope, entry, method, { isReadOnly: true });
  }

  override async call(...call: Parameters<Script<Result>['call']>): Promise<Reply<Result>> {
    try {
      return await super.call(...call);
    } catch (refusal) {
      if (!isRefusingWrites(refusal)) throw refusal;
      this.#readOnly ??= this.#link();
      return this.#readOnly.call(...call).catch((error) => {
        throw NEEDS_WRITE.test(messageOf(error)) ? refusal : error;
      });
    }
  }
}

/** Lua has one kind of table, so an empty list arrives as an empty object. */
export type LuaList<T> = T[] | Record<string, never>;

export const fromLua = <T>(list: LuaList<T> | undefined): T[] => (Array.isArray(list) ? list : []);
