import { describe, expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import { runner } from '../cli/support.js';
import { startCluster, startSentinel, until } from '../support/index.js';
import { ask, BILLING, billingStats, bury, openDashboard, orders } from './support.js';

const overviewAt = (url) => ask(`${url}api/overview`);

/** A call that waits for a dead node ends by giving up on it, and its error says so. */
async function withoutWaiting(work) {
  const result = await work;
  expect(JSON.stringify(result)).not.toMatch(/Gave up|stopped answering/);
  return result;
}

test('a redrive and the overview carry on through a Sentinel failover', async () => {
  await using set = await startSentinel({ replicas: 2 });
  const { bus, url } = await openDashboard({}, {}, set.connection);
  await bury(bus, orders(60));
  const { snapshot } = (await ask(`${url}api/preview?${BILLING}`)).body;
  await ask(`${url}api/jobs?${BILLING}`, { body: { action: 'redrive', limit: 60, rate: 20, snapshot } });
  await set.killPrimary();

  await until(async () => (await overviewAt(url)).body.jobs[0].state === 'done', 'the redrive to end', {
    interval: 250,
  });
  const { waiting, dead } = await billingStats(bus);
  // The last batch before the failover may not have reached the replica. Its letters are then still letters.
  expect([waiting + dead, dead <= 2]).toEqual([60, true]);
  expect((await ask(`${url}api/actions`)).body).toMatchObject([{ action: 'redrive', outcome: 'done' }]);
});

describe.each([
  ['killed', 'kill'],
  ['frozen', 'freeze'],
])('with a Cluster node %s', (_, fault) => {
  test('the overview and doctor report the other nodes without waiting for it', async () => {
    await using cluster = await startCluster({ nodeTimeout: 60_000 });
    const { bus, url } = await openDashboard({}, {}, { ...cluster.connection, prefix: 'ackline' });
    const names = Array.from({ length: 24 }, (_, index) => `topic-${index}`);
    for (const name of names) await bus.publish(topic(name, { groups: ['billing'] }), {});
    await overviewAt(url);
    const home = await cluster.ownerOf('ackline:topics');
    const [down, up] = cluster.nodes.filter((node) => node !== home);
    const owners = await Promise.all(names.map((name) => cluster.ownerOf(`{${name}:0}`)));
    const lost = names.filter((_, index) => owners[index] === down).sort();

    await down[fault]();
    const [{ body }, findings] = await withoutWaiting(Promise.all([overviewAt(url), bus.admin.doctor()]));
    expect(body.topics.map(({ topic }) => topic)).toEqual(names.filter((name) => !lost.includes(name)).sort());
    expect(body.alerts.filter(({ kind }) => kind === 'topic-unreadable').map(({ topic }) => topic)).toEqual(lost);
    const problems = findings.filter(({ status }) => status === 'problem');
    expect(problems.map(({ subject }) => subject)).toEqual([down.address, ...lost]);
    expect(findings.filter(({ check }) => check === 'version')).toHaveLength(2);

    await (fault === 'kill' ? cluster.rejoin(down) : down.thaw());
    await until(async () => (await overviewAt(url)).body.topics.length === 24, 'every topic', { interval: 250 });

    // Now the node that holds the list of topics.
    await home[fault]();
    const [overview, doctor] = await Promise.all([withoutWaiting(overviewAt(url)), runner(up)('doctor --json')]);
    expect(overview).toMatchObject({ status: 503, body: { error: expect.stringContaining(home.address) } });
    expect(overview.body.error).toContain(up.address);
    expect([doctor.code, JSON.parse(doctor.stdout).filter(({ check }) => check === 'version').length]).toEqual([1, 2]);
    if (fault === 'freeze') home.thaw();
  });
});

test('once a Cluster has given up on a node and serves no slot, doctor still checks the others', async () => {
  await using cluster = await startCluster({ nodeTimeout: 500 });
  const { bus, url } = await openDashboard({}, {}, { ...cluster.connection, prefix: 'ackline' });
  const home = await cluster.ownerOf('ackline:topics');
  const down = cluster.nodes.find((node) => node !== home);
  await down.kill();
  await until(async () => (await home.client.cluster('INFO')).includes('cluster_state:fail'), 'the Cluster to fail');

  const [overview, findings] = await withoutWaiting(Promise.all([overviewAt(url), bus.admin.doctor()]));
  expect(overview).toMatchObject({ status: 503, body: { error: expect.stringContaining(down.address) } });
  expect(findings.filter(({ status }) => status === 'problem')).toMatchObject([
    { subject: down.address },
    { subject: 'all topics' },
  ]);
  expect(findings.filter(({ check }) => check === 'version')).toHaveLength(2);
});
