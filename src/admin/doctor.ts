import { ackline } from '../alerts/rules.js';
import type { Connection } from '../redis/connection.js';
import { inspectSafety } from '../redis/durability.js';
import { isTransient } from '../redis/errors.js';
import { type TopicStats, topicStats } from '../stats/stats.js';
import { deniedCommands, findWriteRefusal } from '../storage/access.js';
import type { Catalog } from '../storage/catalog.js';
import { broadcastChannel, presenceChannels } from '../storage/keys.js';
import { OutdatedError } from '../storage/script.js';
import type { StoredTopic } from '../storage/stored-topic.js';
import { FormatError, messageOf } from '../util/errors.js';
import { shape } from '../util/options.js';
import { DAY, type Duration, duration, formatDuration, formatSize } from '../util/units.js';
import { type Finding, ok, problem, warning } from './finding.js';
import { readForeignGroups } from './foreign-groups.js';
import { reachablePart } from './reachable.js';
import { SERVER_CHECKS, type ServerFacts } from './server-checks.js';
import { checkWebhooks } from './webhook-check.js';

/** The options of `doctor`. */
export interface DoctorOptions {
  /** How long a group may go without a worker before it counts as abandoned. Default `'24h'`. */
  abandonedAfter?: Duration;
}

const readOptions = shape({ abandonedAfter: duration() });

/** A `WAIT` for no replica returns at once. */
async function allowsWait(connection: Connection): Promise<boolean> {
  try {
    await connection.send('wait', 0, 1);
    return true;
  } catch (error) {
    if (isTransient(error)) throw error;
    return false;
  }
}

/** Some services refuse a script with no key, and a Cluster that is down refuses one with any. */
async function keysForScripts(connection: Connection, key: string): Promise<string[]> {
  try {
    await connection.send('exists', key);
    return [key];
  } catch (error) {
    return messageOf(error).startsWith('CLUSTERDOWN') ? [] : [key];
  }
}

async function gatherFacts(
  { redis, prefix, durability }: Catalog,
  topics: StoredTopic[],
  server: string,
  connection: Connection,
): Promise<ServerFacts> {
  const keys = await keysForScripts(connection, redis.keyOn(server, prefix));
  const useful = [
    `subscribe ${presenceChannels(prefix)}w`,
    `publish ${broadcastChannel(prefix, redis.database, 'c')} v`,
    'pubsub|numsub c',
    'wait 1 1',
  ];
  let replicasNeeded = 0;
  for (const partition of topics.flatMap((topic) => topic.partitions)) {
    if ((await partition.connection()) === connection) replicasNeeded = Math.max(replicasNeeded, partition.replicas);
  }
  const denied = {
    needed: await deniedCommands(connection, prefix, keys),
    useful: await deniedCommands(connection, prefix, keys, useful),
  };
  const safety = await inspectSafety(connection);
  const failoverRisk = redis.kind === 'sentinel' ? await redis.findFailoverRisk(safety.info) : undefined;
  return {
    ...safety,
    kind: redis.kind,
    prefix,
    isUnchecked: durability === 'unchecked',
    replicasNeeded,
    failoverRisk,
    denied,
    allowsWait: await allowsWait(connection),
    writeRefusal: await findWriteRefusal(connection, keys),
  };
}

async function checkServers(catalog: Catalog, topics: StoredTopic[]): Promise<Finding[]> {
  // Opening a partition learns how many replicas its confirms wait for.
  await Promise.all(topics.flatMap((topic) => topic.partitions.map((partition) => partition.open())));
  const findings: Finding[] = [];
  for (const [subject, connection] of await catalog.redis.primaries()) {
    const facts = await gatherFacts(catalog, topics, subject, connection);
    findings.push(...SERVER_CHECKS.map(([check, judge]) => ({ check, subject, ...judge(facts) })));
  }
  return findings;
}

/** Another program chose the name, so it may hold anything. */
const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

async function checkForeignGroups(topic: StoredTopic, abandonedAfter: number): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const partition of topic.partitions) {
    for (const { name, stream, idleMs } of await readForeignGroups(partition)) {
      if (idleMs < abandonedAfter) continue;
      const { cliCommand } = await partition.withRetry(async () => inspectSafety(await partition.connection()));
      const detail = `Another program's group, idle for ${formatDuration(idleMs)}. Nothing is trimmed past it, so the topic will fill`;
      const fix = `Start its reader, or run: ${cliCommand} XGROUP DESTROY ${quoted(stream)} ${quoted(name)}`;
      findings.push({ check: 'groups', subject: `${topic.name} ${name}`, ...warning(detail, fix) });
    }
  }
  return findings;
}

function checkIsRead({ topic, entries, bytes, groups, foreignGroups }: TopicStats): Finding[] {
  if (entries === 0 || Object.keys({ ...groups, ...foreignGroups }).length > 0) return [];
  const detail = `No group reads it, so it keeps every message. It holds ${formatSize(bytes)}, and will fill`;
  const fix = `Subscribe to it or, if its name is a misspelling, run: ${ackline('delete-topic', topic)}`;
  return [{ check: 'groups', subject: topic, ...warning(detail, fix) }];
}

async function checkGroups(topics: StoredTopic[], abandonedAfter: number): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const topic of topics) {
    const stats = await topicStats(topic);
    findings.push(...checkIsRead(stats));
    for (const [group, { workers, idleMs, bytes }] of Object.entries(stats.groups)) {
      if (workers.length > 0 || idleMs < abandonedAfter) continue;
      const detail = `No worker for ${formatDuration(idleMs)}. It holds ${formatSize(bytes)}, and will fill the topic`;
      const fix = `Start a worker, or run: ${ackline('delete-group', topic.name, group)}`;
      findings.push({ check: 'groups', subject: `${topic.name} ${group}`, ...warning(detail, fix) });
    }
    findings.push(...(await checkForeignGroups(topic, abandonedAfter)));
  }
  const allWell = ok(`None has gone without a worker for ${formatDuration(abandonedAfter)}`);
  return findings.length > 0 ? findings : [{ check: 'groups', subject: 'all topics', ...allWell }];
}

/** The finding for what a node that is down keeps from being read. */
function outOfReach(subject: string, error: unknown): Finding {
  const fix = 'Bring back the node that is down, or promote its replica with CLUSTER FAILOVER FORCE';
  return { check: 'connection', subject, ...problem(messageOf(error), fix) };
}

function wrongFormat(subject: string, error: FormatError): Finding {
  const fix = error instanceof OutdatedError ? 'Run: npx ackline upgrade' : 'Upgrade Ackline here';
  return { check: 'groups', subject, ...problem(error.message, fix) };
}

export async function examine(whole: Catalog, options: unknown): Promise<Finding[]> {
  const { abandonedAfter = DAY } = readOptions(options, 'doctor');
  const { catalog, down } = await reachablePart(whole);
  const unreadable: Finding[] = [];
  const noteFailure =
    (subject: string) =>
    (error: unknown): [] => {
      if (error instanceof FormatError) unreadable.push(wrongFormat(subject, error));
      else if (down.size > 0 && isTransient(error)) unreadable.push(outOfReach(subject, error));
      else throw error;
      return [];
    };
  const names = await catalog.names().catch(noteFailure('all topics'));
  const topics = (await Promise.all(names.map((name) => catalog.find(name).catch(noteFailure(name))))).flat();
  const servers = await catalog.redis.withRetry(() => checkServers(catalog, topics));
  // With nothing read, it would be wrong to say that no group is abandoned.
  const groups = topics.length === 0 && unreadable.length > 0 ? [] : await checkGroups(topics, abandonedAfter);
  return [
    ...Array.from(down, ([server, error]) => outOfReach(server, error)),
    ...servers,
    ...unreadable.sort((a, b) => (a.subject < b.subject ? -1 : 1)),
    ...groups,
    ...(await checkWebhooks(catalog)),
  ];
}
