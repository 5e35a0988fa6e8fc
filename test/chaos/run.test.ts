import { expect, test } from 'vitest';
import { check } from '../../chaos/delivery/check.js';
import { breaksNoPromise } from './support.js';

/** Shows that the checks work on what real processes write, by taking one thing at a time out of a ledger that passed. */
function expectTamperingToShow(ledger) {
  const figuresOf = (entries) => check(entries, ['billing', 'email'], { billing: 4 }).figures;
  function withoutRunsOf({ message }) {
    const runOf = ({ worker, run }) => `${worker} ${run}`;
    const runs = new Set(ledger.filter((entry) => entry.event === 'start' && entry.message === message).map(runOf));
    return ledger.filter((entry) => !runs.has(runOf(entry)) && !(entry.event === 'tick' && entry.message === message));
  }
  const withAnswers = (answer) =>
    ledger.map((entry) => (entry.event === 'cancel-answer' ? { ...entry, answer } : entry));

  expect(figuresOf(withoutRunsOf(ledger.find(({ byHandler }) => byHandler))).lost).toBe(2);
  expect(figuresOf(withoutRunsOf({ message: 'old/199' })).lost).toBe(2);
  expect(figuresOf(withoutRunsOf(ledger.filter(({ event }) => event === 'tick')[40]))['wrong ticks']).toBe(1);
  expect(figuresOf(withAnswers(true))['wrong cancels']).toBeGreaterThan(0);
  expect(figuresOf(withAnswers(false)).lost).toBeGreaterThan(0);
  expect(figuresOf(ledger.filter(({ event }) => event !== 'clock')).early).toBeGreaterThan(0);
  expect(figuresOf(ledger.filter(({ name }) => name !== 'upgrade')).stalled).toBeGreaterThan(0);
}

test('a short chaos run breaks no promise, and its ledger would show one that was broken', async () => {
  const faults = ['upgrade', 'kill-fleet', 'kill-redis', 'drop-replies', 'clock-forward'];
  expectTamperingToShow((await breaksNoPromise('standalone', faults)).ledger);
});
