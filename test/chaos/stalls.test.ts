import { describe, expect, test } from 'vitest';
import { timeToShowStall } from '../../chaos/delivery/allowances.js';
import { Story } from './story.js';

const a = (options = {}) => new Story().publish('a', options);
const death = { kind: 'death', worker: 'w1' };
const unlimited = { limits: {} };

/** For so many seconds, other messages come and go without waiting. */
const flow = (story, seconds: number, options = {}) =>
  story.repeat(seconds * 20, (_, n) =>
    story
      .publish(`m${n}`, { key: undefined, ...options })
      .run(`m${n}`, 'w2')
      .wait(46),
  );

describe('with no fault', () => {
  test.each([
    ['a group that starts nothing', a().wait(3100).run('a')],
    ['a key that waits while its tenant flows', flow(a({ tenant: 't' }), 4, { tenant: 't' }).run('a')],
    ['a tenant that waits while another flows', flow(a({ tenant: 't' }), 4, { tenant: 'u' }).run('a')],
    ['a key that is not freed', a().publish('b').run('a').wait(3100).run('b')],
    ['a late retry', a().run('a', 'w1', 'failed').wait(3100).run('a', 'w1', 'handled', 2)],
    ['a late delayed message', a({ delay: 1000 }).wait(4100).run('a')],
    ['a late tick', new Story().wait(3200).tick(100)],
    ['a late redrive', a().run('a', 'w1', 'dead').redrive('a').wait(3100).run('a', 'w1', 'dead').letter('a')],
    ['a run that hangs', a().start('a').wait(3100).end()],
    ['a late confirm', new Story().call('a').wait(3100).publish('a').run('a')],
  ])('%s is a stall', (_, story) => {
    expect(story.kinds()).toEqual(['stalled']);
  });

  test.each([
    ['a short wait', a().wait(2900).run('a')],
    ['a job whose steps resolve', a().start('a').wait(2000).step('s').wait(2000).end()],
    ['the first confirm of a process', new Story().call('a', { atStart: true }).wait(3100).publish('a').run('a')],
    ['a delay', a({ delay: 5000 }).wait(5000).run('a')],
    ['a wait behind its key', a().publish('b').start('a').wait(2000).end().wait(2000).run('b')],
    [
      "a wait behind its tenant's older messages",
      a().publish('b', { key: 'j' }).wait(2000).run('a').wait(2000).run('b'),
    ],
  ])('%s is none', (_, story) => {
    expect(story.kinds()).toEqual([]);
  });

  test('the longest is reported', () => {
    expect(a().wait(2499).run('a').verdict().figures).toMatchObject({ 'longest standstill, ms': 2500 });
  });
});

describe('a backlog', () => {
  /** Each second, `count` messages of another tenant start that have waited for most of it. */
  const behind = (count: number) =>
    a({ tenant: 't' }).repeat(5, (story, second) => {
      story.repeat(count, (_, n) => story.publish(`${second}/${n}`, { key: undefined, tenant: 'u' })).wait(900);
      story.repeat(count, (_, n) => story.run(`${second}/${n}`)).wait(100 - 4 * count);
    });

  test("explains a wait for a tenant's turn, and is not counted as watched", () => {
    expect(behind(20).run('a').verdict()).toMatchObject({ figures: { 'seconds watched': 0 }, violations: [] });
  });

  test('explains nothing once it stands still', () => {
    expect(behind(20).wait(3100).run('a').kinds()).toEqual(['stalled']);
  });

  test('is more than a few late messages', () => {
    expect(behind(3).run('a').kinds()).toEqual(['stalled']);
  });
});

describe('a fault', () => {
  const outage = (recovery = 0) => a().strike().wait(4000).mend('kill-redis', undefined, recovery);
  const killed = () => a().start('a').strike().mend('kill-worker', death);
  /** A message that comes after w1 was frozen, and starts when the freeze is over. */
  const duringFreeze = (story, options = {}) =>
    story.strike().wait(1100).publish('b', options).wait(4000).mend('freeze-worker', { kind: 'freeze', worker: 'w1' });

  test.each([
    ['an outage, and the time to reconnect', outage().wait(7900).run('a')],
    ['a takeover', killed().wait(7900).run('a', 'w2')],
    ["a key behind a frozen worker's run", duringFreeze(a().start('a')).end().run('b')],
    [
      'a publish on a crowded server',
      new Story().strike().call('a').wait(4000).mend('crowd-memory').publish('a').run('a'),
    ],
    ['a delay under a clock that is behind', a({ delay: 10 }).strike().wait(4000).mend('clock-back').run('a')],
  ])('explains %s', (_, story) => {
    expect(story.kinds(unlimited)).toEqual([]);
  });

  test.each([
    ['more than its allowance', outage().wait(8100).run('a')],
    ['a slow recovery', outage(8100).run('a')],
    ['a slow takeover', killed().wait(8100).run('a', 'w2')],
    [
      'a takeover that waits for the new process',
      a().start('a').strike().wait(8100).mend('kill-worker', death).run('a', 'w2'),
    ],
    ['a wait before it', a().wait(3100).strike().mend('kill-redis').run('a')],
    ['a message that its worker cannot hold', duringFreeze(new Story()).run('b', 'w2')],
    ["another worker's run", a().start('a', 'w2').strike().wait(4000).mend('kill-worker', death).end('w2')],
    ['a worker that waits on a crowded server', a().strike().wait(4000).mend('crowd-memory').run('a')],
    ["a handler's publish on a crowded server", a().start('a').strike().wait(4000).mend('crowd-memory').end()],
    ['an undelayed message under a clock that is behind', a().strike().wait(4000).mend('clock-back').run('a')],
    ['anything, if it is a deploy', a().strike().wait(4000).mend('stop-worker').run('a')],
  ])('does not explain %s', (_, story) => {
    expect(story.kinds(unlimited)).toEqual(['stalled']);
  });

  test('that is the upgrade leaves the waits in its recording out of the figures', () => {
    const { figures } = a().wait(1200).strike().wait(500).mend('upgrade', death).run('a').verdict();
    expect(figures).toMatchObject({ 'longest standstill, ms': 0, 'seconds watched': 0 });
  });

  test.each(['kill-redis', 'cut-connections', 'fill-memory'])(
    'such as %s shows a stall in the calm after it',
    (name) => {
      const stuck = a().strike().mend(name).wait(timeToShowStall(name));
      expect(stuck.strike().mend('kill-redis').run('a').kinds()).toEqual(['stalled']);
    },
  );

  test("of a worker explains a wait for a tenant's limit", () => {
    expect(duringFreeze(new Story()).run('b', 'w2').kinds()).toEqual([]);
  });

  test('after another does not hide a message that stays stuck between them', () => {
    const story = a().repeat(4, (one) => one.wait(1000).strike().wait(2000).mend('fill-memory'));
    expect(story.run('a').kinds()).toEqual(['stalled']);
  });
});
