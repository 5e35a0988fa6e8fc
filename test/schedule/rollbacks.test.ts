import { describe, expect, test, vi } from 'vitest';
import { topic } from '../../src/index.js';
import { catalogOf } from '../../src/storage/catalog.js';
import { partitionOfKey } from '../../src/storage/keys.js';
import { until } from '../support/index.js';
import { moreTicks, setUp } from './support.js';

const reports = topic('reports', { partitions: 2 });
const [OLD, NEW] = [0, 1].map((index) => ['a', 'b'].find((key) => partitionOfKey(key, 2) === index));
const HOURLY = { every: '1h', data: 1 };

/** Holds back a bus's calls that match, until `release`. `reached` resolves at the first of them. */
async function holdCalls(bus, matches: (request, partition: number) => boolean) {
  let [reach, release] = [() => {}, () => {}];
  const reached = new Promise<void>((resolve) => (reach = resolve));
  const released = new Promise<void>((resolve) => (release = resolve));
  for (const partition of (await catalogOf(bus).find('reports')).partitions) {
    const call = partition.call.bind(partition);
    vi.spyOn(partition, 'call').mockImplementation(async (...args) => {
      if (args[2].name === 's' && matches(args[2], partition.index)) {
        reach();
        await released;
      }
      return call(...args);
    });
  }
  return { reached, release };
}

/** A newer process has moved the schedule. When that closes, the older one moves it back. */
async function setUpRollback(context) {
  const { open, ticks } = await setUp(context);
  const [old, fresh, operator] = [await open(), await open(), await open()];
  await old.schedule(reports, 's', { ...HOURLY, key: OLD });
  await fresh.schedule(reports, 's', { ...HOURLY, key: NEW });
  await old.schedule(reports, 'clock', { every: 100, data: 1, key: OLD });
  const copies = async () => (await operator.admin.schedules(reports)).schedules.filter(({ name }) => name === 's');
  const movedBack = () => until(async () => (await copies()).map(({ key }) => key).join() === OLD, 'the rollback');
  /** Long enough for the older process to renew its declaration. */
  const aWhile = () => moreTicks(() => ticks(2), 15);
  return { old, fresh, operator, copies, movedBack, aWhile };
}

const isRead = (request) => 'withMessage' in request;
const isDeclaration = (request) => 'digest' in request;
const isActivation = (request) => 'term' in request;
const DELETIONS = {
  unschedule: (bus) => bus.unschedule(reports, 's'),
  deleteSchedule: (bus) => bus.admin.deleteSchedule(reports, 's'),
};

describe.concurrent('in a race with the rollback of a move,', () => {
  test.for(Object.keys(DELETIONS))('%s holds if it comes just before the old copy is stored', async (call, context) => {
    const { old, fresh, operator, copies, aWhile } = await setUpRollback(context);
    const move = await holdCalls(old, isDeclaration);
    await Promise.all([fresh.close(), move.reached]);
    await DELETIONS[call](operator);
    move.release();
    await aWhile();
    expect(await copies()).toEqual([]);
  });

  test.for([
    ['it has found the schedule', (request) => !isRead(request)],
    ['one partition has answered', (request, partition) => isRead(request) && partition === 1],
  ])('unschedule holds if the whole move comes after %s', async ([, isHeld], context) => {
    const { fresh, operator, movedBack, aWhile } = await setUpRollback(context);
    const held = await holdCalls(operator, isHeld);
    const deleting = operator.unschedule(reports, 's');
    await held.reached;
    await fresh.close();
    await movedBack();
    held.release();
    expect(await deleting).toBe(true);
    await aWhile();
    expect((await operator.admin.schedules(reports)).schedules).toMatchObject([{ name: 'clock' }]);
  });

  const cases = ['pause', 'resume'].flatMap((verb) => ['activate', 'the end'].map((step) => [verb, step]));
  test.for(cases)(
    'a %s holds if the move gets to %s after it has found the schedule',
    async ([verb, step], context) => {
      const { old, fresh, operator, copies, movedBack } = await setUpRollback(context);
      if (verb === 'resume') await operator.admin.pauseSchedule(reports, 's');
      const move = await holdCalls(old, (request) => step === 'activate' && isActivation(request));
      const change = await holdCalls(operator, (request) => !isRead(request));
      const changing = operator.admin[`${verb}Schedule`](reports, 's');
      await change.reached;
      await fresh.close();
      await (step === 'activate' ? move.reached : movedBack());
      change.release();
      await changing;
      move.release();
      await movedBack();
      expect(await copies()).toMatchObject([{ paused: verb === 'pause' }]);
    },
  );
});

test('a declared schedule stays deleted if a kept one replaced it just before', async (context) => {
  const { open, ticks } = await setUp(context);
  const [declarer, other] = [await open(), await open()];
  await declarer.schedule(reports, 's', HOURLY);
  await declarer.schedule(reports, 'clock', { every: 100, data: 1, key: 's' });
  const renewal = await holdCalls(declarer, () => true);
  await other.schedule(reports, 's', { ...HOURLY, keep: true });
  await other.unschedule(reports, 's');
  await renewal.reached;
  renewal.release();
  await moreTicks(() => ticks(2), 15);
  expect((await other.admin.schedules(reports)).schedules).toMatchObject([{ name: 'clock' }]);
});
