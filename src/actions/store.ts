import type { Deployment } from '../redis/deployment.js';
import { fromLua, type LuaList, Query, type Scope, Script } from '../storage/script.js';
import storeLua from './store.lua';

/** The record belongs to a prefix and not to a topic, so that it outlives a topic's deletion. */
export interface Namespace {
  readonly redis: Deployment;
  readonly prefix: string;
}

/** An action as it was read. */
export interface Row<Fields> {
  stored: StoredAction<Fields>;
  startedAt: Date;
  /** How long ago its own process last saved it, by the server's clock. */
  silentMs: number;
}

type RawRow = { id: string; microseconds: string; json: string; heardAt?: number };

const ON_ACTIONS: Scope = { keys: ['order', 'actions', 'heartbeats'] };
const RECORD = new Script<{ stored?: string }>(ON_ACTIONS, storeLua, 'record');
const READ = new Query<{ page: LuaList<RawRow>; now: number }>(ON_ACTIONS, storeLua, 'read');

async function run<Result>({ redis, prefix }: Namespace, script: Script<Result>, request: object): Promise<Result> {
  const stem = `${prefix}:{actions}`;
  const keys = [`${stem}:order`, `${stem}:records`, `${stem}:heartbeats`] as const;
  const reply = await redis.withRetry(async () => script.call(await redis.connection('work', keys[0]), keys, request));
  return reply.result;
}

/** One entry in the record. It keeps the time at which it was first saved. */
export class StoredAction<Fields> {
  readonly #namespace: Namespace;
  readonly #id: string;
  #json: string;

  constructor(namespace: Namespace, id: string, json: string) {
    this.#namespace = namespace;
    this.#id = id;
    this.#json = json;
  }

  get fields(): Fields {
    return JSON.parse(this.#json);
  }

  /**
   * Changes some fields. An erase may rewrite an action while it runs, so this is a compare-and-set, in which neither
   * undoes the other. Only the action's own process passes `isRunning`.
   */
  async update(changes: Partial<Fields>, isRunning?: boolean): Promise<void> {
    for (;;) {
      const json = JSON.stringify({ ...this.fields, ...changes });
      const { stored } = await run(this.#namespace, RECORD, { id: this.#id, json, replaces: this.#json, isRunning });
      this.#json = stored ?? json;
      if (!stored) return;
    }
  }
}

/** Newest first. */
export async function* readActions<Fields>(namespace: Namespace): AsyncGenerator<Row<Fields>> {
  for (let before = '+inf'; ; ) {
    const { page, now } = await run(namespace, READ, { before });
    if (fromLua(page).length === 0) return;
    for (const { id, microseconds, json, heardAt } of fromLua(page)) {
      const startedAt = new Date(Number(microseconds) / 1000);
      // Ackline 0.1.0 stored no heartbeats. One from the future was stored before the clock was set back.
      const silentMs = Math.abs(now - (heardAt ?? startedAt.getTime()));
      yield { stored: new StoredAction(namespace, id, json), startedAt, silentMs };
      before = microseconds;
    }
  }
}
