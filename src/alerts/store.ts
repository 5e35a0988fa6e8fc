import type { Deployment } from '../redis/deployment.js';
import { historyKey, MONITOR_KEYS, monitorKey } from '../storage/keys.js';
import { fromLua, type LuaList, Query, type Scope, Script } from '../storage/script.js';
import storeLua from './store.lua';

/** What all monitors share. Each value of the three records is JSON. */
export interface View {
  now: number;
  /** When a monitor found its own state gone, or 0. */
  lossAt: number;
  /** Those that are firing, by id. */
  alerts: Record<string, string>;
  /** By scope. */
  thresholds: Record<string, string>;
  /** By name. */
  failingSinks: Record<string, string>;
}

/** What a monitor knows after a call, and brings to the next. */
export interface Leadership {
  born: number;
  digest: string;
  view: View;
  /** Whether it is the one to sample. */
  holds: boolean;
  /** Those of its sinks that have events waiting. */
  behind: string[];
}

/** Events that are lent to one process. `receipt` says later that the sink has them. */
export interface Claim<Event> {
  events: Event[];
  receipt: { born: number; sent: number };
}

/** Points to add to a group's history. */
export interface Addition {
  topic: string;
  group: string;
  points: number[][];
}

type Records = 'alerts' | 'thresholds' | 'failingSinks';
type RawView = Omit<View, Records> & Record<Records, LuaList<string>>;
type RawLeadership = Omit<Leadership, 'view' | 'behind'> & { view?: RawView; behind: LuaList<string>; wiped?: true };

const ON_MONITOR: Scope = { keys: MONITOR_KEYS };
const RENEW_LEADERSHIP = new Script<RawLeadership>(ON_MONITOR, storeLua, 'renew_leadership');
const VIEW = new Query<RawView>(ON_MONITOR, storeLua, 'view');
const RECORD = new Script<unknown>(ON_MONITOR, storeLua, 'record');
const CLAIM = new Script<{ born: number; events?: LuaList<string> }>(ON_MONITOR, storeLua, 'claim');
const LEAVE = new Script<unknown>(ON_MONITOR, storeLua, 'leave');
const NOTE_FAILURE = new Script<unknown>(ON_MONITOR, storeLua, 'note_failure');
const THRESHOLDS = new Script<unknown>(ON_MONITOR, storeLua, 'set_thresholds');
const FORGET = new Script<unknown>(ON_MONITOR, storeLua, 'forget');
const UNQUOTE = new Script<{ after?: number }>(ON_MONITOR, storeLua, 'unquote');
const APPEND = new Script<unknown>(ON_MONITOR, storeLua, 'append_history');

function toRecord(list: LuaList<string>): Record<string, string> {
  const flat = fromLua(list);
  return Object.fromEntries(flat.flatMap((field, at) => (at % 2 === 0 ? [[field, flat[at + 1] as string]] : [])));
}

const toView = (raw: RawView): View => ({
  ...raw,
  alerts: toRecord(raw.alerts),
  thresholds: toRecord(raw.thresholds),
  failingSinks: toRecord(raw.failingSinks),
});

/** The scope of a threshold: everything, a topic, or one of its groups. */
export const scopeOf = (topic?: string, group?: string): string => (group ? `${topic}|${group}` : (topic ?? '*'));

/** What monitoring keeps in Redis. All of it is bounded, and can be written on a full server. */
export class MonitorStore {
  readonly #redis: Deployment;
  readonly #prefix: string;
  readonly #keys: string[];

  constructor(redis: Deployment, prefix: string) {
    this.#redis = redis;
    this.#prefix = prefix;
    this.#keys = MONITOR_KEYS.map((name) => monitorKey(prefix, name));
  }

  async view(): Promise<View> {
    return toView(await this.#run(VIEW, {}));
  }

  /** If Redis has lost what `last` saw, its alerts and thresholds are put back, all but the alert with the id `except`. */
  async renewLeadership(
    who: { process: string; lease: number; sinks: string[] },
    last: Leadership | undefined,
    except: string,
  ): Promise<Leadership> {
    const request = { ...who, born: last?.born, digest: last?.digest };
    let reply = await this.#run(RENEW_LEADERSHIP, request);
    if (reply.wiped && last) {
      const remembered = { alerts: { ...last.view.alerts, [except]: undefined }, thresholds: last.view.thresholds };
      reply = await this.#run(RENEW_LEADERSHIP, { ...request, remembered });
    }
    const view = reply.view ? toView(reply.view) : (last as Leadership).view;
    return { ...reply, view, behind: fromLua(reply.behind) };
  }

  async record(process: string, firing: { id: string }[], resolved: string[]): Promise<void> {
    await this.#run(RECORD, { process, firing, resolved });
  }

  async claim<Event>(
    request: { process: string; sink: string; lease: number; most: number },
    receipt: Claim<Event>['receipt'] | undefined,
  ): Promise<Claim<Event> | undefined> {
    const { born, events } = await this.#run(CLAIM, { ...request, ...receipt });
    const entries = fromLua(events).map((json): { seq: number; event: Event } => JSON.parse(json));
    const last = entries.at(-1);
    return last && { events: entries.map(({ event }) => event), receipt: { born, sent: last.seq } };
  }

  /** It is tried once, since a repeat would count twice. */
  async noteFailure(
    failure: Record<'process' | 'sink' | 'receiver' | 'problem', string> & { wait: number },
  ): Promise<void> {
    await this.#call(NOTE_FAILURE, failure);
  }

  async leave(process: string, sinks: string[]): Promise<void> {
    await this.#call(LEAVE, { process, sinks });
  }

  async setThresholds(scope: string, changes: object): Promise<void> {
    await this.#run(THRESHOLDS, { scope, changes });
  }

  /** Removes the given groups' histories, and the thresholds of the given scopes. */
  async forget(topic: string, groups: string[], scopes: string[]): Promise<void> {
    const histories = groups.map((group) => historyKey(this.#prefix, topic, group));
    await this.#run(FORGET, { scopes }, histories);
  }

  /** Takes keys, tenants, ids and their errors out of a topic's stored alerts and events. */
  async unquote(topic: string): Promise<void> {
    const ids = Object.keys((await this.view()).alerts).filter((id) => id.split('|')[1] === topic);
    let { after } = await this.#run(UNQUOTE, { topic, ids, after: 0 });
    while (after) ({ after } = await this.#run(UNQUOTE, { topic, after }));
  }

  /** It is tried once, since a repeat could add a point twice. */
  async append(process: string, additions: Addition[], limits: { most: number; life: number }): Promise<void> {
    const points = additions.map((addition) => addition.points.map((point) => JSON.stringify(point)));
    const histories = additions.map(({ topic, group }) => historyKey(this.#prefix, topic, group));
    await this.#call(APPEND, { process, points, ...limits }, histories);
  }

  async history(topic: string, group: string): Promise<number[][]> {
    const key = historyKey(this.#prefix, topic, group);
    const read = async (): Promise<unknown> => (await this.#redis.connection('work', key)).send('lrange', key, 0, -1);
    return ((await this.#redis.withRetry(read)) as string[]).map((json) => JSON.parse(json));
  }

  #run<Result>(script: Script<Result>, request: object, moreKeys?: string[]): Promise<Result> {
    return this.#redis.withRetry(() => this.#call(script, request, moreKeys));
  }

  async #call<Result>(script: Script<Result>, request: object, moreKeys: string[] = []): Promise<Result> {
    const connection = await this.#redis.connection('work', this.#keys[0] as string);
    const firstKey = this.#keys.length + 1;
    return (await script.call(connection, [...this.#keys, ...moreKeys], { ...request, firstKey })).result;
  }
}
