import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { describe, expect, onTestFinished, test } from 'vitest';
import { check } from '../../chaos/delivery/check.js';
import { requireReuse } from '../../chaos/delivery/steps.js';
import { openLedger, readLedger } from '../../chaos/ledger.js';
import { Random } from '../../chaos/random.js';
import { tempFolder } from '../../src/local/after-exit.js';
import { Story } from './story.js';

const a = (options = {}) => new Story().publish('a', options);
const ab = () => a().publish('b');

describe('accounts', () => {
  test('a run with a retry, a dead letter and a repeated publish is clean', () => {
    const story = ab().call('c').publish('c').run('a', 'w1', 'failed').run('a', 'w2', 'handled', 2);
    const { figures, violations } = story.run('b', 'w1', 'dead').run('c').letter('b').verdict();
    expect(violations).toEqual([]);
    expect(figures).toMatchObject({ confirmed: 3, 'repeated publishes': 1, 'dead letters': 1, duplicated: 0 });
  });

  test.each([
    ['never ran', a()],
    ['was never retried', a().run('a', 'w1', 'failed')],
    ['died with its worker', a().start('a').fault('death', 'w1')],
    ['is missing from the dead letters', a().run('a', 'w1', 'dead')],
    ['is a dead letter for no reason', a().run('a', 'w1', 'failed').letter('a')],
  ])('a message is lost if it %s', (_, story) => {
    expect(story.kinds()).toEqual(['lost']);
  });

  test('a group that got nothing has lost everything', () => {
    expect(check(ab().run('a').run('b').entries, ['g', 'other']).figures.lost).toBe(2);
  });

  test('an unconfirmed message may or may not arrive', () => {
    expect(a().call('b').run('a').kinds()).toEqual([]);
    expect(a().call('b').run('a').run('b').kinds({ settled: 2 })).toEqual([]);
  });

  test('what Redis still holds is stranded, not lost', () => {
    expect(ab().verdict({ settled: 0, unsettled: 2 }).figures).toMatchObject({ stranded: 2, lost: 0 });
    expect(ab().verdict({ settled: 0, unsettled: 1 }).figures).toMatchObject({ stranded: 1, lost: 1 });
  });

  test('a failover hides neither a second copy nor the loss of a handled message', () => {
    expect(a().run('a').fault('failover').run('a').kinds({ settled: 2 })).toEqual(['miscounted']);
    expect(a().run('a').fault('failover').kinds({ settled: 0 })).toEqual(['miscounted']);
  });

  test('an unconfirmed message that never ran hides no second copy', () => {
    expect(a().call('b').run('a').kinds({ settled: 2 })).toEqual(['miscounted']);
  });

  test('a delayed message may not start early', () => {
    expect(a({ delay: 100 }).wait(90).run('a').kinds()).toEqual(['early']);
    expect(a({ delay: 100 }).wait(100).run('a').kinds()).toEqual([]);
  });
});

describe('duplicates', () => {
  test.each([
    ['no fault', a().run('a').run('a')],
    ['a fault that may cost nothing', a().run('a').fault().run('a')],
    ['the death of another worker', a().run('a').fault('death', 'w2').run('a', 'w3')],
    ['a death long after the run', a().run('a').wait(1001).fault('death', 'w1').run('a', 'w2')],
    ['a death after the repeat', a().run('a').run('a', 'w2').fault('death', 'w1')],
    ['a failover long after the run', a().run('a').wait(1001).fault('failover').run('a')],
    ['a failover before the run', a().fault('failover').run('a').run('a')],
    ['a death that explains an earlier repeat', a().run('a').fault('death', 'w1').run('a', 'w2').run('a', 'w2')],
    ['the isolation of the later worker', a().strike().run('a', 'w2').run('a').heal('isolation', 'w1')],
    ['a retry of a success', a().run('a').run('a', 'w1', 'handled', 2)],
    ['a failure that is not counted', a().run('a', 'w1', 'failed').run('a')],
  ])('are not explained by %s', (_, story) => {
    expect(story.kinds()).toEqual(['unexplained duplicates']);
  });

  test.each([
    ['a death in the run', a().start('a').wait(2500).fault('death', 'w1').run('a', 'w2')],
    ['a death just after the run', a().run('a').fault('death', 'w1').wait(2000).run('a', 'w2')],
    ['a freeze in the run', a().start('a').strike().run('a', 'w2').end().heal('freeze', 'w1')],
    ['a freeze just before the run', a().strike().run('a', 'w2').run('a').heal('freeze', 'w1')],
    ['an isolation', a().strike().run('a').wait(2500).run('a', 'w2').heal('isolation', 'w1')],
    ['a failover', a().run('a').fault('failover').run('a', 'w2')],
  ])('are explained by %s', (_, story) => {
    expect(story.verdict()).toMatchObject({ figures: { duplicated: 1 }, violations: [] });
  });

  test('a freeze excuses only one late start', () => {
    const story = ab().strike().run('a', 'w2').run('b', 'w2').run('a').run('b').heal('freeze', 'w1');
    expect(story.kinds()).toEqual(['unexplained duplicates']);
  });
});

describe('the death of the fleet', () => {
  const death = { kind: 'fleet death', workers: ['w1', 'w2'] };

  test('explains a repeat of what its workers ran', () => {
    const story = a().publish('b', { key: 'other' }).start('a').run('b', 'w2').strike().mend('kill-fleet', death);
    expect(story.run('a', 'w3').run('b', 'w3').verdict()).toMatchObject({ figures: { duplicated: 2 }, violations: [] });
  });

  test('explains no repeat of what their successors ran', () => {
    const story = a().strike().run('a', 'w3').run('a', 'w4').mend('kill-fleet', death);
    expect(story.kinds()).toEqual(['unexplained duplicates']);
  });
});

describe('a starved worker', () => {
  const overtaken = () => a().start('a').strike().wait(3500).run('a', 'w2');

  test('counts as frozen, and as no fault', () => {
    expect(overtaken().starve('w1').end().verdict()).toMatchObject({
      figures: { 'starved workers': 1, faults: 0, duplicated: 1 },
      violations: [],
    });
  });

  test('explains nothing of another worker', () => {
    expect(overtaken().starve('w3').end().kinds()).toContain('unexplained duplicates');
  });

  test('is not counted if a fault froze it', () => {
    const story = overtaken().starve('w1').mend('freeze-worker', { kind: 'freeze', worker: 'w1' });
    expect(story.end().verdict().figures).toMatchObject({ 'starved workers': 0, faults: 1 });
  });
});

describe('follow-ups', () => {
  const followUp = { key: 'f', byHandler: true };
  const followed = () => a().start('a').publish('x', followUp).end();

  test('are owed like any message', () => {
    expect(followed().kinds()).toEqual(['lost']);
    expect(followed().run('x').verdict()).toMatchObject({ figures: { 'follow-ups': 1 }, violations: [] });
  });

  test('are one message, however often their handler runs', () => {
    const story = () =>
      followed().fault('death', 'w1').start('a', 'w2').publish('x', followUp).end('w2').run('x', 'w2');
    expect(story().kinds()).toEqual([]);
    expect(story().run('x', 'w2').kinds({ settled: 3 })).toEqual(['miscounted', 'unexplained duplicates']);
  });

  test('keep the order of their confirms', () => {
    expect(followed().publish('y', followUp).run('y').run('x').kinds()).toEqual(['out of order']);
    const racing = new Story().call('x', followUp).publish('y', followUp).note('confirm', { message: 'x' });
    expect(racing.run('y').run('x').kinds()).toEqual([]);
  });
});

describe('order', () => {
  test.each([
    ['a swap', ab().run('b').run('a')],
    ['a priority', a({ tenant: 't' }).publish('b', { tenant: 't', priority: 'high' }).run('b').run('a')],
    ['a swap in a failover', ab().strike().run('b').run('a').heal('failover')],
    ['passing a retry', ab().run('a', 'w1', 'failed').run('b').run('a', 'w1', 'handled', 2)],
    ["passing a dead worker's message", ab().start('a').fault('death', 'w1').run('b', 'w2').run('a', 'w2')],
    ["passing a frozen worker's message", ab().start('a').strike().run('b', 'w2').end().heal('freeze', 'w1')],
    ['going back after a death', ab().run('a').run('b').fault('death', 'w1').run('a', 'w2')],
    ['an overlap', a({ delay: 1 }).publish('b').start('a').run('b', 'w2').end()],
  ])('is broken by %s', (_, story) => {
    expect(story.kinds()).toEqual(['out of order']);
  });

  test.each([
    ['different keys', a().publish('b', { key: 'other' }).start('b').run('a', 'w2').end()],
    ["two tenants' keys of one name", a({ tenant: 't' }).publish('b', { tenant: 'u' }).start('b').run('a', 'w2').end()],
    ['messages with no key', a({ key: undefined }).publish('b', { key: undefined }).run('b').run('a')],
    ['a delayed message and a later one', a({ delay: 1 }).publish('b').run('b').run('a')],
    ['a publish repeated after a later one', new Story().call('a').publish('b').publish('a').run('b').run('a')],
    ['the repeats of a failover', ab().run('a').run('b').fault('failover').run('a').run('b')],
  ])('is not promised for %s', (_, story) => {
    expect(story.kinds()).toEqual([]);
  });
});

describe("a tenant's limit", () => {
  const of = (tenant) => ({ tenant, key: undefined });
  const twoRunning = (third = 't') =>
    a(of('t')).publish('b', of('t')).publish('c', of(third)).start('a').start('b', 'w2');

  test.each([
    ['a third run', twoRunning().run('c', 'w3').end()],
    ['a third run after a fault that may cost nothing', twoRunning().fault().run('c', 'w3').end()],
    ['a third run after the death of another worker', twoRunning().fault('death', 'w4').run('c', 'w3').end()],
  ])('is passed by %s', (_, story) => {
    expect(story.end('w2').kinds()).toEqual(['over the limit']);
  });

  test.each([
    ["another tenant's run", twoRunning('u').run('c', 'w3').end()],
    ['a run after one has ended', twoRunning().end().run('c', 'w3')],
    ["a run in the place of a dead worker's", twoRunning().fault('death', 'w1').run('c', 'w3').run('a', 'w3')],
  ])('is not passed by %s', (_, story) => {
    expect(story.end('w2').kinds()).toEqual([]);
  });
});

describe('a redrive', () => {
  const redriven = () => ab().run('a', 'w1', 'dead').run('b').redrive('a').run('a', 'w1', 'dead');

  test('gives fresh attempts at the back of the line', () => {
    expect(redriven().letter('a').verdict()).toMatchObject({ figures: { redrives: 1, duplicated: 0 }, violations: [] });
  });

  test('explains no second run', () => {
    expect(redriven().run('a', 'w1', 'dead').letter('a').kinds()).toEqual(['unexplained duplicates']);
  });
});

describe('steps', () => {
  const FIRST = 'w1/1/s';
  const stored = () => a().start('a').step('s');
  const retried = () => stored().end('w1', 'failed').start('a', 'w2', 2);
  const takenOver = () => stored().fault('death', 'w1').start('a', 'w2');
  const redriven = () => stored().end('w1', 'dead').redrive('a').start('a', 'w2');
  /** The worker w1 stands still while w2 does the whole job. */
  const overtaken = (story) => story.strike().start('a', 'w2').step('s', 'w2').step('t', 'w2').end('w2');

  test.each([
    ['a retry', retried().step('s', 'w2').end('w2')],
    ['a takeover', takenOver().step('s', 'w2').end('w2')],
    ['a failover', stored().fault('failover').start('a', 'w2').step('s', 'w2').end('w2')],
    ['a redrive', redriven().step('s', 'w2').end('w2', 'dead').letter('a')],
  ])('may not run again after %s', (_, story) => {
    expect(story.kinds()).toEqual(['repeated steps', 'wrong step results']);
  });

  test.each([
    ['calls it after a freeze', overtaken(a().start('a')).callStep('s').startBody('s').heal('freeze', 'w1')],
    [
      'called it long before a freeze',
      overtaken(a().start('a').callStep('s').wait(1001)).startBody('s').heal('freeze', 'w1'),
    ],
    ['was only isolated', overtaken(a().start('a').callStep('s')).startBody('s').heal('isolation', 'w1')],
    [
      'has used the excuse of its freeze',
      overtaken(a().start('a').callStep('s').callStep('t')).startBody('s').startBody('t').heal('freeze', 'w1'),
    ],
  ])('may not start on a former holder that %s', (_, story) => {
    expect(story.kinds()).toEqual(['repeated steps']);
  });

  test.each([
    [
      'it had not resolved',
      a().start('a').callStep('s').startBody('s').fault('death', 'w1').start('a', 'w2').step('s', 'w2').end('w2'),
    ],
    ['its worker froze inside the call', overtaken(a().start('a').callStep('s')).startBody('s').heal('freeze', 'w1')],
    ['it belongs to another message', ab().start('a').step('s').end().start('b').step('s').end()],
  ])('may run again if %s', (_, story) => {
    expect(story.kinds()).toEqual([]);
  });

  test.each([
    ['differs from the first', retried().reuse('s', 'w2', 'other')],
    ['no body of the step returned', a().start('a', 'w2').step('t', 'w2').reuse('s', 'w2', 'w2/1/t')],
  ])('may not give a result that %s', (_, story) => {
    expect(story.end('w2').kinds()).toEqual(['wrong step results']);
  });

  test.each([
    ['a retry', retried().reuse('s', 'w2', FIRST).end('w2'), 0, 0],
    ['a takeover', takenOver().reuse('s', 'w2', FIRST).end('w2'), 1, 0],
    ['a redrive', redriven().reuse('s', 'w2', FIRST).end('w2', 'dead').letter('a'), 0, 1],
  ])('are counted when reused after %s', (_, story, cut, redrives) => {
    expect(requireReuse(story.verdict())).toMatchObject({
      figures: { 'reused steps': 1, 'reused after a cut run': cut, 'reused after a redrive': redrives },
      violations: [],
    });
  });

  test('fail a run that never reused one', () => {
    expect(requireReuse(stored().end().verdict()).violations).toMatchObject([{ kind: 'nothing reused' }]);
  });
});

test.each(['chaos/delivery/check.ts', 'chaos/outbox/audit.ts'])(
  '%s imports nothing from outside chaos/',
  async (checker) => {
    const { metafile } = await build({ entryPoints: [checker], bundle: true, write: false, metafile: true });
    expect(Object.keys(metafile.inputs).filter((path) => !path.startsWith('chaos/'))).toEqual([]);
  },
);

test('a torn line costs the ledger only itself', () => {
  const folder = tempFolder('test-ledger');
  onTestFinished(folder.remove);
  const path = join(folder.path, 'ledger');
  const record = openLedger(path);
  record({ event: 'confirm', message: 'a' });
  appendFileSync(path, '\n{"at":1,"event":"sta');
  record({ event: 'confirm', message: 'b' });
  expect([...readLedger(path)]).toMatchObject([{ message: 'a' }, { message: 'b' }]);
});

test('a seed decides the schedule, which uses every fault before it repeats one', () => {
  const faults = [...'abcdefgh'];
  const dealt = new Random('1').deal(faults, 16);
  expect(new Random('1').deal(faults, 16)).toEqual(dealt);
  expect(new Random('2').deal(faults, 16)).not.toEqual(dealt);
  expect([dealt.slice(0, 8).sort(), dealt.slice(8).sort()]).toEqual([faults, faults]);
});
