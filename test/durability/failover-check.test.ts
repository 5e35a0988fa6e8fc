import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { FailoverCheck } from '../../src/consume/failover-check.js';

const DOUBT = { isCertain: false, reason: 'No Sentinel answers' };
const FAILOVER = { isCertain: true, reason: 'Sentinel is replacing the primary' };

/** The `INFO` of a primary whose replicas last spoke so many seconds ago. */
const primaryWith = (...lags: number[]) => ({
  connected_slaves: String(lags.length),
  ...Object.fromEntries(lags.map((lag, n) => [`slave${n}`, `ip=h,port=${n},state=online,offset=1,lag=${lag}`])),
});

/** Real Sentinels cannot be made to answer in a chosen order, so here each question waits for the test's answer. */
function setUp() {
  const questions = [];
  const findFailoverRisk = () => new Promise((answer) => questions.push(answer));
  const check = new FailoverCheck({ findFailoverRisk, logger: { warn() {} }, closed: new AbortController().signal });
  const settle = () => new Promise(setImmediate);
  return {
    questions,
    async step(info) {
      const step = { outcome: 'waits' };
      check.ruleOut(info).then(
        () => Object.assign(step, { outcome: 'goes on' }),
        ({ message }) => Object.assign(step, { outcome: message }),
      );
      await settle();
      return step;
    },
    async answer(risk?, index = -1) {
      questions.at(index)(risk);
      await settle();
    },
  };
}

async function trusting(info) {
  const sentinels = setUp();
  const first = await sentinels.step(info);
  expect(first.outcome).toBe('waits');
  await sentinels.answer();
  expect(first.outcome).toBe('goes on');
  return sentinels;
}

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => void vi.useRealTimers());

describe('steps on a primary with no replica', () => {
  test('go on while the Sentinels are slow to answer again, which they are asked once a second', async () => {
    const { step, questions } = await trusting(primaryWith());
    await step(primaryWith());
    expect(questions).toHaveLength(1);

    vi.advanceTimersByTime(1000);
    expect([await step(primaryWith()), await step(primaryWith())]).toEqual(Array(2).fill({ outcome: 'goes on' }));
    expect(questions).toHaveLength(2);
  });

  test.for([DOUBT, FAILOVER])('stop at the answer $reason', async (risk) => {
    const { step, answer } = await trusting(primaryWith());
    vi.advanceTimersByTime(1000);
    await step(primaryWith());
    await answer(risk);

    expect(await step(primaryWith())).toEqual({ outcome: risk.reason });
  });

  test('wait for a new answer after a quiet spell', async () => {
    const { step } = await trusting(primaryWith());
    vi.advanceTimersByTime(10_000);

    expect(await step(primaryWith())).toEqual({ outcome: 'waits' });
  });
});

describe('steps on a primary with replicas', () => {
  test('ask again only when one leaves or falls silent', async () => {
    const { step, questions } = await trusting(primaryWith(0, 5));
    vi.advanceTimersByTime(60_000);
    expect(await step(primaryWith(0, 0))).toEqual({ outcome: 'goes on' });
    expect(questions).toHaveLength(1);

    expect([await step(primaryWith(0, 5)), await step(primaryWith(0))]).toEqual(Array(2).fill({ outcome: 'waits' }));
  });

  test.for([
    { risk: DOUBT, outcome: 'goes on' },
    { risk: FAILOVER, outcome: 'waits' },
  ])('after $risk.reason and the return of a silent one, a step $outcome', async ({ risk, outcome }) => {
    const { step, answer } = await trusting(primaryWith(0, 0));
    const during = await step(primaryWith(0, 5));
    await answer(risk);
    expect(during).toEqual({ outcome: risk.reason });

    expect(await step(primaryWith(0, 0))).toEqual({ outcome });
  });

  test('ask again when one has been replaced, though as many answer', async () => {
    const { step } = await trusting({ ...primaryWith(0), sync_full: '1' });

    expect(await step({ ...primaryWith(0), sync_full: '2' })).toEqual({ outcome: 'waits' });
  });

  test('ask again when one returns while another, which may have been promoted, is silent', async () => {
    const { step } = await trusting(primaryWith(5, 5));

    expect(await step(primaryWith(5, 0))).toEqual({ outcome: 'waits' });
  });

  test('do not go by an answer from before a doubt while one is still silent', async () => {
    const { step, answer } = await trusting(primaryWith(5, 0));
    await step(primaryWith(5, 5));
    await answer(DOUBT);

    expect(await step(primaryWith(5, 0))).toEqual({ outcome: 'waits' });
  });

  test('do not go by an answer that a later one has overtaken', async () => {
    const { step, answer } = setUp();
    await step(primaryWith(0, 5));
    await step(primaryWith(0, 0));
    await answer(FAILOVER);
    await answer(undefined, 0);

    expect(await step(primaryWith(0, 0))).toEqual({ outcome: FAILOVER.reason });
  });
});
